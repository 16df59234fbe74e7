#include "trees/keys.hpp"

#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <utility>

#include "bindings.hpp"
#include "key_convert.hpp"

namespace nestbuf::python {
namespace {

PyTypeObject* keys_type = nullptr;

// Remembers the sorted keys of recent dicts. Each hash has two slots, and the one used last comes
// first. It holds only built-in keys, so neither matching nor dropping them runs Python code.
class KeyCache {
 public:
  PyObject* find(Objects keys, std::uint64_t hash) noexcept {
    Slots& slots = slots_of(hash);
    if (matches(slots[0], keys, hash)) return slots[0];
    if (!matches(slots[1], keys, hash)) return nullptr;
    std::swap(slots[0], slots[1]);
    return slots[0];
  }

  void add(nb::handle keys) noexcept {
    const std::size_t weight = Keys::of(keys).weight;
    if (weight > kMaxWeight) return;
    Slots& slots = slots_of(Keys::of(keys).hash);
    evict(slots[1]);
    for (; weight_ + weight > kMaxWeight; hand_ = (hand_ + 1) % sets_.size()) {
      for (PyObject*& slot : sets_[hand_]) evict(slot);
    }
    slots = {keys.inc_ref().ptr(), slots[0]};
    weight_ += weight;
  }

 private:
  using Slots = std::array<PyObject*, 2>;
  static constexpr int kSetBits = 10;
  static constexpr std::size_t kMaxWeight = std::size_t{32} << 20;

  Slots& slots_of(std::uint64_t hash) noexcept { return sets_[hash >> (64 - kSetBits)]; }

  static bool matches(PyObject* slot, Objects keys, std::uint64_t hash) noexcept {
    return slot != nullptr && Keys::of(slot).hash == hash &&
           std::ranges::equal(Keys::of(slot).inserted(), keys,
                              [](PyObject* a, PyObject* b) { return a == b || is_same_key(a, b); });
  }

  void evict(PyObject*& slot) noexcept {
    if (slot != nullptr) weight_ -= Keys::of(slot).weight;
    Py_CLEAR(slot);
  }

