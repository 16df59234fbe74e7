#include "support.hpp"

#include <exception>
#include <new>

#include "bindings.hpp"
#include "core/describe.hpp"
#include "core/text.hpp"
#include "key_convert.hpp"
#include "nestbuf/error.hpp"
#include "package.hpp"

namespace nestbuf::python {
namespace {

const char* class_name(ErrorCode code) noexcept {
  switch (code) {
    case ErrorCode::invalid_argument: return "UsageError";
    case ErrorCode::unsupported: return "UnsupportedError";
    case ErrorCode::type_mismatch: return "StructureTypeError";
    case ErrorCode::structure_mismatch: return "StructureError";
    case ErrorCode::not_found: return "NotFoundError";
    case ErrorCode::corrupt: return "CorruptError";
    case ErrorCode::wrong_format: return "WrongFormatError";
    case ErrorCode::newer_format: return "NewerFormatError";
    case ErrorCode::limit_exceeded: return "LimitError";
    case ErrorCode::io: return "IoError";
  }
  return "Error";
}

nb::object lenient_text(std::string_view text) {
  return own(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

void raise_error(const Error& error) noexcept {
  try {
    const std::string& file = error.file();
    const auto& path = error.path();
    const auto offset = error.offset();
    const auto* const io = dynamic_cast<const IoError*>(&error);
    const bool too_deep = dynamic_cast<const DepthError*>(&error) != nullptr;
    const nb::object exception = Package::get().error_from_native(
        too_deep ? "DepthError" : class_name(error.code()), lenient_text(error.what()),
        lenient_text(error.reason()),
        file.empty() ? nb::none()
                     : own(PyUnicode_DecodeFSDefaultAndSize(file.data(), std::ssize(file))),
        path ? from_path(*path) : nb::none(), offset ? nb::cast(*offset) : nb::none(),
        io != nullptr ? io->cause().value() : 0);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  } catch (...) {
    raise_current_exception();
  }
}

}  // namespace

std::string to_utf8(nb::handle text) {
  const nb::object bytes = own(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogatepass"));
  return {PyBytes_AS_STRING(bytes.ptr()), static_cast<std::size_t>(Py_SIZE(bytes.ptr()))};
}

nb::object from_utf8(std::string_view text) {
  return own(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogatepass"));
}

std::string show(nb::handle object) {
  return detail::shorten(detail::printable(to_utf8(own(PyObject_Repr(object.ptr())))), 100);
}

void raise_current_exception() noexcept {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    raise_error(error);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const nb::builtin_exception& error) {
    const bool bad_type = error.type() == nb::exception_type::type_error;
    PyErr_SetString(bad_type ? PyExc_TypeError : PyExc_ValueError, error.what());
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

void bind_errors(nb::module_& module) {
  module.def("describe_path", [](const nb::tuple& keys) {
    Path path;
    for (const nb::handle key : keys) path.push_back(to_shown_key(key));
    return from_utf8(detail::describe(path));
  });
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      raise_error(error);
    }
  });
}

}  // namespace nestbuf::python
