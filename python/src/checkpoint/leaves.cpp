#include "leaves.hpp"

#include <memory_resource>

#include "calls.hpp"
#include "core/buffer.hpp"
#include "core/describe.hpp"
#include "core/parallel.hpp"
#include "frameworks/arrays.hpp"
#include "hash/chunks.hpp"
#include "manager/step_store.hpp"
#include "restore/cast.hpp"
#include "restore/executor.hpp"
#include "shards.hpp"
#include "storage/prefetch.hpp"

namespace nestbuf::python::checkpoint {
namespace {

nb::object unless_none(nb::handle object) {
  return object.is_none() ? nb::object() : nb::borrow(object);
}

nb::object from_big_integer(std::string_view bytes) {
  return nb::handle(reinterpret_cast<PyObject*>(&PyLong_Type))
      .attr("from_bytes")(nb::bytes(bytes.data(), bytes.size()), "little",
                          nb::arg("signed") = true);
}

nb::object from_scalar(const Value& value, nb::handle loader) {
  switch (value.kind()) {
    case ValueKind::boolean: return nb::bool_(value.as_bool());
    case ValueKind::integer: return own(PyLong_FromLongLong(value.as_int()));
    case ValueKind::big_integer: return from_big_integer(value.scalar_bytes());
    case ValueKind::floating: return own(PyFloat_FromDouble(value.as_float()));
    case ValueKind::complex:
      return own(PyComplex_FromDoubles(value.as_complex().real(), value.as_complex().imag()));
    case ValueKind::string: return from_utf8(value.as_string());
    case ValueKind::bytes: return nb::bytes(value.as_bytes().data(), value.as_bytes().size());
    case ValueKind::spec: {
      const TensorSpec& spec = value.as_spec();
      return loader.attr("spec")(from_utf8(dtype_name(spec.dtype)),
                                 spec.dims ? from_dims(*spec.dims) : nb::none(),
                                 from_utf8(spec.name));
    }
    case ValueKind::unknown: return loader.attr("unknown");
    default: return nb::none();
  }
}

nb::object finish(const Recipe& recipe, const nb::object& stored) {
  if (!recipe.make.is_valid()) return stored;
  return own(PyObject_CallOneArg(recipe.make.ptr(), stored.ptr()));
}

// An object that keeps the tensor's memory alive.
nb::object keeper_of(const Tensor& tensor) {
  auto owner = std::make_unique<std::shared_ptr<const void>>(tensor.owner());
  nb::capsule keeper(owner.get(), [](void* held) noexcept {
    delete static_cast<std::shared_ptr<const void>*>(held);
  });
  std::ignore = owner.release();
  return keeper;
}

// Of a cast, only the box's own elements are read and converted.
void fill_box(const Tensor& whole, Dims offsets, const Tensor& out, unsigned threads) {
  const Tensor* const saved = detail::uncast(whole);
  if (saved == nullptr) {
    detail::StepStore::read_box(whole, offsets, out, threads);
    return;
  }
  Arena arena;
  const Tensor& box = detail::allocate_like({out.data(), saved->dtype(), out.dims()}, arena);
  fill_box(*saved, offsets, box, threads);
  try {
    Source{detail::cast_tensor(box, out.dtype()), threads}.read(0, out.values<std::byte>());
  } catch (const StructureError& error) {
    throw StructureError(ErrorCode::type_mismatch,
                         "in the shard at " + detail::format_dims(offsets) + ", " + error.reason());
  }
}

nb::object read_box(const Source& source, nb::handle start, nb::handle size, nb::handle dtype) {
  const std::vector<std::int64_t> offsets = to_numbers(start);
  const std::vector<std::int64_t> dims = to_numbers(size);
  const Tensor& whole = source.tensor;
  if (!detail::lies_within(offsets, dims, whole.dims())) {
    throw UsageError("a box lies outside the tensor");
  }
  Arena arena;
  const Tensor& out = detail::allocate_like({&source, whole.dtype(), dims}, arena);
  unlocked([&] { fill_box(whole, offsets, out, source.threads); });
  return values::make_ndarray(out, dtype, keeper_of(out));
}

}  // namespace

Recipe::Recipe(nb::handle fields)
    : dtype(unless_none(fields[0])), make(unless_none(fields[1])), boxes(unless_none(fields[2])) {}

void Source::read(std::uint64_t offset, std::span<std::byte> out) const {
  if (offset > tensor.byte_size() || out.size() > tensor.byte_size() - offset) {
    throw UsageError("a read goes past the end of the tensor");
  }
  if (out.empty()) return;
  detail::Prefetch prefetch;
  prefetch.add(tensor, offset, out.size());
  prefetch.start();
  // Pieces end where chunks do, so that no chunk is read twice.
  const std::uint64_t end = offset + out.size();
  const std::uint64_t first = offset - (offset % detail::kChunkSize);
  detail::parallel_for(detail::chunk_count(end - first), detail::worker_count(threads, out.size()),
                       [&](std::size_t index, unsigned /*worker*/) {
                         const std::uint64_t chunk = first + (index * detail::kChunkSize);
                         const std::uint64_t start = std::max(chunk, offset);
                         const std::uint64_t stop = std::min(chunk + detail::kChunkSize, end);
                         tensor.read(start, out.subspan(start - offset, stop - start));
                       });
}

nb::object from_dims(std::span<const std::int64_t> dims) {
  Refs items;
  for (const std::int64_t dim : dims)
    items.add(dim == kUnknownDim ? nb::object(nb::none()) : nb::cast(dim));
  return items.take_tuple(items.size());
}

nb::object type_of(const Value& value) {
  return nb::make_tuple(
      from_utf8(value.type().name), from_utf8(value.type().attributes),
      value.is_tensor() ? from_utf8(dtype_name(value.as_tensor().dtype())) : nb::none());
}

LeafMaker::LeafMaker(std::span<const Value> leaves, nb::handle loader, unsigned threads)
    : leaves_(leaves),
      loader_(loader),
      threads_(threads),
      aliases_(leaves, std::pmr::new_delete_resource()) {}

const Recipe& LeafMaker::recipe_of(std::size_t leaf) {
  const Value& value = leaves_[leaf];
  const RecipeKey key = {detail::ValueAccess::type(value),
                         value.is_tensor() ? static_cast<int>(value.as_tensor().dtype()) : -1};
  if (last_recipe_ == nullptr || last_recipe_->first != key) {
    auto known = recipes_.find(key);
    if (known == recipes_.end()) {
      const bool is_plain = key.first == nullptr && !value.is_tensor();
      Recipe recipe;
      if (const std::string_view note = value.type().note; !note.empty() && !value.is_tensor()) {
        recipe = Recipe(loader_.attr("noted_scalar")(type_of(value), from_utf8(note)));
      } else if (!is_plain) {
        recipe = Recipe(loader_.attr("leaf")(type_of(value)));
      }
      known = recipes_.emplace(key, recipe).first;
    }
    last_recipe_ = &*known;
  }
  return last_recipe_->second;
}

nb::object LeafMaker::make(std::size_t leaf, const Recipe& recipe) {
  const Value& value = leaves_[leaf];
  if (value.is_tensor() || value.scalar_bytes().size() >= detail::SharedText::kMinSize) {
    return make_shared(leaf, recipe);
  }
  return finish(recipe, from_scalar(value, loader_));
}

nb::object LeafMaker::make_shared(std::size_t leaf, const Recipe& recipe) {
  const std::uint32_t alias = aliases_.add(leaf);
  if (alias == first_.size()) first_.push_back({recipe, {}, {}});
  const Made& first = first_[alias];
  const bool same_dtype = first.recipe.dtype.is(recipe.dtype);
  Made& made = same_dtype && first.recipe.make.is(recipe.make)
                   ? first_[alias]
                   : others_
                         .try_emplace({alias, recipe.dtype.ptr(), recipe.make.ptr()},
                                      Made{recipe, same_dtype ? first.stored : nb::object(), {}})
                         .first->second;
  if (!made.stored.is_valid()) made.stored = to_stored(leaves_[leaf], recipe);
  if (!made.result.is_valid()) made.result = finish(recipe, made.stored);
  return made.result;
}

nb::object LeafMaker::to_stored(const Value& value, const Recipe& recipe) {
  if (!value.is_tensor()) return from_scalar(value, loader_);
  const Tensor& tensor = value.as_tensor();
  if (!recipe.dtype.is_valid()) return nb::cast(Source{tensor, threads_});
  if (tensor.source() == nullptr) return to_array(tensor, recipe.dtype);
  check(PyErr_CheckSignals());
  const std::shared_ptr<std::byte> memory = detail::allocate_buffer(tensor.byte_size());
  unlocked([&] { Source{tensor, threads_}.read(0, {memory.get(), tensor.byte_size()}); });
  return to_array({memory.get(), tensor.dtype(), tensor.dims(), {}, memory}, recipe.dtype);
}

nb::object LeafMaker::to_array(const Tensor& tensor, nb::handle dtype) {
  nb::object& base = bases_[tensor.owner().get()];
  if (!base.is_valid()) base = keeper_of(tensor);
  return values::make_ndarray(tensor, dtype, base);
}

void bind_source(nb::module_& module) {
  nb::class_<Source>(module, "Source")
      .def_prop_ro("dims", [](const Source& source) { return from_dims(source.tensor.dims()); })
      .def_prop_ro("nbytes", [](const Source& source) { return source.tensor.byte_size(); })
      .def("read_box", read_box)
      .def("read", [](const Source& source, std::uint64_t offset, nb::handle out) {
        const Buffer buffer(out, true);
        unlocked([&] { source.read(offset, buffer.bytes()); });
      });
}

}  // namespace nestbuf::python::checkpoint
