// Flattening a nest into the names that safetensors has room for.

#include <algorithm>
#include <utility>

#include "core/describe.hpp"
#include "core/id_index.hpp"
#include "core/walker.hpp"
#include "hash/meaning.hpp"
#include "interop/json.hpp"
#include "interop/safetensors.hpp"
#include "interop/ties.hpp"

namespace nestbuf::detail {
namespace {

// Whether a container's static data says anything about its values. A function does not, as a file
// has only a placeholder for it. Neither do two entries of a Python dict: `_metadata`, where every
// PyTorch state dict has its modules' versions, and the list, under null, of the attributes that
// mirror its items.
bool has_static_values(const Structure& node) {
  const auto data = node.static_data();
  for (std::size_t i = 0; data && i < data->leaf_count(); ++i) {
    const Value& value = data->leaves()[i];
    if (value.is_null() || value.kind() == ValueKind::unknown) continue;
    const Path path = data->leaf_path(i);
    if (node.kind() != Kind::dict || path.empty()) return true;
    const KeyView entry = path.front();
    if (entry != KeyView("_metadata") && entry != KeyView()) return true;
  }
  return false;
}

class TensorNamer {
 public:
  TensorNamer(View<const Value> state, Losses& losses, Arena& arena)
      : state_(state),
        walker_(state, Walker::Order::insertion),
        losses_(&losses),
        arena_(&arena),
        ties_(find_ties(state.leaves())) {
    const auto count = std::ranges::count_if(state.leaves(), &Value::is_tensor);
    tensors_.reserve(static_cast<std::size_t>(count));
  }

  std::vector<NamedTensor> run() {
    while (walker_.next()) {
      const bool has_key = walker_.depth() > 0 && walker_.parent().kind() != Kind::composite;
      if (has_key && walker_.event() != Walker::Event::leave) keys_.push_back(walker_.key());
      if (walker_.event() == Walker::Event::enter) {
        check_container(walker_.node());
        continue;
      }
      if (walker_.event() == Walker::Event::leaf) add(walker_.first_leaf());
      if (has_key) keys_.pop_back();
    }
    if (has_joined_) check_collisions();  // Or else the names are the keys of one container.
    return std::move(tensors_);
  }

 private:
  [[nodiscard]] Losses::Where here() const {
    return [this] { return walker_.path(); };
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    throw UsageError(ErrorCode::unsupported, reason, walker_.path());
  }

  void check_container(const Structure& node) {
    if (node.size() == 0 && walker_.depth() > 0) {
      losses_->incur({"safetensors has no empty containers", "left out"}, here());
    } else if (node.kind() == Kind::composite) {
      losses_->incur({"safetensors has no composites", "written as its components"}, here());
    } else if (has_static_values(node)) {
      losses_->incur({"safetensors has no static data", "left out"}, here());
    }
  }

  [[nodiscard]] std::string_view joined_keys() {
    if (keys_.size() == 1 && keys_[0].kind() == KeyKind::string) return keys_[0].as_string();
    has_joined_ = true;
    std::string name;
    for (const KeyView key : keys_) {
      if (key.kind() != KeyKind::string && key.kind() != KeyKind::integer) {
        losses_->incur(
            {"a safetensors name is made of strings and integers, and a key here is neither",
             "written as text"},
            here());
      }
      name.append(key_text(key)).push_back('.');
    }
    name.pop_back();
    return arena_->copy(name);
  }

  [[nodiscard]] std::string_view name() {
    if (keys_.empty()) refuse("safetensors needs a name for each tensor, and this one has no key");
    const std::string_view name = joined_keys();
    if (name == kSafetensorsMetadata) refuse("safetensors reserves this name");
    if (has_surrogate(name)) refuse("a safetensors name cannot hold a lone surrogate");
    if (name.size() > kMaxKeyBytes) refuse("the dotted name is past the limit of 64 KiB for a key");
    check_safetensors_header_size(header_size_ += name.size());
    return name;
  }

  void add(std::size_t leaf) {
    const Value& value = state_.leaves()[leaf];
    if (!value.is_tensor()) {
      losses_->incur({"safetensors holds only tensors, and this is none", "left out"}, here());
      return;
    }
    const Tensor& tensor = value.as_tensor();
    if (safetensors_dtype(tensor.dtype()).empty()) {
      refuse("safetensors has no dtype " + std::string(dtype_name(tensor.dtype())));
    }
    if (value.type().name.ends_with(']')) {  // Text or dates, say, stored as integers.
      losses_->incur({"safetensors has no such elements", "written as their integers"}, here());
    }
    if (!user_attributes(value).empty()) {
      losses_->incur({"safetensors has no attributes on a tensor", "left out"}, here());
    }
    if (ties_[leaf] != leaf) {
      losses_->note({"safetensors has no tied tensors", "written as a copy"}, here());
    }
    tensors_.push_back({name(), &value});
  }

  void check_collisions() const {
    IdIndex names;
    names.reserve(tensors_.size());
    for (std::uint32_t id = 0; id < tensors_.size(); ++id) {
      const std::string_view name = tensors_[id].name;
      const std::uint32_t first = names.find_or_add(
          hash_bytes(name), [&](std::uint32_t other) { return tensors_[other].name == name; },
          [&] { return id; });
      if (first == id) continue;
      throw UsageError(ErrorCode::unsupported,
                       "its name " + describe(KeyView(name)) + " collides with that of " +
                           describe(path_of(first)),
                       path_of(id));
    }
  }

  // Of one of `tensors_`.
  [[nodiscard]] Path path_of(std::size_t id) const {
    Walker walker(state_, Walker::Order::insertion);
    while (walker.next()) {
      const bool is_leaf = walker.event() == Walker::Event::leaf;
      if (is_leaf && state_.leaves()[walker.first_leaf()].is_tensor() && id-- == 0) break;
    }
    return walker.path();
  }

  View<const Value> state_;
  Walker walker_;
  Losses* losses_;
  Arena* arena_;
  std::vector<std::size_t> ties_;
  std::vector<KeyView> keys_;
  std::vector<NamedTensor> tensors_;
  bool has_joined_ = false;
  std::uint64_t header_size_ = 0;
};

}  // namespace

std::vector<NamedTensor> dotted_names(View<const Value> state, Losses& losses, Arena& arena) {
  return TensorNamer(state, losses, arena).run();
}

}  // namespace nestbuf::detail
