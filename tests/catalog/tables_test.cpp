// Lookup tables from C++, and their vocabulary files.
#include <fuseflow/catalog/tables.hpp>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using support::check_tensor;
using support::NewGraph;

namespace {

using Keys = ff::Array<std::string_view, ff::Shape<3>>;

}  // namespace

TEST_CASE_FIXTURE(NewGraph, "a static table is filled once in each session") {
  const ff::HashTable<std::int64_t, float> prices(-1);
  const ff::Operation fill =
      prices.initialize(ff::cast<std::int64_t>(ff::constant({7, 3})), ff::constant({0.5F, 2.F}));
  const auto found = prices.lookup(ff::cast<std::int64_t>(ff::constant({{3, 4}, {7, 7}})));
  CHECK_SHAPE(found, (2, 2));
  check_tensor(found, {2, 2}, {2, -1, 0.5, 0.5}, {fill, fill});
  check_tensor(prices.size(), {}, {2}, {fill});
  ff::Session session;
  CHECK_FAILS(FailedPrecondition, "not initialized", session.run(found));
  session.run(fill);
  CHECK_FAILS(FailedPrecondition, "other entries",
              session.run(prices.initialize(ff::constant(std::int64_t{1}), ff::constant(1.F))));
}

TEST_CASE_FIXTURE(NewGraph, "a mutable table takes, replaces and drops entries") {
  const ff::MutableHashTable<std::string_view, std::int64_t> counts(0);
  const auto keys = ff::constant(Keys{"b", "a", "c"});
  const auto values = ff::cast<std::int64_t>(ff::constant({1, 2, 3}));
  const std::vector steps{counts.insert(keys, values), counts.insert(keys, values * 10),
                          counts.remove(ff::constant("a"))};
  check_tensor(counts.lookup(keys), {3}, {10, 0, 30}, steps);
  ff::Session session;
  session.run(steps[0]);
  CHECK(support::flat<std::int64_t>(session.run(std::get<1>(counts.entries()))) ==
        std::vector<std::int64_t>{2, 1, 3});
}

TEST_CASE_FIXTURE(
    NewGraph,
    "a vocabulary reads the same with any line ends or a byte-order mark, and its faults name the line") {
  const support::Folder folder;
  const ff::HashTable<std::string_view, std::int64_t> ids(-1);
  const ff::Operation fill = ids.initialize_from_file((folder.path / "words").native());
  const auto found = ids.lookup(ff::constant(Keys{"é b", "a", "z"}));
  CHECK_FAILS(NotFound, "cannot read the vocabulary file", ff::Session().run(fill));
  for (const char* contents : {"a\né b\n", "a\r\né b\r\n", "a\né b", "\uFEFFa\né b\n"}) {
    folder.file("words", contents);
    ff::Session session;
    session.run(fill);
    CHECK(support::flat<std::int64_t>(session.run(found)) == std::vector<std::int64_t>{1, 0, -1});
  }
  folder.file("words", "a\n\nb\n");
  CHECK_FAILS(InvalidArgument, "line 2 of", ff::Session().run(fill));
  folder.file("words", "a\nb\na\n");
  CHECK_FAILS(FailedPrecondition, "'a' has two values", ff::Session().run(fill));
}

TEST_CASE_FIXTURE(NewGraph, "a vocabulary may have columns") {
  const support::Folder folder;
  const auto add = [&](const char* type, const std::vector<ff::AnyTensor>& inputs, const ff::AttrMap& attrs) {
    return graph.create_op(type, inputs, support::all_ops(), {.attrs = attrs});
  };
  const ff::AnyTensor table =
      add("HashTable", {}, {{"key_dtype", ff::DType::Int64}, {"value_dtype", ff::DType::Float32}})
          .outputs()[0];
  const std::string path = folder.file("rows", "0.5,x,7\n-2,y,9\nignored\n").string();
  const ff::Operation fill =
      add("InitializeTableFromTextFile", {table, ff::constant(std::string_view(path))},
          {{"key_index", 2}, {"value_index", 0}, {"vocab_size", 2}, {"delimiter", ","}});
  const ff::AnyTensor found =
      add("LookupTableFind", {table, ff::constant(std::int64_t{9}), ff::constant(0.F)}, {}).outputs()[0];
  ff::Session session;
  session.run(fill);
  CHECK(session.run(found).as<float>().item() == -2);
}
