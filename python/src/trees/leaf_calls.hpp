#pragma once

#include "support.hpp"

namespace nestbuf::python {

/// `table` has one run of `count` leaves for each tree. The results take its place.
inline void call_on_leaves(PyObject* function, Refs& table, std::size_t count, std::size_t trees) {
  Stack<PyObject*> row;
  // The callee may use the slot before the arguments, which saves a bound method a copy.
  PyObject** const arguments = row.extend(trees + 1) + 1;
  const std::span<PyObject*> cells = table.items();
  for (std::size_t leaf = 0; leaf < count; ++leaf) {
    for (std::size_t tree = 0; tree < trees; ++tree) arguments[tree] = cells[tree * count + leaf];
    PyObject* const result =
        PyObject_Vectorcall(function, arguments, trees | PY_VECTORCALL_ARGUMENTS_OFFSET, nullptr);
    if (result == nullptr) throw nb::python_error();
    Py_SETREF(cells[leaf], result);
  }
  while (table.size() > count) {
    PyObject* const used = table.pop();
    Py_DECREF(used);
  }
}

}  // namespace nestbuf::python
