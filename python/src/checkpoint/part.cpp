#include "part.hpp"

#include <algorithm>
#include <unordered_set>

#include "base.hpp"
#include "calls.hpp"
#include "core/describe.hpp"
#include "interop/open.hpp"
#include "key_convert.hpp"
#include "leaves.hpp"
#include "restore/derived_reader.hpp"
#include "state.hpp"
#include "storage/prefetch.hpp"
#include "storage/python_storage.hpp"

namespace nestbuf::python::checkpoint {
namespace {

// Some of another tensor's rows. Only the chunks that hold them are read.
class RowSource final : public detail::LocatedSource {
 public:
  RowSource(Tensor whole, std::uint64_t start) : whole_(std::move(whole)), start_(start) {}

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    whole_.read(start_ + offset, out);
  }
  [[nodiscard]] bool is_remote() const override { return detail::remote_source(whole_) != nullptr; }
  void locate(std::uint64_t offset, std::uint64_t size,
              std::vector<detail::InputRange>& out) const override {
    detail::remote_source(whole_)->locate(start_ + offset, size, out);
  }

 private:
  Tensor whole_;
  std::uint64_t start_;
};

Tensor rows_of(const Tensor& tensor, std::int64_t first, std::int64_t count) {
  if (tensor.dims().empty() || first < 0 || count < 0 || count > tensor.dims()[0] - first) {
    throw UsageError("the tensor has no such rows");
  }
  std::vector<std::int64_t> dims(tensor.dims().begin(), tensor.dims().end());
  const auto rows = static_cast<std::uint64_t>(std::exchange(dims[0], count));
  if (rows > 0 && tensor.byte_size() % rows != 0) {
    throw UsageError("the rows of this packed tensor do not start at whole bytes");
  }
  const std::uint64_t row_size = rows > 0 ? tensor.byte_size() / rows : 0;
  const std::shared_ptr<const TensorSource> source =
      std::make_shared<RowSource>(tensor, row_size * static_cast<std::uint64_t>(first));
  return {source, tensor.dtype(), dims};
}

Part open_part(const std::shared_ptr<const detail::Input>& input, const LoadOptions& options) {
  return {unlocked([&] { return detail::open_any(input, options); }), input->name(), options};
}

// Whether any of the tensors would go to a device.
bool has_streams(std::span<const Value> leaves, nb::handle loader) {
  std::unordered_set<const LeafType*> asked;
  return std::ranges::any_of(leaves, [&](const Value& leaf) {
    return leaf.is_tensor() && asked.insert(detail::ValueAccess::type(leaf)).second &&
           nb::cast<bool>(loader.attr("streams")(from_utf8(leaf.type().name),
                                                 from_utf8(leaf.type().attributes)));
  });
}

nb::object build(const Part& part, View<const Value> state, nb::handle loader) {
  return detail::with_file(
      part.file, [&] { return to_python(state, {loader, part.options.threads, part.path}); });
}

nb::object load_part(const Part& part, nb::handle loader, bool mapped) {
  Nest<Value> state = part.reader.deferred();
  if (!has_streams(state.leaves(), loader)) {
    state = {};
    state = unlocked([&] { return mapped ? part.reader.mapped() : part.reader.load(); });
  }
  return build(part, state, loader);
}

nb::object load_rows(const Part& part, nb::handle loader, std::int64_t first, std::int64_t count) {
  const Nest<Value> whole = part.reader.deferred();
  const Tensor rows = rows_of(whole.value().as_tensor(), first, count);
  const LeafType type = whole.value().type();
  const Value leaf = Value(rows).with_type(type);
  return build(part, detail::Access::make<View<const Value>>(whole, &leaf), loader);
}

nb::object spec_of(const Part& part) {
  if (!part.reader.structure().is_leaf()) return nb::none();
  const Nest<Value> leaf = part.reader.deferred();
  if (!leaf.value().is_tensor()) return nb::none();
  const Tensor& tensor = leaf.value().as_tensor();
  return nb::make_tuple(from_utf8(dtype_name(tensor.dtype())), from_dims(tensor.dims()));
}

nb::object type_name_of(const Part& part) {
  const Structure node = part.reader.structure();
  if (!node.is_leaf()) return from_utf8(node.type_name());
  const Nest<Value> leaf = part.reader.deferred();
  return from_utf8(leaf.value().type().name);
}

nb::object attributes_of(const Part& part) {
  if (!part.reader.structure().is_leaf()) return from_utf8("");
  const Nest<Value> leaf = part.reader.deferred();
  return from_utf8(leaf.value().type().attributes);
}

nb::object load_static(const Part& part, nb::handle loader) {
  const std::optional<Nest<Value>> data = part.reader.structure().static_data();
  return data ? build(part, *data, loader) : nb::none();
}

Structure components_of(const Part& part) {
  Structure node = part.reader.structure();
  while (node.kind() == Kind::composite) node = node.child(0);
  return node;
}

nb::object keys_of(const Part& part) {
  const Structure node = components_of(part);
  Refs keys;
  for (std::size_t nth = 0; nth < node.size(); ++nth) {
    keys.add(from_key(node.key(node.inserted(nth))));
  }
  return keys.take_list(keys.size());
}

Part part_at(const Part& part, nb::handle path, bool by_prefix) {
  const Path keys = to_path(path);
  Part inner = {by_prefix ? detail::reader_by_prefix(part.reader, keys, part.file, part.options)
                          : part.reader.at(keys),
                part.file, part.options, part.path};
  inner.path.insert(inner.path.end(), keys.begin(), keys.end());
  return inner;
}

Part part_as(const Part& part, nb::handle name, const nb::set& type_names) {
  const std::optional<DType> dtype = parse_dtype(to_utf8(name));
  if (!dtype) throw UsageError("the format has no dtype " + show(name));
  const auto is_array = [&](const LeafType& type) {
    return type_names.contains(from_utf8(type.name));
  };
  return {detail::reader_as(part.reader, *dtype, is_array, part.file, part.options), part.file,
          part.options, part.path};
}

}  // namespace

