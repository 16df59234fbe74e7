// A program that uses what the user docs of release 0.1 show, linked with the shared library.
// Change it only for a break that users gain from, and give that break its line in CHANGELOG.md.

#include <iostream>
#include <nestbuf/nestbuf.hpp>
#include <sstream>

#define CHECK(...) check((__VA_ARGS__), __LINE__)

namespace user {

struct Matrix {
  std::vector<float> elements;
};
struct Model {
  Matrix weight;
  std::map<std::string, int> counts;
};
NESTBUF_STRUCT(Model, weight, counts);

}  // namespace user

template <>
struct nestbuf::LeafTraits<user::Matrix> {
  static Tensor view(auto& matrix) { return {matrix.elements, {matrix.elements.size()}}; }
};

namespace {

using namespace nestbuf;

void check(bool holds, int line) {
  if (!holds) throw std::runtime_error("the check on line " + std::to_string(line) + " failed");
}

template <class E>
E thrown_by(const std::function<void()>& call) {
  try {
    call();
  } catch (const E& error) {
    return error;
  }
  throw std::runtime_error("nothing was thrown");
}

Nest<Value> sample(std::int64_t size = 2) {
  return dict({{"w", Tensor::zeros(DType::float32, {size})}, {"step", 1}});
}

void values_and_tensors() {
  CHECK(format_path(parse_path("a/0")) == "a/0" && join_path({"a", 0}, ".") == "a.0");
  CHECK(Value(2.0).as_float() == 2);

  const Tensor row(std::vector<float>{1, 2, 3}, {3});
  CHECK(row.clone().values<float>()[1] == 2 && Value(row).is_tensor());
  float last = 0;
  row.read(8, std::as_writable_bytes(std::span(&last, 1)));
  CHECK(last == 3);

  const auto one = list({row});
  CHECK(unstack(stack(std::vector{one, one}, 0))[1] == one);
  CHECK(stack(list({one, one})).leaf_count() == 1 && unravel(one, ravel(one)) == one);
}

void building() {
  Builder<int> builder;
  builder.begin_dict().add("b", 1).key("a").begin_list().add(2);
  const Nest<int> nest = builder.end().end().finish();
  CHECK(nest.kind() == Kind::dict && nest.leaf_path(1) == Path{"b"} && nest["a"][0].value() == 2);
  CHECK(nest.contains({"a", 0}) && nest.at({"a"}) == nest.subtree({"a"}));
  for (const auto& [key, child] : nest) CHECK(child.leaf_count() == 1);

  const auto named = tuple({ordered_dict({{0, 1}}), record("P", {{"x", 2}})});
  std::ostringstream text;
  text << named;
  CHECK(text.str() == to_string(named) && named[1].type_name() == "P");
}

void restructuring() {
  const auto nest = list<int>({list<int>({1, 2}), list<int>({3, 4})});
  const auto top = list<int>({0, 0});
  const MatchOptions loose = {.check_types = false};
  assert_same_structure(nest, list_to_tuple(nest), loose);
  assert_shallow_structure(top, nest, loose);
  CHECK(is_nested(nest) && pack_sequence_as(nest, flatten(nest)) == nest);
  CHECK(map_structure(loose, std::minus(), top, top) == map_structure(std::negate(), top));
  CHECK(reduce_structure(std::plus(), nest, 0) == 10 &&
        flatten_up_to(top, nest, loose).size() == 2);
  CHECK(*yield_flat_paths(nest).begin() == leaf_paths(nest)[0]);
  CHECK(from_paths(flatten_with_tuple_paths(nest)) == nest);
  CHECK(flatten_with_joined_string_paths(nest, ".").size() == 4);
  CHECK(flatten_with_tuple_paths_up_to(top, nest).size() == 2);

  const auto last = [](const auto&, auto item) { return item; };
  CHECK(map_structure_with_paths(last, nest) == map_structure_with_tuple_paths(last, nest));
  CHECK(splice(map_structure_up_to(top, last, nest, nest)) == nest);
  CHECK(splice(map_structure_with_tuple_paths_up_to(top, last, nest)) == nest);
  CHECK(get_traverse_shallow_structure([](View<const int>) { return false; }, nest).leaf_count() ==
        1);
  CHECK(transpose(transpose(nest), top) == nest && broadcast_prefix(top, nest).leaf_count() == 4);
  CHECK(select_if(nest, [](const Path&, int x) { return x > 2; }) == select_paths(nest, {{1}}));
  CHECK(replace_subtree(nest, {}, top) == top);
  const auto whole = composite<int>("C", nest, leaf(1));
  CHECK(collapse_composites(whole).leaf_count() == 1);
}

void keys_and_caches() {
  const HashOptions options = {.check_types = true, .leaves = LeafMode::signature};
  const Digest digest = structural_hash(sample(), options);
  CHECK(digest == structural_hash(sample(), options));
  CHECK(structural_equal(sample(), sample(), options));

  const auto signature = to_signature(tuple({sample()}), {"x"});
  const auto other = tuple({sample(3)});
  CHECK(!is_callable_with(signature, other));
  assert_callable_with(relax_signatures(signature, to_signature(other)).value(), other);

  Memoized<int(int)> twice = memoize([](int x) { return 2 * x; }, {.max_size = 4,
                                                                   .leaves = LeafMode::content,
                                                                   .ignore_dict_order = true,
                                                                   .arg_names = {"x"},
                                                                   .threads = 1});
  CHECK(twice(1) == *twice.share(1) && twice(2) == 4 && twice.explain_miss().starts_with("x"));
  CHECK(twice.info().hits == 1 && twice.info().misses == 2 && twice.info().size == 2);
  twice.clear();
}

void checkpoints(const std::filesystem::path& file) {
  const auto state = sample();
  const auto progress = [](std::uint64_t done, std::uint64_t total) { CHECK(done <= total); };
  save(file, state,
       {.metadata = {{"run", "a"}},
        .durable = false,
        .threads = 1,
        .limits = {},
        .progress = progress});
  CHECK(load(file, {.verify = true, .threads = 1, .limits = {}, .progress = progress}) == state);
  CHECK(loads(dumps(state)) == state);

  const Reader reader = nestbuf::open(file);
  reader.verify();
  CHECK(reader.structure().leaf_count() == 2 && reader.load() == state);
  CHECK(reader["w"].mapped() == reader.at({"w"}).deferred());

  const Document document = import_file(file);
  export_file(file, document);
  CHECK(load(file) == state && document.state == state);
  thrown_by<LimitError>([&] { save(file, state, {.limits = {.max_leaves = 1}}); });
  thrown_by<StructureError>([&] { assert_same_structure(state, list({1})); });
}

void own_types(const std::filesystem::path& file) {
  const user::Model saved = {{{1, 2}}, {{"a", 1}}};
  user::Model model = {{{0, 0}}, {{"b", 0}}};
  save(file, saved);
  CHECK(!thrown_by<RestoreError>([&] { restore(file, model); }).report().ok);
  const RestoreReport report = restore(file, model,
                                       {.subtree = {},
                                        .renames = {{{"counts", "a"}, {"counts", "b"}}},
                                        .allow_missing = true,
                                        .allow_unexpected = true,
                                        .allow_mismatched = true,
                                        .cast = true,
                                        .dry_run = false,
                                        .verify_first = true,
                                        .threads = 1,
                                        .progress = {}});
  CHECK(report.ok && report.missing.empty() && report.unexpected.empty());
  CHECK(report.mismatched.empty() && report.cast == report.filled && !to_string(report).empty());
  CHECK(flatten<int>(model)[0] == 1 && pointers_to<user::Matrix>(model).leaf_count() == 2);
  const auto [state, fit] = load_like(file, borrow(saved));
  CHECK(fit.ok && structural_equal(state, saved));
  CHECK(structural_hash(saved) == structural_hash(loads(dumps(saved))));
}

void runs(const std::filesystem::path& folder) {
  CheckpointManager manager(folder, {.keep = 1,
                                     .keep_every = 100,
                                     .keep_best = 1,
                                     .higher_is_better = true,
                                     .background = true,
                                     .incremental = true,
                                     .durable = false,
                                     .threads = 1,
                                     .limits = {}});
  manager.lock();
  manager.save(1, sample(), {.metric = 0.5});
  manager.wait();
  const auto found = manager.restore();
  CHECK(found && found->step == 1 && found->state == sample() && manager.take_warnings().empty());
  CHECK(manager.open_latest().has_value() && load(folder) == sample());
  manager.close();
}

}  // namespace

int main() try {
  const std::filesystem::path folder = "interface_0_1";
  std::filesystem::remove_all(folder);
  std::filesystem::create_directory(folder);
  values_and_tensors();
  building();
  restructuring();
  keys_and_caches();
  checkpoints(folder / "state.nestbuf");
  own_types(folder / "model.nestbuf");
  runs(folder / "run");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
