#pragma once

// Restoring saved state into a template: a nest, a view or your own types. Leaves are matched by
// path, so a dict fits a struct and a tuple a vector. docs/restore.md has the rules.

#include <concepts>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "nestbuf/checkpoint.hpp"
#include "nestbuf/detail/adapters.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/error.hpp"
#include "nestbuf/key.hpp"
#include "nestbuf/nest.hpp"
#include "nestbuf/reader.hpp"

namespace nestbuf {

/// Moves all that is saved under one path to another. Either may be the root, or a prefix of
/// the dotted names in a flat dict, such as `h.0` for `h.0.weight` and `h.0.bias`.
struct Rename {
  Path from;
  Path to;
};

struct RestoreOptions {
  /// The part of the saved state that is matched with the template's root. It too may be a prefix.
  Path subtree = {};
  /// Applied at once, within `subtree`; the longest `from` wins. One that matches nothing, or that
  /// lands on another leaf, is an error.
  std::vector<Rename> renames = {};
  /// Keep the template's value where nothing is saved.
  bool allow_missing = false;
  /// Pass over what is saved but not in the template.
  bool allow_unexpected = false;
  /// Keep the template's value where the saved one has other dims or another type.
  bool allow_mismatched = false;
  /// Convert numbers to the template's type. Floats round to nearest; a number that is out of
  /// range, or is not whole and goes to an integer, is still an error.
  /// A key that is text, as JSON's are, becomes the number that a map needs.
  bool cast = false;
  /// Let containers and tensors among your own types take the saved sizes and keys. Items that
  /// remain are restored as they are, but may move. A `Nest` keeps its shape.
  bool resize = false;
  /// Do all the checks, change nothing, and return the report instead of throwing `RestoreError`.
  bool dry_run = false;
  /// Read and verify all tensors before the first is overwritten. Without this each is read only
  /// once, but a damaged file may leave the template partly restored.
  bool verify_first = true;
  /// The most threads to use; 0 for one per core.
  unsigned threads = 0;
  /// Counts both readings. It may throw to cancel. Once overwriting has begun, the restore is
  /// completed before that exception comes out, so the template is wholly old or wholly new.
  Progress progress = {};
};

/// What a restore did, or would do. Paths are the template's, and each stands for all below it.
struct RestoreReport {
  struct Mismatch {
    Path path;
    std::string reason;
  };

  bool ok = true;            ///< False if there is a fault that the options do not allow.
  std::size_t restored = 0;  ///< Leaves.
  std::vector<Path> missing = {};
  std::vector<Path> unexpected = {};
  std::vector<Mismatch> mismatched = {};
  std::vector<Path> cast = {};
  std::vector<Path> filled = {};  ///< Was empty or null, or changed its size.
};

/// One line for each path, up to 1,000 of each kind. Safe to print.
[[nodiscard]] NESTBUF_API std::string to_string(const RestoreReport& report);

/// The saved state does not fit the template, and nothing was changed.
class NESTBUF_API RestoreError : public StructureError {
 public:
  RestoreError(std::string reason, RestoreReport report);
  [[nodiscard]] const RestoreReport& report() const noexcept { return *report_; }

 private:
  std::shared_ptr<const RestoreReport> report_;
};

/// A file's name, an open file or a part of one, or a nest. To set limits, pass a `Reader`.
using RestoreSource = std::variant<std::filesystem::path, Reader, Nest<Value>>;

struct Restored {
  Nest<Value> state;
  RestoreReport report;
};

namespace detail {

NESTBUF_API RestoreReport restore(const RestoreSource& source, Object state,
                                  const RestoreOptions& options);

/// Whether writing to a temporary of this type reaches anything that outlives it.
template <class T>
inline constexpr bool kRefersOutward = std::ranges::borrowed_range<T> || std::same_as<T, Tensor>;
template <class T>
inline constexpr bool kRefersOutward<View<T>> = true;
template <class... Items>
inline constexpr bool kRefersOutward<std::tuple<Items&...>> = true;

template <class T>
concept Loadable = HasBlank<T> && !std::is_const_v<T> && !NestLike<T> && !Borrows<T>;

}  // namespace detail

/// Restores `state` in place: tensors are read straight into its memory. Whatever is empty or null
/// in it takes what is saved there. A `Nest<Value>` that gains tensors or items is assigned a new
/// nest with the same tensors, which ends its views. No other thread may use `state` meanwhile.
///
/// Throws `RestoreError`, listing every path that does not fit, or what `load` throws. Either comes
/// before anything is changed, unless the file goes bad between the two readings.
template <class T>
RestoreReport restore(const RestoreSource& source, T&& state, const RestoreOptions& options = {}) {
  static_assert(detail::kRefersOutward<std::remove_cvref_t<T>> ||
                    (std::is_lvalue_reference_v<T> && !std::is_const_v<std::remove_reference_t<T>>),
                "nestbuf: cannot restore into a const object or a temporary");
  return detail::restore(source, detail::object_of(state), options);
}

/// A new `T`, default-constructed and then restored with `resize`. Each tensor is read once.
/// Throws what `restore` throws, and `UsageError` for a dry run.
template <class T>
[[nodiscard]] T load(const RestoreSource& source, RestoreOptions options = {}) {
  static_assert(detail::Loadable<T>,
                "nestbuf: load<T> needs a default constructor, and a T that is not const, a view "
                "or a nest: call restore on an object, or load without <T>");
  if constexpr (detail::Loadable<T>) {
    if (options.dry_run) throw UsageError("a dry run loads nothing: call restore");
    options.resize = true;
    options.verify_first = false;
    T object = detail::Blank<T>::make();
    detail::TensorCopier copier;  // A default member may share its elements with another tensor.
    detail::unshare<false>(object, copier);
    detail::restore(source, detail::object_of(object), options);
    return object;
  } else {
    std::abort();
  }
}

/// `load<T>`, from the bytes of a `.nestbuf` file.
template <class T>
[[nodiscard]] T loads(std::span<const std::byte> bytes, const RestoreOptions& options = {}) {
  return nestbuf::load<T>(nestbuf::open_bytes({bytes.begin(), bytes.end()}), options);
}

/// `restore` into a new nest with the containers of `like`, which is not changed. A spec in `like`
/// stands for any tensor that fits it. Restored tensors own their elements; those kept from `like`
/// share its elements. After a dry run, the state is `like`.
[[nodiscard]] NESTBUF_API Restored load_like(const RestoreSource& source, const Nest<Value>& like,
                                             const RestoreOptions& options = {});

}  // namespace nestbuf
