#pragma once

// The quick way to encode the commonest states, which skips their general conversion.

#include <array>
#include <cstdint>
#include <span>

#include "message/body.hpp"
#include "trees/tape.hpp"

namespace nestbuf::python::messages {

/// The leaves of a state that has just the dicts, lists and tuples of a tape, around Python's own
/// scalars and contiguous ndarrays. It keeps them alive.
class PlainState {
 public:
  PlainState() noexcept {}  // NOLINT(*-member-init, *-use-equals-default): `read` fills it.

  /// A piece for each field. Empty for any other state, and for one that does not fit.
  [[nodiscard]] std::span<const detail::wire::Piece> read(const detail::wire::Layout& layout,
                                                          const Tape& tape, PyObject* state,
                                                          Arena& scratch);

 private:
  static constexpr std::size_t kMaxLeaves = 64;
  static constexpr std::size_t kMaxContainers = 64;

  bool collect(const Tape& tape, std::uint32_t index, PyObject* container);
  bool read_leaf(const detail::wire::Field& field, std::size_t leaf, detail::wire::Piece& out);

  Refs held_;
  std::array<PyObject*, kMaxLeaves> leaves_;
  std::array<std::uint64_t, kMaxLeaves> words_;  // The bytes of numbers.
};

}  // namespace nestbuf::python::messages
