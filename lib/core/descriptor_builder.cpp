#include "nestbuf/detail/descriptor_builder.hpp"

#include <utility>
#include <vector>

#include "core/arrival_order.hpp"
#include "core/builder_script.hpp"
#include "core/describe.hpp"
#include "core/key_codec.hpp"
#include "core/recent_keys.hpp"
#include "core/table_builder.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail {
namespace {

constexpr BuilderCall kNoCall;

[[noreturn]] void throw_spent() {
  throw UsageError("the builder has finished, or has failed before");
}

}  // namespace

class DescriptorBuilder::State {
 public:
  State(std::pmr::memory_resource* memory, std::size_t max_depth)
      : max_depth_(max_depth),
        table_(memory),
        open_(memory),
        keys_(memory),
        items_(memory),
        grafts_(memory),
        arrival_order_(memory),
        item_script_(memory) {
    open_.reserve(8);
    keys_.reserve(32);
    items_.reserve(64);
  }

  // Runs one call. If it fails, the error gets the path and the builder refuses further calls.
  template <class F>
  auto run(F call) {
    try {
      return call();
    } catch (...) {
      rethrow();
    }
  }

  void begin(Kind kind, std::string_view type_name, bool ordered) {
    expect_item(1);
    if (kind == Kind::leaf) throw UsageError("a leaf is not a container");
    const std::uint32_t name = type_name.empty() ? 0 : name_number(type_name);
    Frame& frame = open_.emplace_back();
    frame.head.kind = kind;
    frame.head.flags = ordered ? kOrdered : 0;
    frame.head.type_name = name;
    frame.first_item = items_.size();
    frame.first_key = keys_.size();
    frame.after_it = after_item_;
    after_item_ =
        kind == Kind::dict ? Turn::key : (kind == Kind::record ? Turn::field : Turn::item);
    turn_ = after_item_;
  }

  void static_data(View<const Value> data) {
    if (turn_ == Turn::spent) throw_spent();
    if (open_.empty()) throw UsageError("static data needs an open container");
    Node& head = open_.back().head;
    table_.set_static_data(head, data);
    if (open_.size() + table_.depth(head.static_node) > max_depth_) throw depth_error(max_depth_);
  }

  void key(const KeyView& key) {
    if (turn_ != Turn::key && (turn_ != Turn::field || key.kind() != KeyKind::string)) {
      refuse_key(key);
    }
    keys_.push_back(recent_keys_.find_or_add(key.kind(), KeyAccess::payload(key),
                                             [&] { return table_.add_key(key); }));
    turn_ = Turn::item;
  }

  void leaf() {
    if (turn_ != Turn::item) refuse_item();
    push(kLeafNode);
    ++leaf_count_;
  }

  void graft(const Structure& structure) {
    expect_item(0);
    const std::uint32_t id = table_.import(structure);
    expect_item(table_.depth(id));
    if (structure.leaf_count() > 1) grafts_.push_back({leaf_count_, structure.leaf_count()});
    push(id);
    leaf_count_ += structure.leaf_count();
  }

  void end() {
    if (open_.empty() || turn_ != after_item_) refuse_end();
    Frame& frame = open_.back();
    const auto keys = std::span(keys_).subspan(frame.first_key);
    const auto items = std::span(items_).subspan(frame.first_item);
    frame.head.count = static_cast<std::uint32_t>(items.size());
    is_ending_ = true;
    if (frame.head.kind == Kind::composite && items.size() != 1) {
      throw UsageError("a composite needs exactly one item, its components");
    }
    const std::uint32_t id = table_.add_node(frame.head, keys, items);
    is_ending_ = false;
    after_item_ = frame.after_it;
    open_.pop_back();
    keys_.erase(keys_.end() - std::ssize(keys), keys_.end());
    items_.erase(items_.end() - std::ssize(items), items_.end());
    push(id);
  }

