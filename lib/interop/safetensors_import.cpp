#include <algorithm>
#include <tuple>
#include <utility>

#include "checkpoint/file_kind.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "interop/importer.hpp"
#include "interop/json_events.hpp"
#include "interop/safetensors.hpp"
#include "nestbuf/detail/descriptor_builder.hpp"

namespace nestbuf::detail {
namespace {

struct ListedTensor {
  std::uint64_t start;  // In the file.
  std::uint32_t first_dim;
  std::uint8_t rank;
  DType dtype;
};

// What a header says, in less memory than tensors take while a builder is at work too.
struct Listing {
  Descriptor structure;
  std::vector<ListedTensor> tensors;  // In flatten order.
  std::vector<std::int64_t> dims;
  Metadata metadata;

  [[nodiscard]] std::span<const std::int64_t> dims_of(const ListedTensor& tensor) const {
    return std::span(dims).subspan(tensor.first_dim, tensor.rank);
  }
};

// Depth 1 is inside the header, 2 inside a tensor's entry or the metadata, 3 inside a field's
// array. Unknown fields are passed over, as the safetensors package does.
class HeaderParser final : public JsonEvents {
 public:
  HeaderParser(std::uint64_t data_start, const Limits& limits)
      : data_start_(data_start), limits_(limits), builder_({}, limits.max_depth) {
    builder_.begin(Kind::dict, {}, false);
  }

  void begin(Kind kind) override {
    const bool expected =
        depth_ < 2 ? kind == Kind::dict : depth_ == 2 && kind == Kind::list && numbers() != nullptr;
    if (!expected && !in_unknown_field()) throw_unexpected();
    ++depth_;
  }

  void key(std::string_view name) override {
    if (depth_ == 1) {
      name_ = name;
      entry_ = {};
      if (in_metadata() && std::exchange(seen_metadata_, true)) fail("duplicate key");
    } else if (depth_ == 2) {
      field_ = name;
      if (auto* const list = numbers()) {
        if (*list) fail("duplicate key " + describe(KeyView(field_)));
        list->emplace();
      }
    }
  }

  void scalar(const Value& value) override {
    if (in_unknown_field() || (depth_ == 1 && in_metadata() && value.is_null())) return;
    if (depth_ == 2 && numbers() == nullptr && value.kind() == ValueKind::string) {
      set_text(value.as_string());
    } else if (depth_ == 3 && value.kind() == ValueKind::integer && value.as_int() >= 0) {
      (*numbers())->push_back(value.as_int());
      if (field_ == "shape")
        with_path([&] { check_rank((*numbers())->size()); }, [&] { return Path{name_}; });
    } else {
      throw_unexpected();
    }
  }

  void end() override {
    if (--depth_ == 1 && !in_metadata()) add_tensor();
  }

  Listing finish() {
    builder_.end();
    Listing listing = {builder_.finish(), listed_, std::move(dims_), std::move(metadata_)};
    std::ranges::transform(builder_.arrival_order(), listing.tensors.begin(),
                           [&](std::uint32_t nth) { return listed_[nth]; });
    return listing;
  }

 private:
  using Numbers = std::optional<std::vector<std::int64_t>>;
  struct TensorEntry {
    std::optional<DType> dtype;
    Numbers shape;
    Numbers offsets;
  };

  [[nodiscard]] bool in_metadata() const { return name_ == kSafetensorsMetadata; }
  [[nodiscard]] bool in_unknown_field() {
    return depth_ >= 2 && !in_metadata() && field_ != "dtype" && numbers() == nullptr;
  }
  // Null unless the field is an array of numbers.
  [[nodiscard]] Numbers* numbers() {
    if (in_metadata()) return nullptr;
    if (field_ == "shape") return &entry_.shape;
    return field_ == "data_offsets" ? &entry_.offsets : nullptr;
  }

