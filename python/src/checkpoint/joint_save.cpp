#include "joint_save.hpp"

#include <memory>
#include <memory_resource>
#include <utility>

#include "calls.hpp"
#include "hash/aliases.hpp"
#include "shards.hpp"

namespace nestbuf::python::checkpoint {
namespace {

detail::Words to_words(nb::handle numbers) {
  detail::Words words;
  for (const nb::handle number : numbers) words.push_back(nb::cast<std::uint64_t>(number));
  return words;
}

template <class F, class... Arguments>
nb::list words_from(const F& function, const Arguments&... arguments) {
  nb::list numbers;
  for (const std::uint64_t word : unlocked([&] { return function(arguments...); })) {
    numbers.append(word);
  }
  return numbers;
}

detail::Agree agreement_by(nb::handle call) {
  return [shared = share(call)](const std::function<detail::Words()>& work,
                                const detail::Decide& decide) {
    const nb::gil_scoped_acquire gil;
    const auto lead = [&](nb::handle results) {
      std::vector<detail::Words> by_rank;
      for (const nb::handle result : results) by_rank.push_back(to_words(result));
      return words_from(decide, by_rank);
    };
    return to_words(nb::handle(shared.get())
                        .attr("agree")(nb::cpp_function([&] { return words_from(work); }),
                                       nb::cpp_function(lead)));
  };
}

// A tensor under another identity.
class Unshared final : public TensorSource {
 public:
  explicit Unshared(Tensor tensor) noexcept : tensor_(std::move(tensor)) {}

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    tensor_.read(offset, out);
  }

 private:
  Tensor tensor_;
};

// A file stores tensors that are the same memory once, but the slices of a step may not share.
Nest<Value> without_sharing(const Nest<Value>& shards, Arena& arena) {
  detail::AliasSet aliases(shards.leaves(), &arena);
  auto* const leaves = arena.reserve<Value>(shards.leaf_count());
  for (std::size_t leaf = 0; leaf < shards.leaf_count(); ++leaf) {
    const Tensor* tensor = &shards.leaves()[leaf].as_tensor();
    if (aliases.first_leaf(aliases.add(leaf)) != leaf) {
      const std::shared_ptr<const TensorSource> source = std::make_shared<Unshared>(*tensor);
      tensor = &arena.make<Tensor>(source, tensor->dtype(), tensor->dims());
    }
    std::construct_at(leaves + leaf, *tensor);
  }
  return detail::Access::make<Nest<Value>>(Descriptor(shards), std::shared_ptr<Arena>(), leaves);
}

}  // namespace

Divided::Divided(nb::handle given, nb::handle division, const Limits& limits)
    : encode(division.attr("encode")),
      state(given, {.encode = encode, .limits = WalkLimits(limits), .live = true}) {
  state.note_shared_memory();
  nb::list leaves;
  for (PyObject* const leaf : state.objects()) leaves.append(nb::handle(leaf));
  const nb::object found = division.attr("divide")(leaves);
  for (const auto [leaf, first] : nb::dict(found[0])) {
    if (leaf.equal(first)) {
      joint.sharded.push_back(nb::cast<std::size_t>(leaf));
    } else {
      joint.ties.emplace(nb::cast<std::size_t>(leaf), nb::cast<std::size_t>(first));
    }
  }
  for (const nb::handle place : nb::list(found[1])) {
    joint.places.push_back({nb::cast<std::size_t>(place[0]), to_numbers(place[1])});
  }
  shards.emplace(nb::object(found[2]), values::Options{.limits = WalkLimits(limits)});
  joint.shards = without_sharing(shards->nest(), arena);
}

void Divided::join(nb::handle call) {
  joint.rank = nb::cast<std::size_t>(call.attr("rank"));
  joint.agree = agreement_by(call);
}

}  // namespace nestbuf::python::checkpoint
