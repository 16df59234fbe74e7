#include "storage/python_storage.hpp"

#include <algorithm>
#include <array>

#include "calls.hpp"
#include "checkpoint/file_kind.hpp"
#include "storage/leftovers.hpp"

namespace nestbuf::python::checkpoint {
namespace {

// An `OSError` on its way through the library, which can so tell it from a cancellation. It reaches
// Python as it was raised.
class PassingOsError final : public IoError {
 public:
  PassingOsError(const std::string& file, const nb::python_error& error)
      : IoError(file, "reach the store (" + std::string(to_utf8(nb::str(error.value()))) + ')',
                {number_of(error), std::generic_category()}),
        original_(share(error.value())) {}

  void raise() const {
    PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(original_.get())), original_.get());
  }

 private:
  static int number_of(const nb::python_error& error) {
    int number = EIO;
    nb::try_cast(error.value().attr("errno"), number);
    return number;
  }

  SharedObject original_;
};

nb::object from_file_name(const std::string& name) {
  return own(PyUnicode_DecodeFSDefaultAndSize(name.data(), std::ssize(name)));
}

std::string to_name(nb::handle text) {
  return to_file_name(nb::borrow<nb::bytes>(own(PyUnicode_EncodeFSDefault(text.ptr()))));
}

template <class Name, class F>
decltype(auto) passing_os_errors(Name name, F work) {
  const nb::gil_scoped_acquire gil;
  try {
    return work();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_OSError)) throw;
    throw PassingOsError(name(), error);
  }
}

class ObjectInput final : public detail::Input {
 public:
  ObjectInput(nb::handle object, std::string name)
      : Input(std::move(name), nb::cast<std::uint64_t>(object.attr("size"))),
        object_(share(object)),
        batch_size_(nb::cast<std::size_t>(object.attr("batch_size"))),
        concurrency_(nb::cast<unsigned>(object.attr("concurrency"))) {}

  [[nodiscard]] std::size_t batch_size() const noexcept override { return batch_size_; }
  [[nodiscard]] unsigned concurrency() const noexcept override { return concurrency_; }

 private:
  std::size_t read_some(std::uint64_t offset, std::span<std::byte> out) const override {
    const Range range = {offset, out};
    return request({&range, 1}, out.size());
  }

  // Neighbours share a request, and so do those that only a little lies between.
  void read_ranges(std::span<const Range> ranges) const override {
    constexpr std::uint64_t kLargestGap = 4096;
    while (!ranges.empty()) {
      const auto end_of = [&](std::size_t nth) {
        return ranges[nth].offset + ranges[nth].out.size();
      };
      std::size_t count = 1;
      while (count < ranges.size() && ranges[count].offset - end_of(count - 1) <= kLargestGap)
        ++count;
      const std::uint64_t length = end_of(count - 1) - ranges.front().offset;
      if (request(ranges.first(count), length) < length) {
        for (const auto& [offset, out] : ranges.first(count)) read(offset, out);  // For its error.
      }
      ranges = ranges.subspan(count);
    }
  }

  // Each piece of the answer is copied to its place while it is still in the processor's cache.
  std::uint64_t request(std::span<const Range> ranges, std::uint64_t length) const {
    const std::uint64_t start = ranges.front().offset;
    std::uint64_t at = start;
    const auto scatter = [&](std::span<const std::byte> piece) {
      const std::uint64_t end = at + piece.size();
      for (; !ranges.empty() && ranges.front().offset < end; ranges = ranges.subspan(1)) {
        const auto [offset, out] = ranges.front();
        const std::uint64_t from = std::max(at, offset);
        const std::uint64_t to = std::min(end, offset + out.size());
        std::copy_n(piece.data() + (from - at), to - from, out.data() + (from - offset));
        if (to < offset + out.size()) break;
      }
      at = end;
    };
    passing_os_errors([&] { return name(); },
                      [&] {
                        for (const nb::handle piece :
                             nb::object(nb::handle(object_.get()).attr("pieces")(start, length))) {
                          const Buffer data(piece, false);
                          unlocked([&] { scatter(data.bytes()); });
                        }
                      });
    return at - start;
  }

  SharedObject object_;
  std::size_t batch_size_;
  unsigned concurrency_;
};

// Borrows the object.
class ObjectSink final : public detail::Sink {
 public:
  explicit ObjectSink(nb::handle object) noexcept : object_(object) {}

