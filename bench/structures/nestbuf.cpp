#include "nestbuf/nestbuf.hpp"

#include "contest.hpp"
#include "support/workloads.hpp"

namespace nestbuf::bench {
namespace {

Plan plan_of(const Structure& structure, std::int64_t& next) {
  Plan plan;
  if (structure.is_leaf()) {
    plan.number = next++;
    return plan;
  }
  plan.type = structure.kind() == Kind::dict ? Plan::Type::dict : Plan::Type::list;
  for (std::size_t nth = 0; nth < structure.size(); ++nth) {
    const std::size_t position = structure.inserted(nth);
    Plan& child = plan.children.emplace_back(plan_of(structure.child(position), next));
    if (plan.type == Plan::Type::dict) child.key = structure.key(position).as_string();
  }
  return plan;
}

std::int64_t number_of(const Value& leaf) { return leaf.as_int(); }
std::int64_t number_of(std::int64_t leaf) { return leaf; }

// `Value` is dynamically typed, as the leaves of the peers are. `int64_t` is a quarter of its size.
template <class Leaf>
struct Nestbuf {
  using Tree = Nest<Leaf>;

  static void add(Builder<Leaf>& out, const Plan& plan) {
    if (plan.type == Plan::Type::number) {
      out.add(plan.number);
    } else if (plan.type == Plan::Type::list) {
      out.begin_list();
      for (const Plan& child : plan.children) add(out, child);
      out.end();
    } else {
      out.begin_dict();
      for (const Plan& child : plan.children) add(out.key(child.key), child);
      out.end();
    }
  }

  static Tree build(const Plan& plan) {
    Builder<Leaf> builder;
    add(builder, plan);
    return builder.finish();
  }
  static Tree rebuild(const Plan& plan) {
    static const Tree kExample = build(plan);
    static const Blueprint kBlueprint(kExample);
    Builder<Leaf> builder(kBlueprint);
    add(builder, plan);
    return builder.finish();
  }
  // The descriptor keeps the digest of the shape from the first call. The leaves are read anew.
  static Digest hash(const Tree& nest) { return structural_hash(nest); }
  static bool equal(const Tree& a, const Tree& b) { return a == b; }
  static Tree map(const Tree& nest) {
    return map_structure([](const Leaf& leaf) { return Leaf(number_of(leaf) + 1); }, nest);
  }
  static std::vector<std::byte> serialize(const Tree& nest) { return dumps(nest); }
  // Unlike the peers, this pays for a copy of the bytes and for a checksum.
  static Reader open(const std::vector<std::byte>& bytes) { return open_bytes(bytes); }
  static std::int64_t step(const Reader& reader) {
    const Nest<Value> leaf = reader["step"].load();
    return leaf.value().as_int();
  }
};

}  // namespace

Plan train_plan(std::int64_t first) { return plan_of(workloads::train(), first); }

void enter_nestbuf() {
  enter<Nestbuf<Value>>("Nest<Value>");
  enter<Nestbuf<std::int64_t>>("Nest<int64_t>");
}

}  // namespace nestbuf::bench
