#pragma once

#include <cstdint>
#include <map>
#include <memory_resource>
#include <tuple>
#include <vector>

#include "nestbuf/arena.hpp"
#include "nestbuf/detail/object.hpp"

namespace nestbuf::detail {

/// Makes a user's object look like what was saved for it, where its type knows more than a match
/// by path does: the old names and defaults of fields, other spellings of keys, scalars that
/// have to be parsed, and tensors that were saved as lists. It never writes to an object.
class Fitter {
 public:
  /// What `original.adapter->commit` should later move into the object.
  struct Write {
    Object original;
    void* staged;
  };

  Fitter(Arena& scratch, bool may_cast, Resize resize = Resize::any);

  /// Whether `fit` may have anything to do.
  [[nodiscard]] static bool concerns(const Adapter& adapter) noexcept {
    return adapter.is_parsed || adapter.respells || adapter.takes_lists;
  }

  /// May put another object in the place of `object`, and add to `writes`. Throws `UsageError` if
  /// the object cannot take `saved`.
  void fit(Object& object, View<const Value> saved);

  std::pmr::vector<Write> writes;

 private:
  class Respelled;  // NOLINT(cppcoreguidelines-virtual-class-destructor): it is final.

  // Null if the object's own adapter will do.
  const Respelled* respell(Object object, const Structure& saved);

  Arena& scratch_;
  bool may_cast_;
  Resize resize_;
  // By the object's adapter and the saved node.
  std::pmr::map<std::tuple<const Adapter*, const Table*, std::uint32_t>, const Respelled*> known_;
};

/// `staged` was made for the container `original`, to take another size. This presents it with the
/// items that the two have in common in their old places, so that they are restored there.
[[nodiscard]] Object keeping_items(Object original, void* staged, Arena& scratch);

}  // namespace nestbuf::detail
