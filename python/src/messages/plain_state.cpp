#include "messages/plain_state.hpp"

#include <bit>
#include <memory>

#include "frameworks/new_ndarrays.hpp"

namespace nestbuf::python::messages {
namespace {

bool is_same_key(PyObject* a, PyObject* b) noexcept {
  return a == b ||
         (PyUnicode_CheckExact(a) && PyUnicode_CheckExact(b) && PyUnicode_Compare(a, b) == 0);
}

}  // namespace

// It runs no Python code, so containers are read in place.
bool PlainState::collect(const Tape& tape, std::uint32_t index, PyObject* container) {
  const Step& step = tape.steps[index];
  if (Py_TYPE(container) != step.rule->plain_type || step.count > kMaxLeaves) return false;
  std::array<PyObject*, kMaxLeaves> sorted;  // NOLINT(*-member-init): set as far as it is read.
  Objects children;
  if (step.rule->kind == Kind::dict) {
    if (PyDict_GET_SIZE(container) != step.count) return false;
    Py_ssize_t cursor = 0;
    for (std::size_t nth = 0; nth < step.count; ++nth) {
      Keys& keys = Keys::of(step.keys);
      PyObject* key = nullptr;
      PyDict_Next(container, &cursor, &key, &sorted[keys.positions()[nth]]);
      if (!is_same_key(key, keys.inserted()[nth])) return false;
    }
    children = std::span(sorted).first(step.count);
  } else {
    children = items_of(container);
    if (children.size() != step.count) return false;
  }
  std::uint32_t next = index + 1;
  std::uint32_t leaf = step.first_leaf;
  for (std::uint32_t position = 0; position < step.count; ++position) {
    if (next < step.end && tape.steps[next].position == position) {
      if (!collect(tape, next, children[position])) return false;
      leaf = tape.steps[next].end_leaf;
      next = tape.steps[next].end;
    } else {
      leaves_[leaf++] = children[position];
    }
  }
  return true;
}

bool PlainState::read_leaf(const detail::wire::Field& field, std::size_t leaf,
                           detail::wire::Piece& out) {
  PyObject* const object = leaves_[leaf];
  std::uint64_t& word = words_[leaf];
  out = {reinterpret_cast<const std::byte*>(&word), field.size};
  int overflow = 0;
  switch (field.kind) {
    case ValueKind::null: return object == Py_None;
    case ValueKind::boolean: word = object == Py_True ? 1 : 0; return PyBool_Check(object);
    case ValueKind::integer:
      if (!PyLong_CheckExact(object)) return false;
      word = static_cast<std::uint64_t>(PyLong_AsLongLongAndOverflow(object, &overflow));
      return overflow == 0;
    case ValueKind::floating:
      if (!PyFloat_CheckExact(object)) return false;
      word = std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(object));
      return true;
    case ValueKind::tensor: {
      const auto array = values::plain_elements(object, field.dtype);
      if (!array || !field.covers(array->dims)) return false;
      out = {array->bytes.data(), array->bytes.size(), array->dims};
      return true;
    }
    default: return false;
  }
}

std::span<const detail::wire::Piece> PlainState::read(const detail::wire::Layout& layout,
                                                      const Tape& tape, PyObject* state,
                                                      Arena& scratch) {
  const std::size_t count = layout.fields.size();
  if (count > kMaxLeaves || tape.steps.empty() || tape.steps.size() > kMaxContainers ||
      !collect(tape, 0, state)) {
    return {};
  }
  held_.add_borrowed(std::span(leaves_).first(count));
  auto* const pieces = scratch.reserve<detail::wire::Piece>(count);
  for (std::size_t leaf = 0; leaf < count; ++leaf) {
    const detail::wire::Field& field = layout.fields[leaf];
    if (!field.meaning.empty() || !read_leaf(field, leaf, *std::construct_at(pieces + leaf))) {
      return {};
    }
  }
  return {pieces, count};
}

}  // namespace nestbuf::python::messages
