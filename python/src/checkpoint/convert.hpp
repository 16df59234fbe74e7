#pragma once

#include <list>
#include <optional>

#include "nestbuf/interop.hpp"
#include "storage/storage.hpp"
#include "values/converted.hpp"

namespace nestbuf::python::checkpoint {

/// Reads the files of NumPy and PyTorch, through _checkpoint/foreign_files. It owns what its
/// documents borrow. Make and destroy it with the GIL.
class ForeignFiles {
 public:
  /// None for any other file. Only what is under `subtree` is sure to be in the document. Call it
  /// without the GIL.
  [[nodiscard]] std::optional<Document> read(const detail::Location& place, const Path& subtree);

 private:
  std::list<values::Converted> states_;
};

/// What an argument of the command names, with the core's errors. Call it without the GIL.
[[nodiscard]] detail::Location locate_argument(const std::string& name);

void bind_convert(nb::module_& module);

}  // namespace nestbuf::python::checkpoint