  std::array<Slots, std::size_t{1} << kSetBits> sets_{};
  std::size_t weight_ = 0;
  std::size_t hand_ = 0;
};

KeyCache key_cache;

// Runs no Python code: a key whose hash could do so counts by its type alone.
[[gnu::noinline]] std::uint64_t hash_key(PyObject* key, bool inside_tuple = false) noexcept {
  if (PyUnicode_CheckExact(key) || PyLong_CheckExact(key) || PyFloat_CheckExact(key) ||
      PyBytes_CheckExact(key)) {
    return static_cast<std::uint64_t>(Py_TYPE(key)->tp_hash(key));
  }
  auto hash = std::bit_cast<std::uintptr_t>(Py_TYPE(key));
  if (PyTuple_CheckExact(key) && !inside_tuple) {
    for (PyObject* const item : items_of(key)) hash = hash * 31 + hash_key(item, true);
  }
  return hash;
}

// Hashes only a sample of the keys, since a lookup compares all of them anyway.
inline std::uint64_t hash_keys(Objects keys) noexcept {
  const std::size_t stride = keys.size() / 32 + 1;
  std::uint64_t hash = keys.size();
  for (std::size_t nth = 0; nth < keys.size(); nth += stride) {
    PyObject* const key = keys[nth];
    const Py_hash_t stored =
        PyUnicode_CheckExact(key) ? reinterpret_cast<PyASCIIObject*>(key)->hash : -1;
    const std::uint64_t word = stored != -1 ? static_cast<std::uint64_t>(stored) : hash_key(key);
    hash = (std::rotl(hash, 23) ^ word) * 0x9E3779B97F4A7C15;
  }
  return hash;
}

nb::object allocate_keys(Objects borrowed) {
  static std::uint64_t last_serial = 0;
  Refs held;  // Allocating can run finalizers, which may empty the dict.
  held.add_borrowed(borrowed);
  nb::object object = own(PyObject_GC_NewVar(PyObject, keys_type, std::ssize(borrowed)));
  Keys& keys = Keys::of(object);
  keys = {keys.header, nullptr, ++last_serial, 0, 0, false, false, false};
  std::ranges::copy(held.items(), keys.inserted().begin());
  held.drop(held.size());
  return object;
}

void fill_dict(nb::handle dict, Keys& keys, const auto& value_at) {
  for (std::size_t nth = 0; nth < keys.size(); ++nth) {
    check(PyDict_SetItem(dict.ptr(), keys.inserted()[nth], value_at(keys.positions()[nth])));
  }
}

int traverse_keys(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  for (PyObject* const key : Keys::of(self).inserted()) Py_VISIT(key);
  return 0;
}

void destroy_keys(PyObject* self) {
  PyObject_GC_UnTrack(self);
  for (PyObject* const key : Keys::of(self).inserted()) Py_DECREF(key);
  Py_XDECREF(Keys::of(self).blank);
  PyObject_GC_Del(self);
  Py_DECREF(keys_type);
}

[[gnu::noinline]] nb::object new_dict_keys(Objects borrowed, std::uint64_t hash, nb::handle sort) {
  nb::object object = allocate_keys(borrowed);
  Keys& keys = Keys::of(object);
  keys.hash = hash;
  sort_keys(keys, sort);
  for (std::uint32_t position = 0; position < keys.size(); ++position) {
    keys.positions()[keys.order()[position]] = position;
  }
  if (keys.builtin) {
    key_cache.add(object);
  } else {
    PyObject_GC_Track(object.ptr());
  }
  return object;
}

}  // namespace

nb::object Keys::make_dict(Objects values) {
  // Copying a blank dict saves growing a new one. A dict of up to five keys never grows, and the
  // blank is worth making only once the same keys are rebuilt a second time.
  if (blank == nullptr && builtin && size() > 5 && std::exchange(rebuilt, true)) {
    nb::object dict = own(PyDict_New());
    fill_dict(dict, *this, [](std::size_t) { return Py_None; });
    if (blank == nullptr) blank = dict.release().ptr();
  }
  nb::object dict = own(blank != nullptr ? PyDict_Copy(blank) : PyDict_New());
  fill_dict(dict, *this, [&](std::size_t position) { return values[position]; });
  return dict;
}

nb::object dict_keys(Objects keys, nb::handle sort) {
  const std::uint64_t hash = hash_keys(keys);
  PyObject* const known = key_cache.find(keys, hash);
  return known != nullptr ? nb::borrow(known) : new_dict_keys(keys, hash, sort);
}

nb::handle cached_keys(Objects keys) noexcept {
  PyObject* const known = key_cache.find(keys, hash_keys(keys));
  return known != nullptr && Keys::of(known).comparable ? known : nullptr;
}

nb::object record_keys(Objects fields) {
  if (!std::ranges::all_of(fields, [](PyObject* field) { return PyUnicode_CheckExact(field); })) {
    throw UsageError("the fields of a record must be strings");
  }
  nb::object object = allocate_keys(fields);
  Keys& keys = Keys::of(object);
  keys.builtin = keys.comparable = true;
  std::iota(keys.positions().begin(), keys.positions().end(), 0);
  std::iota(keys.order().begin(), keys.order().end(), 0);
  return object;
}

bool same_keys(Keys& a, Keys& b) {
  if (&a == &b) return true;
  if (a.size() != b.size()) return false;
  const bool builtin = a.builtin && b.builtin;
  for (std::size_t position = 0; position < a.size(); ++position) {
    PyObject* const x = a.at(position);
    PyObject* const y = b.at(position);
    if (!(builtin ? is_same_key(x, y) : equal_objects(x, y))) return false;
  }
  return true;
}

void bind_keys() {
  std::array<PyType_Slot, 3> slots = {
      {{Py_tp_dealloc, erased(destroy_keys)}, {Py_tp_traverse, erased(traverse_keys)}, {}}};
  PyType_Spec spec = {
      "nestbuf._core.Keys", sizeof(Keys), sizeof(PyObject*) + 2 * sizeof(std::uint32_t),
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  keys_type = reinterpret_cast<PyTypeObject*>(own(PyType_FromSpec(&spec)).release().ptr());
}

}  // namespace nestbuf::python
