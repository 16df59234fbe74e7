#pragma once

// What long calls share. They run without the GIL, and take it again to reach Python.

#include <filesystem>
#include <memory>
#include <string>
#include <utility>

#include "nestbuf/checkpoint.hpp"
#include "storage/input.hpp"
#include "storage/sink.hpp"
#include "support.hpp"

namespace nestbuf::python::checkpoint {

/// Runs `work` without the GIL.
template <class F>
decltype(auto) unlocked(F&& work) {
  const nb::gil_scoped_release release;
  return std::forward<F>(work)();
}

/// A reference that any thread may copy and drop.
using SharedObject = std::shared_ptr<PyObject>;
[[nodiscard]] SharedObject share(nb::handle object);

/// Runs signal handlers now and then, so that Ctrl-C cancels the call, and tells `progress`, which
/// may be None.
[[nodiscard]] Progress interruptible(nb::handle progress);

/// From what `os.fsencode` returns.
[[nodiscard]] std::filesystem::path to_file_name(const nb::bytes& name);

/// From a `nestbuf.Limits`, or None for the defaults.
[[nodiscard]] Limits to_limits(nb::handle limits);

/// From a dict of strings, and to one.
[[nodiscard]] Metadata to_metadata(const nb::dict& metadata);
[[nodiscard]] nb::object from_metadata(const Metadata& metadata);

/// From a path's text form, or from a tuple of keys.
[[nodiscard]] Path to_path(nb::handle path);

/// Over `read(offset, size)`, which returns bytes: fewer than asked for, or none at the end.
[[nodiscard]] std::shared_ptr<const detail::Input> callback_input(nb::handle read, std::string name,
                                                                  std::uint64_t size);

/// Over `write(data)`, which takes all of a `bytes` object and may keep it. Borrows the function.
class CallbackSink final : public detail::Sink {
 public:
  explicit CallbackSink(nb::handle write) noexcept : write_(write) {}

  void write(std::span<const std::byte> bytes) override;

 private:
  nb::handle write_;
};

/// The memory of an object that has the buffer protocol and is contiguous.
class Buffer {
 public:
  Buffer(nb::handle object, bool writable) {
    check(PyObject_GetBuffer(object.ptr(), &view_, writable ? PyBUF_WRITABLE : PyBUF_SIMPLE));
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    const nb::gil_scoped_acquire gil;
    PyBuffer_Release(&view_);
  }

  [[nodiscard]] std::span<std::byte> bytes() const noexcept {
    return {static_cast<std::byte*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
};

}  // namespace nestbuf::python::checkpoint