void bind_part(nb::module_& module) {
  nb::class_<LoadOptions>(module, "LoadOptions")
      .def(
          "__init__",
          [](LoadOptions* self, bool verify, unsigned threads, nb::handle limits,
             nb::handle progress, nb::handle base) {
            new (self) LoadOptions{verify, threads, to_limits(limits), interruptible(progress),
                                   to_base(base, to_limits(limits))};
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none());

  module.def("open_file", [](nb::handle location, const LoadOptions& options) {
    const detail::Location file = to_location(location);
    std::string warning;
    Reader reader = unlocked([&] { return detail::open_any(file, options, &warning); });
    if (!warning.empty()) check(PyErr_WarnFormat(PyExc_UserWarning, 3, "%s", warning.c_str()));
    return Part{std::move(reader), file.label(), options};
  });
  module.def("open_buffer", [](nb::handle data, const LoadOptions& options) {
    const auto buffer = std::make_shared<const Buffer>(data, false);
    return open_part(detail::memory_input(buffer->bytes(), buffer), options);
  });
  module.def("open_ranges", [](nb::handle read, const nb::bytes& name, std::uint64_t size,
                               const LoadOptions& options) {
    return open_part(callback_input(read, to_file_name(name), size), options);
  });

  nb::class_<Part>(module, "Part")
      .def_prop_ro("kind",
                   [](const Part& part) {
                     return from_utf8(detail::kind_name(part.reader.structure().kind()));
                   })
      .def_prop_ro("type_name", type_name_of)
      .def_prop_ro("attributes", attributes_of)
      .def_prop_ro("size", [](const Part& part) { return components_of(part).size(); })
      .def_prop_ro("file",
                   [](const Part& part) {
                     const std::string& name = part.file;
                     return own(PyUnicode_DecodeFSDefaultAndSize(name.data(), std::ssize(name)));
                   })
      .def("describe",
           [](const Part& part) {
             return from_utf8(detail::describe(part.path) + ": " +
                              to_string(part.reader.structure(), 200));
           })
      .def("metadata", [](const Part& part) { return from_metadata(part.reader.metadata()); })
      .def_prop_ro("has_checksums", [](const Part& part) { return part.reader.has_checksums(); })
      .def("verify", [](const Part& part) { unlocked([&] { part.reader.verify(); }); })
      .def("at", part_at, nb::arg(), nb::arg("by_prefix") = false)
      .def("cast", part_as)
      .def("keys", keys_of)
      .def("spec", spec_of)
      .def("load", load_part)
      .def("static", load_static)
      .def("rows", load_rows);
}

}  // namespace nestbuf::python::checkpoint
