// write_samples FOLDER: writes files that take every kernel and codec, and checks that they load.
// `./dev arm` runs it on two kinds of processor, which must write the same bytes.

#include <array>
#include <bit>
#include <cstring>
#include <iostream>
#include <limits>
#include <random>
#include <span>

#include "own_types.hpp"
#include "restore/cast.hpp"

namespace {

using namespace nestbuf;
using Random = std::mt19937_64;  // Unlike the distributions, it is the same everywhere.

// A little over two chunks, with a tail that fills no vector register.
Tensor tensor_of(DType dtype, const auto& word_at) {
  const std::size_t width = dtype_bits(dtype) / 8;
  const std::size_t count = ((std::size_t{2} << 20) / width) + 1003;
  Tensor tensor = Tensor::zeros(dtype, {static_cast<std::int64_t>(count)});
  std::byte* const bytes = tensor.values<std::byte>().data();
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint64_t word = word_at(i, 8 * width);
    std::memcpy(bytes + (i * width), &word, width);
  }
  return tensor;
}

// The two steps differ in none, a few, most or all of each tensor's words.
Nest<Value> state_at(std::uint64_t step) {
  Builder<> builder;
  builder.begin_list();
  for (const DType dtype : {DType::int8, DType::bfloat16, DType::float32, DType::float64}) {
    Random random;
    const auto weight = [&](std::size_t bits) {  // Noise below a skewed top byte.
      const auto top = static_cast<std::uint64_t>(std::countr_zero(random()));
      return (random() >> 8 >> (64 - bits)) | ((60 - top) << (bits - 8));
    };
    const auto add = [&](auto word_at) { builder.add(tensor_of(dtype, word_at)); };
    add([&](std::size_t i, std::size_t /*bits*/) { return i / 100; });
    add([&](std::size_t i, std::size_t bits) { return weight(bits) + (i % 300 == 7 ? step : 0); });
    add([&](std::size_t i, std::size_t bits) { return weight(bits) + (step * (i % 7)) - step; });
    add([&](std::size_t /*i*/, std::size_t /*bits*/) {
      return std::rotl(random(), 9 * static_cast<int>(step));
    });
  }
  return builder.end().finish();
}

// Random bits, and the numbers at which rounding, overflow and NaN make processors differ.
std::vector<std::uint64_t> edges() {
  Random random;
  std::vector<std::uint64_t> words;
  for (unsigned bit = 0; bit < 64; ++bit) {
    const std::uint64_t power = std::uint64_t{1} << bit;
    const std::uint64_t tie = power + (power >> 24);
    words.insert(words.end(), {power, power - 1, 0 - power, tie, tie + 1, random() >> bit, random(),
                               std::bit_cast<std::uint64_t>(static_cast<double>(power)),
                               std::bit_cast<std::uint32_t>(static_cast<float>(power)),
                               0x7FF0'0000'0000'0000 | power, 0x7F80'0000 | power});
  }
  return words;
}

// For each pair of dtypes and each edge, whether it fits and what it becomes.
Nest<Value> casts() {
  const std::vector<std::uint64_t> words = edges();
  std::string results;
  for (std::uint8_t from = 0; dtype_bits(DType{from}) != 0; ++from) {
    for (std::uint8_t to = 0; dtype_bits(DType{to}) != 0; ++to) {
      if (!detail::can_cast(DType{from}, DType{to})) continue;
      for (const std::uint64_t word : words) {
        const std::array in = {word, word};
        std::array<char, 16> out{};
        const bool fits =
            detail::cast_elements(DType{from}, std::as_bytes(std::span(in)).data(), DType{to},
                                  std::as_writable_bytes(std::span(out)).data(), 1) == 1;
        results.append(out.data(), fits ? dtype_bits(DType{to}) / 8 : 0) += fits ? '+' : '-';
      }
    }
  }
  return list({Value::bytes(results)});
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  const std::filesystem::path folder = argv[1];
  std::filesystem::create_directories(folder);
  const Nest<Value> base = state_at(0);
  const Nest<Value> next = state_at(1);
  save(folder / "plain.nestbuf", base);
  save(folder / "compressed.nestbuf", base, {.compress = true});
  save(folder / "delta.nestbuf", next, {.base = base});
  save(folder / "casts.nestbuf", casts());
  save(folder / "columns.nestbuf", test::frozen::world());
  save(folder / "random-engines.nestbuf", test::frozen::engines());
  Log(folder / "log", LogMode::append).append(test::frozen::world());
  const bool all_load = load(folder / "compressed.nestbuf") == base &&
                        load(folder / "delta.nestbuf", {.base = base}) == next;
  return all_load ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
