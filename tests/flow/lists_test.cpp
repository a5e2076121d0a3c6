// What a step of a loop over a tensor list costs. The recorded cases check the values.
#include <fuseflow/catalog/control.hpp>

#include <cstdint>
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
