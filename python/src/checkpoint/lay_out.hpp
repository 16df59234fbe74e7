#pragma once

// Hands the arrays whose notes give a layout to nestbuf/_checkpoint/layouts.py.

#include <cstddef>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "nestbuf/value.hpp"
#include "support.hpp"

namespace nestbuf::python::checkpoint {

/// The objects that are to replace those of some leaves. `made` gives a leaf's new object, or null
/// if it has none. With `templates`, one for each leaf, an array that is a view of no other takes
/// the order of its template unless that is row-major.
[[nodiscard]] std::vector<std::pair<std::size_t, nb::object>> lay_out(
    std::span<const Value> leaves, const std::function<nb::handle(std::size_t)>& made,
    nb::handle loader, Objects templates = {});

}  // namespace nestbuf::python::checkpoint
