#pragma once

#include "support.hpp"

namespace nestbuf::python {

class Policy;

/// All that the extension needs of the package's Python code. nestbuf/_extension.py hands it over
/// while `nestbuf` is imported, and shows what each member is. It lives as long as the process.
struct Package {
  Policy* policy = nullptr;
  Policy* expanding_policy = nullptr;
  Policy* template_policy = nullptr;
  Policy* live_policy = nullptr;

  // Errors.
  nb::handle error;
  nb::handle corrupt_error;
  nb::handle unsupported_error;
  nb::handle wrong_format_error;
  nb::handle error_from_native;
  nb::handle locate_error;

  // Trees and the drop-ins.
  nb::handle restore_descriptor;
  nb::handle composites_match;
  nb::handle fault_class;
  nb::handle not_same_error;
  nb::handle wrong_count_error;

  // Values.
  nb::handle encode_for_file;
  nb::handle encode_for_template;
  nb::handle encode_in_process;
  nb::handle spec_class;
  nb::handle unknown;

  // Frameworks and their files.
  nb::handle deferred_class;
  nb::handle native_dtype;
  nb::handle jax_place;
  nb::handle read_foreign_file;
  nb::handle locate_argument;

  [[nodiscard]] static const Package& get() noexcept { return instance; }

 private:
  friend void bind_package(nb::module_& module);
  static Package instance;
};

}  // namespace nestbuf::python
