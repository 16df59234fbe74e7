// `Schema`. nestbuf/_messages/schema.py has its public face.

#include <array>

#include "bindings.hpp"
#include "core/buffer.hpp"
#include "message/scratch.hpp"
#include "messages/decoder.hpp"
#include "messages/parts.hpp"
#include "messages/plain_state.hpp"
#include "nestbuf/print.hpp"

namespace nestbuf::python {
namespace messages {
namespace {

using checkpoint::Buffer;

nb::object to_message(const wire::Draft& draft, bool is_large) {
  nb::object message =
      own(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(draft.size())));
  const std::span bytes(reinterpret_cast<std::byte*>(PyBytes_AS_STRING(message.ptr())),
                        draft.size());
  unlocked_if(is_large, [&] { return draft.write(bytes); });
  return message;
}

// Calls `use(draft, is_large)`.
template <class F>
auto with_draft(const Decoder& schema, nb::handle state, F use) {
  const wire::Layout& layout = *schema.layout();
  if (const Tape* const tape = schema.tape()) {
    const wire::Scratch scratch;
    PlainState plain;
    if (const std::span pieces = plain.read(layout, *tape, state.ptr(), *scratch);
        !pieces.empty()) {
      const wire::Draft draft(layout, pieces, *scratch);
      return use(draft, draft.size() >= kLargeMessage);
    }
  }
  const values::Converted value(state, message_options());
  return use(wire::Draft(layout, value.view(), value.scratch()), value.is_large());
}

nb::object encode_state(const Decoder& schema, nb::handle state) {
  return with_draft(schema, state, to_message);
}

std::size_t encode_into(const Decoder& schema, nb::handle buffer, nb::handle state) {
  const Buffer out(buffer, true);
  return with_draft(schema, state, [&](const wire::Draft& draft, bool is_large) {
    return unlocked_if(is_large, [&] { return draft.write(out.bytes()); });
  });
}

nb::object encode_batch(const Decoder& schema, nb::handle batch) {
  const values::Converted value(batch, message_options());
  Refs messages;
  for (const auto& draft : wire::split_batch(*schema.layout(), value.view(), value.scratch())) {
    messages.add(to_message(draft, draft.size() >= kLargeMessage));
  }
  return messages.take_list(messages.size());
}

// They stay valid while `data` and the objects of `scratch` live.
std::span<const std::byte> bytes_in(PyObject* data, Arena& scratch) {
  if (!PyBytes_CheckExact(data)) return scratch.make<Buffer>(data, false).bytes();
  return {reinterpret_cast<std::byte*>(PyBytes_AS_STRING(data)),
          static_cast<std::size_t>(Py_SIZE(data))};
}

void copy_checked(const wire::Layout& layout, std::span<const std::byte> message, std::byte* out) {
  unlocked_if(message.size() >= kLargeMessage, [&] {
    std::ranges::copy(message, out);
    wire::check_message(layout, {out, message.size()});
  });
}

nb::object decode_copy(Decoder& schema, nb::handle data) {
  constexpr std::size_t kSmall = 4096;
  const wire::Layout& layout = *schema.layout();
  Arena scratch;
  const std::span message = bytes_in(data.ptr(), scratch);
  const std::size_t size = message.size();
  wire::check_header(layout, message);
  alignas(detail::kAlignment) std::array<std::byte, kSmall> room;  // NOLINT(*-member-init)
  const std::shared_ptr memory =
      size <= kSmall && schema.is_direct() ? nullptr : detail::allocate_buffer(size);
  std::byte* const copy = memory ? memory.get() : room.data();
  copy_checked(layout, message, copy);
  return schema.decode({layout, {copy, size}, scratch}, {memory});
}

nb::object decode_views(Decoder& schema, nb::handle data) {
  const auto buffer = std::make_shared<const Buffer>(data, false);
  const std::span message = buffer->bytes();
  const nb::object view = own(PyMemoryView_FromObject(data.ptr()));
  const bool is_writable = PyMemoryView_GET_BUFFER(view.ptr())->readonly == 0;
  unlocked_if(message.size() >= kLargeMessage,
              [&] { wire::check_message(*schema.layout(), message); });
  Arena scratch;
  return schema.decode({*schema.layout(), message, scratch}, {buffer, true, is_writable});
}

bool decode_over(Decoder& schema, nb::handle data, nb::handle out) {
  const wire::Layout& layout = *schema.layout();
  const Buffer buffer(data, false);
  wire::check_header(layout, buffer.bytes());
  const wire::Scratch scratch;
  const std::span copy = wire::reserve_bytes(*scratch, buffer.bytes().size());
  copy_checked(layout, buffer.bytes(), copy.data());
  return schema.decode_into({layout, copy, *scratch}, out, *scratch);
}

// `messages` is a tuple of them, or one buffer that has them end to end.
nb::object decode_batch(Decoder& schema, nb::handle messages, nb::handle out) {
  const wire::Layout& layout = *schema.layout();
  const wire::Scratch scratch;
  std::size_t total = 0;
  const auto bytes_of = [&](PyObject* data) -> std::span<const std::byte> {
    const std::span bytes = bytes_in(data, *scratch);
    total += bytes.size();
    return bytes;
  };
  const wire::Frames frames =
      PyTuple_Check(messages.ptr())
          ? scratch->generate<std::span<const std::byte>>(
                items_of(messages).size(), [&](auto i) { return bytes_of(items_of(messages)[i]); })
          : wire::split_messages(layout, bytes_of(messages.ptr()), *scratch);
  const wire::Batch batch = unlocked_if(
      total >= kLargeMessage, [&] { return wire::Batch::copy_of(layout, frames, *scratch); });
  return !out.is_none() && Decoder::decode_into(batch, out) ? nb::borrow(out)
                                                            : schema.decode(batch);
}

}  // namespace

void bind_schema(nb::module_& module) {
  const auto any = nb::arg().none();
  const nb::class_<Backing> base_of_arrays(module, "Memory");
  nb::class_<Decoder>(module, "Schema")
      .def_static(
          "of",
          [](nb::handle example, nb::object make_loader) {
            const values::Converted value(example,
                                          {.encode = message_options().encode, .elements = false});
            return Decoder(std::make_shared<wire::Layout>(value.view()), std::move(make_loader));
          },
          any, any)
      .def_static(
          "load",
          [](nb::handle data, nb::object make_loader, nb::handle limits) {
            const Buffer buffer(data, false);
            return Decoder(wire::Layout::load(buffer.bytes(), checkpoint::to_limits(limits)),
                           std::move(make_loader));
          },
          any, any, any)
      .def_static("size_of",
                  [](nb::handle data) { return wire::size_in_header(Buffer(data, false).bytes()); })
      .def("learn", &Decoder::learn, any)
      .def("dump",
           [](const Decoder& schema) {
             const std::vector<std::byte> bytes = schema.layout()->dump();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("digest", [](const Decoder& schema) { return from_utf8(schema.layout()->digest.hex()); })
      .def("size",
           [](const Decoder& schema) {
             return schema.layout()->is_fixed() ? nb::cast(schema.layout()->fixed_end) : nb::none();
           })
      .def("describe",
           [](const Decoder& schema) {
             const Nest<Value> specs = schema.layout()->specs();
             return from_utf8(to_string(specs, 1000));
           })
      .def("encode", encode_state, any)
      .def("encode_into", encode_into, any, any)
      .def("encode_batch", encode_batch, any)
      .def("decode", decode_copy, any)
      .def("view", decode_views, any)
      .def("decode_into", decode_over, any, any)
      .def("decode_batch", decode_batch, any, any);
}

}  // namespace messages

void bind_messages(nb::module_& module) {
  nb::module_ bound = module.def_submodule("messages");
  bound.def("set_leaf_encoder", messages::set_leaf_encoder);
  messages::bind_schema(bound);
  messages::bind_streams(bound);
}

}  // namespace nestbuf::python
