#include <doctest/doctest.h>

#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "fuseflow/fuseflow.hpp"
#include "support/allocations.hpp"
#include "support/graph_names.hpp"

namespace {

struct Affine : NewGraph {
  ff::Tensor<float, Shape<dyn, 2>> p = ff::placeholder<float, Shape<dyn, 2>>({.name = "p"});
  ff::Tensor<float, Shape<>> k = ff::constant(2.f, {.name = "k"});
  ff::Tensor<float, Shape<dyn, 2>> m = p * k;
  ff::Tensor<float, Shape<dyn, 2>> y = m + 1;
  ff::Session session;
};

TEST_CASE_FIXTURE(Affine, "feeds and fetches are handles or names") {
  const ff::Array<float, Shape<dyn, 2>> result = session.run(y, {{p, {{1, 2}}}});
  CHECK(result.shape() == Dims{1, 2});
  CHECK(flat(result) == Floats{3, 5});
  CHECK(flat<float>(session.run("add:0", {{"p:0", {{1, 2}}}})) == Floats{3, 5});
  CHECK(flat<float>(session.run(ff::AnyTensor(y), {{p, {{1, 2}}}})) == Floats{3, 5});
  CHECK(flat<float>(session.run(graph.as_graph_element("k:0"))) == Floats{2});
  check_error(Code::InvalidArgument, {"'p'", "operation"}, [&] { session.run(y, {{"p", {{1, 2}}}}); });
}

TEST_CASE_FIXTURE(Affine, "a name that is not in the graph is an invalid argument") {
  ff::no_op({.name = "n"});
  for (const char* name : {"k:7", "n:0", "nope:0", "K:0", ":0", "nope", "K", "^k", "", "k:a", "k:0:0"}) {
    check_error(Code::InvalidArgument, {"'"}, [&] { session.run(name); });
  }
}

TEST_CASE_FIXTURE(Affine, "only what is needed runs") {
  check_error(Code::InvalidArgument, {"'p'", "must be fed", "float32", "(?, 2)"}, [&] { session.run(y); });
  CHECK(session.run(k).item() == 2);
}

TEST_CASE_FIXTURE(Affine, "feeds are checked, even those that are not used") {
  const ff::Array<float> wide(Dims{1, 3});
  check_error(Code::InvalidArgument, {"'p'", "(?, 2)", "(2,)"}, [&] { session.run(y, {{p, {1, 2}}}); });
  check_error(Code::InvalidArgument, {"'p'", "(?, 2)", "(1, 3)"}, [&] { session.run(y, {{p, wide}}); });
  check_error(Code::InvalidArgument, {"'p'", "(1, 3)"}, [&] { session.run(k, {{p, wide}}); });
  check_error(Code::InvalidArgument, {"float32", "float64"},
              [&] { session.run(y, {{p, ff::Array<double>(Dims{1, 2})}}); });
  check_error(Code::InvalidArgument, {"'k:0'", "more than once"},
              [&] { session.run(k, {{k, 1}, {"k:0", 2}}); });
  CHECK(session.run(y, {{p, ff::Array<float>(Dims{0, 2})}}).shape() == Dims{0, 2});
  CHECK(flat(session.run(y, {{p, {{1, 2}}}})) == Floats{3, 5});
}

TEST_CASE_FIXTURE(Affine, "any tensor can be fed") {
  CHECK(flat(session.run(y, {{p, {{1, 2}}}, {k, 10}})) == Floats{11, 21});
  CHECK(flat(session.run(y, {{p, {{1, 2}}}})) == Floats{3, 5});
  CHECK(flat(session.run(y, {{m, {{1, 2}}}})) == Floats{2, 3});

  const ff::Array<float> given = ff::Array<float, Shape<1, 2>>{{7, 8}};
  const auto fetched = session.run(m, {{m, given}});
  CHECK(fetched == given);
  CHECK(fetched.data() != given.data());
}

TEST_CASE_FIXTURE(NewGraph, "one output of a node can be fed while another is computed") {
  const auto halves = ff::split(ff::constant({1.f, 2.f, 3.f, 4.f}), 2);
  CHECK(flat(ff::Session().run(halves[0] + halves[1], {{halves[1], {10, 20}}})) == Floats{11, 22});
}

TEST_CASE_FIXTURE(NewGraph, "a literal feed must keep its value and its kind") {
  const auto count = ff::placeholder<int, Shape<>>({.name = "count"});
  ff::Session session;
  CHECK(session.run(count, {{count, std::int64_t{7}}}).item() == 7);
  check_error(Code::InvalidArgument, {"count"},
              [&] { session.run(count, {{count, std::int64_t{1} << 40}}); });
  check_error(Code::InvalidArgument, {"count"}, [&] { session.run(count, {{count, 1.7}}); });
}

TEST_CASE_FIXTURE(NewGraph, "an operation runs and gives no value") {
  const auto product =
      ff::matmul(ff::constant({{1.f, 2.f}}), ff::constant({{1.f}, {3.f}}), {.name = "matmul_1"});
  ff::Session session;
  CHECK_FALSE(session.run(product.op()).has_value());
  CHECK_FALSE(session.run("matmul_1").has_value());
  const ff::AnyArray value = session.run("matmul_1:0");
  CHECK(value.shape() == Dims{1, 1});
  CHECK(flat<float>(value) == Floats{7});
}

TEST_CASE_FIXTURE(NewGraph, "values come in the structure of the fetches") {
  const auto a = ff::placeholder<float, Shape<>>();
  const auto b = ff::placeholder<float, Shape<>>();
  const auto product = ff::multiply(a, b, {.name = "product"});
  const auto sum = a + b;
  const auto total = product + sum;
  const ff::Feeds feeds{{a, 5}, {b, 3}};
  ff::Session session;

  SUBCASE("a tuple") {
    const auto [first, nothing, nested] =
        session.run(std::tuple{product, sum.op(), std::tie(sum, total, sum)}, feeds);
    CHECK(first.item() == 15);
    CHECK_FALSE(nothing.has_value());
    CHECK(std::get<0>(nested).item() == 8);
    CHECK(std::get<1>(nested).item() == 23);
    CHECK(std::get<2>(nested).item() == 8);
  }
  SUBCASE("a run-time list") {
    const std::vector<ff::Array<float, Shape<>>> values =
        session.run(std::vector<ff::Tensor<float, Shape<>>>{product, sum, total}, feeds);
    REQUIRE(values.size() == 3);
    CHECK(Floats{values[0].item(), values[1].item(), values[2].item()} == Floats{15, 8, 23});
    CHECK(flat<float>(session.run(std::vector<std::string>{"product", "product:0"}, feeds).at(1)) ==
          Floats{15});
  }
  SUBCASE("braces") {
    const std::vector<ff::AnyArray> values = session.run({total, sum.op(), "product:0"}, feeds);
    REQUIRE(values.size() == 3);
    CHECK(flat<float>(values[0]) == Floats{23});
    CHECK_FALSE(values[1].has_value());
    CHECK(flat<float>(values[2]) == Floats{15});
  }
  SUBCASE("maps") {
    const std::map<std::string, ff::AnyTensor, std::greater<>> ordered{{"product", product}, {"sum", sum}};
    const std::map<std::string, ff::AnyArray, std::greater<>> values = session.run(ordered, feeds);
    CHECK(flat<float>(values.at("product")) == Floats{15});
    CHECK(flat<float>(values.at("sum")) == Floats{8});

    const std::unordered_map<int, ff::Tensor<float, Shape<>>> hashed{{1, sum}, {2, total}};
    CHECK(session.run(hashed, feeds).at(2).item() == 23);
  }
  SUBCASE("nothing") {
    CHECK(session.run({}).empty());
    CHECK(session.run(std::vector<ff::AnyTensor>{}).empty());
  }
}

TEST_CASE_FIXTURE(Affine, "ops that are added later can be run") {
  CHECK(session.run(k).item() == 2);
  CHECK(session.run(k * 21).item() == 42);
}

TEST_CASE_FIXTURE(Affine, "tensors of another graph are refused") {
  const auto foreign = [] {
    const NewGraph other;
    return ff::constant(1.f, {.name = "foreign"});
  }();
  check_error(Code::InvalidArgument, {"foreign:0"}, [&] { session.run(foreign); });
  check_error(Code::InvalidArgument, {"foreign:0"}, [&] { session.run(k, {{foreign, 1}}); });
  check_error(Code::InvalidArgument, {"foreign:0"}, [&] { foreign.eval(session); });
  check_error(Code::FailedPrecondition, {"empty"}, [&] { session.run(ff::AnyTensor()); });
}

TEST_CASE_FIXTURE(NewGraph, "an empty graph or a closed session cannot run") {
  ff::Session session({.name = "main"});
  check_error(Code::FailedPrecondition, {"empty"}, [&] { session.run({}); });
  check_error(Code::FailedPrecondition, {"empty"}, [&] { session.run("x:0"); });

  const auto five = ff::constant(5);
  CHECK(session.run(five).item() == 5);
  session.close();
  session.close();
  check_error(Code::FailedPrecondition, {"'main'", "closed"}, [&] { session.run(five); });
  check_error(Code::FailedPrecondition, {"closed"}, [&] { five.eval(session); });
  check_error(Code::FailedPrecondition, {"closed"}, [&] { session.make_callable(five); });
  check_error(Code::InvalidArgument, {"thread", "0"}, [] { ff::Session({.threads = 0}); });
}

TEST_CASE_FIXTURE(NewGraph, "eval and run use the default session") {
  const auto five = ff::constant(5);
  ff::Session session;
  {
    const auto in_session = session.as_default();
    CHECK(five.eval().item() == 5);
    CHECK((five * five + five).eval().item() == 30);
    five.op().run();
  }
  check_error(Code::InvalidArgument, {"no default session"}, [&] { five.eval(); });
  check_error(Code::InvalidArgument, {"no default session"}, [&] { five.op().run(); });
  CHECK(five.eval(session).item() == 5);
}

TEST_CASE("a session keeps its graph and its variables after a reset") {
  ff::reset_default_graph();
  const auto v = ff::variable(4.f);
  ff::Session session;
  session.run(v.initializer());
  const auto in_session = session.as_default();
  ff::reset_default_graph();
  CHECK(session.graph() != ff::get_default_graph());
  CHECK(session.run(v).item() == 4);
}

TEST_CASE_FIXTURE(NewGraph, "a placeholder with a default need not be fed") {
  const auto x = ff::placeholder_with_default(ff::constant(3));
  ff::Session session;
  CHECK(session.run(x).item() == 3);
  CHECK(session.run(x, {{x, 4}}).item() == 4);
}

TEST_CASE_FIXTURE(NewGraph, "a random tensor is drawn once in each run") {
  const auto r = ff::random_uniform<float, Shape<8>>();
  const auto twin = ff::random_uniform<float, Shape<8>>();
  const auto seeded = ff::random_uniform<float, Shape<8>>({.seed = 7});
  ff::Session session;
  ff::Session other;
  CHECK(flat(session.run(r - r)) == Floats(8, 0));
  CHECK(session.run(r) != session.run(r));
  CHECK(ff::Session().run(r) != other.run(r));
  const auto [one, another] = ff::Session().run(std::tuple{r, twin});
  CHECK(one != another);

  // Each session counts an op's draws, whichever plan makes them.
  const auto first = session.run(seeded);
  const auto second = session.run(seeded);
  CHECK(first != second);
  CHECK(other.run(seeded) == first);
  CHECK(other.run(seeded + 0) == second);
}

TEST_CASE_FIXTURE(NewGraph, "unknown extents broadcast or fail when they are run") {
  const auto a = ff::placeholder<float>();
  const auto b = ff::placeholder<float>();
  const auto y = ff::add(a, b, {.name = "sum"}) * 2;
  ff::Session session;
  const auto shape_for = [&](const Dims& left, const Dims& right) {
    return session.run(y, {{a, ff::Array<float>(left)}, {b, ff::Array<float>(right)}}).shape();
  };
  CHECK(flat(session.run(y, {{a, Floats{1, 2}}, {b, Floats{10}}})) == Floats{22, 24});
  CHECK(shape_for({0}, {1}) == Dims{0});
  CHECK(shape_for({1, 1}, {0, 1}) == Dims{0, 1});
  check_error(Code::InvalidArgument, {"'sum'", "AddV2", "(2,)", "(3,)"}, [&] { shape_for({2}, {3}); });
  check_error(Code::InvalidArgument, {"'sum'", "(2, 1)", "(0, 1)"}, [&] { shape_for({2, 1}, {0, 1}); });
  CHECK(shape_for({2, 1}, {3}) == Dims{2, 3});
}

TEST_CASE_FIXTURE(NewGraph, "set_shape applies to later runs") {
  const auto x = ff::placeholder<float>({.name = "x"});
  const auto y = ff::add(x, 1, {.name = "y"});
  const auto z = y * 2;
  ff::Session session;
  CHECK(flat(session.run(z, {{x, Floats{1}}})) == Floats{4});
  y.set_shape({2});
  check_error(Code::InvalidArgument, {"'y'", "(2,)", "(1,)"}, [&] { session.run(z, {{x, Floats{1}}}); });
  x.set_shape({2});
  check_error(Code::InvalidArgument, {"'x'", "(2,)", "(1,)"}, [&] { session.run(z, {{x, Floats{1}}}); });
  CHECK(flat(session.run(z, {{x, Floats{1, 2}}})) == Floats{4, 6});
}

TEST_CASE_FIXTURE(NewGraph, "ensure_shape checks when it is run") {
  const auto x = ff::placeholder<float>();
  const auto y = ff::ensure_shape<Shape<2>>(x + 1, {.name = "pair"});
  ff::Session session;
  CHECK(flat(session.run(y, {{x, Floats{1, 2}}})) == Floats{2, 3});
  check_error(Code::InvalidArgument, {"'pair'", "(2,)", "(3,)"}, [&] { session.run(y, {{x, Floats(3)}}); });
  check_error(Code::InvalidArgument, {"'pair'"}, [&] { session.run(y.op(), {{x, Floats(3)}}); });
}

TEST_CASE_FIXTURE(NewGraph, "empty tensors reduce to their identities") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const auto x = ff::placeholder<float, Shape<dyn, 2>>();
  const auto right = ff::placeholder<float, Shape<dyn, 3>>();
  const ff::Feeds feeds{{x, ff::Array<float>(Dims{0, 2})}, {right, ff::Array<float>(Dims{0, 3})}};
  ff::Session session;

