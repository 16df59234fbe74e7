#include <map>
#include <string>
#include <utility>
#include <vector>

#include "frameworks/frameworks.hpp"
#include "values/converted.hpp"

namespace nestbuf::python::values {
namespace {

// What was found out about recent immutable objects, by their identity. It keeps them alive, and
// two that collide only evict each other. The GIL guards it.
template <class Facts>
class RecentObjects {
 public:
  /// The result is valid until Python code runs.
  template <class F>
  const Facts& find_or_add(const nb::object& object, F find_out) {
    Slot& slot = slots_[slot_of(object.ptr())];
    while (!object.is(slot.object)) {  // Again, as releasing an object lets other threads run.
      Facts facts = find_out();
      Py_XDECREF(std::exchange(slot, {Py_NewRef(object.ptr()), std::move(facts)}).object);
    }
    return slot.facts;
  }

 private:
  struct Slot {
    PyObject* object = nullptr;
    Facts facts{};
  };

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
  static const nb::handle kAval = interned("aval");
  // The public `sharding` is a Python function that only returns this attribute.
  static const nb::handle kSharding =
      interned(nb::hasattr(nb::handle(object).type(), "_sharding") ? "_sharding" : "sharding");
  static RecentObjects<Abstract> avals;
  static RecentObjects<const LeafType*> shardings;

  const nb::object sharding = own(PyObject_GetAttr(object, kSharding.ptr()));
  const LeafType* const types =
      shardings.find_or_add(sharding, [&] { return jax_types(sharding); });
  if (types == nullptr) return false;
  const nb::object aval = own(PyObject_GetAttr(object, kAval.ptr()));
  const auto& [dtype, dims, weak_type] =
      avals.find_or_add(aval, [&] { return read_abstract(aval); });
  if (!dtype) return false;
  out = Value(stand_in_tensor(stand_in, *dtype, dims, arena)).with_type(types[weak_type ? 1 : 0]);
  return true;
}

}  // namespace nestbuf::python::values