  // The script that the next item is likely to follow, or null.
  const BuilderCall* predict() {
    constexpr std::size_t kMaxCalls = 2048;
    const bool is_in_list = turn_ == Turn::item && after_item_ == Turn::item;
    if (!is_in_list || items_.size() < open_.back().first_item + 2) return nullptr;
    const std::uint32_t id = items_.back();
    if (id == kLeafNode || id != items_[items_.size() - 2]) return nullptr;
    const Table table = table_.view();
    if (id != scripted_item_ || table.texts.pool.data() != scripted_texts_) {
      has_script_ = write_script(Access::structure(table, id), kMaxCalls, item_script_);
      scripted_item_ = id;
      scripted_texts_ = table.texts.pool.data();
    }
    return has_script_ ? item_script_.data() : nullptr;
  }

  // Adds the item whose script was followed.
  void repeat() {
    push(scripted_item_);
    leaf_count_ += table_.node(scripted_item_).leaves;
  }

  Descriptor finish(std::shared_ptr<Arena> arena) {
    if (turn_ == Turn::spent) throw_spent();
    if (!open_.empty()) throw UsageError("a container is still open");
    if (items_.empty()) throw UsageError("nothing was added");
    turn_ = Turn::spent;
    const Descriptor descriptor = table_.finish(items_.front(), std::move(arena));
    order_arrivals(descriptor, grafts_, arrival_order_);
    return descriptor;
  }

  [[nodiscard]] std::span<const std::uint32_t> arrival_order() const { return arrival_order_; }

  [[nodiscard]] Path path() const {
    Path path;
    for (std::size_t depth = 0; depth + (is_ending_ ? 1 : 0) < open_.size(); ++depth) {
      const Frame& frame = open_[depth];
      const bool is_last = depth + 1 == open_.size();
      const std::size_t end = is_last ? items_.size() : open_[depth + 1].first_item;
      const std::size_t finished = end - frame.first_item;
      if (!frame.head.is_keyed()) {
        if (frame.head.kind != Kind::composite) path.emplace_back(finished);
      } else if (frame.first_key + finished < keys_.size()) {
        path.emplace_back(table_.key(keys_[frame.first_key + finished]));
      }
    }
    return path;
  }

 private:
  // What may come next, besides the end of a container.
  enum class Turn : std::uint8_t { item, key, field, finish, spent };

  struct Frame {
    Node head;
    std::size_t first_item;
    std::size_t first_key;
    Turn after_it;
  };

  [[noreturn, gnu::noinline]] void rethrow() {
    const bool was_spent = std::exchange(turn_, Turn::spent) == Turn::spent;
    if (was_spent) throw;
    with_path([] { throw; }, [this] { return path(); });
    std::terminate();
  }

  [[noreturn, gnu::noinline]] void refuse_key(const KeyView& key) const {
    if (turn_ == Turn::spent) throw_spent();
    if (turn_ == Turn::field) {
      throw UsageError("a record's field must be a string, not " + describe(key));
    }
    throw UsageError(open_.empty() || !open_.back().head.is_keyed()
                         ? "only a dict or a record takes keys"
                         : "the last key still needs its item");
  }

  [[noreturn, gnu::noinline]] void refuse_item() const {
    if (turn_ == Turn::spent) throw_spent();
    throw UsageError(turn_ == Turn::finish ? "a nest has one root: put the items in a container"
                                           : "an item of a dict or record needs a key first");
  }

  [[noreturn, gnu::noinline]] void refuse_end() const {
    if (turn_ == Turn::spent) throw_spent();
    throw UsageError(open_.empty() ? "no container is open" : "the last key still needs its item");
  }

  void expect_item(std::size_t depth) const {
    if (turn_ != Turn::item) refuse_item();
    if (open_.size() + depth > max_depth_) throw depth_error(max_depth_);
  }

  std::uint32_t name_number(std::string_view name) {
    constexpr auto kNoKey = static_cast<KeyKind>(UINT8_MAX);
    return recent_keys_.find_or_add(kNoKey, name, [&] { return table_.add_name(name); });
  }

  void push(std::uint32_t id) {
    items_.push_back(id);
    turn_ = after_item_;
  }