  const auto down = session.run(ff::reduce_mean(x, ff::axes<0>), feeds);
  CHECK((down.size() == 2 && std::isnan(down(0)) && std::isnan(down(1))));
  CHECK(session.run(ff::reduce_mean(x, ff::axes<1>), feeds).shape() == Dims{0});
  CHECK(session.run(ff::reduce_sum(x, ff::keepdims), feeds) == ff::Array<float, Shape<1, 1>>{{0}});
  CHECK(session.run(ff::reduce_prod(x), feeds).item() == 1);
  CHECK(session.run(ff::reduce_max(x), feeds).item() == -infinity);
  CHECK(session.run(ff::reduce_min(x), feeds).item() == infinity);
  CHECK(flat(session.run(ff::matmul(ff::transpose(x), right), feeds)) == Floats(6, 0));
  check_error(Code::InvalidArgument, {"'ArgMax'"}, [&] { session.run(ff::argmax(x, ff::axes<0>), feeds); });
}

TEST_CASE_FIXTURE(NewGraph, "a fault names its node, even inside an expression") {
  const auto a = ff::placeholder<int, Shape<>>();
  const auto y = ff::floordiv(a * a + 1, a - 1, {.name = "ratio"}) * 2 + a;
  ff::Session session;
  CHECK(session.run(y, {{a, 3}}).item() == 13);
  check_error(Code::InvalidArgument, {"'ratio'", "FloorDiv", "zero"}, [&] { session.run(y, {{a, 1}}); });
  CHECK(session.run(y, {{a, 3}}).item() == 13);
}

