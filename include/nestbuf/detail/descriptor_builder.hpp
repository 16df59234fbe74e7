#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <memory_resource>
#include <span>
#include <string_view>
#include <vector>

#include "nestbuf/arena.hpp"
#include "nestbuf/descriptor.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/key.hpp"
#include "nestbuf/view.hpp"

namespace nestbuf::detail {

/// One call of a builder.
struct BuilderCall {
  // `last_end` ends the whole script.
  enum class Verb : std::uint8_t { begin, string_key, other_key, leaf, end, last_end, other };

  Verb verb = Verb::other;
  Kind kind = Kind::leaf;
  bool ordered = false;
  std::uint32_t size = 0;
  const char* text = nullptr;  // A type name, the text of a string key, or another key as stored.

  [[nodiscard, gnu::always_inline]] bool begins(Kind its_kind, std::string_view type_name,
                                                bool is_ordered) const noexcept {
    return verb == Verb::begin && kind == its_kind && ordered == is_ordered && has_text(type_name);
  }

  // The first bytes and the last, which may overlap.
  template <std::size_t kSize>
  [[nodiscard, gnu::always_inline]] bool has_ends(std::string_view other) const noexcept {
    const std::size_t last = other.size() - kSize;
    return std::memcmp(text, other.data(), kSize) == 0 &&
           std::memcmp(text + last, other.data() + last, kSize) == 0;
  }

  // Without a call to `memcmp` for the few bytes that most keys have.
  [[nodiscard, gnu::always_inline]] bool has_text(std::string_view other) const noexcept {
    const std::size_t count = other.size();
    if (count != size) return false;
    if (count < 4) {
      return count == 0 || (text[0] == other[0] && text[count / 2] == other[count / 2] &&
                            text[count - 1] == other[count - 1]);
    }
    if (count <= 8) return has_ends<4>(other);
    return count <= 16 ? has_ends<8>(other) : other == std::string_view(text, count);
  }
};

/// A descriptor, with the calls that build it.
struct BuilderScript {
  Descriptor descriptor;
  std::pmr::vector<BuilderCall> calls;  // The last is one that no call equals.
  bool is_whole = false;                // Or else the calls stop short.
  std::pmr::vector<std::uint32_t> arrival_order;
};

[[nodiscard]] NESTBUF_API std::shared_ptr<const BuilderScript> script_of(const Structure& shape);

/// The half of `Builder` that does not depend on the leaf type.
///
/// While it has a script, it only compares each call with the one that the script has next. At the
/// first that differs, it builds what it has passed and goes on without. A script is given for the
/// whole nest, or is made for the next item of a list whose last two items were alike.
class NESTBUF_API DescriptorBuilder {
  using Verb = BuilderCall::Verb;

 public:
  /// With an arena, all memory comes from it. Without, the descriptor gets an arena of its own.
  DescriptorBuilder(std::shared_ptr<Arena> arena, std::size_t max_depth,
                    std::shared_ptr<const BuilderScript> script = {});
  DescriptorBuilder(const DescriptorBuilder&) = delete;
  DescriptorBuilder& operator=(const DescriptorBuilder&) = delete;
  ~DescriptorBuilder();

  [[gnu::always_inline]] void begin(Kind kind, std::string_view type_name, bool ordered) {
    next_->begins(kind, type_name, ordered) ? pass() : build_begin(kind, type_name, ordered);
  }
  void static_data(View<const Value> data);
  [[gnu::always_inline]] void key(const KeyView& key) {
    const bool is_next = next_->verb == Verb::string_key && key.kind() == KeyKind::string &&
                         next_->has_text(key.as_string());
    if (is_next) [[likely]] {
      pass();
    } else {
      build_key(key);
    }
  }
  void leaf() { next_->verb == Verb::leaf ? pass() : build_leaf(); }
  /// Adds a whole subtree, whose leaves the caller appends in flatten order.
  void graft(const Structure& structure);
  void end() { next_->verb == Verb::end ? pass() : build_end(); }
  [[nodiscard]] Descriptor finish();

  /// After `finish`: for each leaf in flatten order, how many were added before it.
  /// It may be empty, if they were added in flatten order.
  [[nodiscard]] std::span<const std::uint32_t> arrival_order() const noexcept { return order_; }
  /// Where the next item goes.
  [[nodiscard]] Path path();
  /// For memory that is needed only while building.
  [[nodiscard]] std::pmr::memory_resource* scratch() const noexcept { return scratch_; }

 private:
  class State;

  void pass() noexcept { ++next_; }
  void build_begin(Kind kind, std::string_view type_name, bool ordered);
  void build_key(const KeyView& key);
  void build_leaf();
  void build_end();
  void follow(const BuilderCall* script) noexcept;
  State& state();
  void leave_script();

  // NOLINTNEXTLINE(modernize-use-default-member-init): its first value is not in this header.
  const BuilderCall* next_;             // In the script, or else one that no call equals.
  const BuilderCall* first_ = nullptr;  // Of the script, if there is one.
  State* state_ = nullptr;              // Null while the given script holds.
  std::shared_ptr<const BuilderScript> script_;
  std::shared_ptr<Arena> arena_;
  std::pmr::memory_resource* scratch_;
  std::size_t max_depth_;
  std::span<const std::uint32_t> order_;
};

}  // namespace nestbuf::detail
