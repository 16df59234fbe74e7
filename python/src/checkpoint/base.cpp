#include "base.hpp"

#include <memory>

#include "calls.hpp"
#include "part.hpp"
#include "values/converted.hpp"

namespace nestbuf::python::checkpoint {

std::optional<Nest<Value>> to_base(nb::handle base, const Limits& limits) {
  if (base.is_none()) return std::nullopt;
  if (nb::isinstance<Part>(base)) {
    const Reader& reader = nb::cast<const Part&>(base).reader;
    return unlocked([&] { return reader.deferred(); });
  }
  const nb::object state = base[0];
  const std::shared_ptr<const values::Converted> converted(
      new values::Converted(state, {.limits = WalkLimits(limits)}),
      [](const values::Converted* done) {
        const nb::gil_scoped_acquire gil;
        delete done;
      });
  auto owner = std::make_shared<Arena>();
  owner->make<std::shared_ptr<const values::Converted>>(converted);
  Nest<Value> borrowed = converted->nest();
  return detail::Access::make<Nest<Value>>(borrowed, std::move(owner), borrowed.leaves().data());
}

}  // namespace nestbuf::python::checkpoint
