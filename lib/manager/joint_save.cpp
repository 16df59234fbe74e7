#include "manager/joint_save.hpp"

#include <algorithm>
#include <span>
#include <string>

#include "core/describe.hpp"
#include "core/walker.hpp"
#include "hash/structural.hpp"

namespace nestbuf::detail {
namespace {

// Devices do not count: each process has its own.
Digest digest_without_devices(View<const Value> state, unsigned threads) {
  Arena scratch;
  return digest_of(state, Strictness::types, LeafMode::content, threads, scratch);
}

// A word for the structure, and then one for each leaf.
Words fingerprints(View<const Value> state, unsigned threads) {
  Words words = {structure_digest(state, Strictness::types).low};
  for (Walker walker(state); walker.next();) {
    if (walker.event() != Walker::Event::leaf) continue;
    const Value* const leaf = &state.leaves()[walker.first_leaf()];
    words.push_back(
        digest_without_devices(Access::make<View<const Value>>(walker.node(), leaf), threads).low);
  }
  return words;
}

void expect_same(View<const Value> state, const Words& own, std::span<const std::uint64_t> leaders,
                 std::size_t rank) {
  const auto nth = static_cast<std::size_t>(std::ranges::mismatch(own, leaders).in1 - own.begin());
  if (nth == own.size()) return;
  const std::string who = "processes 0 and " + std::to_string(rank);
  if (nth == 0) throw UsageError(who + " save states of different structures");
  throw UsageError(ErrorCode::unsupported,
                   who +
                       " have different values here, and one would be lost: put them in an array "
                       "that is sharded over the processes",
                   state.leaf_path(nth - 1));
}

// A part's digest, and then for each shard its leaf, its offsets and its dims.
void add_part(std::span<const std::uint64_t> words, StepJob& job) {
  const std::size_t part = job.shards.parts.size();
  job.shards.parts.push_back({words[0], words[1]});
  words = words.subspan(2);
  for (std::size_t part_leaf = 0; !words.empty(); ++part_leaf) {
    const std::size_t leaf = words[0];
    const std::size_t rank = job.state.leaves()[leaf].as_spec().dims->size();
    const std::vector<std::int64_t> box(words.begin() + 1, words.subspan(1 + (2 * rank)).begin());
    job.shards.add_slice({leaf, part, part_leaf, Dims(box).first(rank), Dims(box).last(rank)});
    words = words.subspan(1 + box.size());
  }
}

}  // namespace

Token JointSave::begin(const StepJob& job, const std::function<Token()>& lead) const {
  const unsigned threads = job.options.threads;
  const auto describe_own = [&] {
    const Digest digest = digest_without_devices(job.state, threads);
    return Words{digest.low, digest.high};
  };
  // The answer is a token, or else a 0 and the leader's fingerprints.
  const Words answer = agree(describe_own, [&](const std::vector<Words>& all) {
    if (std::ranges::count(all, all.front()) == std::ssize(all)) return Words{lead()};
    Words words = fingerprints(job.state, threads);
    words.insert(words.begin(), 0);
    return words;
  });
  if (answer.size() == 1) return answer.front();
  const auto compare = [&] {
    expect_same(job.state, fingerprints(job.state, threads), std::span(answer).subspan(1), rank);
    return Words();
  };
  agree(compare, [](const std::vector<Words>&) { return Words(); });
  throw UsageError("the state changed while it was saved");
}

void JointSave::finish(const Attempt& attempt, StepJob job,
                       const std::function<void(StepJob)>& commit) const {
  const auto write = [&] {
    const Digest digest = attempt.write_part(rank, shards, job.options);
    Words words = {digest.low, digest.high};
    for (std::size_t nth = 0; nth < places.size(); ++nth) {
      const Dims dims = shards.leaves()[nth].as_tensor().dims();
      words.push_back(places[nth].leaf);
      words.insert(words.end(), places[nth].offsets.begin(), places[nth].offsets.end());
      words.insert(words.end(), dims.begin(), dims.end());
    }
    return words;
  };
  try {
    agree(write, [&](const std::vector<Words>& all) {
      job.sharded = sharded;
      job.shards.ties = ties;
      for (const Words& words : all) add_part(words, job);
      commit(std::move(job));
      return Words();
    });
  } catch (...) {
    // While the marker is there, the leader may yet commit, and will otherwise clear up.
    if (rank == 0 || attempt.is_over()) attempt.abandon();
    throw;
  }
}

}  // namespace nestbuf::detail
