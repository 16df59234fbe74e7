#include "nestbuf/detail/scalars.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <compare>
#include <ctime>
#include <limits>
#include <numeric>
#include <optional>
#include <string>

#include "core/text.hpp"
#include "nestbuf/detail/random_states.hpp"
#include "nestbuf/digest.hpp"
#include "nestbuf/error.hpp"

// The type names and texts here are those of Python's enums, NumPy's times and `pathlib.Path`.

namespace nestbuf::detail {
namespace {

[[noreturn]] void refuse_scalar(const Value& saved, const std::string& fault) {
  throw UsageError("saved " + shorten(to_string(saved), 100) + ", " + fault);
}

bool take_prefix(std::string_view& text, std::string_view prefix) noexcept {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Allocates only in `scratch`, as a cache's hit must.
std::string_view join_in(Arena& scratch, std::string_view a, std::string_view b,
                         std::string_view c) {
  const std::size_t size = a.size() + b.size() + c.size();
  char* const text = scratch.reserve<char>(size);
  std::ranges::copy(c, std::ranges::copy(b, std::ranges::copy(a, text).out).out);
  return {text, size};
}

std::string_view unscoped(const EnumNames& names) noexcept {
  return names.type_name.substr(names.type_name.find_last_of(": ") + 1);
}

Value enum_integer(const EnumNames& names, std::uint64_t bits) noexcept {
  return names.is_signed ? Value(static_cast<std::int64_t>(bits)) : Value(bits);
}

struct NamedUnit {
  std::string_view name;
  std::int64_t num;
  std::int64_t den;
};

constexpr std::array<NamedUnit, 11> kNumPyUnits = {{{"W", 604'800, 1},
                                                    {"D", 86'400, 1},
                                                    {"h", 3'600, 1},
                                                    {"m", 60, 1},
                                                    {"s", 1, 1},
                                                    {"ms", 1, 1'000},
                                                    {"us", 1, 1'000'000},
                                                    {"ns", 1, 1'000'000'000},
                                                    {"ps", 1, 1'000'000'000'000},
                                                    {"fs", 1, 1'000'000'000'000'000},
                                                    {"as", 1, 1'000'000'000'000'000'000}}};

// By `is_date`.
constexpr std::array<std::string_view, 2> kNumPyTimes = {"numpy.timedelta64", "numpy.datetime64"};
constexpr std::array<std::string_view, 2> kOtherTimes = {"std::chrono::duration",
                                                         "std::chrono::time_point"};

// How many of one unit another is, in lowest terms.
struct Ratio {
  long double num;
  long double den;
};

Ratio ratio_of(const auto& unit, const auto& base) noexcept {
  const std::int64_t above = std::gcd(unit.num, base.num);
  const std::int64_t below = std::gcd(unit.den, base.den);
  const auto product = [](std::int64_t a, std::int64_t b) {
    return static_cast<long double>(a) * static_cast<long double>(b);
  };
  return {product(unit.num / above, base.den / below), product(unit.den / below, base.num / above)};
}

// Compares `count * ratio` with `number` exactly. A plain product would be rounded to a
// `long double`, which has more digits on Arm than on x86.
std::partial_ordering compare_scaled(long double count, Ratio ratio, long double number) noexcept {
  if (ratio.num == ratio.den) return count <=> number;
  const long double left = count * ratio.num;
  const long double right = number * ratio.den;
  if (left != right) return left <=> right;
  return std::fma(count, ratio.num, -left) <=> std::fma(number, ratio.den, -right);
}

// The `Float` nearest to `count * ratio`, given a `guess` that is at most one step from it.
template <class Float>
Float nearest_scaled(long double count, Ratio ratio, Float guess) noexcept {
  const std::partial_ordering side = compare_scaled(count, ratio, guess);
  if (std::is_eq(side)) return guess;
  constexpr Float kMost = std::numeric_limits<Float>::max();
  const Float other = std::nextafter(guess, std::is_gt(side) ? kMost : -kMost);
  const long double middle = (static_cast<long double>(guess) + other) / 2;
  const std::partial_ordering past = compare_scaled(count, ratio, middle);
  if (std::is_eq(past)) return static_cast<Float>(middle);
  return past == side ? other : guess;
}

bool counts_in_floats(const TimeUnit& unit) noexcept {
  return unit.dtype == DType::float32 || unit.dtype == DType::float64;
}

std::string time_name(const TimeUnit& unit) {
  const bool is_numpy_count = unit.lowest < 0 && !counts_in_floats(unit);
  for (const NamedUnit& base : kNumPyUnits) {
    const auto [times, den] = ratio_of(unit, base);
    if (!is_numpy_count || den != 1 || times > INT32_MAX) continue;
    const std::string count = times == 1 ? "" : std::to_string(static_cast<std::int32_t>(times));
    return std::string(kNumPyTimes[unit.is_date ? 1 : 0]) + '[' + count + std::string(base.name) +
           ']';
  }
  return std::string(kOtherTimes[unit.is_date ? 1 : 0]) + '[' + std::to_string(unit.num) + '/' +
         std::to_string(unit.den) + ']';
}

// 1 if `text` does not start with a number.
std::int64_t take_count(std::string_view& text) noexcept {
  std::int64_t count = 1;
  text = {std::from_chars(text.begin(), text.end(), count).ptr, text.end()};
  return count;
}

// A number that is not marked as a time is in the unit `own`. None for a unit that does not fit it.
std::optional<NamedUnit> saved_unit(std::string_view name, const TimeUnit& own) {
  if (!is_time_type(name)) return NamedUnit{name, own.num, own.den};
  if (name == "datetime.timedelta") name = "numpy.timedelta64[us]";
  const bool is_numpy = take_prefix(name, kNumPyTimes[own.is_date ? 1 : 0]);
  if (!is_numpy && !take_prefix(name, kOtherTimes[own.is_date ? 1 : 0])) return std::nullopt;
  if (!take_prefix(name, "[") || !name.ends_with(']')) return std::nullopt;
  name.remove_suffix(1);
  const std::int64_t count = take_count(name);
  if (count <= 0) return std::nullopt;
  if (!is_numpy) {
    const std::int64_t den = take_prefix(name, "/") ? take_count(name) : 0;
    return den > 0 && name.empty() ? std::optional(NamedUnit{name, count, den}) : std::nullopt;
  }
  const auto* const base = std::ranges::find(kNumPyUnits, name, &NamedUnit::name);
  if (base == kNumPyUnits.end() || count > INT32_MAX) return std::nullopt;
  const std::int64_t common = std::gcd(count, base->den);
  return NamedUnit{name, count / common * base->num, base->den / common};
}

std::optional<long double> saved_count(const Value& saved) {
  if (saved.kind() == ValueKind::integer) return saved.as_int();
  if (saved.kind() == ValueKind::floating) return saved.as_float();
  const std::string_view bytes = saved.scalar_bytes();
  const bool is_uint64 =
      saved.kind() == ValueKind::big_integer && bytes.size() == 9 && bytes.back() == 0;
  return is_uint64 ? std::optional<long double>(saved.as_uint()) : std::nullopt;
}

struct Instant {
  std::int64_t count;
  NamedUnit unit;
};

// From ISO 8601 with an offset from UTC. Python's `datetime` may name its zone after a space.
std::optional<Instant> parse_instant(std::string_view saved) {
  namespace chrono = std::chrono;
  const std::string text(saved.substr(0, saved.find(' ')));
  std::tm time = {};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &time);
  if (rest == nullptr) return std::nullopt;
  Instant instant = {0, {"", 1, 1}};
  if (*rest == '.') {
    for (++rest; *rest >= '0' && *rest <= '9' && instant.unit.den < std::nano::den; ++rest) {
      instant.count = (instant.count * 10) + (*rest - '0');
      instant.unit.den *= 10;
    }
  }
  std::tm zone = {};
  const auto day = chrono::year(time.tm_year + 1900) / (time.tm_mon + 1) / time.tm_mday;
  if (strptime(rest, "%z", &zone) != text.c_str() + text.size() || !day.ok()) return std::nullopt;
  const chrono::sys_seconds whole = chrono::sys_days(day) + chrono::hours(time.tm_hour) +
                                    chrono::minutes(time.tm_min) +
                                    chrono::seconds(time.tm_sec - zone.tm_gmtoff);
  std::int64_t scaled = 0;
  if (__builtin_mul_overflow(whole.time_since_epoch().count(), instant.unit.den, &scaled) ||
      __builtin_add_overflow(scaled, instant.count, &instant.count)) {
    return std::nullopt;
  }
  return instant;
}

// Python spells each byte of a name that is not UTF-8 as a surrogate from U+DC80 to U+DCFF.
bool starts_with_escape(std::string_view text) noexcept {
  return text.size() >= 3 && (text.starts_with("\xED\xB2") || text.starts_with("\xED\xB3"));
}

// `pathlib` drops empty and "." parts, and so would turn "" into "." and "out/" into "out".
bool pathlib_keeps(std::string_view name) noexcept {
  if (name == "." || name == "/") return true;
  const bool has_dot =
      name.starts_with("./") || name.ends_with("/.") || name.find("/./") != std::string_view::npos;
  return !name.empty() && !name.ends_with('/') && name.find("//") == std::string_view::npos &&
         !has_dot;
}

}  // namespace

Value write_enum(const EnumNames& names, std::uint64_t bits, Arena& scratch) {
  const std::string_view name = unscoped(names);
  const auto member = std::ranges::find(names.members, bits, &EnumMember::bits);
  if (member == names.members.end()) {
    throw UsageError(to_string(enum_integer(names, bits)) + " is no member of " +
                     std::string(name));
  }
  return Value(join_in(scratch, name, ".", member->name))
      .with_type(scratch.make<LeafType>(LeafType{join_in(scratch, "enum[", name, "]")}));
}

std::uint64_t read_enum(const EnumNames& names, const Value& saved) {
  const bool is_text = saved.kind() == ValueKind::string;
  std::string_view name = is_text ? saved.as_string() : "";
  if (std::string_view rest = name; take_prefix(rest, unscoped(names)) && take_prefix(rest, ".")) {
    name = rest;
  }
  for (const auto& [member, bits] : names.members) {
    if (is_text ? name == member : saved == enum_integer(names, bits)) return bits;
  }
  std::string all;
  for (const EnumMember& member : names.members) all.append(all.empty() ? "" : ", ") += member.name;
  refuse_scalar(saved, "which is no member of " + std::string(unscoped(names)) + " (" + all + ")");
}

bool is_time_type(std::string_view name) noexcept {
  const auto is_start = [&](std::string_view start) { return name.starts_with(start); };
  return name == "datetime.timedelta" || std::ranges::any_of(kNumPyTimes, is_start) ||
         std::ranges::any_of(kOtherTimes, is_start);
}

const LeafType& time_type(const TimeUnit& unit) {
  struct Kept {
    std::string name;
    LeafType type = {name};
  };
  return (new Kept{time_name(unit)})->type;  // Never freed, so that a save at exit can use it.
}

long double read_time(const TimeUnit& unit, const Value& saved, bool may_cast) {
  std::optional<long double> count = saved_count(saved);
  std::optional<NamedUnit> from = saved_unit(saved.type().name, unit);
  if (unit.is_date && saved.kind() == ValueKind::string) {
    const std::optional<Instant> instant = parse_instant(saved.as_string());
    if (!instant)
      refuse_scalar(saved, "which is no time with a zone, such as 2020-01-31T12:00:00Z");
    count = instant->count;
    from = instant->unit;
  }
  const auto fault = [&](const char* relation, const char* hint = "") {
    const std::string_view name = saved.type().name;
    return (is_time_type(name) ? "a " + shorten(printable(name), 100) + ", " : "") + relation +
           time_name(unit) + " of " + std::string(dtype_name(unit.dtype)) + hint;
  };
  if (!count || !from) refuse_scalar(saved, fault("the template has "));

  // Dividing first keeps each whole result exact, up to 64 bits.
  const Ratio ratio = ratio_of(*from, unit);
  const auto [num, den] = ratio;
  const bool divides = std::fmod(*count, den) == 0;
  const long double result = divides ? *count / den * num : *count * num / den;
  const bool is_float = counts_in_floats(unit);
  if (is_float && !std::isfinite(result)) return result;
  const auto is_exact = [&](long double n) { return std::is_eq(compare_scaled(*count, ratio, n)); };
  const bool is_whole = divides || (den == 1 && is_exact(std::trunc(result)));
  if (result < unit.lowest || result > unit.highest || (!is_float && !is_whole)) {
    refuse_scalar(saved, fault("which does not fit "));
  }
  if (!is_float) return result;
  const long double rounded = unit.dtype == DType::float32
                                  ? nearest_scaled(*count, ratio, static_cast<float>(result))
                                  : nearest_scaled(*count, ratio, static_cast<double>(result));
  if (!may_cast && !is_exact(rounded)) {
    refuse_scalar(saved, fault("which does not fit ", " exactly (allow a cast to round it)"));
  }
  return rounded;
}

Value write_file_name(std::string_view name) {
  static constexpr LeafType kPath = {"pathlib.Path"};
  bool is_text = is_utf8(name);
  for (std::size_t i = 0; i < name.size(); ++i) is_text &= !starts_with_escape(name.substr(i));
  if (!is_text) return Value::bytes(name);
  return pathlib_keeps(name) ? Value(name).with_type(kPath) : Value(name);
}

std::string read_file_name(const Value& saved) {
  if (saved.kind() == ValueKind::bytes) return std::string(saved.as_bytes());
  if (saved.kind() != ValueKind::string) refuse_scalar(saved, "the template has a path");
  std::string name;
  for (std::string_view rest = saved.as_string(); !rest.empty();) {
    const bool is_escape = starts_with_escape(rest);
    name += is_escape ? static_cast<char>((rest[1] & 3) << 6 | (rest[2] & 63)) : rest.front();
    rest.remove_prefix(is_escape ? 3 : 1);
  }
  return name;
}

// The text ends early where a standard library writes no position.
bool take_words(std::string_view& text, std::initializer_list<StateWords> runs) noexcept {
  for (const auto& [count, lowest, highest] : runs) {
    for (std::size_t i = 0; i < count && !text.empty(); ++i) {
      take_prefix(text, " ");
      std::uint64_t word = 0;
      const auto [end, error] = std::from_chars(text.begin(), text.end(), word);
      if (error != std::errc() || word < lowest || word > highest) return false;
      text = {end, text.end()};
    }
  }
  return true;
}

void refuse_random_state(const Value& saved) {
  refuse_scalar(saved, "which is no state of this random engine or distribution");
}

std::string engine_label(std::uint64_t fingerprint) {
  return "engine " + Digest{.low = fingerprint, .high = 0}.hex().substr(16) + ": ";
}

std::string_view text_after_label(const Value& saved, std::string_view label) {
  if (saved.kind() != ValueKind::string) refuse_random_state(saved);
  std::string_view text = saved.as_string();
  if (take_prefix(text, label)) return text;
  if (!text.starts_with("engine ")) refuse_random_state(saved);
  refuse_scalar(saved, "which is the state of another kind of random engine");
}

}  // namespace nestbuf::detail
