// What becomes of threads that are in this module when Python ends.
//
// Python does not wait for daemon threads. Once it finalizes, it stops every other thread that asks
// for the GIL, which can happen in any Python code that we call. Python 3.14 and the later releases
// of 3.13 leave such a thread asleep for good. Earlier ones call `pthread_exit`, which unwinds the
// stack: our destructors would drop references without the GIL, and the first `noexcept` or
// `catch (...)` would abort the process. Here those threads go to sleep too.
//
// The linker's `--wrap` sends the module's calls of three functions through this file, nanobind's
// and the library's included. So no call site has to take care, and a call pays nothing for it.

#include <Python.h>
#include <unistd.h>
#include <unwind.h>

#include "core/parallel.hpp"

namespace {

bool python_is_finalizing() noexcept {
#if PY_VERSION_HEX >= 0x030D0000
  return Py_IsFinalizing() != 0;
#else
  return _Py_IsFinalizing() != 0;
#endif
}

[[noreturn]] void sleep_until_exit() {
  while (true) ::pause();
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, cert-dcl*)
extern "C" {

using Personality = _Unwind_Reason_Code(int, _Unwind_Action, _Unwind_Exception_Class,
                                        _Unwind_Exception*, _Unwind_Context*);
Personality __real___gxx_personality_v0, __wrap___gxx_personality_v0;
decltype(PyGILState_Ensure) __real_PyGILState_Ensure, __wrap_PyGILState_Ensure;
decltype(PyEval_SaveThread) __real_PyEval_SaveThread, __wrap_PyEval_SaveThread;

// The unwinder calls this for each of our frames, before any destructor or handler in it runs.
// Only the exit or cancellation of a thread is a forced unwind.
_Unwind_Reason_Code __wrap___gxx_personality_v0(int version, _Unwind_Action actions,
                                                _Unwind_Exception_Class kind,
                                                _Unwind_Exception* exception,
                                                _Unwind_Context* context) {
  if ((actions & _UA_FORCE_UNWIND) != 0) sleep_until_exit();
  return __real___gxx_personality_v0(version, actions, kind, exception, context);
}

// For a thread that has no state, Python would make one in an interpreter that may be gone.
PyGILState_STATE __wrap_PyGILState_Ensure() {
  if (python_is_finalizing() && PyGILState_GetThisThreadState() == nullptr) sleep_until_exit();
  return __real_PyGILState_Ensure();
}

// The finalizing thread can still call us, from a `__del__`. It must start no workers, since it
// would wait forever for one that asked for the GIL.
PyThreadState* __wrap_PyEval_SaveThread() {
  if (python_is_finalizing()) nestbuf::detail::stop_starting_workers();
  return __real_PyEval_SaveThread();
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, cert-dcl*)
