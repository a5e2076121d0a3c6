// Default graphs, collections, control dependencies, lookup and create_op.
#include <optional>
#include <string>
#include <thread>
#include <type_traits>
#include <vector>

#include "support/graphs.hpp"

namespace ff = fuseflow;
using ff::Dims;
using ff::dyn;
using ff::Shape;
using support::flat;
using support::listing;
using support::names;
using support::NewGraph;

static_assert(!std::is_move_constructible_v<ff::GraphGuard>);
static_assert(!std::is_move_constructible_v<ff::ScopeGuard>);

TEST_CASE("ops go to the default graph, and as_default changes it for a while") {
  ff::reset_default_graph();
  const ff::Graph outer = ff::get_default_graph();
  const ff::Graph g;
  CHECK(ff::constant(1).graph() == outer);
  {
    const auto in_g = g.as_default();
    CHECK(ff::get_default_graph() == g);
    CHECK(ff::constant(1).graph() == g);
  }
  CHECK(ff::get_default_graph() == outer);
  CHECK(g != outer);
}

TEST_CASE("guards may end in any order") {
  const ff::Graph outer = ff::get_default_graph();
  std::optional<NewGraph> first(std::in_place), second(std::in_place);
  first.reset();
  CHECK(ff::get_default_graph() == second->graph);
  second.reset();
  CHECK(ff::get_default_graph() == outer);
}

TEST_CASE_FIXTURE(NewGraph, "an op goes to the graph of its inputs, which must be one") {
  const auto a = ff::constant(1, {.name = "a"});
  const NewGraph other;
  const auto b = ff::constant(2, {.name = "b"});
  CHECK((a + 1).graph() == graph);
  CHECK(ff::group({a}).graph() == graph);
  CHECK(ff::variable(a).graph() == graph);
  CHECK(listing(other.graph) == "b:Const");
  CHECK_FAILS(InvalidArgument, "'b:0' and 'a:0' are in different graphs", a + b);
  CHECK_FAILS(InvalidArgument, "different graphs", ff::group({a, b}));
}

TEST_CASE("a reset leaves old tensors and sessions working") {
  ff::reset_default_graph();
  const auto v = ff::variable(3, {.name = "v"});
  ff::Session session;
  session.run(v.assign(4));
  {
    const auto in_session = session.as_default();
    ff::reset_default_graph();
  }
  CHECK(ff::get_default_graph().get_operations().empty());
  CHECK(v.name() == "v:0");
  CHECK(session.run(v + 1).item() == 5);
}

TEST_CASE("a reset inside a graph's scope fails and harms nothing") {
  const ff::Graph outer = ff::get_default_graph();
  {
    const NewGraph inner;
    CHECK_FAILS(FailedPrecondition, "as_default", ff::reset_default_graph());
    CHECK(ff::constant(1).graph() == inner.graph);
  }
  CHECK(ff::get_default_graph() == outer);
}

TEST_CASE_FIXTURE(NewGraph, "a default session does not change the default graph") {
  ff::Session session{ff::Graph()};
  const auto in_session = session.as_default();
  CHECK(ff::get_default_graph() == graph);
}

TEST_CASE_FIXTURE(NewGraph, "a new thread has its own default graph, no session and no scope") {
  const auto c = ff::constant(1, {.name = "c"});
  ff::Session session;
  const auto in_session = session.as_default();
  const auto scope = ff::name_scope("s");
  std::thread([&] {
    CHECK(ff::get_default_graph() != graph);
    CHECK((c + c).name() == "add:0");
    CHECK_FAILS(InvalidArgument, "no default session", c.eval());
  }).join();
  CHECK((c + c).name() == "s/add:0");
}

TEST_CASE_FIXTURE(NewGraph, "threads may build one graph at once") {
  const auto build = [&](const char* name) {
    const auto in_graph = graph.as_default();
    const auto scope = ff::name_scope(name);
    ff::Tensor<int, Shape<>> t = ff::constant(0);
    for (int i = 0; i < 2000; ++i) t = t + 1;
  };
  std::thread other(build, "a");
  build("b");
  other.join();
  CHECK(graph.get_operations().size() == 2 * 4001);
  CHECK(names(graph.get_operation_by_name("a/add_1999").inputs()) == "a/add_1998:0, a/add_1999/y:0");
}

TEST_CASE("a handle keeps its graph alive, and an empty one says so") {
  ff::Tensor<int, Shape<>> t;
  CHECK_FAILS(FailedPrecondition, "empty", t.name());
  CHECK_FAILS(FailedPrecondition, "empty", t + 1);
  CHECK_FAILS(FailedPrecondition, "empty", ff::Operation().type());
  {
    const NewGraph brief;
    t = ff::constant(2) + 3;
  }
  CHECK(listing(t.graph()) == "Const:Const, add/y:Const, add:AddV2");
}

