#include <algorithm>
#include <string_view>
#include <vector>

#include "core/key_codec.hpp"
#include "key_convert.hpp"
#include "nestbuf/limits.hpp"
#include "trees/keys.hpp"

namespace nestbuf::python {
namespace {

// A key object, its place in `Keys` and its entry in a blank dict.
constexpr std::size_t kKeyOverhead = 112;

// Real keys come in long sorted runs, so a merge skips the parts that are already in place.
template <class Less>
void merge_sort(std::span<std::uint32_t> items, std::uint32_t* spare, const Less& less) {
  if (items.size() < 2) return;
  const std::size_t half = items.size() / 2;
  merge_sort(items.first(half), spare, less);
  merge_sort(items.subspan(half), spare, less);
  const auto middle = items.begin() + static_cast<std::ptrdiff_t>(half);
  if (!less(middle[0], middle[-1])) return;
  auto out = std::upper_bound(items.begin(), middle - 1, *middle, less);
  const std::uint32_t* left = spare;
  const std::uint32_t* const left_end = std::copy(out, middle, spare);
  auto right = middle;
  *out++ = *right++;
  while (left != left_end) {
    *out++ = right != items.end() && less(*right, *left) ? *right++ : *left++;
  }
}

template <class Less>
void sort_order(Keys& keys, const Less& less) {
  for (std::uint32_t nth = 0; nth < keys.size(); ++nth) keys.order()[nth] = nth;
  merge_sort(keys.order(), keys.positions().data(), less);
}

// The usual case, in which the keys are their own UTF-8 and need no converting.
bool sort_ascii(Keys& keys) {
  Stack<const char*> starts;
  Stack<std::size_t> sizes;
  const char** const start = starts.extend(keys.size());
  std::size_t* const size = sizes.extend(keys.size());
  std::size_t bytes = 0;
  for (std::size_t nth = 0; nth < keys.size(); ++nth) {
    PyObject* const key = keys.inserted()[nth];
    if (!PyUnicode_CheckExact(key) || !PyUnicode_IS_ASCII(key)) return false;
    start[nth] = static_cast<const char*>(PyUnicode_DATA(key));
    size[nth] = static_cast<std::size_t>(PyUnicode_GET_LENGTH(key));
    if (size[nth] > kMaxKeyBytes) return false;
    bytes += size[nth];
  }
  sort_order(keys, [&](std::uint32_t a, std::uint32_t b) {
    return std::string_view(start[a], size[a]) < std::string_view(start[b], size[b]);
  });
  keys.weight += bytes;
  keys.comparable = true;
  return true;
}

// Python orders numbers, strings and bytes, each among themselves.
KeyKind family_of(const Key& key) noexcept {
  const KeyKind kind = key.view().kind();
  return kind == KeyKind::boolean || kind == KeyKind::floating ? KeyKind::integer : kind;
}

bool sort_builtin(Keys& keys) {
  std::vector<Key> converted;
  converted.reserve(keys.size());
  for (PyObject* const object : keys.inserted()) {
    auto key = to_key(object);
    if (!key) return false;
    const std::size_t size = detail::KeyAccess::payload(*key).size();
    keys.weight += size * (PyTuple_CheckExact(object) ? 8 : 1);
    converted.push_back(std::move(*key));
  }
  sort_order(keys, [&](std::uint32_t a, std::uint32_t b) { return converted[a] < converted[b]; });
  keys.comparable = std::ranges::all_of(converted, [&](const Key& key) {
    return family_of(key) == family_of(converted.front()) && family_of(key) != KeyKind::tuple;
  });
  return true;
}

void sort_foreign(Keys& keys, nb::handle sort) {
  const nb::object indices = own(PySequence_Tuple(sort(tuple_of(keys.inserted())).ptr()));
  std::vector<bool> seen(keys.size());
  std::size_t position = 0;
  for (PyObject* const item : items_of(indices)) {
    std::uint32_t nth = 0;
    if (!nb::try_cast(nb::handle(item), nth) || nth >= seen.size() || seen[nth]) break;
    seen[nth] = true;
    keys.order()[position++] = nth;
  }
  if (position != keys.size()) throw UsageError("sorting the keys gave no order of them");
}

}  // namespace

void sort_keys(Keys& keys, nb::handle sort) {
  keys.weight = sizeof(Keys) + kKeyOverhead * keys.size();
  keys.builtin = sort_ascii(keys) || sort_builtin(keys);
  if (!keys.builtin) sort_foreign(keys, sort);
}

}  // namespace nestbuf::python
