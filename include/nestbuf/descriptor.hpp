#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "nestbuf/arena.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/detail/table.hpp"
#include "nestbuf/key.hpp"
#include "nestbuf/kind.hpp"

namespace nestbuf {

class Descriptor;
class Value;
template <class T>
class Nest;
namespace detail {
struct Access;
}

/// The shape of a nest or of a subtree, without its leaves. Every view and nest is one.
///
/// Immutable and thread-safe. It borrows from a nest or `Descriptor`, and so do the keys, names
/// and children that it hands out. A position or key that is not there throws `StructureError`.
///
/// Positions follow flatten order: sorted keys for a dict, declared order for a record.
/// A composite has one child, its components, and lookups by key pass through it.
class NESTBUF_API Structure {
 public:
  Structure(const Descriptor&&) = delete;  // It would outlive the temporary.

  [[nodiscard]] Kind kind() const noexcept { return node().kind; }
  [[nodiscard]] bool is_leaf() const noexcept { return kind() == Kind::leaf; }
  /// The number of children.
  [[nodiscard]] std::size_t size() const noexcept { return node().count; }
  [[nodiscard]] std::size_t leaf_count() const noexcept { return node().leaves; }
  /// Empty for a plain list, tuple or dict.
  [[nodiscard]] std::string_view type_name() const noexcept {
    return table_->texts[node().type_name];
  }
  /// Whether this is a dict whose insertion order counts with `check_types`.
  [[nodiscard]] bool is_ordered() const noexcept { return node().has(detail::kOrdered); }
  /// An owned copy of the node's static data, if it has any.
  [[nodiscard]] std::optional<Nest<Value>> static_data() const;

  /// O(1).
  [[nodiscard]] Structure child(std::size_t position) const {
    return {table_, edge(position).node};
  }
  /// The index of a child's first leaf among this structure's leaves. O(1).
  [[nodiscard]] std::size_t leaf_offset(std::size_t position) const {
    return edge(position).first_leaf;
  }
  /// A child's key, field name or index; null for a composite's components. O(1).
  [[nodiscard]] KeyView key(std::size_t position) const;
  /// The position of the child that was inserted `nth`, which differs only in a dict. O(1).
  [[nodiscard]] std::size_t inserted(std::size_t nth) const;
  /// The position of the child that has this key. O(log n).
  [[nodiscard]] std::optional<std::size_t> find(KeyView key) const;
  /// Whether `path` leads to a leaf or container.
  [[nodiscard]] bool contains(const Path& path) const;
  /// The path of the leaf at `index` in flatten order. O(depth * log n).
  [[nodiscard]] Path leaf_path(std::size_t index) const;

 private:
  friend struct detail::Access;

  Structure(const detail::Table* table, std::uint32_t id) noexcept : table_(table), id_(id) {}
  [[nodiscard]] const detail::Node& node() const noexcept { return table_->nodes[id_]; }
  [[nodiscard]] detail::Edge edge(std::size_t position) const {
    if (position >= size()) throw_no_position(position);
    return table_->edge(node(), position);
  }
  [[noreturn]] void throw_no_position(std::size_t position) const;

  const detail::Table* table_;
  std::uint32_t id_;
};

/// A structure that keeps its table alive, but not the leaves of the nest that it came from.
/// Copying is O(1), and a moved-from descriptor keeps its value.
class NESTBUF_API Descriptor : public Structure {
 public:
  /// An empty list.
  Descriptor();
  Descriptor(const Structure& structure);
  Descriptor(const Descriptor&) = default;
  Descriptor& operator=(const Descriptor&) = default;
  ~Descriptor() = default;

  [[nodiscard]] Structure child(std::size_t position) const& { return Structure::child(position); }
  void child(std::size_t) const&& = delete;

 private:
  std::shared_ptr<const Arena> arena_;
};

/// As a literal with `*` for each leaf. Safe to print; cut with `...` after `max_size` bytes.
[[nodiscard]] NESTBUF_API std::string to_string(const Structure& structure,
                                                std::size_t max_size = 1 << 16);
NESTBUF_API std::ostream& operator<<(std::ostream& out, const Structure& structure);

namespace detail {

// A node, and the index of its first leaf among those of the structure that was searched.
struct Place {
  Structure structure;
  std::size_t first_leaf;
};

[[nodiscard]] NESTBUF_API Place locate(const Structure& root, KeyView key);
[[nodiscard]] NESTBUF_API Place locate(const Structure& root, const Path& path);
/// Throws unless `structure` is a leaf, or a composite of one.
NESTBUF_API void expect_leaf(const Structure& structure);

struct Access {
  static const Table& table(const Structure& s) noexcept { return *s.table_; }
  static std::uint32_t id(const Structure& s) noexcept { return s.id_; }
  static const Node& node(const Structure& s) noexcept { return s.node(); }
  static Structure structure(const Table& table, std::uint32_t id) noexcept { return {&table, id}; }
  template <class T>
  static Arena& arena(const Nest<T>& nest) noexcept {
    return *nest.arena_;
  }

  /// Calls a private constructor of `View` or `Nest`, which trusts the number of leaves.
  template <class T, class... Args>
  static T make(Args&&... args) {
    return T(std::forward<Args>(args)...);
  }
};

}  // namespace detail
}  // namespace nestbuf
