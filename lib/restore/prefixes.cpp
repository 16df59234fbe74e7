#include "restore/prefixes.hpp"

#include <functional>
#include <map>
#include <string_view>
#include <utility>

#include "nestbuf/builder.hpp"
#include "restore/rename.hpp"

namespace nestbuf::detail {
namespace {

std::optional<std::string> name_step(const KeyView& key) {
  if (key.kind() == KeyKind::string) return std::string(key.as_string());
  if (key.kind() == KeyKind::integer) return std::to_string(key.as_int());
  return std::nullopt;
}

bool ends_with_dot(const Path& path) {
  return !path.empty() && name_step(path.back()).value_or("").ends_with('.');
}

// What follows `prefix` and a dot in a key.
std::optional<std::string_view> after_prefix(const KeyView& key, std::string_view prefix) {
  if (key.kind() != KeyKind::string) return std::nullopt;
  const std::string_view name = key.as_string();
  if (name.size() <= prefix.size() + 1 || !name.starts_with(prefix) || name[prefix.size()] != '.') {
    return std::nullopt;
  }
  return name.substr(prefix.size() + 1);
}

Structure without_composites(Structure node) {
  while (node.kind() == Kind::composite) node = node.child(0);
  return node;
}

Path followed_by(Path path, const KeyView& key) {
  path.emplace_back(key);
  return path;
}

// With `itself`, the entry that is named as the prefix is taken too, under an empty name.
void add_entries(View<const Value> dict, std::string_view prefix, bool itself, Builder<>& builder) {
  for (std::size_t nth = 0; nth < dict.size(); ++nth) {
    const std::size_t position = dict.inserted(nth);
    if (const auto rest = after_prefix(dict.key(position), prefix)) {
      builder.add(*rest, dict.child(position));
    } else if (itself && dict.key(position) == KeyView(prefix)) {
      builder.add("", dict.child(position));
    }
  }
}

// A state dict has its modules' versions under their names, and a module that finds none takes its
// state for that of its oldest version.
void add_versions(const Structure& dict, std::string_view prefix, Builder<>& builder) {
  const std::optional<Nest<Value>> data = dict.static_data();
  if (!data || data->kind() != Kind::dict || !data->find("_metadata")) return;
  const Nest<Value> versions = data->subtree({"_metadata"});
  if (versions.kind() != Kind::dict) return;
  Builder<> attributes;
  attributes.begin_dict().key("_metadata").begin_like(versions);
  add_entries(versions, prefix, true, attributes);
  builder.static_data(attributes.end().end().finish());
}

// Where a rename puts each name that it moves.
class Target {
 public:
  Target(const Rename& rename, const std::optional<Prefix>& from, const Structure* like)
      : container_(rename.to) {
    const Path& to = rename.to;
    if (to.empty() || (like != nullptr && like->contains(to))) return;
    if (const auto prefix = like != nullptr ? find_prefix(*like, to) : std::nullopt) {
      container_ = prefix->container;
      name_ = prefix->name;
      is_whole_ = prefix->is_whole;
    } else if (ends_with_dot(to) || (from && !from->is_whole && to != from->container)) {
      name_ = name_step(to.back());
      if (!name_) return;
      container_.pop_back();
      if (name_->ends_with('.')) name_->pop_back();
    }
  }

  [[nodiscard]] bool is_prefix() const noexcept { return name_ && !is_whole_; }
  /// For a value that is moved whole.
  [[nodiscard]] Path path() const { return name_ ? followed_by(container_, *name_) : container_; }
  [[nodiscard]] Path path_of(const KeyView& key) const {
    const std::optional<std::string> rest = name_step(key);
    if (!name_ || !rest || is_whole_) return followed_by(path(), key);
    return followed_by(container_, *name_ + '.' + *rest);
  }

 private:
  Path container_;
  std::optional<std::string> name_;
  bool is_whole_ = false;
};

}  // namespace

std::optional<Prefix> find_prefix(const Structure& root, const Path& path) {
  Structure node = without_composites(root);
  auto step = path.begin();
  for (; step != path.end() && !node.is_leaf(); ++step) {
    const std::optional<std::size_t> position = node.find(*step);
    if (!position) break;
    node = without_composites(node.child(*position));
  }
  if (step == path.end() || node.kind() != Kind::dict) return std::nullopt;

  Prefix prefix = {Path(path.begin(), step), ""};
  for (; step != path.end(); ++step) {
    const std::optional<std::string> text = name_step(*step);
    if (!text) return std::nullopt;
    prefix.name += text->ends_with('.') ? *text : *text + '.';
  }
  prefix.name.pop_back();
  const bool is_joined = path.size() > prefix.container.size() + 1;
  prefix.is_whole = is_joined && !ends_with_dot(path) && node.find(prefix.name);
  for (std::size_t i = 0; i < node.size(); ++i) {
    if (prefix.is_whole || after_prefix(node.key(i), prefix.name)) return prefix;
  }
  return std::nullopt;
}

Nest<Value> select_by_prefix(const Nest<Value>& state, const Path& path) {
  const std::optional<Prefix> prefix = find_prefix(state, path);
  if (!prefix) return state.subtree(path);
  if (prefix->is_whole) return state.subtree(followed_by(prefix->container, prefix->name));
  const Nest<Value> container = state.subtree(prefix->container);
  const View<const Value> dict = inside_composites(container);
  Builder<> builder({}, {.max_depth = SIZE_MAX});  // The state has met its own limits.
  if (dict.is_ordered()) {
    add_versions(dict, prefix->name, builder.begin_ordered_dict());
  } else {
    builder.begin_dict();
  }
  add_entries(dict, prefix->name, false, builder);
  return builder.end().finish();
}

std::vector<Rename> spell_out(std::span<const Rename> renames, const Structure& saved,
                              const Structure* like) {
  std::vector<Rename> whole;
  std::multimap<std::size_t, Rename, std::greater<>> named;  // By the size of the prefix.
  for (const Rename& rename : renames) {
    const std::optional<Prefix> from = find_prefix(saved, rename.from);
    const Target target(rename, from, like);
    const bool is_prefix = from && !from->is_whole;
    const Path source = !from       ? rename.from
                        : is_prefix ? from->container
                                    : followed_by(from->container, from->name);
    const bool is_there = saved.contains(source);
    const Structure node = without_composites(is_there ? locate(saved, source).structure : saved);
    if (!is_prefix && (!is_there || !target.is_prefix() || node.size() == 0)) {
      whole.push_back({source, target.path()});
      continue;
    }
    for (std::size_t nth = 0; nth < node.size(); ++nth) {
      const KeyView key = node.key(node.inserted(nth));
      const auto rest = is_prefix ? after_prefix(key, from->name) : std::nullopt;
      if (is_prefix && !rest) continue;
      named.emplace(is_prefix ? from->name.size() : 0,
                    Rename{followed_by(source, key), target.path_of(rest ? KeyView(*rest) : key)});
    }
  }

  // The longest prefix wins. Two of one length are left for the caller to refuse.
  std::map<Path, std::size_t> taken;
  for (const Rename& rename : whole) taken.emplace(rename.from, SIZE_MAX);
  for (auto& [size, rename] : named) {
    if (taken.try_emplace(rename.from, size).first->second == size) {
      whole.push_back(std::move(rename));
    }
  }
  return whole;
}

}  // namespace nestbuf::detail
