#pragma once

// From messages to Python objects.

#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "checkpoint/leaves.hpp"
#include "message/batch.hpp"
#include "message/stream_reader.hpp"
#include "values/converted.hpp"

namespace nestbuf::python::messages {

namespace wire = detail::wire;

/// How a state is converted for a message: as for a file, but NumPy's numbers keep their width.
[[nodiscard]] values::Options message_options();
void set_leaf_encoder(nb::object encode);

/// What holds the bytes of a checked message.
struct Backing {
  std::shared_ptr<const void> owner;  // Null only if `Decoder::is_direct`: then all is copied.
  bool is_shared = false;             // The caller wants views of it, where else it is ours.
  bool is_writable = true;
};

/// Decodes the messages of one schema. The first is built as a loaded checkpoint is. Later ones are
/// only new leaves in the same containers.
class Decoder {
 public:
  /// `make_loader()` gives a `Loader`.
  Decoder(std::shared_ptr<const wire::Layout> layout, nb::object make_loader)
      : layout_(std::move(layout)), make_loader_(std::move(make_loader)) {}

  [[nodiscard]] const std::shared_ptr<const wire::Layout>& layout() const noexcept {
    return layout_;
  }
  [[nodiscard]] bool is_direct() const noexcept { return tape_ && row_recipes_; }
  /// The containers of its results. Null until they are known.
  [[nodiscard]] const Tape* tape() const noexcept { return tape_ ? &*tape_ : nullptr; }
  /// Builds later results in the containers of `state`, if those are just the schema's.
  void learn(nb::handle state);

  [[nodiscard]] nb::object decode(const wire::Body& body, const Backing& backing);
  [[nodiscard]] nb::object decode(const wire::Batch& batch);

  /// These write into `out` and return true if its arrays are NumPy's, and its other leaves lie in
  /// plain dicts and lists. Otherwise they change nothing.
  [[nodiscard]] bool decode_into(const wire::Body& body, nb::handle out, Arena& scratch);
  [[nodiscard]] static bool decode_into(const wire::Batch& batch, nb::handle out);

 private:
  using Recipes = std::vector<checkpoint::Recipe>;

  /// None if a tensor does not become an array by way of NumPy.
  [[nodiscard]] std::optional<Recipes> find_recipes(nb::handle loader, bool of_columns) const;
  [[nodiscard]] nb::object build_anew(View<const Value> state, bool of_columns);
  [[nodiscard]] nb::object to_object(const Value& scalar) const;
  [[nodiscard]] nb::object make_scalar(const wire::Body& body, std::size_t leaf) const;

  std::shared_ptr<const wire::Layout> layout_;
  nb::object make_loader_;
  // Each is set at most once, so other threads may run while one is in use.
  std::optional<Tape> tape_;
  std::optional<Recipes> row_recipes_;
  std::optional<Recipes> column_recipes_;
};

/// A decoder for each schema that a stream or a log has.
class Decoders {
 public:
  explicit Decoders(nb::object make_loader) : make_loader_(std::move(make_loader)) {}

  [[nodiscard]] std::shared_ptr<Decoder> of(const wire::Layout& layout);
  [[nodiscard]] nb::object decode(const wire::Received& message);

 private:
  nb::object make_loader_;
  std::unordered_map<const wire::Layout*, std::shared_ptr<Decoder>> known_;
};

}  // namespace nestbuf::python::messages
