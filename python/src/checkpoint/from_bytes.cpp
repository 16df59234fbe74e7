// What `loads` and file objects need beyond `open`: a quick way for a small state of plain values,
// views in place of copies, and the end of one checkpoint among several.

#include <algorithm>

#include "bindings.hpp"
#include "calls.hpp"
#include "checkpoint/archive.hpp"
#include "checkpoint/envelope.hpp"
#include "part.hpp"
#include "state.hpp"

namespace nestbuf::python::checkpoint {
namespace {

// Whether it names no type, so that what it becomes depends on nothing that a program registers.
bool is_plain(const Nest<Value>& state) {
  const auto is_plain_node = [](const detail::Node& node) {
    return node.kind <= Kind::dict && node.type_name == 0 && (node.flags & ~detail::kUniform) == 0;
  };
  return std::ranges::all_of(detail::Access::table(state).nodes, is_plain_node) &&
         std::ranges::none_of(state.leaves(), detail::ValueAccess::type);
}

// In a tuple, or None if it is for the general way to load, or to refuse.
nb::object load_plain(const nb::bytes& data, nb::handle loader) {
  constexpr std::size_t kMaxSize = std::size_t{64} << 10;
  if (data.size() > kMaxSize) return nb::none();
  Nest<Value> state;
  try {
    state =
        nestbuf::loads({static_cast<const std::byte*>(data.data()), data.size()}, {.threads = 1});
  } catch (const Error&) {
    return nb::none();
  }
  return is_plain(state) ? nb::object(nb::make_tuple(to_python(state, {loader, 1}))) : nb::none();
}

}  // namespace

}  // namespace nestbuf::python::checkpoint

namespace nestbuf::python {

void bind_from_bytes(nb::module_& root) {
  using namespace checkpoint;
  auto module = nb::borrow<nb::module_>(root.attr("checkpoint"));
  module.def("load_plain", load_plain);
  module.def("open_shared", [](nb::handle data, const LoadOptions& options) {
    const auto buffer = std::make_shared<const Buffer>(data, false);
    const auto input = detail::shared_input(buffer->bytes(), buffer);
    return Part{unlocked([&] { return detail::open_reader(input, options); }), "", options};
  });
  module.def("first_size", [](nb::handle read, std::uint64_t size) {
    return detail::first_checkpoint_size(*callback_input(read, "", size));
  });
}

}  // namespace nestbuf::python
