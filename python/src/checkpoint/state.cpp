#include "state.hpp"

#include <unordered_map>
#include <utility>

#include "core/describe.hpp"
#include "core/walker.hpp"
#include "key_convert.hpp"
#include "lay_out.hpp"
#include "leaves.hpp"

namespace nestbuf::python::checkpoint {
namespace {

constexpr std::size_t kSignalInterval = 4096;  // In leaves.

class StateBuilder {
 public:
  StateBuilder(View<const Value> state, const Context& context) noexcept
      : state_(state), context_(&context), walker_(state, detail::Walker::Order::insertion) {}

  nb::object run() {
    try {
      make_leaves();
      while (walker_.next()) {
        if (walker_.event() == detail::Walker::Event::leaf) {
          values_.add(nb::steal(std::exchange(leaves_.items()[walker_.first_leaf()], nullptr)));
        } else if (walker_.event() == detail::Walker::Event::leave) {
          values_.add(make_container(walker_.node()));
        }
      }
    } catch (const nb::python_error& error) {
      const bool in_leaf = leaves_.size() < state_.leaf_count();
      add_place(error, *context_, in_leaf ? state_.leaf_path(leaves_.size()) : walker_.path());
      throw;
    }
    return nb::steal(values_.pop());
  }

  /// Without places: the container that has this static data names itself.
  static nb::object static_data(const Structure& node, const Context& context) {
    const std::optional<Nest<Value>> data = node.static_data();
    if (!data) return nb::none();
    return StateBuilder(*data, context).run();
  }

 private:
  // What the containers that share a node have in common.
  struct Form {
    nb::object keys;  // A tuple, in insertion order.
    nb::object make;  // Null for a plain list, tuple or dict.
  };

  // In flatten order, which is that of the file.
  void make_leaves() {
    LeafMaker maker(state_.leaves(), context_->loader, context_->threads);
    for (std::size_t leaf = 0; leaf < state_.leaf_count(); ++leaf) {
      if (leaf % kSignalInterval == 0) check(PyErr_CheckSignals());
      leaves_.add(maker.make(leaf, maker.recipe_of(leaf)));
    }
    const auto made = [&](std::size_t leaf) { return nb::handle(leaves_.items()[leaf]); };
    for (auto& [leaf, array] : lay_out(state_.leaves(), made, context_->loader)) {
      Py_DECREF(std::exchange(leaves_.items()[leaf], array.release().ptr()));
    }
  }

  const Form& form_of(const Structure& node) {
    const auto [entry, is_new] = forms_.try_emplace(detail::Access::id(node));
    Form& form = entry->second;
    if (!is_new) return form;
    const detail::Node& stored = detail::Access::node(node);
    if (stored.is_keyed()) {
      Refs keys;
      for (std::size_t nth = 0; nth < node.size(); ++nth) {
        keys.add(from_key(node.key(node.inserted(nth))));
      }
      form.keys = keys.take_tuple(node.size());
    }
    if (!node.type_name().empty() || stored.has(detail::kHasStatic) || node.is_ordered() ||
        node.kind() == Kind::record || node.kind() == Kind::composite) {
      form.make = context_->loader.attr("container")(
          from_utf8(detail::kind_name(node.kind())), from_utf8(node.type_name()), node.is_ordered(),
          node.kind() == Kind::record ? form.keys : nb::none());
    }
    return form;
  }

  nb::object take_dict(Objects keys) {
    nb::object dict = own(PyDict_New());
    const Objects values = values_.items().last(keys.size());
    for (std::size_t nth = 0; nth < keys.size(); ++nth) {
      check(PyDict_SetItem(dict.ptr(), keys[nth], values[nth]));
    }
    if (std::cmp_not_equal(PyDict_GET_SIZE(dict.ptr()), keys.size())) {
      throw CorruptError("malformed: a dict has two keys that Python takes for one");
    }
    for (PyObject* const value : values) Py_DECREF(value);
    values_.drop(keys.size());
    return dict;
  }

  nb::object make_container(const Structure& node) {
    const Form& form = form_of(node);
    nb::object children = form.keys.is_valid()         ? take_dict(items_of(form.keys))
                          : node.kind() == Kind::list  ? values_.take_list(node.size())
                          : node.kind() == Kind::tuple ? values_.take_tuple(node.size())
                                                       : nb::steal(values_.pop());
    if (!form.make.is_valid()) return children;
    return form.make(static_data(node, *context_), children);
  }

  View<const Value> state_;
  const Context* context_;
  detail::Walker walker_;
  Refs leaves_;
  Refs values_;
  std::unordered_map<std::uint32_t, Form> forms_;
};

}  // namespace

nb::object to_python(View<const Value> state, const Context& context) {
  return StateBuilder(state, context).run();
}

void add_place(const nb::python_error& error, const Context& context, const Path& path) {
  Path whole = context.root;
  whole.insert(whole.end(), path.begin(), path.end());
  context.loader.attr("add_place")(error.value(), from_path(whole),
                                   from_utf8(detail::describe(whole)));
}

}  // namespace nestbuf::python::checkpoint
