#include "storage/python_storage.hpp"

#include "calls.hpp"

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

class PythonStorage final : public detail::Storage {
  template <class F>
  decltype(auto) with_python(const std::string& path, F work) const {
    const nb::gil_scoped_acquire gil;
    try {
      return work(nb::handle(object_.get()), from_file_name(path));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_OSError)) throw;
      throw PassingOsError(label(path), error);
    }
  }

 public:
  explicit PythonStorage(nb::handle object) : object_(checkpoint::share(object)) {}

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
      return callback_input(found[0], label(file), nb::cast<std::uint64_t>(found[1]));
    });
  }

  bool write(const std::string& file, const Fill& fill, Put put, bool /*durable*/) override {
    return with_python(file, [&](nb::handle self, nb::handle path) {
      const nb::object filler = nb::cpp_function([&](nb::handle write) {
        CallbackSink sink(write);
        unlocked([&] { fill(sink); });
      });
      return nb::cast<bool>(self.attr("write")(path, filler, put == Put::exclusive));
    });
  }

  void remove(const std::string& file) override {
    with_python(file, [](nb::handle self, nb::handle path) { self.attr("remove")(path); });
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

void bind_storage() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const PassingOsError& error) {
      error.raise();
    }
  });
}

}  // namespace nestbuf::python::checkpoint
