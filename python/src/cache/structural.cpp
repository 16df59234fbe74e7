// Digests, equality and signatures of Python states. _cache/digests.py documents them.

#include "hash/structural.hpp"

#include <vector>

#include "bindings.hpp"
#include "cache/modes.hpp"
#include "nestbuf/signature.hpp"

namespace nestbuf::python::hashing {
namespace {

using values::Converted;

nb::object hash_state(nb::handle state, bool check_types, nb::handle leaves, nb::handle encode) {
  const HashOptions options = {.check_types = check_types, .leaves = leaf_mode(leaves)};
  const Converted nest(state, {.encode = encode,
                               .elements = options.leaves == LeafMode::content,
                               .static_data = check_types,
                               .live = true});
  const Digest digest = reading(nest.is_large(), [&] {
    return detail::digest_of(nest.view(), detail::strictness_of(options), options.leaves, 0,
                             nest.scratch());
  });
  return (nb::int_(digest.high) << nb::int_(64)) | nb::int_(digest.low);
}

bool equal_states(nb::handle a, nb::handle b, bool check_types, nb::handle leaves,
                  nb::handle encode) {
  const HashOptions options = {.check_types = check_types, .leaves = leaf_mode(leaves)};
  const values::Options how = {.encode = encode.is_none() ? encode_in_process() : encode,
                               .elements = options.leaves == LeafMode::content,
                               .static_data = check_types,
                               .live = !encode.is_none()};
  const Converted first(a, how);
  const Converted second(b, how);
  return reading(first.is_large() || second.is_large(),
                 [&] { return detail::equal(first.view(), second.view(), options); });
}

nb::object spec_object(const TensorSpec& spec) {
  nb::object dims = nb::none();
  if (spec.dims) {
    Refs sizes;
    for (const std::int64_t dim : *spec.dims) {
      sizes.add(dim == kUnknownDim ? nb::none() : nb::cast(dim));
    }
    dims = sizes.take_tuple(sizes.size());
  }
  return Package::get().spec_class(from_utf8(dtype_name(spec.dtype)), dims, from_utf8(spec.name));
}

nb::object signature_of(nb::handle args, const nb::tuple& arg_names, nb::handle encode) {
  std::vector<std::string> names;
  for (const nb::handle name : arg_names) names.push_back(to_utf8(name));
  const Converted nest(args, {.encode = encode, .elements = false, .static_data = false});
  const Nest<Value> signature = detail::to_signature(nest.view(), names);
  Refs leaves;
  for (const Value& value : signature.leaves()) {
    if (value.kind() == ValueKind::spec) {
      leaves.add(spec_object(value.as_spec()));
    } else if (value.kind() == ValueKind::unknown) {
      leaves.add(nb::borrow(Package::get().unknown));
    } else {
      leaves.add(nb::borrow(nest.objects()[leaves.size()]));
    }
  }
  return unflatten(nest.tape(), leaves);
}

bool fits_signature(nb::handle signature, nb::handle args, nb::handle encode) {
  const Converted wanted(signature, {.encode = encode, .elements = false});
  const Converted found(args, {.encode = encode, .elements = false});
  return detail::is_callable_with(wanted.view(), found.view());
}

}  // namespace

LeafMode leaf_mode(nb::handle name) {
  if (PyUnicode_Check(name.ptr())) {
    const auto is = [&](const char* text) {
      return PyUnicode_CompareWithASCIIString(name.ptr(), text) == 0;
    };
    if (is("signature")) return LeafMode::signature;
    if (is("content")) return LeafMode::content;
    if (is("identity")) return LeafMode::identity;
  }
  throw UsageError("leaves must be 'content', 'signature' or 'identity', not " + show(name));
}

nb::handle encode_in_process() { return Package::get().encode_in_process; }

}  // namespace nestbuf::python::hashing

namespace nestbuf::python {

void bind_hashing(nb::module_& module) {
  using namespace hashing;
  nb::module_ bound = module.def_submodule("hashing");
  const auto any = nb::arg().none();
  bound.def("hash", hash_state, any, nb::arg(), any, nb::arg());
  bound.def("equal", equal_states, any, any, nb::arg(), any, nb::arg().none() = nb::none());
  bound.def("to_signature", signature_of, any, nb::arg(), nb::arg());
  bound.def("is_callable_with", fits_signature, any, any, nb::arg());
  bind_cache_key(module, bound);
}

}  // namespace nestbuf::python
