#include "package.hpp"

#include "bindings.hpp"
#include "trees/policy.hpp"

namespace nestbuf::python {

Package Package::instance;

void bind_package(nb::module_& module) {
  module.def("hand_over", [](const nb::kwargs& given) {
    // The references are never given back, since a daemon thread may use them during the exit.
    const auto take = [&](const char* name) { return nb::object(given[name]).release(); };
    Package::instance = {
        .policy = nb::cast<Policy*>(take("policy")),
        .expanding_policy = nb::cast<Policy*>(take("expanding_policy")),
        .template_policy = nb::cast<Policy*>(take("template_policy")),
        .live_policy = nb::cast<Policy*>(take("live_policy")),
        .error = take("error"),
        .corrupt_error = take("corrupt_error"),
        .unsupported_error = take("unsupported_error"),
        .wrong_format_error = take("wrong_format_error"),
        .error_from_native = take("error_from_native"),
        .locate_error = take("locate_error"),
        .restore_descriptor = take("restore_descriptor"),
        .composites_match = take("composites_match"),
        .fault_class = take("fault_class"),
        .not_same_error = take("not_same_error"),
        .wrong_count_error = take("wrong_count_error"),
        .encode_for_file = take("encode_for_file"),
        .encode_for_template = take("encode_for_template"),
        .encode_in_process = take("encode_in_process"),
        .spec_class = take("spec_class"),
        .unknown = take("unknown"),
        .deferred_class = take("deferred_class"),
        .native_dtype = take("native_dtype"),
        .jax_place = take("jax_place"),
        .read_foreign_file = take("read_foreign_file"),
        .locate_argument = take("locate_argument"),
    };
  });
}

}  // namespace nestbuf::python
