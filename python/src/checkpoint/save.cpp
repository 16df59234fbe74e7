#include <algorithm>

#include "base.hpp"
#include "bindings.hpp"
#include "calls.hpp"
#include "checkpoint/writer.hpp"
#include "convert.hpp"
#include "core/describe.hpp"
#include "leaves.hpp"
#include "part.hpp"
#include "storage/python_storage.hpp"
#include "values/converted.hpp"

namespace nestbuf::python {
namespace checkpoint {
namespace {

// Fills memory that has room for all that is written.
class MemorySink final : public detail::Sink {
 public:
  explicit MemorySink(char* out) noexcept : out_(reinterpret_cast<std::byte*>(out)) {}

  void write(std::span<const std::byte> bytes) override {
    out_ = std::copy_n(bytes.data(), bytes.size(), out_);  // `ranges::copy` is no memmove here.
  }

  [[nodiscard]] const char* end() const noexcept { return reinterpret_cast<const char*>(out_); }

 private:
  std::byte* out_;
};

// It points at the caller of `save` or `dumps`.
void warn_of_save(const std::string& warning) {
  if (!warning.empty()) check(PyErr_WarnEx(PyExc_UserWarning, warning.c_str(), 2));
}

void save_file(nb::handle location, nb::handle state, const SaveOptions& options) {
  const detail::Location file = to_location(location);
  std::string warning;
  detail::with_file(file.label(), [&] {
    const values::Converted converted(state, {.limits = WalkLimits(options.limits)});
    unlocked([&] { detail::save(file, converted.view(), options, &warning); });
  });
  warn_of_save(warning);
}

void save_stream(nb::handle write, nb::handle state, const SaveOptions& options) {
  const values::Converted converted(state, {.limits = WalkLimits(options.limits)});
  CallbackSink sink(write);
  warn_of_save(unlocked([&] {
    detail::Writer writer(converted.view(), options);
    writer.write(sink);
    return writer.warning();
  }));
}

nb::object save_bytes(nb::handle state, const SaveOptions& options) {
  const values::Converted converted(state, {.limits = WalkLimits(options.limits)});
  detail::Writer writer(converted.view(), options);
  nb::object bytes =
      own(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(writer.size())));
  MemorySink sink(PyBytes_AS_STRING(bytes.ptr()));
  converted.is_large() || options.base ? unlocked([&] { writer.write(sink); }) : writer.write(sink);
  if (!writer.compresses()) return bytes;
  warn_of_save(writer.warning());
  PyObject* shorter = bytes.release().ptr();
  check(_PyBytes_Resize(&shorter, sink.end() - PyBytes_AS_STRING(shorter)));
  return nb::steal(shorter);
}

void bind_save(nb::module_& module) {
  nb::class_<SaveOptions>(module, "SaveOptions")
      .def(
          "__init__",
          [](SaveOptions* self, const nb::dict& metadata, bool durable, unsigned threads,
             nb::handle limits, nb::handle progress, bool compress, nb::handle base) {
            new (self) SaveOptions{to_metadata(metadata),
                                   durable,
                                   threads,
                                   to_limits(limits),
                                   interruptible(progress),
                                   compress,
                                   to_base(base, to_limits(limits))};
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(),
          nb::arg().none());
  module.def("save_file", save_file, nb::arg(), nb::arg().none(), nb::arg());
  module.def("save_stream", save_stream, nb::arg(), nb::arg().none(), nb::arg());
  module.def("save_bytes", save_bytes, nb::arg().none(), nb::arg());
}

}  // namespace
}  // namespace checkpoint

void bind_checkpoint(nb::module_& module) {
  nb::module_ inner = module.def_submodule("checkpoint");
  checkpoint::bind_storage(inner);
  checkpoint::bind_save(inner);
  checkpoint::bind_source(inner);
  checkpoint::bind_part(inner);
  checkpoint::bind_diff(inner);
  checkpoint::bind_restore(inner);
  checkpoint::bind_convert(inner);
  checkpoint::bind_folders(inner);
  checkpoint::bind_manager(inner);
  checkpoint::bind_shards(inner);
}

}  // namespace nestbuf::python
