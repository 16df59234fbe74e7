#include "trees/policy.hpp"

#include <utility>
#include <vector>

#include "bindings.hpp"
#include "core/describe.hpp"
#include "trees/descriptor_object.hpp"
#include "trees/keys.hpp"
#include "trees/tape.hpp"

namespace nestbuf::python {
namespace {

std::vector<Policy*> all_policies;
std::uint64_t registry_version = 0;

Kind kind_named(std::string_view name) {
  for (const Kind kind : {Kind::list, Kind::tuple, Kind::dict, Kind::record, Kind::composite}) {
    if (detail::kind_name(kind) == name) return kind;
  }
  throw UsageError("no kind of node has that name");
}

nb::object unless_none(nb::handle object) {
  return object.is_none() ? nb::object() : nb::borrow(object);
}

void make_rule(Rule* memory, const char* kind, const nb::str& name, nb::handle fields, bool ordered,
               nb::handle split, nb::handle join, bool match_static, nb::handle choose) {
  static std::uint64_t last_serial = 0;
  Rule rule = {
      kind_named(kind),   ordered,           match_static,        to_utf8(name), nb::object(),
      unless_none(split), unless_none(join), unless_none(choose), ++last_serial, nb::handle()};
  if (rule.kind == Kind::record) {
    rule.fields = record_keys(items_of(own(PySequence_Tuple(fields.ptr()))));
  }
  if (split.is_none() && choose.is_none()) {
    if (rule.kind == Kind::list) rule.plain_type = &PyList_Type;
    if (rule.kind == Kind::tuple) rule.plain_type = &PyTuple_Type;
    if (rule.kind == Kind::dict) rule.plain_type = &PyDict_Type;
  }
  new (memory) Rule(std::move(rule));
}

}  // namespace

const Rule* to_rule(nb::handle object) {
  if (object.is_none()) return nullptr;
  if (!nb::isinstance<Rule>(object) || !nb::inst_ready(object)) {
    throw nb::type_error("expected a Rule or None");
  }
  Rule* const rule = nb::inst_ptr<Rule>(object);
  rule->self = object;
  return rule;
}

Policy::Policy(nb::object name, nb::object classify, nb::object sort, bool comparable_keys)
    : name_(std::move(name)),
      classify_(std::move(classify)),
      sort_(std::move(sort)),
      comparable_keys_(comparable_keys) {
  all_policies.push_back(this);
}

const Rule* Policy::look_up(PyTypeObject* type) {
  while (!known_.contains(type)) {
    const nb::object cls = nb::borrow(reinterpret_cast<PyObject*>(type));
    const std::uint64_t version = registry_version;
    const nb::object forget = nb::cpp_function([this, type](nb::handle) {
      recent_[slot_of(type)] = {};
      // Dropping a rule can run Python code, so the map must be whole by then.
      const auto entry = known_.extract(type);
    });
    Known known = {own(PyWeakref_NewRef(cls.ptr(), forget.ptr())), classify_(cls)};
    static_cast<void>(to_rule(known.rule));
    if (version == registry_version) known_.try_emplace(type, std::move(known));
  }
  const Rule* const rule = to_rule(known_.at(type).rule);
  auto& recent = recent_[slot_of(type)];
  recent = {Recent{type, rule}, recent[0]};
  return rule;
}

nb::object Policy::keys_for(Objects keys) const {
  nb::object result = dict_keys(keys, sort_);
  Keys& found = Keys::of(result);
  if (comparable_keys_ && found.builtin && !found.comparable) sort_(tuple_of(found.inserted()));
  return result;
}

void Policy::forget_all() {
  ++registry_version;
  std::vector<decltype(known_)> dropped;
  dropped.reserve(all_policies.size());
  for (Policy* const policy : all_policies) {
    policy->recent_ = {};
    dropped.push_back(std::exchange(policy->known_, {}));
  }
}

void bind_policy(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Rule>(module, "Rule")
      .def("__init__", make_rule, "kind"_a, "name"_a = "", nb::kw_only(), "fields"_a = nb::tuple(),
           "ordered"_a = false, "split"_a = nb::none(), "join"_a = nb::none(),
           "match_static"_a = false, "choose"_a = nb::none())
      .def_prop_ro("kind", [](const Rule& rule) { return from_utf8(detail::kind_name(rule.kind)); })
      .def_prop_ro("name", [](const Rule& rule) { return from_utf8(rule.name); })
      .def_prop_ro("fields",
                   [](const Rule& rule) {
                     return rule.fields.is_valid() ? tuple_of(Keys::of(rule.fields).inserted())
                                                   : tuple_of({});
                   })
      .def_ro("ordered", &Rule::ordered)
      .def_ro("match_static", &Rule::match_static)
      .def_prop_ro("split", [](const Rule& rule) { return or_none(rule.split); })
      .def_prop_ro("join", [](const Rule& rule) { return or_none(rule.join); });

  nb::class_<Policy>(module, "Policy")
      .def("is_node",
           [](Policy& policy, const nb::type_object& cls) {
             return policy.rule_for(reinterpret_cast<PyTypeObject*>(cls.ptr())) != nullptr;
           })
      .def(
          "flatten",
          [](Policy& policy, nb::handle tree, nb::handle is_leaf) {
            return flatten_to_pair(tree, policy, is_leaf);
          },
          "tree"_a.none(), "is_leaf"_a = nb::none())
      .def(
          "leaves",
          [](Policy& policy, nb::handle tree, nb::handle is_leaf) {
            Refs leaves;
            static_cast<void>(flatten(tree, policy, is_leaf, leaves));
            return leaves.take_list(leaves.size());
          },
          "tree"_a.none(), "is_leaf"_a = nb::none());

  module.def(
      "make_policy",
      [](nb::object name, nb::object classify, nb::object sort, bool comparable_keys) {
        return new Policy(std::move(name), std::move(classify), std::move(sort), comparable_keys);
      },
      "name"_a, "classify"_a, "sort"_a, nb::kw_only(), "comparable_keys"_a = false,
      nb::rv_policy::reference);
  module.def("forget_classes", Policy::forget_all);
  module.def("walk_memo", walk_memo);
}

}  // namespace nestbuf::python
