// write_seeds FOLDER: fills FOLDER/TARGET/ with inputs from our own writers.

#include <array>
#include <filesystem>
#include <iostream>

#include "chunks.hpp"
#include "core/bytes.hpp"
#include "every_field.hpp"
#include "nestbuf/checkpoint.hpp"
#include "nestbuf/flatten.hpp"
#include "nestbuf/interop.hpp"
#include "nestbuf/literal.hpp"
#include "nestbuf/stream.hpp"
#include "pattern_base.hpp"
#include "steps.hpp"
#include "support/model.hpp"
#include "support/temp_dir.hpp"

namespace nestbuf::fuzz {
namespace {

void write_exported_seeds(const std::filesystem::path& folder, unsigned seed,
                          const Document& random) {
  const auto add = [&](const char* target, FileFormat format, const Document& document) {
    std::filesystem::create_directories(folder / target);
    try {
      export_file(folder / target / std::to_string(seed), document,
                  {.format = format, .lossy = true, .durable = false});
    } catch (const UsageError&) {  // Not every nest or dtype fits, even with losses.
    }
  };
  const auto index = dict({{"metadata", dict({{"total_size", 1}, {"epoch", list({seed})}})},
                           {"weight_map", dict({{"w", "./1.safetensors"}})}});
  add("json", FileFormat::json, seed % 25 == 0 ? Document{index} : random);
  const auto dtype = static_cast<DType>(seed % kDTypeCount);
  add("safetensors", FileFormat::safetensors,
      {dict({{"w", Tensor::zeros(dtype, {seed % 3, 4})}, {"state", random.state}}),
       random.metadata});
}

Nest<Value> with_notes(const Nest<Value>& state) {
  LeafType type;
  return detail::generate_nest<Value>(state, [&](std::size_t i) {
    const Value& leaf = state.leaves()[i];
    type = leaf.type();
    if (i % 3 != 2) type.note = leaf.is_tensor() ? "order=1,0;view=0,0,32" : "value=s:gelu";
    return leaf.with_type(type);
  });
}

// Tensors that are large and regular enough for each codec to be chosen.
std::vector<std::byte> packed_file(unsigned seed, const Nest<Value>& random) {
  constexpr std::array kTypes = {DType::bfloat16, DType::float32, DType::uint8, DType::int64};
  const Tensor tensor = Tensor::zeros(kTypes[seed / 2 % kTypes.size()], {150 + seed});
  const std::span<std::byte> bytes = tensor.values<std::byte>();
  const bool is_delta = seed % 2 == 0;
  if (is_delta) fill_with_pattern(bytes);
  constexpr std::array<std::size_t, 3> kGaps = {4, 61, SIZE_MAX / 2};
  for (std::size_t at = kGaps[seed % 3]; at < bytes.size(); at += kGaps[seed % 3]) {
    bytes[at] ^= static_cast<std::byte>(1 + (at % 3));
  }
  const Nest<Value> state = dict({{"state", random}, {"w", tensor}});
  if (is_delta) return dumps(state, {.base = pattern_base(state)});
  return dumps(state, {.compress = true});
}

template <class Add>
void write_message_seeds(Add add, unsigned seed, const Nest<Value>& random) {
  const auto sized = [](unsigned size) {
    return every_field(Tensor::zeros(DType::int16, {size % 2, 3, size % 3}),
                       Tensor::zeros(DType::float64, {size % 4, 1}),
                       Tensor::zeros(DType::float6_e2m3fn, {4 * (size % 5)}));
  };
  add("message", every_field_schema().encode(sized(seed)));
  std::vector<std::byte> stream;
  Sender sender([&](std::span<const std::byte> bytes) {
    std::ranges::copy(bytes, std::back_inserter(stream));
  });
  for (const unsigned size : {seed, seed, seed + (seed % 2)}) sender.send(sized(size));
  try {
    add("schema", (seed % 10 == 0 ? every_field_schema() : Schema(random)).to_bytes());
    sender.send(random);
  } catch (const Error&) {  // A message holds no spec, and nothing unknown.
  }
  if (seed % 4 != 0) sender.close();
  if (seed % 3 == 0) {  // Another stream is joined to it.
    const std::vector<std::byte> first = stream;
    stream.insert(stream.end(), first.begin(), first.end());
  }
  add("stream", stream);
}

void write_seeds(const std::filesystem::path& folder, unsigned seed) {
  const auto add = [&](const char* target, const auto& bytes) {
    std::filesystem::create_directories(folder / target);
    test::write_file(folder / target / std::to_string(seed), detail::as_text(std::span(bytes)));
  };
  test::Random random(seed);
  const Nest<Value> plain = to_nest(test::TreeGenerator(random).tree(3));
  const Nest<Value> state = seed % 3 == 0 ? with_notes(plain) : plain;
  const Metadata metadata = seed % 4 == 0 ? Metadata{{"a", "1"}, {"run", "\u00e9"}} : Metadata{};
  add("descriptor", dump_descriptor(state));
  add("file", seed % 5 < 2 ? packed_file(seed, state) : dumps(state, {.metadata = metadata}));
  add("index", random_index(random, state, metadata));
  if (state.leaf_count() > 0) add("path", format_path(state.leaf_path(0)));
  write_message_seeds(add, seed, state);
  write_exported_seeds(folder, seed, {state, metadata});

  std::vector<std::uint8_t> choices(200);
  for (std::uint8_t& choice : choices) choice = random.byte();
  add("round_trip", choices);
  add("chunk", random_chunk(random));
}

}  // namespace
}  // namespace nestbuf::fuzz

int main(int count, char** arguments) try {
  if (count != 2) throw std::invalid_argument("usage: write_seeds FOLDER");
  for (unsigned seed = 0; seed < 100; ++seed) nestbuf::fuzz::write_seeds(arguments[1], seed);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