TEST_CASE_FIXTURE(NewGraph, "a timeout stops a reduction of a broadcast that would take days") {
  const auto x = ff::placeholder<float, ff::Shape<2>>();
  for (const ff::Dims& shape : {ff::Dims{1LL << 44, 2}, ff::Dims{1 << 22, 1 << 22, 2}}) {
    const auto total = reduce_sum(broadcast_to(x, shape));
    for (const int threads : {1, 2}) {
      ff::Session session({.threads = threads, .timeout = std::chrono::milliseconds(20)});
      support::check_error(ff::Code::DeadlineExceeded, {"time limit"},
                           [&] { session.run(total, {{x, {1, 2}}}); });
    }
  }
}

TEST_CASE_FIXTURE(NewGraph, "an oversized result is an error") {
  const auto column = ff::placeholder<float, Shape<dyn, 1>>();
  const auto y = ff::add(column, ff::transpose(column), {.name = "outer"});
  const float one = 1;
  ff::Session session;
  const auto run_with = [&](std::int64_t rows) {
    session.run(y, {{column, ff::View<const float>(&one, {rows, 1}, {0, 0})}});
  };
  check_error(Code::InvalidArgument, {"'outer'"}, [&] { run_with(std::int64_t{1} << 40); });
  check_error(Code::ResourceExhausted, {"too large"}, [&] { run_with(std::int64_t{1} << 28); });
  run_with(2);
}

