// `Sender`, `Receiver` and `Log`. nestbuf/_messages has their public faces, and their locks.

#include <algorithm>

#include "message/open_log.hpp"
#include "message/scratch.hpp"
#include "messages/decoder.hpp"
#include "messages/parts.hpp"

namespace nestbuf::python::messages {
namespace {

using checkpoint::unlocked;

struct StreamEnd {
  wire::StreamReader reader;
  Decoders decoders;
};

struct LogEnd {
  std::unique_ptr<wire::OpenLog> log;
  Decoders decoders;
};

// In pieces, so that a large message is not copied whole once more.
constexpr std::size_t kPiece = std::size_t{1} << 20;

Sender::Write write_through(nb::object write) {
  return [write = std::move(write)](std::span<const std::byte> bytes) {
    const nb::gil_scoped_acquire gil;
    for (std::size_t at = 0; at < bytes.size(); at += kPiece) {
      write(nb::bytes(&bytes[at], std::min(kPiece, bytes.size() - at)));
    }
  };
}

Receiver::Read read_through(nb::object read) {
  return [read = std::move(read)](std::span<std::byte> out) {
    const checkpoint::Buffer data(read(std::min(out.size(), kPiece)), false);
    std::ranges::copy(data.bytes().first(std::min(data.bytes().size(), out.size())), out.begin());
    return data.bytes().size();
  };
}

// A negative index counts from the end. `size` is asked for only if it is needed, and then kept.
std::uint64_t record_at(wire::OpenLog& log, nb::handle index, std::optional<std::uint64_t>& size) {
  if (PyBool_Check(index.ptr())) throw nb::type_error("a log takes integers, not a mask of bools");
  const Py_ssize_t number = PyNumber_AsSsize_t(index.ptr(), PyExc_IndexError);
  if (number == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  if (number >= 0) return static_cast<std::uint64_t>(number);
  if (!size) size = unlocked([&] { return log.size(); });
  const std::uint64_t back = -static_cast<std::uint64_t>(number);
  if (back <= *size) return *size - back;
  throw nb::index_error(
      ("no record " + std::to_string(number) + " in a log of " + std::to_string(*size)).c_str());
}

template <class F>
auto read_records(F read) {
  try {
    return unlocked(read);
  } catch (const StructureError& error) {
    if (error.code() == ErrorCode::not_found) throw nb::index_error(error.what());
    throw;
  }
}

std::uint64_t append_record(LogEnd& end, nb::handle state) {
  const values::Converted value(state, message_options());
  return unlocked([&] {
    // Reading a deferred tensor takes the GIL, which nothing may wait for under the log's mutex.
    const auto in_memory = [&](std::size_t i) {
      Value leaf = value.view().leaves()[i];
      if (leaf.is_tensor() && leaf.as_tensor().source() != nullptr) {
        detail::ValueAccess::repoint(leaf, &value.scratch().make<Tensor>(leaf.as_tensor().clone()));
      }
      return leaf;
    };
    const std::span leaves = value.scratch().generate<Value>(value.view().leaf_count(), in_memory);
    return end.log->append(detail::Access::make<View<const Value>>(value.view(), leaves.data()));
  });
}

nb::object read_record(LogEnd& end, nb::handle index) {
  std::optional<std::uint64_t> size;
  const std::uint64_t record = record_at(*end.log, index, size);
  return end.decoders.decode(read_records([&] { return end.log->read(record); }));
}

nb::object read_batch(LogEnd& end, const nb::tuple& indices, nb::handle out) {
  const wire::Scratch scratch;
  std::optional<std::uint64_t> size;
  const std::span records = scratch->generate<std::uint64_t>(indices.size(), [&](std::size_t i) {
    return record_at(*end.log, items_of(indices)[i], size);
  });
  const wire::Batch batch = read_records([&] { return end.log->read_batch(records, *scratch); });
  if (!out.is_none() && Decoder::decode_into(batch, out)) return nb::borrow(out);
  return end.decoders.of(batch.layout())->decode(batch);
}

}  // namespace

void bind_streams(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Sender>(module, "Sender")
      .def("__init__", [](Sender* self,
                          nb::object write) { new (self) Sender(write_through(std::move(write))); })
      .def(
          "send",
          [](Sender& sender, nb::handle state) {
            const values::Converted value(state, message_options());
            unlocked_if(value.is_large(), [&] { sender.send(value.view()); });
          },
          any)
      .def("close", &Sender::close);

  nb::class_<StreamEnd>(module, "Receiver")
      .def(
          "__init__",
          [](StreamEnd* self, nb::object read, nb::object make_loader, std::uint64_t message_bytes,
             std::size_t schemas, std::uint64_t schema_bytes, nb::handle limits, bool stop_at_end) {
            const ReceiverOptions options = {message_bytes, schemas, schema_bytes,
                                             checkpoint::to_limits(limits), stop_at_end};
            new (self) StreamEnd{{read_through(std::move(read)), options},
                                 Decoders(std::move(make_loader))};
          },
          any, any, any, any, any, any, any)
      .def("receive", [](StreamEnd& end) -> nb::object {
        const std::optional<wire::Received> message = end.reader.next();
        return message ? nb::object(nb::make_tuple(end.decoders.decode(*message))) : nb::none();
      });

  nb::class_<LogEnd>(module, "Log")
      .def(
          "__init__",
          [](LogEnd* self, const nb::bytes& name, bool appends, nb::object make_loader,
             nb::handle limits) {
            const std::filesystem::path file = checkpoint::to_file_name(name);
            const Limits bounds = checkpoint::to_limits(limits);
            const LogMode mode = appends ? LogMode::append : LogMode::read;
            auto log =
                unlocked([&] { return std::make_unique<wire::OpenLog>(file, mode, bounds); });
            new (self) LogEnd{std::move(log), Decoders(std::move(make_loader))};
          },
          any, any, any, any)
      .def("size", [](LogEnd& end) { return unlocked([&] { return end.log->size(); }); })
      .def("sync", [](LogEnd& end) { unlocked([&] { end.log->sync(); }); })
      .def("close", [](LogEnd& end) { unlocked([&] { end.log->stop_appending(); }); })
      .def("verify",
           [](LogEnd& end) {
             const Progress progress = checkpoint::interruptible(nb::none());
             const auto faults = unlocked([&] { return end.log->find_damage(progress); });
             if (!faults.empty()) throw CorruptError(faults.front());
           })
      .def("append", append_record, any)
      .def("read", read_record, any)
      .def("batch", read_batch, any, any);
}

}  // namespace nestbuf::python::messages
