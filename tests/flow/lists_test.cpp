// Tensor lists: what a step of a loop over one costs, and that a list which changes in place is still a
// value.
#include <fuseflow/catalog/control.hpp>

#include <cstdint>
#include <string>
#include <vector>

#include "support/allocations.hpp"
#include "support/catalog.hpp"

namespace ff = fuseflow;

TEST_CASE("a loop that fills a list takes memory in proportion to its length") {
  const auto cases = support::read_cases();
  for (const char* name : {"sequence mapping.1", "sequence scanning.1"}) {
    const ff::GraphDef& def = cases.at(name);
    ff::Session session{ff::Graph()};
    ff::import_graph_def(session.graph(), def, support::all_ops());
    const auto run = session.make_callable(std::vector{def.node.back().attr.find("_of")->as_string()},
                                           std::vector{def.node[1].name + ":0"});
    const auto bytes_for = [&](std::int64_t steps) {
      const std::vector rows{ff::AnyArray(ff::DType::Float32, {steps, 2})};
      const std::int64_t before = support::bytes_allocated();
      CHECK(run(rows)[0].shape() == rows[0].shape());
      return support::bytes_allocated() - before;
    };
    const std::int64_t for_few = bytes_for(200);
    CHECK(bytes_for(2000) < 20 * for_few);
  }
}

TEST_CASE("the products of a loop's steps with weights that it leaves alone are made at once") {
  const auto cases = support::read_cases();
  for (const auto& [number, hoists] : {std::pair{"1", true}, {"2", true}, {"3", false}, {"4", false}}) {
    CAPTURE(std::string(number));
    const ff::GraphDef& def = cases.at(std::string("sequence projecting.") + number);
    ff::Session session{ff::Graph()};
    ff::import_graph_def(session.graph(), def, support::all_ops());
    const std::string plan =
        session.make_callable(std::vector{def.node.back().attr.find("_of")->as_string()}).explain();
    CHECK(support::occurrences(plan, "(BatchMatMulV2)") == (hoists ? 1 : 0));
    CHECK(support::occurrences(plan, "(MatMul)") == (hoists ? 0 : 1));
  }
}

TEST_CASE("a list that is cut from a tensor, or changed by its last user, is a value like any other") {
  const ff::AttrMap floats{{"element_dtype", ff::DType::Float32}};
  const auto constant = [](const char* name, const ff::AnyArray& value) {
    return ff::NodeDef{name, "Const", {}, {}, {{"dtype", value.dtype()}, {"value", value}}};
  };
  const auto integer = [&](const char* name, int value) {
    return constant(name, ff::Array<int, ff::Shape<>>{value});
  };
  ff::GraphDef def{{constant("tensor", ff::Array<float, ff::Shape<3, 1>>{{1}, {2}, {3}}),
                    constant("item", ff::Array<float, ff::Shape<1>>{10}),
                    integer("any", -1),
                    integer("one", 1),
                    integer("two", 2),
                    integer("three", 3),
                    {"rows", "TensorListFromTensor", {"tensor", "any"}, {}, floats},
                    {"once", "TensorListSetItem", {"rows", "one", "item"}, {}, floats},
                    {"twice", "TensorListSetItem", {"once", "two", "item"}, {}, floats},
                    {"short", "TensorListResize", {"rows", "one"}},
                    {"regrown", "TensorListResize", {"short", "three"}},
                    {"zeros", "ZerosLike", {"once"}},
                    {"lone", "TensorListSetItem", {"zeros", "two", "item"}, {}, floats},
                    {"sum", "AddN", {"lone", "rows", "once", "regrown"}}}};
  const std::pair<std::string, std::vector<float>> cases[] = {
      {"rows", {1, 2, 3}},  {"once", {1, 10, 3}}, {"twice", {1, 10, 10}}, {"regrown", {1, 0, 0}},
      {"zeros", {0, 0, 0}}, {"lone", {0, 0, 10}}, {"sum", {3, 12, 16}}};
  std::vector<std::string> all;
  for (const auto& [name, values] : cases) {
    def.node.push_back({name + "_stacked", "TensorListStack", {name, "any"}, {}, floats});
    all.push_back(name + "_stacked:0");
  }
  ff::Session session{ff::Graph()};
  ff::import_graph_def(session.graph(), def, support::all_ops());
  const std::vector<ff::AnyArray> together = session.run(all);
  for (std::size_t i = 0; i < all.size(); ++i) {
    CAPTURE(all[i]);
    for (const ff::AnyArray& got : {together[i], session.run(all[i])}) {
      const float* const first = got.as<float>().data();
      CHECK(std::vector(first, first + got.size()) == cases[i].second);
    }
  }
}

TEST_CASE("a step of a loop over lists is one block besides its condition, and copies no list") {
  const ff::GraphDef def = support::read_cases().at("sequence mapping.1");
  ff::Session session{ff::Graph()};
  ff::import_graph_def(session.graph(), def, support::all_ops());
  const auto run = session.make_callable(std::vector{def.node.back().attr.find("_of")->as_string()},
                                         std::vector{def.node[1].name + ":0"});
  CHECK(support::occurrences(run.explain(), "block in the loop") == 2);
  constexpr std::int64_t steps = 1000;
  const std::vector rows{ff::AnyArray(ff::DType::Float32, {steps, 2})};
  run(rows);
  // The item's elements, their owner, and its place in the list.
  CHECK(support::allocations_during([&] { run(rows); }) < 4 * steps);
}
