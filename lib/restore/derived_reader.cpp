#include "restore/derived_reader.hpp"

#include <map>
#include <memory>
#include <utility>

#include "checkpoint/store.hpp"
#include "core/describe.hpp"
#include "hash/aliases.hpp"
#include "nestbuf/flatten.hpp"
#include "restore/cast.hpp"
#include "restore/plan.hpp"
#include "restore/prefixes.hpp"

namespace nestbuf::detail {
namespace {

// Over deferred tensors of any source. To read them is to restore them with themselves as template.
class DerivedStore final : public Store {
 public:
  DerivedStore(Reader origin, const Nest<Value>& state, std::string name, LoadOptions options)
      : origin_(std::move(origin)),
        state_(state),
        name_(std::move(name)),
        options_(std::move(options)) {}

  [[nodiscard]] const std::string& name() const noexcept override { return name_; }
  [[nodiscard]] const Descriptor& structure() const noexcept override { return state_; }
  [[nodiscard]] Metadata metadata() const override { return origin_.metadata(); }
  [[nodiscard]] bool has_checksums() const noexcept override { return origin_.has_checksums(); }

  [[nodiscard]] Nest<Value> fetch(Fetch how, const Place& subtree) const override {
    const Nest<Value> part = generate_nest<Value>(
        subtree.structure, [&](std::size_t i) { return state_.leaves()[subtree.first_leaf + i]; });
    return how == Fetch::deferred ? part : merge(read(part, false), part);
  }

  void verify(const Place& subtree) const override {
    static_cast<void>(read(fetch(Fetch::deferred, subtree), true));
  }

 private:
  [[nodiscard]] RestorePlan read(const Nest<Value>& part, bool only_check) const {
    const RestoreOptions options = {
        .dry_run = only_check, .threads = options_.threads, .progress = options_.progress};
    RestorePlan plan = plan_restore(part, part, options);
    return with_file(name_, [&] {
      try {
        carry_out(plan, part, options);
      } catch (const RestoreError& error) {  // Only a cast can fail so, and there is no template.
        const auto& [path, reason] = error.report().mismatched.at(0);
        throw StructureError(ErrorCode::type_mismatch, reason, path);
      }
      return std::move(plan);
    });
  }

  Reader origin_;
  Nest<Value> state_;
  std::string name_;
  LoadOptions options_;
};

}  // namespace

Reader reader_by_prefix(const Reader& reader, const Path& path, std::string file,
                        const LoadOptions& options) {
  std::optional<Prefix> prefix = find_prefix(reader.structure(), path);
  if (!prefix) return reader.at(path);
  const Reader container = reader.at(prefix->container);
  if (prefix->is_whole) return container[prefix->name];
  return reader_of(std::make_shared<DerivedStore>(
      reader, select_by_prefix(container.deferred(), {prefix->name + '.'}), std::move(file),
      options));
}

Reader reader_as(const Reader& reader, DType dtype,
                 const std::function<bool(const LeafType&)>& wanted, std::string file,
                 const LoadOptions& options) {
  if (element_kind(dtype) != ValueKind::floating || !can_cast(DType::float32, dtype)) {
    throw UsageError("dtype must be one that floats can be converted to, not " +
                     std::string(dtype_name(dtype)));
  }
  const Nest<Value> saved = reader.deferred();
  Arena scratch;
  AliasSet ties(saved.leaves(), &scratch);
  std::map<std::uint32_t, const Tensor*> casts;
  Nest<Value> state = generate_nest<Value>(saved, [&](std::size_t i) {
    const Value& leaf = saved.leaves()[i];
    const DType from = leaf.is_tensor() ? leaf.as_tensor().dtype() : dtype;
    if (from == dtype || element_kind(from) != ValueKind::floating || !can_cast(from, dtype) ||
        !wanted(leaf.type())) {
      return leaf;
    }
    const Tensor*& cast = casts[ties.add(i)];
    if (cast == nullptr) cast = &scratch.make<Tensor>(cast_tensor(leaf.as_tensor(), dtype));
    return Value(*cast).with_type(scratch.make<LeafType>(leaf.type()));
  });
  return reader_of(std::make_shared<DerivedStore>(reader, state, std::move(file), options));
}

}  // namespace nestbuf::detail