  void set_text(std::string_view text) {
    const bool is_new = in_metadata() ? metadata_.emplace(field_, text).second : !entry_.dtype;
    if (!is_new) fail("duplicate key " + describe(KeyView(field_)));
    if (in_metadata()) return;
    entry_.dtype = parse_safetensors_dtype(text);
    if (entry_.dtype) return;
    // The format gains dtypes, so the file may well be sound.
    throw UsageError(ErrorCode::unsupported, "unknown dtype " + describe(KeyView(text)),
                     Path{name_});
  }

  void add_tensor() {
    const auto& [dtype, shape, offsets] = entry_;
    if (!dtype || !shape || !offsets) fail("a tensor needs a dtype, a shape and data_offsets");
    if (offsets->size() != 2) fail("data_offsets must be a start and an end");
    const Extent extent = extent_of(*dtype, *shape);
    if (extent.fault != nullptr) fail(extent.fault);
    const std::int64_t size = offsets->back() - offsets->front();
    if (std::cmp_not_equal(size, extent.bytes)) {
      fail(std::string(dtype_name(*dtype)) + format_dims(*shape) + " needs " +
           count_of(extent.bytes, "byte", "bytes") + ", but its data_offsets give " +
           std::to_string(size));
    }
    check_imported_leaves(listed_.size() + 1, limits_);
    const std::uint64_t start = data_start_ + static_cast<std::uint64_t>(offsets->front());
    builder_.key(name_);
    builder_.leaf();
    listed_.push_back({start, static_cast<std::uint32_t>(dims_.size()),
                       static_cast<std::uint8_t>(shape->size()), *dtype});
    dims_.insert(dims_.end(), shape->begin(), shape->end());
  }

  [[noreturn]] void throw_unexpected() const {
    if (depth_ == 0) throw CorruptError("the safetensors header is not a JSON object");
    if (in_metadata()) fail("the metadata must be an object of strings");
    if (depth_ == 1) fail("a tensor's entry must be an object");
    fail(field_ == "dtype" ? "dtype must be a string"
                           : field_ + " must be an array of integers from 0 to 2^63 - 1");
  }

  // `importing` makes it a `CorruptError`.
  [[noreturn]] void fail(const std::string& reason) const { throw UsageError(reason, Path{name_}); }

