#pragma once

// A Python state as a nest of values. Hashing and saving share this one conversion, so a state
// and its file have the same digest. The types are listed in _values/known_types.py.

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nestbuf/nest.hpp"
#include "package.hpp"
#include "trees/tape.hpp"
#include "values/layouts.hpp"

namespace nestbuf::python::values {

struct Options {
  /// `(leaf, in_static) -> Encoded`, for each leaf that is no built-in scalar or plain array.
  /// By default `encode_for_file`, and then notes say which tensors share memory.
  nb::handle encode = {};
  /// If not, a tensor has its dtype and dims but the address of its Python object: never read it.
  bool elements = true;
  bool static_data = true;
  /// A template's arrays are written or replaced, and so need not be readable.
  bool is_template = false;
  /// A call that takes `Limits` passes them on as `WalkLimits(limits)`.
  WalkLimits limits = {};
  /// Whether a live object, such as a module, stands for its state. In a file it always does.
  bool live = false;
};

/// Owns all that its nest borrows. Make and destroy it with the GIL; any thread may read the nest.
class Converted {
 public:
  /// Throws one `UsageError` for all the leaves that have no encoding, or `LimitError`.
  Converted(nb::handle state, const Options& options) : Converted(state, options, 0) {}
  /// `depth` counts the containers whose static data this is.
  Converted(nb::handle state, const Options& options, unsigned depth);
  Converted(const Converted&) = delete;
  Converted& operator=(const Converted&) = delete;
  ~Converted();

  [[nodiscard]] View<const Value> view() const& noexcept {
    return detail::Access::make<View<const Value>>(descriptor_, values_);
  }
  /// It too is valid only while this object lives.
  [[nodiscard]] Nest<Value> nest() const& {
    return detail::Access::make<Nest<Value>>(descriptor_, std::shared_ptr<Arena>(), values_);
  }
  [[nodiscard]] const Tape& tape() const noexcept { return tape_; }
  /// The leaves as they were in the state.
  [[nodiscard]] Objects objects() const noexcept { return objects_.items(); }
  /// What a name cannot stand for within a process: the classes of named containers and leaves,
  /// and whatever else `encode` gave as tokens. In an order that the structure fixes.
  [[nodiscard]] Objects tokens() const noexcept { return tokens_.items(); }
  /// Whether to release the GIL before reading the tensors. It is a must for deferred ones, which
  /// take the GIL on whichever thread reads them.
  [[nodiscard]] bool is_large() const noexcept { return deferred_ || bytes_ >= kLargeBytes; }
  /// Notes which tensors share memory, for a file that is written with an `encode` of the caller's.
  void note_shared_memory() { note_views({values_, objects_.size()}, addresses_, *arena_); }
  /// For the caller's own temporaries.
  [[nodiscard]] Arena& scratch() const noexcept { return *arena_; }

 private:
  static constexpr std::uint64_t kLargeBytes = 1 << 18;

  struct Fault {
    const Head* container;  // Whose static data it is in, or null for a leaf.
    std::size_t leaf;
    std::string reason;
  };

  [[nodiscard]] Descriptor convert(nb::handle state);
  [[nodiscard]] bool convert_leaves(bool may_expand);
  [[nodiscard]] Nest<Value> convert_static(const Head& head);
  void count_static(const Converted& data);
  [[nodiscard]] Path leaf_path(std::size_t leaf) const;
  [[noreturn]] void throw_faults() const;

  // These are in leaves.cpp. `leaf` is the object that `stored` stands for.
  [[nodiscard]] bool convert_plain(PyObject* stored, PyObject* leaf, Value& out);
  [[nodiscard]] Value convert_encoded(nb::handle encoded, PyObject* leaf);
  [[nodiscard]] Value convert_deferred(nb::handle deferred, PyObject* leaf);
  [[nodiscard]] Value convert_big_integer(PyObject* integer);
  [[nodiscard]] std::string_view text_of(PyObject* text);

  Options options_;
  unsigned depth_;
  Refs objects_;
  Refs tokens_;
  Refs kept_;           // What values borrow from, besides the leaves.
  nb::object sources_;  // A dict from a deferred array's identity to its tensor's address.
  Addresses addresses_;
  std::unique_ptr<Arena> arena_;
  Tape tape_;
  std::list<Converted> statics_;
  std::vector<Fault> faults_;
  Value* values_ = nullptr;
  std::uint64_t bytes_ = 0;
  std::size_t static_count_ = 0;  // The containers that have static data, at any depth of it,
  std::size_t static_items_ = 0;  // and the leaves and containers in that data.
  bool deferred_ = false;
  Descriptor descriptor_;  // Last, since making it sets the others.
};

}  // namespace nestbuf::python::values
