#include "messages/decoder.hpp"

#include <algorithm>
#include <map>
#include <memory_resource>

#include "checkpoint/state.hpp"
#include "core/pair_walk.hpp"
#include "frameworks/arrays.hpp"
#include "frameworks/new_ndarrays.hpp"
#include "message/fit.hpp"
#include "message/scratch.hpp"
#include "message/targets.hpp"
#include "restore/copies.hpp"

namespace nestbuf::python::messages {
namespace {

PyObject* leaf_encoder = nullptr;

nb::object finish_leaf(const checkpoint::Recipe& recipe, nb::object stored) {
  if (!recipe.make.is_valid()) return stored;
  return own(PyObject_CallOneArg(recipe.make.ptr(), stored.ptr()));
}

nb::object copy_of(const wire::Piece& piece, nb::handle dtype) {
  values::EmptyArray made = values::empty_ndarray(dtype, piece.dims);
  detail::copy_bytes(made.data, piece.data, piece.size);
  return std::move(made.array);
}

// Other frameworks have no read-only arrays, and need aligned elements.
bool can_view(const wire::Piece& piece, const checkpoint::Recipe& recipe, const Backing& backing) {
  // A small array of ours gets its own memory, so that it does not keep a large message alive.
  constexpr std::uint64_t kLeastShared = 1024;
  if (!backing.is_shared) return backing.owner && piece.size >= kLeastShared;
  const std::uint64_t alignment = std::min<std::uint64_t>(piece.size & -piece.size, 8);
  return !recipe.make.is_valid() || (backing.is_writable && piece.size > 0 &&
                                     reinterpret_cast<std::uintptr_t>(piece.data) % alignment == 0);
}

// Whether it is the memory of an ndarray itself, and not a converted copy or another framework's.
bool is_ndarray(const Value& value) noexcept {
  return value.is_tensor() && value.type() == LeafType();
}

struct Assignment {
  nb::object parent;
  nb::object key;
  nb::handle value;
};

// Where in `out` each of `scalars` that is set belongs. They are in its flatten order.
std::vector<Assignment> plan_assignments(nb::handle out, const values::Converted& target,
                                         std::span<const nb::object> scalars, Arena& scratch) {
  const auto& steps = target.tape().steps;
  std::vector<Assignment> assignments;
  assignments.reserve(scalars.size());
  std::pmr::map<PyObject*, std::size_t> step_of(&scratch);
  std::size_t next = 0;
  const auto plan = [&](const Step* step, std::span<const Level> levels) {
    if (step != nullptr) return;
    const std::size_t leaf = next++;
    if (!scalars[leaf].is_valid()) return;
    const auto key = [&](Level level) { return steps[level.step].key(level.begun - 1); };
    auto parent = nb::borrow(out);
    for (const Level level : levels.first(levels.size() - 1)) parent = parent[key(level)];
    const Level last = levels.back();
    if (step_of.try_emplace(parent.ptr(), last.step).first->second != last.step) {
      throw UsageError("cannot decode into a container that is also at another path",
                       target.view().leaf_path(leaf));
    }
    assignments.push_back({parent, nb::borrow(key(last)), scalars[leaf]});
  };
  walk(target.tape(), plan, [](const Step&) {});
  return assignments;
}

}  // namespace

values::Options message_options() { return {.encode = leaf_encoder}; }

void set_leaf_encoder(nb::object encode) { leaf_encoder = encode.release().ptr(); }

void Decoder::learn(nb::handle state) {
  try {
    const values::Converted converted(state, {.encode = leaf_encoder, .elements = false});
    if (!tape_ &&
        detail::same_types(converted.view(), layout_->signature, detail::DictOrder::counted)) {
      tape_ = converted.tape();
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): each message is then built anew.
  }
}

std::optional<Decoder::Recipes> Decoder::find_recipes(nb::handle loader, bool of_columns) const {
  Recipes recipes;
  for (std::size_t leaf = 0; leaf < layout_->fields.size(); ++leaf) {
    const wire::Field& field = layout_->fields[leaf];
    const bool is_array =
        of_columns ? field.has_elements() && !field.is_listed() : field.kind == ValueKind::tensor;
    const bool is_plain = of_columns && is_array && layout_->is_scalar(leaf);
    const LeafType type = is_plain ? LeafType() : layout_->signature.leaves()[leaf].type();
    recipes.emplace_back(loader.attr("leaf")(
        nb::make_tuple(from_utf8(type.name), from_utf8(type.attributes),
                       is_array ? from_utf8(dtype_name(field.dtype)) : nb::none())));
    if (is_array && !recipes.back().dtype.is_valid()) return std::nullopt;
  }
  return recipes;
}

nb::object Decoder::build_anew(View<const Value> state, bool of_columns) {
  const nb::object loader = make_loader_();
  nb::object result = checkpoint::to_python(state, {loader, 1});
  std::optional<Recipes> found = find_recipes(loader, of_columns);
  std::optional<Recipes>& recipes = of_columns ? column_recipes_ : row_recipes_;
  if (found && !tape_) learn(result);
  if (!recipes) recipes = std::move(found);
  return result;
}

nb::object Decoder::to_object(const Value& scalar) const {
  switch (scalar.kind()) {
    case ValueKind::null: return nb::none();
    case ValueKind::boolean: return nb::bool_(scalar.as_bool());
    case ValueKind::integer: return nb::int_(scalar.as_int());
    case ValueKind::floating: return nb::float_(scalar.as_float());
    case ValueKind::string: return from_utf8(scalar.as_string());
    case ValueKind::bytes: return nb::bytes(scalar.as_bytes().data(), scalar.as_bytes().size());
    default: break;
  }
  using detail::Access;
  const Structure leaf = Access::structure(Access::table(layout_->signature), detail::kLeafNode);
  const nb::object loader = make_loader_();
  return checkpoint::to_python(Access::make<View<const Value>>(leaf, &scalar), {loader, 1});
}

nb::object Decoder::make_scalar(const wire::Body& body, std::size_t leaf) const {
  const checkpoint::Recipe& recipe = row_recipes_.value()[leaf];
  const wire::Field& field = layout_->fields[leaf];
  if (field.kind == ValueKind::tensor) {
    return finish_leaf(recipe, copy_of(body[leaf], recipe.dtype));
  }
  if (field.kind == ValueKind::floating) {  // These two are most scalars.
    return finish_leaf(recipe, nb::float_(detail::read_as<double>(body[leaf].data)));
  }
  if (field.kind == ValueKind::integer) {
    return finish_leaf(recipe, nb::int_(detail::read_as<std::int64_t>(body[leaf].data)));
  }
  return finish_leaf(recipe, to_object(body.scalar(leaf)));
}

nb::object Decoder::decode(const wire::Body& body, const Backing& backing) {
  if (!tape_ || !row_recipes_) {
    const wire::Scratch scratch;
    const View<const Value> views = body.view(*scratch, backing.owner, true);
    if (!backing.is_shared) return build_anew(views, false);
    // Which arrays can be views is known only once one message has been built.
    const std::span copies = scratch->generate<Value>(views.leaf_count(), [&](std::size_t leaf) {
      const Value& view = views.leaves()[leaf];
      if (!view.is_tensor()) return view;
      return wire::with_type_of(*layout_, leaf, scratch->make<Tensor>(view.as_tensor().clone()));
    });
    nb::object copy =
        build_anew(detail::Access::make<View<const Value>>(views, copies.data()), false);
    if (!tape_ || !row_recipes_) return copy;
  }
  Refs leaves;
  nb::object base;
  for (std::size_t leaf = 0; leaf < layout_->fields.size(); ++leaf) {
    const checkpoint::Recipe& recipe = (*row_recipes_)[leaf];
    if (layout_->fields[leaf].kind != ValueKind::tensor) {
      leaves.add(make_scalar(body, leaf));
    } else if (const wire::Piece piece = body[leaf]; can_view(piece, recipe, backing)) {
      if (!base.is_valid()) base = nb::cast(Backing(backing));
      const Tensor view(piece.data, layout_->fields[leaf].dtype, piece.dims);
      const nb::object array = values::make_ndarray(view, recipe.dtype, base);
      if (!backing.is_writable) values::make_read_only(array);
      leaves.add(finish_leaf(recipe, array));
    } else {
      leaves.add(finish_leaf(recipe, copy_of(piece, recipe.dtype)));
    }
  }
  return unflatten(*tape_, leaves);
}

nb::object Decoder::decode(const wire::Batch& batch) {
  if (!tape_ || !column_recipes_) {
    const Nest<Value> columns = batch.nest();
    return build_anew(columns, true);
  }
  Refs leaves;
  for (std::size_t leaf = 0; leaf < layout_->fields.size(); ++leaf) {
    const wire::Field& field = layout_->fields[leaf];
    const checkpoint::Recipe& recipe = (*column_recipes_)[leaf];
    if (field.is_listed()) {
      for (const wire::Body& row : batch.rows()) {
        leaves.add(finish_leaf(recipe, to_object(row.scalar(leaf))));
      }
      leaves.add(leaves.take_list(batch.rows().size()));
    } else if (field.has_elements()) {
      values::EmptyArray column = values::empty_ndarray(recipe.dtype, batch.dims(leaf));
      batch.gather(leaf, column.data);
      leaves.add(finish_leaf(recipe, std::move(column.array)));
    } else {
      leaves.add(finish_leaf(recipe, nb::none()));
    }
  }
  return unflatten(*tape_, leaves);
}

bool Decoder::decode_into(const wire::Body& body, nb::handle out, Arena& scratch) {
  const wire::Layout& layout = *layout_;
  const values::Converted target(out, message_options());
  const std::span places = wire::match_paths(layout.signature, target.view(), scratch);
  if (!row_recipes_) {
    std::optional<Recipes> found = find_recipes(make_loader_(), false);
    if (!found) return false;
    if (!row_recipes_) row_recipes_ = std::move(found);
  }
  const auto& steps = target.tape().steps;
  const bool can_assign = !steps.empty() && std::ranges::all_of(steps, [](const Step& step) {
    return step.type.is(nb::handle(&PyDict_Type)) || step.type.is(nb::handle(&PyList_Type));
  });
  const std::span tensors =
      scratch.generate<const Tensor*>(places.size(), [](auto) { return nullptr; });
  std::vector<nb::object> scalars(target.view().leaf_count());  // In the order of `out`.
  for (std::size_t leaf = 0; leaf < places.size(); ++leaf) {
    const std::size_t at = wire::leaf_at(places[leaf], layout, leaf);
    const Value& value = target.view().leaves()[at];
    if (is_ndarray(value) || !layout.is_scalar(leaf)) {
      if (!is_ndarray(value)) return false;
      if (!layout.fields[leaf].has_elements()) {
        static_cast<void>(wire::piece_of(layout, leaf, value));
      }
      tensors[leaf] = &wire::target_of(layout, leaf, body[leaf].dims, value);
    } else {
      static_cast<void>(wire::piece_of(layout, leaf, value));
      if (!can_assign) return false;
      scalars[at] = make_scalar(body, leaf);
    }
  }
  wire::expect_apart(tensors, layout, scratch);
  const std::vector assignments = plan_assignments(out, target, scalars, scratch);
  for (std::size_t leaf = 0; leaf < tensors.size(); ++leaf) {
    if (tensors[leaf] != nullptr) wire::write_elements(*tensors[leaf], body[leaf].data, scratch);
  }
  for (const auto& [parent, key, value] : assignments) parent[key] = value;
  return true;
}

bool Decoder::decode_into(const wire::Batch& batch, nb::handle out) {
  const values::Converted target(out, message_options());
  const auto is_direct = [](const Value& value) { return value.is_null() || is_ndarray(value); };
  if (std::ranges::any_of(batch.layout().fields, &wire::Field::is_listed) ||
      !std::ranges::all_of(target.view().leaves(), is_direct)) {
    return false;
  }
  batch.write_into(target.view());
  return true;
}

std::shared_ptr<Decoder> Decoders::of(const wire::Layout& layout) {
  if (const auto found = known_.find(&layout); found != known_.end()) return found->second;
  // Dropping a decoder may run Python code, so that waits until the table is in order.
  std::vector<std::shared_ptr<Decoder>> dropped;
  const bool is_full = known_.size() >= ReceiverOptions().max_schemas;
  for (const auto& [key, decoder] : known_) {
    if (is_full || decoder->layout().use_count() == 1) dropped.push_back(decoder);
  }
  for (const auto& decoder : dropped) known_.erase(decoder->layout().get());
  return known_[&layout] = std::make_shared<Decoder>(layout.shared_from_this(), make_loader_);
}

nb::object Decoders::decode(const wire::Received& message) {
  const wire::Scratch scratch;
  const wire::Body body(*message.layout, message.frame, *scratch);
  return of(*message.layout)->decode(body, {message.owner});
}

}  // namespace nestbuf::python::messages
