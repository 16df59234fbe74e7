#pragma once

// Users' objects with their types erased, so that one walk, compiled once, serves them all.

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "nestbuf/arena.hpp"
#include "nestbuf/descriptor.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/key.hpp"
#include "nestbuf/nest.hpp"

namespace nestbuf::detail {

class Adapter;
struct EnumNames;

struct Object {
  void* address;  // Only a writable adapter writes through it.
  const Adapter* adapter;
  bool is_copy = false;         // The walk made it, in its scratch arena.
  bool is_referred_to = false;  // Its parent holds a `std::reference_wrapper` of it.
};

struct Child {
  KeyView key;  // Set in dicts and records.
  Object object;
};

using Children = std::pmr::vector<Child>;

/// The address of this stands for a type.
template <class T>
inline constexpr char kTypeTag = 0;

enum class Form : std::uint8_t {
  leaf,
  numbers,  // Contiguous numbers: a tensor or a list, as the walk chooses.
  list,
  tuple,
  dict,
  unordered_dict,
  record,
  converted,  // Stands for its one child, the state that a `Conversion` makes of it.
  copied,     // Stands for its one child, a copy of a member that no reference can be bound to.
  optional,   // Its child if it has one, and else a leaf.
  nest,       // A `Nest` or `View`, whose children are its leaves.
};

/// Which containers may take another size.
enum class Resize : std::uint8_t { empty, any };

/// What the library can do with the objects of one type. There is one constant of it per type.
class NESTBUF_API Adapter {
 public:
  /// A leaf, borrowing from `self` and `scratch`.
  [[nodiscard]] virtual Value value(void* /*self*/, Arena& /*scratch*/) const {
    return Value::unknown();
  }
  /// Appends to `out`. Keys borrow from `self` and `scratch`.
  virtual void children(void* /*self*/, Children& /*out*/, Arena& /*scratch*/) const {}
  /// Null unless the form is `nest`.
  [[nodiscard]] virtual const Structure* structure(void* /*self*/) const { return nullptr; }

  /// Of a map that has keys which the format lacks: appends all its keys, as objects.
  virtual void substituted_keys(void* /*self*/, Children& /*out*/, Arena& /*scratch*/) const {}

  // The rest is for restoring.

  /// `value`, except that a writable number is a tensor of rank 0 over itself, and a writable
  /// `Tensor` with no elements is unknown.
  [[nodiscard]] virtual Value target(void* self, Arena& scratch) const {
    return value(self, scratch);
  }
  /// Whether `assign` takes this value.
  [[nodiscard]] virtual bool accepts(const Value& /*value*/) const { return false; }
  virtual void assign(void* /*self*/, const Value& /*value*/) const {}
  /// If `self` should take another size to hold `saved`: a blank object of that size, made in
  /// `scratch`, which `commit` later moves into `self`. Else null.
  [[nodiscard]] virtual void* stage(void* /*self*/, View<const Value> /*saved*/, Resize /*which*/,
                                    Arena& /*scratch*/) const {
    return nullptr;
  }
  /// The bytes that the items of a sequence take, or the elements of a tensor. Else 0.
  [[nodiscard]] virtual std::uint64_t held_bytes(void* /*self*/, Arena& /*scratch*/) const {
    return 0;
  }
  /// If `keeps_items`: moves the items of `self` that have a place in `staged` there.
  virtual void keep_items(void* /*self*/, void* /*staged*/) const {}
  virtual void commit(void* /*self*/, void* /*staged*/) const {}
  /// If `is_parsed`: the object that `saved` stands for, made in `scratch`, for `commit`. Throws
  /// `UsageError` if there is none.
  [[nodiscard]] virtual void* parse(const Value& /*saved*/, bool /*may_cast*/,
                                    Arena& /*scratch*/) const {
    return nullptr;
  }
  /// If `respells`: the key that `children` would give what is saved under this key, if any.
  [[nodiscard]] virtual std::optional<KeyView> own_key(KeyView saved, Arena& /*scratch*/) const {
    return saved;
  }
  /// If `respells`: appends each field that has a default, with no address. Given the whole struct,
  /// the field's adapter makes the default with `stage` and sets it with `commit`.
  virtual void defaults(Children& /*out*/, Arena& /*scratch*/) const {}
  /// If `respells`: the type name of the keys if they are times.
  [[nodiscard]] virtual std::string_view unit_of_keys(Arena& /*scratch*/) const { return {}; }
  /// The adapter to restore a saved leaf of this kind through.
  [[nodiscard]] virtual const Adapter* facing(ValueKind /*saved*/) const { return this; }
  /// Of a writable object that stands for its child: such a child to restore into, which shares
  /// nothing with `self`.
  [[nodiscard]] virtual Object draft(void* /*self*/, Arena& /*scratch*/) const { return {}; }
  /// From a restored `draft`, what `commit` later moves into `self`. Throws to refuse the draft.
  [[nodiscard]] virtual void* finish(void* /*self*/, void* drafted, Arena& /*scratch*/) const {
    return drafted;
  }
  /// Null unless `self` is a writable `Nest<Value>`.
  [[nodiscard]] virtual Nest<Value>* as_nest(void* /*self*/) const { return nullptr; }

  [[nodiscard]] bool stands_for_child() const noexcept {
    return form == Form::converted || form == Form::copied;
  }

  Form form;
  const char* type;  // The `kTypeTag` of the type without its const.
  bool writable;
  bool is_parsed = false;
  bool respells = false;
  bool keeps_items = false;
  bool takes_lists = false;  // If its value is a tensor, that may have been saved as nested lists.
  std::string_view type_name;   // Of a record or a set.
  std::optional<DType> number;  // Of a number or an enum.
  // The size of a number, or of a type whose items always lie at the same offsets. Else 0.
  std::size_t rigid_size = 0;
  std::size_t object_size = 0;            // `sizeof` the object, if it has a type of its own.
  bool copies_bytes = false;              // Its child is a copy of the bytes at its address.
  const Adapter* as_list = nullptr;       // Of a container in columns: the adapter for its items.
  const EnumNames* enum_names = nullptr;  // Of an enum that is saved by name.

 protected:
  constexpr Adapter(Form its_form, const char* its_type, bool is_writable,
                    std::string_view name = {}) noexcept
      : form(its_form), type(its_type), writable(is_writable), type_name(name) {}
  ~Adapter() = default;
};

/// How a contiguous container of numbers is seen.
enum class Numbers : std::uint8_t { tensor, list };

/// `root` as a nest that shares its tensors' elements.
[[nodiscard]] NESTBUF_API Nest<Value> borrow_object(Object root, Numbers numbers);

/// `root` as a nest with read-only copies of its tensors.
[[nodiscard]] NESTBUF_API Nest<Value> snapshot_object(Object root);

/// A `char` array less the zeros at its end: a string if that is text, and else bytes.
[[nodiscard]] NESTBUF_API Value chars_value(std::string_view chars) noexcept;

/// The structure of `root`, with each object of the wanted type as a leaf. A leaf is the address of
/// such an object, or null.
[[nodiscard]] NESTBUF_API Nest<void*> find_objects(Object root, const char* type, bool writable,
                                                   Numbers numbers);

}  // namespace nestbuf::detail
