#include "calls.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "key_convert.hpp"

namespace nestbuf::python::checkpoint {
namespace {

using Clock = std::chrono::steady_clock;

// Taking the GIL from a busy thread costs milliseconds.
constexpr auto kReportInterval = std::chrono::milliseconds(50);

class CallbackInput final : public detail::Input {
 public:
  CallbackInput(nb::handle read, std::string name, std::uint64_t size)
      : Input(std::move(name), size), read_(share(read)) {}

 protected:
  // A copy, since Python code could keep a view of `out` for longer than `out` lives.
  [[nodiscard]] std::size_t read_some(std::uint64_t offset,
                                      std::span<std::byte> out) const override {
    const nb::gil_scoped_acquire gil;
    const Buffer data(nb::handle(read_.get())(offset, out.size()), false);
    if (data.bytes().size() > out.size()) {
      throw UsageError("the file object returned more bytes than were asked for");
    }
    std::ranges::copy(data.bytes(), out.begin());
    return data.bytes().size();
  }

 private:
  SharedObject read_;
};

}  // namespace

SharedObject share(nb::handle object) {
  return {Py_NewRef(object.ptr()), [](PyObject* held) {
            const nb::gil_scoped_acquire gil;
            Py_DECREF(held);
          }};
}

Progress interruptible(nb::handle progress) {
  const auto due = std::make_shared<std::atomic<Clock::time_point>>();
  const SharedObject listener = progress.is_none() ? nullptr : share(progress);
  return [due, listener](std::uint64_t done, std::uint64_t total) {
    const Clock::time_point now = Clock::now();
    if (done < total && now < due->load()) return;
    due->store(now + kReportInterval);
    const nb::gil_scoped_acquire gil;
    check(PyErr_CheckSignals());
    if (listener) nb::handle(listener.get())(done, total);
  };
}

std::filesystem::path to_file_name(const nb::bytes& name) {
  return std::string(name.c_str(), name.size());
}

Limits to_limits(nb::handle limits) {
  if (limits.is_none()) return {};
  return {nb::cast<std::size_t>(limits.attr("max_depth")),
          nb::cast<std::size_t>(limits.attr("max_leaves")),
          nb::cast<std::uint64_t>(limits.attr("max_nodes")),
          nb::cast<std::uint64_t>(limits.attr("max_expansion"))};
}

Metadata to_metadata(const nb::dict& metadata) {
  Metadata converted;
  for (const auto [key, value] : metadata) {
    if (!PyUnicode_Check(key.ptr()) || !PyUnicode_Check(value.ptr())) {
      throw UsageError(ErrorCode::unsupported, "metadata maps strings to strings, but has " +
                                                   show(key) + ": " + show(value));
    }
    converted.emplace(to_utf8(key), to_utf8(value));
  }
  return converted;
}

nb::object from_metadata(const Metadata& metadata) {
  nb::dict converted;
  for (const auto& [key, value] : metadata) converted[from_utf8(key)] = from_utf8(value);
  return converted;
}

Path to_path(nb::handle path) {
  if (PyUnicode_Check(path.ptr())) return parse_path(to_utf8(path));
  if (!PyTuple_Check(path.ptr()) && !PyList_Check(path.ptr())) {
    throw UsageError(ErrorCode::unsupported,
                     "a path is a tuple of keys or text such as 'params/0', not " + show(path));
  }
  Path keys;
  for (const nb::handle item : path) {
    auto key = to_key(item);
    if (!key) throw StructureError(ErrorCode::not_found, "no file holds the key " + show(item));
    keys.push_back(std::move(*key));
  }
  return keys;
}

std::shared_ptr<const detail::Input> callback_input(nb::handle read, std::string name,
                                                    std::uint64_t size) {
  return std::make_shared<CallbackInput>(read, std::move(name), size);
}

void CallbackSink::write(std::span<const std::byte> bytes) {
  const nb::gil_scoped_acquire gil;
  write_(nb::bytes(bytes.data(), bytes.size()));
}

}  // namespace nestbuf::python::checkpoint
