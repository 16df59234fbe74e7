// What the trainers' checkpoint folders need of the core.

#include <optional>

#include "calls.hpp"
#include "interop/checked_files.hpp"
#include "manager/snapshot.hpp"
#include "nestbuf/interop.hpp"
#include "part.hpp"
#include "storage/sync.hpp"
#include "values/converted.hpp"

namespace nestbuf::python::checkpoint {
namespace {

// Copies of the states of several files, for another thread to write. Its memory is reused.
class FolderSnapshot {
 public:
  void reserve(std::size_t size) {
    states_.reset();
    unlocked([&] {
      buffer_.grow(size);
      buffer_.touch();
    });
  }

  void take(nb::handle states, const SaveOptions& options) {
    const values::Converted converted(states, {.limits = WalkLimits(options.limits)});
    states_.reset();
    unlocked([&] { states_ = buffer_.copy(converted.view(), options); });
  }

  // In the format that the file's name says, and on one thread, which leaves the others to train.
  void write(nb::handle key, const nb::bytes& file, const nb::dict& metadata) const {
    if (!states_) throw UsageError("no snapshot was taken");
    const Document document = {states_->subtree({to_utf8(key)}), to_metadata(metadata)};
    const std::filesystem::path name = to_file_name(file);
    unlocked([&] { export_file(name, document, {.threads = 1}); });
  }

 private:
  detail::SnapshotBuffer buffer_;
  std::optional<Nest<Value>> states_;
};

void write_folder_checksums(const nb::bytes& folder, const nb::list& files) {
  std::vector<std::string> names;
  for (const nb::handle file : files) names.push_back(to_file_name(nb::cast<nb::bytes>(file)));
  const detail::Location place = detail::Location::local(to_file_name(folder));
  unlocked([&] { detail::write_checksums(place, names, {}); });
}

void verify_folder_checksums(const nb::bytes& folder) {
  const detail::Location place = detail::Location::local(to_file_name(folder));
  const LoadOptions options = {.progress = interruptible(nb::none())};
  unlocked([&] { detail::CheckedFiles(place, options).verify(); });
}

}  // namespace

void bind_folders(nb::module_& module) {
  nb::class_<FolderSnapshot>(module, "Snapshot")
      .def(nb::init<>())
      .def("reserve", &FolderSnapshot::reserve)
      .def("take", &FolderSnapshot::take)
      .def("write", &FolderSnapshot::write);
  module.def("sync", [](const nb::bytes& name) {
    const std::filesystem::path path = to_file_name(name);
    unlocked([&] { detail::sync_path(path); });
  });
  module.def("write_checksums", write_folder_checksums);
  module.def("verify_checksums", verify_folder_checksums);
}

}  // namespace nestbuf::python::checkpoint
