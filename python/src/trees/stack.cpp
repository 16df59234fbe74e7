// The part of `stack` that needs no Python code: columns of NumPy's arrays and of numbers.

#include <vector>

#include "bindings.hpp"
#include "frameworks/new_ndarrays.hpp"
#include "trees/descriptor_object.hpp"

namespace nestbuf::python {
namespace {

// For each leaf of the descriptor, the stack of what the trees have there, or else a tuple of that.
nb::object stack_columns(nb::handle descriptor, const nb::tuple& trees) {
  const Tape& tape = tape_of(descriptor);
  Refs rows;
  for (PyObject* const tree : items_of(trees)) flatten_up_to(tape, tree, rows);
  Refs columns;
  std::vector<PyObject*> column(trees.size());
  for (std::size_t leaf = 0; leaf < tape.leaf_count(); ++leaf) {
    for (std::size_t row = 0; row < column.size(); ++row) {
      column[row] = rows.items()[(row * tape.leaf_count()) + leaf];
    }
    nb::object stacked = values::stack_plain(column);
    columns.add(stacked.is_valid() ? std::move(stacked) : tuple_of(column));
  }
  return columns.take_list(columns.size());
}

}  // namespace

void bind_stack(nb::module_& module) { module.def("stack_columns", stack_columns); }

}  // namespace nestbuf::python