  Turn turn_ = Turn::item;
  Turn after_item_ = Turn::finish;  // In the innermost container.
  std::size_t max_depth_;
  std::size_t leaf_count_ = 0;
  bool is_ending_ = false;  // An error is then the innermost container's, not its next item's.
  TableBuilder table_;
  RecentKeys recent_keys_;
  std::pmr::vector<Frame> open_;
  std::pmr::vector<std::uint32_t> keys_;   // Of the open containers, outermost first.
  std::pmr::vector<std::uint32_t> items_;  // The nodes of their finished children.
  std::pmr::vector<LeafRun> grafts_;
  std::pmr::vector<std::uint32_t> arrival_order_;
  std::pmr::vector<BuilderCall> item_script_;
  bool has_script_ = false;
  std::uint32_t scripted_item_ = kLeafNode;
  const char* scripted_texts_ = nullptr;  // The script points into them, and they may move.
};

DescriptorBuilder::DescriptorBuilder(std::shared_ptr<Arena> arena, std::size_t max_depth,
                                     std::shared_ptr<const BuilderScript> script)
    : next_(&kNoCall),
      script_(std::move(script)),
      arena_(std::move(arena)),
      scratch_(arena_ ? arena_.get() : std::pmr::new_delete_resource()),
      max_depth_(max_depth) {
  if (script_) {
    follow(script_->calls.data());
  } else {
    state_ = std::pmr::polymorphic_allocator<>(scratch_).new_object<State>(scratch_, max_depth);
  }
}

DescriptorBuilder::~DescriptorBuilder() {
  if (state_ != nullptr) std::pmr::polymorphic_allocator<>(scratch_).delete_object(state_);
}

void DescriptorBuilder::follow(const BuilderCall* script) noexcept {
  first_ = script;
  next_ = script != nullptr ? script : &kNoCall;
}

inline DescriptorBuilder::State& DescriptorBuilder::state() {
  if (first_ != nullptr || state_ == nullptr) leave_script();
  return *state_;
}

void DescriptorBuilder::leave_script() {
  if (first_ == nullptr) throw_spent();
  const std::span passed(first_, next_);
  follow(nullptr);
  if (state_ == nullptr) {
    state_ = std::pmr::polymorphic_allocator<>(scratch_).new_object<State>(scratch_, max_depth_);
  }
  state_->run([&] {
    for (const BuilderCall& call : passed) {
      const std::string_view text(call.text, call.size);
      switch (call.verb) {
        case Verb::begin: state_->begin(call.kind, text, call.ordered); break;
        case Verb::string_key: state_->key(text); break;
        case Verb::other_key: state_->key(KeyAccess::decode(text)); break;
        case Verb::leaf: state_->leaf(); break;
        default: state_->end();
      }
    }
  });
}

void DescriptorBuilder::build_begin(Kind kind, std::string_view type_name, bool ordered) {
  State& built = state();
  built.run([&] {
    const BuilderCall* const script = built.predict();
    if (script != nullptr && script->begins(kind, type_name, ordered)) {
      follow(script);
      pass();
    } else {
      built.begin(kind, type_name, ordered);
    }
  });
}

void DescriptorBuilder::static_data(View<const Value> data) {
  State& built = state();
  built.run([&] { built.static_data(data); });
}

void DescriptorBuilder::build_key(const KeyView& key) {
  if (next_->verb == Verb::other_key && key == KeyAccess::decode({next_->text, next_->size})) {
    pass();
    return;
  }
  State& built = state();
  built.run([&] { built.key(key); });
}

void DescriptorBuilder::build_leaf() {
  State& built = state();
  built.run([&] { built.leaf(); });
}

void DescriptorBuilder::graft(const Structure& structure) {
  State& built = state();
  built.run([&] { built.graft(structure); });
}

void DescriptorBuilder::build_end() {
  if (next_->verb == Verb::last_end && state_ == nullptr) {
    pass();
  } else if (next_->verb == Verb::last_end) {
    const BuilderCall* const script = first_;
    follow(nullptr);
    state_->run([&] { state_->repeat(); });
    follow(script);
  } else {
    State& built = state();
    built.run([&] { built.end(); });
  }
}

Descriptor DescriptorBuilder::finish() {
  if (state_ == nullptr && script_->is_whole && next_ == &script_->calls.back()) {
    follow(nullptr);
    order_ = script_->arrival_order;
    return script_->descriptor;
  }
  State& built = state();
  const Descriptor descriptor = built.run([&] { return built.finish(arena_); });
  order_ = built.arrival_order();
  return descriptor;
}

Path DescriptorBuilder::path() { return state().path(); }

}  // namespace nestbuf::detail
