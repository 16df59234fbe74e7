#pragma once

// A policy says which objects are containers. Python code decides that once for each class, and the
// extension remembers the answer.

#include <array>
#include <cstdint>
#include <string>
#include <unordered_map>

#include "nestbuf/descriptor.hpp"
#include "support.hpp"

namespace nestbuf::python {

/// How the objects of a class are taken apart and rebuilt. Immutable. The members are described
/// in _core.pyi; those that were not given are null.
struct Rule {
  Kind kind = Kind::leaf;
  bool ordered = false;
  bool match_static = false;
  std::string name;
  nb::object fields;  // `Keys`.
  nb::object split;
  nb::object join;
  nb::object choose;
  std::uint64_t serial = 0;            // No other rule ever has it.
  nb::handle self;                     // The Python object that this lives in.
  PyTypeObject* plain_type = nullptr;  // The list, tuple or dict that it just reads, if any.
};

/// A rule for each class. It keeps no class alive, and is itself never destroyed.
class Policy {
 public:
  Policy(nb::object name, nb::object classify, nb::object sort, bool comparable_keys);

  /// Null for a class of leaves. Valid until Python code next runs, unless its `self` is held.
  [[nodiscard]] const Rule* rule_for(PyTypeObject* type) {
    const Rule* const* const rule = recent_rule(type);
    return rule != nullptr ? *rule : look_up(type);
  }
  /// Points to what `rule_for` would return if the class was met recently, and is null otherwise.
  /// It runs no Python code.
  [[nodiscard]] const Rule* const* recent_rule(PyTypeObject* type) const noexcept {
    for (const Recent& recent : recent_[slot_of(type)]) {
      if (recent.type == type) return &recent.rule;
    }
    return nullptr;
  }
  /// `dict_keys` (keys.hpp), with this policy's way of sorting foreign keys.
  [[nodiscard]] nb::object keys_for(Objects keys) const;
  /// What a pickled descriptor calls this policy.
  [[nodiscard]] nb::handle name() const noexcept { return name_; }

  /// Makes every policy ask again about every class.
  static void forget_all();

 private:
  struct Recent {
    PyTypeObject* type = nullptr;
    const Rule* rule = nullptr;
  };
  struct Known {
    nb::object watcher;  // A weak reference that removes this entry when the class dies.
    nb::object rule;
  };

  const Rule* look_up(PyTypeObject* type);

  nb::object name_;
  nb::object classify_;
  nb::object sort_;
  bool comparable_keys_;
  // Each slot has two entries, so that two busy classes whose addresses collide do not keep
  // evicting each other.
  std::array<std::array<Recent, 2>, kAddressSlots> recent_;
  std::unordered_map<PyTypeObject*, Known> known_;
};

/// The rule in a `Rule` object, or null for None.
[[nodiscard]] const Rule* to_rule(nb::handle object);

}  // namespace nestbuf::python
