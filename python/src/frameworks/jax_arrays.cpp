#include <map>
#include <string>
#include <utility>
#include <vector>

#include "frameworks/frameworks.hpp"
#include "values/converted.hpp"

namespace nestbuf::python::values {
namespace {

// An attribute of arrays whose values are immutable and shared, with what was found out about the
// recent ones. It keeps those alive, and two that collide only evict each other. The GIL guards it.
template <class Facts>
class SharedAttribute {
 public:
  explicit SharedAttribute(const char* name) : name_(interned(name)) {}

  /// The result is valid until Python code runs.
  template <class F>
  const Facts& facts_of(PyObject* array, F find_out) {
    // JAX's getters take longer than all the rest. The array's own word is only ever compared.
    if (PyObject* const held = word_ != 0 ? words_of(array)[word_] : nullptr) {
      const Slot& slot = slots_[slot_of(held)];
      if (slot.object == held) return slot.facts;
    }
    const nb::object value = own(PyObject_GetAttr(array, name_.ptr()));
    const Objects words = words_of(array);
    const bool is_held_once = std::ranges::count(words, value.ptr()) == 1;
    const auto index = std::ranges::find(words, value.ptr()) - words.begin();
    word_ = is_held_once ? static_cast<std::size_t>(index) : 0;

    Slot& slot = slots_[slot_of(value.ptr())];
    while (!value.is(slot.object)) {  // Again, as releasing an object lets other threads run.
      Facts facts = find_out(value);
      Py_XDECREF(std::exchange(slot, {Py_NewRef(value.ptr()), std::move(facts)}).object);
    }
    return slot.facts;
  }

 private:
  struct Slot {
    PyObject* object = nullptr;
    Facts facts{};
  };

  static Objects words_of(PyObject* array) noexcept {
    const auto bytes = static_cast<std::size_t>(Py_TYPE(array)->tp_basicsize);
    return {reinterpret_cast<PyObject* const*>(array), bytes / sizeof(PyObject*)};
  }

  nb::handle name_;
  std::size_t word_ = 0;  // Where an array holds the attribute, or 0 if that is not known.
  std::array<Slot, kAddressSlots> slots_;
};

// The two leaf types of an array with this sharding: without `weak_type`, and with it. Returns null
// for a sharding over several devices.
const LeafType* jax_types(const nb::object& sharding) {
  // One for each device. It is never destroyed, since a daemon thread may read it during the exit.
  static auto& by_attributes = *new std::map<std::string, std::array<LeafType, 2>>;
  const nb::object place = Package::get().jax_place(sharding);
  if (place.is_none()) return nullptr;
  const std::string plain = to_utf8(place);
  auto& [weak, types] = *by_attributes.try_emplace(plain + " weak_type").first;
  if (types[0].name.empty()) {
    types = {{{"jax.Array", std::string_view(weak).substr(0, plain.size())}, {"jax.Array", weak}}};
  }
  return types.data();
}

// What we need of an array's abstract value (`aval`), which JAX shares among arrays that are alike.
struct Abstract {
  std::optional<DType> dtype;
  std::vector<std::int64_t> dims;
  bool weak_type = false;
};

Abstract read_abstract(const nb::object& aval) {
  const nb::object dtype = aval.attr("dtype");
  const nb::object scalar_class = dtype.attr("type");
  Numbers room;
  const auto dims = read_numbers(aval.attr("shape"), 1, room);
  return {native_dtype(scalar_class.ptr(), dtype.ptr()),
          {dims.begin(), dims.end()},
          aval.attr("weak_type").is(Py_True)};
}

}  // namespace

bool describe_jax(PyObject* object, const void* stand_in, Arena& arena, Value& out) {
  static SharedAttribute<Abstract> avals("aval");
  static SharedAttribute<const LeafType*> shardings("sharding");

  const LeafType* const types = shardings.facts_of(object, jax_types);
  if (types == nullptr) return false;
  const auto& [dtype, dims, weak_type] = avals.facts_of(object, read_abstract);
  if (!dtype) return false;
  out = Value(stand_in_tensor(stand_in, *dtype, dims, arena)).with_type(types[weak_type ? 1 : 0]);
  return true;
}

}  // namespace nestbuf::python::values