TEST_CASE_FIXTURE(NewGraph, "a finalized graph runs but does not grow") {
  const auto x = ff::constant(2);
  CHECK_FALSE(graph.finalized());
  graph.finalize();
  CHECK(graph.finalized());
  CHECK_FAILS(FailedPrecondition, "'add': the graph is finalized", x + 1);
  CHECK_FAILS(FailedPrecondition, "finalized", ff::constant(1));
  CHECK_FAILS(FailedPrecondition, "finalized", ff::variable(1));
  CHECK_FAILS(FailedPrecondition, "finalized", ff::no_op());
  CHECK_FAILS(FailedPrecondition, "finalized", ff::add_to_collection("mine", x));
  CHECK(listing(graph) == "Const:Const");
  CHECK(ff::Session().run(x).item() == 2);
}

TEST_CASE_FIXTURE(NewGraph, "a collection keeps tensors and operations in order") {
  const auto x = ff::constant(1, {.name = "x"});
  ff::add_to_collection("mine", ff::no_op({.name = "n"}));
  graph.add_to_collection("mine", x);
  CHECK(names(ff::get_collection("mine")) == "n, x:0");
  CHECK(graph.get_collection("mine")[1].tensor().id() == x.id());
  CHECK(graph.get_collection("other").empty());
  CHECK_FAILS(InvalidArgument, "another graph", ff::Graph().add_to_collection("mine", x));
}

TEST_CASE_FIXTURE(NewGraph, "control dependencies nest, and can be cleared") {
  const auto a = ff::constant(1, {.name = "a"});
  const ff::Operation b = ff::no_op({.name = "b"});
  {
    const auto outer = ff::control_dependencies({a});
    const auto inner = ff::control_dependencies({b, a});
    CHECK(names(ff::no_op().control_inputs()) == "a, b");
    CHECK(identity(a).op().node_def().input == std::vector<std::string>{"a", "^a", "^b"});
    CHECK(ff::variable(1).initializer().control_inputs().empty());
    const auto cleared = ff::control_dependencies(std::nullopt);
    CHECK(ff::no_op().control_inputs().empty());
  }
  CHECK(ff::no_op().control_inputs().empty());

  const ff::Operation all = ff::group(std::vector{b, a.op(), b});
  CHECK(all.repr() == "<Operation 'group_deps' type=NoOp>");
  CHECK(names(all.control_inputs()) == "b, a");
  CHECK(ff::group({}).control_inputs().empty());
}

TEST_CASE_FIXTURE(NewGraph, "a device scope is recorded") {
  const auto on_cpu = ff::device("/cpu:0");
  const auto x = ff::constant(1) + 2;
  CHECK(x.device() == "/cpu:0");
  CHECK(x.op().inputs()[1].op().device() == "/cpu:0");
  CHECK(support::printed(x) == R"(Tensor("add:0", shape=(), dtype=int32, device=/cpu:0))");
  {
    const auto on_worker = ff::device("/job:worker/task:1");
    CHECK(ff::constant(1).device() == "/job:worker/task:1/cpu:0");
    const auto on_gpu = ff::device("gpu:2");
    CHECK(ff::constant(1).device() == "/job:worker/task:1/gpu:2");
  }
  const auto nowhere = ff::device("");
  CHECK(ff::constant(1).device().empty());
}

TEST_CASE_FIXTURE(NewGraph, "lookup by name") {
  const auto x = ff::constant(1, {.name = "x"});
  ff::no_op({.name = "n"});
  ff::Session session;
  const auto scope = ff::name_scope("ignored");

  CHECK_FAILS(InvalidArgument, "'x'", graph.get_tensor_by_name("x"));
  CHECK(graph.get_operation_by_name("x") == x.op());
  CHECK(graph.as_graph_element("x").op() == x.op());
  CHECK_FALSE(graph.as_graph_element("x").is_tensor());
  CHECK_FALSE(session.run("x").has_value());

  CHECK(graph.get_tensor_by_name("x:0").id() == x.id());
  CHECK_FAILS(InvalidArgument, "'x:0'", graph.get_operation_by_name("x:0"));
  CHECK(graph.as_graph_element("x:0").tensor().id() == x.id());
  CHECK(session.run("x:0").as<int>().item() == 1);

  for (const std::string name : {"x:7", "n:0", "nope:0", "X:0", ":0"}) {
    CHECK_FAILS(NotFound, "the graph has no", graph.get_tensor_by_name(name));
    CHECK_FAILS(InvalidArgument, name, graph.get_operation_by_name(name));
    CHECK_FAILS(NotFound, "the graph has no", graph.as_graph_element(name));
    CHECK_FAILS(InvalidArgument, "the graph has no", session.run(name));
  }
  for (const std::string name : {"nope", "X", "^x", ""}) {
    CHECK_FAILS(InvalidArgument, "a tensor's name", graph.get_tensor_by_name(name));
    CHECK_FAILS(NotFound, "'" + name + "'", graph.get_operation_by_name(name));
    CHECK_FAILS(NotFound, "'" + name + "'", graph.as_graph_element(name));
    CHECK_FAILS(InvalidArgument, "'" + name + "'", session.run(name));
  }
  for (const std::string name : {"x:a", "x:0:0", "x:", "x:-1", "x:00", "x:99999999999"}) {
    CHECK_FAILS(InvalidArgument, name, graph.get_tensor_by_name(name));
    CHECK_FAILS(InvalidArgument, name, graph.get_operation_by_name(name));
    CHECK_FAILS(InvalidArgument, name, graph.as_graph_element(name));
    CHECK_FAILS(InvalidArgument, name, session.run(name));
  }
  CHECK_FAILS(NotFound, "node 'x' (Const) exists, but has 1 output", graph.get_tensor_by_name("x:7"));
  CHECK(graph.get_operation_by_name(ff::no_op().name()).name() == "ignored/NoOp");
}