  void write(std::span<const std::byte> bytes) override {
    const nb::gil_scoped_acquire gil;
    object_.attr("write")(nb::bytes(bytes.data(), bytes.size()));
  }
  void expect(std::uint64_t size) override {
    const nb::gil_scoped_acquire gil;
    object_.attr("expect")(size);
  }

 private:
  nb::handle object_;
};

class PythonStorage final : public detail::Storage {
  template <class F>
  decltype(auto) with_python(const std::string& path, F work) const {
    return passing_os_errors([&] { return label(path); },
                             [&] { return work(nb::handle(object_.get()), from_file_name(path)); });
  }

 public:
  explicit PythonStorage(nb::handle object) : object_(checkpoint::share(object)) {}

  [[nodiscard]] nb::handle object() const noexcept { return object_.get(); }

  [[nodiscard]] std::vector<std::string> list(const std::string& folder) const override {
    return with_python(folder, [](nb::handle self, nb::handle path) {
      std::vector<std::string> names;
      for (const nb::handle name : nb::object(self.attr("list")(path))) {
        names.push_back(to_name(name));
      }
      return names;
    });
  }

  [[nodiscard]] std::shared_ptr<const detail::Input> open(const std::string& file) const override {
    return with_python(file, [&](nb::handle self, nb::handle path) {
      const nb::object found = self.attr("open")(path);
      if (found.is_none()) return std::shared_ptr<const detail::Input>();
      return std::shared_ptr<const detail::Input>(
          std::make_shared<ObjectInput>(found, label(file)));
    });
  }

  bool write(const std::string& file, const Fill& fill, Put put, bool /*durable*/) override {
    return with_python(file, [&](nb::handle self, nb::handle path) {
      std::exception_ptr failure;  // The library's own error loses its class on the way through.
      const nb::object filler = nb::cpp_function([&](nb::handle target) {
        ObjectSink sink(target);
        try {
          unlocked([&] { fill(sink); });
        } catch (const Error&) {
          failure = std::current_exception();
          throw;
        }
      });
      constexpr std::array kNames = {"unique", "exclusive", "replace"};
      try {
        return nb::cast<bool>(
            self.attr("write")(path, filler, kNames.at(static_cast<std::size_t>(put))));
      } catch (const nb::python_error& error) {
        if (failure && error.matches(PyExc_Exception)) std::rethrow_exception(failure);
        throw;
      }
    });
  }

  void remove(const std::string& file) override {
    with_python(file, [](nb::handle self, nb::handle path) { self.attr("remove")(path); });
  }

  void share(const std::string& from, const std::string& to, bool /*durable*/) override {
    with_python(from, [&](nb::handle self, nb::handle path) {
      self.attr("share")(path, from_file_name(to));
    });
  }

  void abort_uploads(const std::string& folder,
                     const std::function<bool(const std::string&)>& is_dead) override {
    with_python(folder, [&](nb::handle self, nb::handle path) {
      self.attr("abort_uploads")(
          path, nb::cpp_function([&](nb::handle name) { return is_dead(to_name(name)); }));
    });
  }

  [[nodiscard]] std::string label(const std::string& path) const override {
    const nb::gil_scoped_acquire gil;
    return to_name(nb::handle(object_.get()).attr("label")(from_file_name(path)));
  }

 private:
  SharedObject object_;
};

}  // namespace

detail::Location to_location(nb::handle location) {
  if (nb::isinstance<nb::bytes>(location)) {
    return detail::Location::local(to_file_name(nb::borrow<nb::bytes>(location)));
  }
  return {std::make_shared<PythonStorage>(location[0]), to_name(location[1])};
}

nb::object from_location(const detail::Location& location) {
  const auto* const storage = dynamic_cast<const PythonStorage*>(location.storage.get());
  if (storage == nullptr) return nb::bytes(location.path.c_str());
  return nb::make_tuple(storage->object(), from_file_name(location.path));
}

void bind_storage(nb::module_& module) {
  module.attr("MAGIC") =
      nb::bytes(detail::kCheckpointMagic.data(), detail::kCheckpointMagic.size());
  module.def("temporary_name", [] { return from_file_name(detail::own_temporary_name()); });
  module.def("is_temporary_name",
             [](nb::handle name) { return detail::is_temporary_name(to_name(name)); });
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const PassingOsError& error) {
      error.raise();
    }
  });
}

}  // namespace nestbuf::python::checkpoint