TEST_CASE_FIXTURE(NewGraph, "a run lists every needed node that has no kernel") {
  const auto x = ff::constant(1.f);
  const ff::Operation first = graph.create_op("Mystery", {x}, {}, {.name = "first"});
  const ff::Operation second = graph.create_op("Riddle", first.outputs(), {}, {.name = "second"});
  ff::Session session;
  check_error(Code::Unimplemented,
              {"Mystery for float32 (node 'first')", "Riddle for float32 (node 'second')"},
              [&] { session.run(second); });
  CHECK(flat<float>(session.run("second:0", {{"second:0", 3}})) == Floats{3});
}

TEST_CASE_FIXTURE(NewGraph, "only the CPU is a device") {
  const auto on = [](const char* device) {
    const auto scope = ff::device(device);
    return ff::constant(1, {.name = "placed"});
  };
  ff::Session session;
  check_error(Code::InvalidArgument, {"'placed'", "/gpu:0"}, [&] { session.run(on("/gpu:0")); });
  CHECK(session.run(on("/cpu:0")).item() == 1);
  CHECK(session.run(on("/job:localhost/replica:0/task:0/device:CPU:0")).item() == 1);
}

TEST_CASE_FIXTURE(Affine, "memory stays flat over many runs of a finalized graph") {
  graph.finalize();
  const ff::Array<float> batches[] = {ff::Array<float>(Dims{1, 2}), ff::Array<float>(Dims{3, 2})};
  const auto run = [&](int count) {
    for (int i = 0; i < count; ++i) session.run(y, {{p, batches[i / 10 % 2]}});
  };
  run(100);
  const auto before = support::live_bytes();
  run(50'000);
  CHECK(support::live_bytes() == before);
  CHECK(graph.get_operations().size() == 5);
}

TEST_CASE("graphs and sessions free all their memory") {
  const auto build_and_run = [] {
    const NewGraph scope;
    const auto v = ff::variable(1.f);
    ff::Session session;
    session.run(v.initializer());
    return session.make_callable(v * 2 + 1)().item();
  };
  build_and_run();
  const auto before = support::live_bytes();
  float total = 0;
  for (int i = 0; i < 10'000; ++i) total += build_and_run();
  CHECK(support::live_bytes() == before);
  CHECK(total == 30'000);
}

}  // namespace