template <class X>
concept NamesElement = requires(ff::Graph graph, X x) { graph.as_graph_element(x); };

TEST_CASE_FIXTURE(NewGraph, "as_graph_element checks a handle") {
  const auto v = ff::variable(1, {.name = "v"});
  CHECK(graph.as_graph_element(v).tensor().name() == "v:0");
  CHECK_FAILS(InvalidArgument, "another graph", ff::Graph().as_graph_element(v));
  CHECK_FAILS(InvalidArgument, "is a tensor", graph.as_graph_element(v, {.allow_tensor = false}));
  CHECK_FAILS(InvalidArgument, "is an operation", graph.as_graph_element(v.op(), {.allow_operation = false}));
  static_assert(NamesElement<std::string> && !NamesElement<int>);
}

TEST_CASE_FIXTURE(NewGraph, "create_op finds shape rules and kernels in an op set") {
  const auto x = ff::constant({{1, 2}, {3, 4}}, {.name = "x"});
  const auto axis = ff::constant(1, {.name = "axis"});
  const ff::OpSet ops = ff::op_set<decltype(reduce_sum(x + x)), decltype(ff::cast<float>(x))>();
  ff::Session session;

  const ff::Operation sum = graph.create_op("AddV2", {x, axis}, ops);
  CHECK(sum.repr() == "<Operation 'AddV2' type=AddV2>");
  CHECK(sum.get_attr("T").as_dtype() == ff::DType::Int32);
  CHECK(flat(session.run(sum.outputs()[0].as<int, Shape<2, 2>>())) == std::vector{2, 3, 4, 5});

  const ff::AnyTensor rows =
      graph.create_op("Sum", {x, axis}, ops, {.name = "rows", .attrs = {{"keep_dims", true}}}).outputs()[0];
  CHECK(rows.shape() == Dims{2, 1});
  CHECK(flat<int>(session.run(rows)) == std::vector{3, 7});

  const auto fed_axis = ff::placeholder<int, Shape<>>();
  const ff::AnyTensor either = graph.create_op("Sum", {x, fed_axis}, ops).outputs()[0];
  CHECK(flat<int>(session.run(either, {{fed_axis, 0}})) == std::vector{4, 6});

  const ff::Operation cast = graph.create_op("Cast", {x}, ops, {.attrs = {{"DstT", ff::DType::Float32}}});
  CHECK(flat<float>(session.run(cast.outputs()[0])) == std::vector<float>{1, 2, 3, 4});

  const auto three = ff::constant({1, 2, 3});
  CHECK_FAILS(InvalidArgument, "got (2, 2) and (3,)", graph.create_op("AddV2", {x, three}, ops));
  CHECK_FAILS(InvalidArgument, "int32 or int64", graph.create_op("Sum", {x, ff::constant(1.f)}, ops));
  CHECK_FAILS(InvalidArgument, "kind bool",
              graph.create_op("Sum", {x, axis}, ops, {.attrs = {{"keep_dims", 2}}}));
  CHECK_FAILS(InvalidArgument, "another graph", ff::Graph().create_op("AddV2", {x, x}, ops));
}

TEST_CASE_FIXTURE(NewGraph, "a node without a kernel is an error only when a run needs it") {
  const auto x = ff::constant(1);
  const ff::Operation op =
      graph.create_op(std::string("Mystery"), {x}, {}, {.dtypes = {ff::DType::Float32, ff::DType::Int32}});
  const ff::AnyTensor second = op.outputs()[1];
  CHECK(second.repr() == "<Tensor 'Mystery:1' shape=<unknown> dtype=int32>");
  const auto y = second.as<int>() + x;
  ff::Session session;
  CHECK(session.run(y, {{second, 2}}).item() == 3);
  CHECK_FAILS(Unimplemented, "Mystery", session.run(y));
}

TEST_CASE_FIXTURE(NewGraph, "a chain of 100,000 nodes is built, searched and freed") {
  const auto step = ff::placeholder<float, Shape<dyn>>();
  ff::Tensor<float, Shape<dyn>> t = step;
  for (int i = 0; i < 100'000; ++i) t = t + step;
  std::size_t edges = 0;
  for (const ff::Operation& op : graph.get_operations()) {
    edges += graph.get_tensor_by_name(op.name() + ":0").consumers().size();
  }
  CHECK(t.name() == "add_99999:0");
  CHECK(edges == 200'000);
}