  std::uint64_t data_start_;
  Limits limits_;
  DescriptorBuilder builder_;
  std::vector<ListedTensor> listed_;
  std::vector<std::int64_t> dims_;
  Metadata metadata_;
  bool seen_metadata_ = false;
  std::size_t depth_ = 0;
  std::string name_;
  std::string field_;
  TensorEntry entry_;
};

Listing parse_header(const Input& input, std::uint64_t begin, std::uint64_t end,
                     const Limits& limits) {
  HeaderParser parser(end, limits);
  parse_json(input, begin, end, parser);
  return parser.finish();
}

// The sources share one allocation, which each of the tensors keeps alive.
std::span<Value> deferred_leaves(const Listing& listing, const std::shared_ptr<const Input>& input,
                                 Arena& arena) {
  struct Sources {
    std::shared_ptr<const Input> input;
    std::vector<FileRange> each;
  };
  const std::span<const ListedTensor> listed = listing.tensors;
  const auto sources = std::make_shared<Sources>();
  sources->input = input;
  sources->each.reserve(listed.size());
  const std::span tensors = arena.generate<Tensor>(listed.size(), [&](std::size_t i) {
    const FileRange& source = sources->each.emplace_back(*input, listed[i].start);
    return Tensor(std::shared_ptr<const TensorSource>(sources, &source), listed[i].dtype,
                  listing.dims_of(listed[i]));
  });
  return arena.generate<Value>(listed.size(), [&](std::size_t i) { return Value(tensors[i]); });
}

std::span<Value> outlined_leaves(const Listing& listing, const std::shared_ptr<const Input>& input,
                                 Arena& arena) {
  const std::span<const ListedTensor> listed = listing.tensors;
  const std::span starts =
      arena.generate<std::uint64_t>(listed.size(), [&](std::size_t i) { return listed[i].start; });
  const auto source_of = [input, starts](std::size_t leaf) {
    return std::make_shared<const FileRange>(*input, starts[leaf]);
  };
  OutlineBuilder outline(listed.size(), source_of, arena);
  std::ranges::transform(listed, outline.leaves().begin(), [&](const ListedTensor& tensor) {
    return Value(outline.proxy(tensor.dtype, listing.dims_of(tensor)));
  });
  return outline.leaves();
}

Document document_of(Listing listing, const std::shared_ptr<const Input>& input,
                     Deferral deferral) {
  auto arena = std::make_shared<Arena>();
  // A proxy cannot tell what to prefetch.
  const std::span values = deferral == Deferral::outline && !is_remote(*input)
                               ? outlined_leaves(listing, input, *arena)
                               : deferred_leaves(listing, input, *arena);
  return {Access::make<Nest<Value>>(listing.structure, std::move(arena), values.data()),
          std::move(listing.metadata), FileFormat::safetensors, input->size()};
}

CorruptError cut_off_at(std::uint64_t size, const std::string& needed) {
  return CorruptError("the file is cut off, as by an unfinished download: it has " +
                      count_of(size, "byte", "bytes") + ", but " + needed);
}

// The tensors must fill the rest of the file exactly.
void check_coverage(const Listing& listing, std::uint64_t next, std::uint64_t file_size) {
  std::vector<std::tuple<std::uint64_t, std::uint64_t, std::size_t>> ranges;
  ranges.reserve(listing.tensors.size());
  for (const ListedTensor& tensor : listing.tensors) {
    ranges.emplace_back(tensor.start, extent_of(tensor.dtype, listing.dims_of(tensor)).bytes,
                        ranges.size());
  }
  std::ranges::sort(ranges);
  for (const auto& [start, size, index] : ranges) {
    if (start != next) {
      throw UsageError(start < next ? "its bytes overlap another tensor's"
                                    : "the bytes before it belong to no tensor",
                       listing.structure.leaf_path(index));
    }
    next += size;
  }
  if (next > file_size) throw cut_off_at(file_size, "its header says " + std::to_string(next));
  if (next < file_size) throw CorruptError("there are extra bytes after the last tensor", next);
}

// The metadata `format: pt` says that the tensors are PyTorch's.
void mark_framework(Document& document) {
  static constexpr LeafType kTorchTensor = {"torch.Tensor", "cpu"};
  const auto format = document.metadata.find("format");
  if (format == document.metadata.end() || format->second != "pt") return;
  for (Value& leaf : document.state.leaves()) leaf = leaf.with_type(kTorchTensor);
}

}  // namespace

void check_safetensors_header_size(std::uint64_t size) {
  if (size <= 100'000'000) return;
  throw LimitError("the header is past the safetensors format's limit of 100 MB");
}

Document import_safetensors(const std::shared_ptr<const Input>& input, const Limits& limits,
                            Deferral deferral) {
  return importing(input->name(), [&] {
    std::uint64_t header_size = 0;
    constexpr std::uint64_t kPrefix = sizeof header_size;
    input->read(
        0,
        std::as_writable_bytes(std::span(&header_size, 1)).first(std::min(kPrefix, input->size())));
    // The format has no magic number, but text and other formats make no sense as a size.
    if (header_size == 0 || header_size >> 32 != 0) throw_wrong_kind(*input, "a safetensors file");
    if (input->size() < kPrefix) throw cut_off_at(input->size(), "no safetensors file is so short");
    if (header_size > input->size() - kPrefix) {
      throw cut_off_at(input->size(), "its header alone needs " + std::to_string(header_size));
    }
    check_safetensors_header_size(header_size);
    Listing listing = parse_header(*input, kPrefix, kPrefix + header_size, limits);
    check_coverage(listing, kPrefix + header_size, input->size());
    Document document = document_of(std::move(listing), input, deferral);
    mark_framework(document);
    return document;
  });
}

}  // namespace nestbuf::detail
