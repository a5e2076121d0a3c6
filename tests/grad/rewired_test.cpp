// Gradients of imported control flow that no builder would make.
#include <algorithm>
#include <chrono>
#include <random>
#include <string_view>
#include <tuple>

#include "support/catalog.hpp"

namespace ff = fuseflow;

namespace {

/// "y" as a function of "x", by a loop around a conditional around a loop, and then another loop.
ff::GraphDef nested_flow() {
  using Number = ff::Tensor<float, ff::Shape<>>;
  const support::NewGraph scope;
  const Number x = ff::placeholder_with_default(ff::constant(0.5f), {.name = "x"});
  const auto twice = [](Number first, std::string_view name, const auto& next) -> Number {
    return std::get<1>(ff::while_loop([](auto i, auto) { return i < 2; },
                                      [&](auto i, auto y) { return std::tuple{i + 1, Number(next(y))}; },
                                      std::tuple{ff::constant(0), first}, {.name = name}));
  };
  const Number nested = twice(x, "outer", [&](Number y) {
    return ff::cond(
        y > 0, [&] { return twice(y, "inner", [&](Number z) { return sin(z * y); }); },
        [&]() -> Number { return y * x; });
  });
  ff::identity(twice(nested, "last", [&](Number y) { return y * cos(x); }), {.name = "y"});
  return ff::as_graph_def(scope.graph);
}

ff::AnyTensor imported_slope(const ff::GraphDef& def) {
  const ff::Graph graph;
  ff::import_graph_def(graph, def, support::all_ops());
  const auto x = graph.get_tensor_by_name("x:0").as<float>();
  return std::get<0>(ff::gradients(graph.get_tensor_by_name("y:0").as<float>(), std::tuple{x},
                                   {.zeros_if_unconnected = true}));
}

void rewire(ff::GraphDef& def, std::mt19937& random) {
  const std::size_t place = 1 + random() % (def.node.size() - 1);
  ff::NodeDef& node = def.node[place];
  // A later node would mostly make a cycle, which the import refuses.
  const ff::NodeDef& other = def.node[random() % place];
  const auto choice = random() % 4;
  if (node.op == "Enter" && choice < 2) {
    const ff::AttrValue* frame = other.attr.find("frame_name");
    if (choice == 0) node.attr.set("frame_name", frame != nullptr ? *frame : ff::AttrValue("elsewhere"));
    if (choice == 1) node.attr.set("is_constant", !node.attr.find("is_constant")->as_bool());
  } else if (choice == 2 || node.input.empty()) {
    node.input.push_back("^" + other.name);
  } else {
    node.input[random() % node.input.size()] =
        other.name + (other.op == "Switch" && random() % 2 == 0 ? ":1" : "");
  }
}

}  // namespace

TEST_CASE("a gradient refuses a loop whose Enters do not fit it") {
  const auto changed = [](std::string_view enter, const char* attr, const ff::AttrValue& value) {
    ff::GraphDef def = nested_flow();
    std::ranges::find(def.node, enter, &ff::NodeDef::name)->attr.set(attr, value);
    return def;
  };
  CHECK_FAILS(InvalidArgument, "outside the loop",
              imported_slope(changed("last/Enter_1", "frame_name", "elsewhere")));
  CHECK_FAILS(InvalidArgument, "the loop of", imported_slope(changed("outer/Enter_2", "is_constant", false)));
}

TEST_CASE("rewired control flow has a gradient that runs, or is refused with an Error") {
  constexpr int mutants = 2000;
  const ff::GraphDef sound = nested_flow();
  std::mt19937 random;
  int refused = 0;
  for (int number = 0; number < mutants; ++number) {
    CAPTURE(number);
    ff::GraphDef def = sound;
    for (auto count = 1 + random() % 3; count > 0; --count) rewire(def, random);
    try {
      const ff::AnyTensor slope = imported_slope(def);
      ff::Session(slope.graph(), {.timeout = std::chrono::milliseconds(20), .memory_limit = 1 << 18})
          .run(slope);
    } catch (const ff::Error&) {
      ++refused;
    }
  }
  CHECK(refused > 0);
  CHECK(refused < mutants);
}
