#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "message/flat_codec.hpp"
#include "nestbuf/detail/object.hpp"

namespace nestbuf::detail::wire {

/// Where the objects of one C++ type hold the leaves of one schema.
struct Binding {
  struct Member {
    std::size_t offset;
    const Adapter* adapter;
  };

  const Adapter* type = nullptr;
  /// One for each field. Empty if the type has a container whose items may move, or differ in
  /// number: then each object is walked.
  std::vector<Member> members;
  /// Set if copying is all there is to do: each leaf is a number or an array, and fits.
  std::optional<FlatCodec> flat;
  std::unique_ptr<const Binding> next;
};

/// The bindings that a schema has made so far. Thread-safe, and takes no lock.
class Bindings {
 public:
  Bindings() = default;
  Bindings(const Bindings&) = delete;
  Bindings& operator=(const Bindings&) = delete;
  ~Bindings() { delete first_.load(); }

  [[nodiscard]] const Binding* find(const Adapter* type) const noexcept {
    const Binding* binding = first_.load(std::memory_order_acquire);
    while (binding != nullptr && binding->type != type) binding = binding->next.get();
    return binding;
  }

  const Binding& add(std::unique_ptr<Binding> owned) noexcept {
    Binding* const binding = owned.release();
    const Binding* first = first_.load();
    do {
      static_cast<void>(binding->next.release());  // NOLINT(*-unused-return-value): not ours yet.
      binding->next.reset(first);
    } while (!first_.compare_exchange_weak(first, binding));
    return *binding;
  }

 private:
  std::atomic<const Binding*> first_ = nullptr;
};

struct Layout;

/// Makes the binding of an object's type, and adds it to the layout. Throws `StructureError` if the
/// type can never fit.
const Binding& bind(const Layout& layout, Object object);

}  // namespace nestbuf::detail::wire
