#pragma once

// The base of a delta, for the writer and the reader alike.

#include <optional>
#include <span>
#include <vector>

#include "checkpoint/format.hpp"
#include "nestbuf/view.hpp"
#include "storage/storage.hpp"

namespace nestbuf::detail {

/// By payload. Each keeps its elements alive as the base's own handle does.
using BaseTensors = std::vector<std::optional<Tensor>>;

/// The tensor of `base` at this path, or null.
[[nodiscard]] const Tensor* tensor_in_base(View<const Value> base, const Path& path);

/// For each payload that has bytes, the tensor of its dtype and dims that `base` has at the path of
/// one of its leaves. The first such leaf counts.
[[nodiscard]] BaseTensors match_base(const Structure& structure, const Manifest& manifest,
                                     View<const Value> base);

/// The same, for the writer of `state`. A tensor of the base that is the state's own memory has
/// changed along with it, so the reader's base will differ. It is left out.
[[nodiscard]] BaseTensors match_earlier_base(View<const Value> state, const Manifest& manifest,
                                             View<const Value> base);

/// Throws `UsageError` if `file` may hold the base of the delta that is to replace it.
/// `base_chunks` are those of the delta.
void refuse_own_base(const Location& file, const BaseTensors& bases,
                     std::span<const Digest> base_chunks);

}  // namespace nestbuf::detail
