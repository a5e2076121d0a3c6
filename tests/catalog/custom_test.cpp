// Users' ops and kernels, and choosing which ops to compile.
#include <fuseflow/catalog/custom.hpp>
#include <fuseflow/catalog/nn.hpp>
#include <fuseflow/catalog/only.hpp>
#include <fuseflow/io/graph_def.hpp>

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using support::flat;
using support::NewGraph;
using Floats = std::vector<float>;

namespace {

struct Hypot : ff::ElementwiseOp {
  static constexpr std::string_view type = "Hypot";

  template <class T>
  static constexpr bool accepts = std::is_floating_point_v<T>;

  static auto apply(auto x, auto y) { return ff::simd::sqrt(x * x + y * y); }
};

/// Two outputs: the first `count` entries of a vector, times "scale", and the rest.
struct Behead : ff::CustomOp {
  static constexpr std::string_view type = "Behead";
  static constexpr std::string_view signature = "T -> head:T rest:T";
  static constexpr std::array parameters{ff::int_attr("count", 1)};

  static constexpr ff::ShapeResult shape(const ff::ShapeArguments& args) {
    if (args.inputs[0].rank() > 1) return "the input must be a vector";
    if (!args.inputs[0].is_fully_defined() || !args.parameters[0].has_rank()) return ff::Dims{ff::dyn};
    return ff::Dims{args.output == 0 ? args.parameters[0][0] : args.inputs[0][0] - args.parameters[0][0]};
  }

  template <class T>
  static void compute(ff::KernelContext& context) {
    const auto input = context.input<T>(0);
    const auto output = context.output<T>();
    const ff::AttrValue* scale = context.attr("scale");
    if (input(0) < 0) throw std::domain_error("the head is negative");
    for (int i = 0; i < output.size(); ++i) {
      output(i) = context.output_index() == 1
                      ? input(input.size() - output.size() + i)
                      : input(i) * static_cast<T>(scale != nullptr ? scale->as_int() : 1);
    }
  }
};

}  // namespace

TEST_CASE_FIXTURE(NewGraph, "a custom elementwise op fuses like a built-in") {
  const auto x = ff::placeholder<float, ff::Shape<ff::dyn>>({.name = "x"});
  const auto y = ff::custom_op<Hypot>(std::tuple{x * 3, 4}, {.name = "y"}) + 1;
  const auto callable = ff::Session().make_callable(y, std::tuple{x});
  CHECK(flat(callable(Floats{0, 1})) == Floats{5, 6});
  CHECK(support::occurrences(callable.explain(), "one compiled loop") == 1);
  constexpr auto fused = ff::fuse([](auto a) { return ff::custom_op<Hypot>(std::tuple{a, 12}); });
  CHECK(flat(fused(Floats{5})) == Floats{13});

  const ff::Graph copy;
  ff::import_graph_def(copy, ff::as_graph_def(graph),
                       ff::op_set<Hypot, float>() + ff::op_set<decltype(x * x)>());
  CHECK(flat<float>(ff::Session(copy).run("y:0", {{"x:0", {1}}})) == Floats{5});
}

TEST_CASE_FIXTURE(NewGraph, "a custom op has attributes, a shape rule and several outputs") {
  const auto x = ff::placeholder_with_default(ff::constant({1.f, 2.f, 3.f}));
  const auto head = ff::custom_op<Behead>(x, {.name = "b", .attrs = {{"count", 2}, {"scale", 10}}});
  const auto other = ff::custom_op<Behead>(x, {.attrs = {{"count", 2}}});
  CHECK_SHAPE(head, (ff::dyn));
  CHECK(head.shape() == ff::Dims{2});
  ff::Session session({.threads = 2});
  const auto [scaled, plain, rest] = session.run(std::tuple{head, other, "b:1"});
  CHECK(flat(scaled) == Floats{10, 20});
  CHECK(flat(plain) == Floats{1, 2});
  CHECK(flat<float>(rest) == Floats{3});
  CHECK_FAILS(InvalidArgument, "node 'b' (Behead): the kernel failed: the head is negative",
              session.run(head, {{x, {-1, 0, 0}}}));
  CHECK_FAILS(InvalidArgument, "must be a vector", ff::custom_op<Behead>(ff::zeros<float>({2, 2})));
}

TEST_CASE_FIXTURE(NewGraph, "a registered kernel replaces the built-in one for its op and dtype") {
  ff::register_kernel<float>(graph, "Sum", [](ff::KernelContext& context) {
    const auto output = context.output<float>();
    std::fill_n(output.data(), output.size(),
                static_cast<float>(*context.input<int>(1).data()) +
                    (context.attr("keep_dims")->as_bool() ? 100.f : 0.f));
  });
  const auto x = ff::placeholder<float>();
  const auto marked = reduce_sum(x + 1, 1, ff::keepdims) * 2;
  ff::Session session;
  CHECK(flat(session.run(marked, {{x, {{1, 2}, {3, 4}}}})) == Floats{202, 202});
  CHECK(session.run(reduce_sum(ff::constant({1., 2.}))).item() == 3);
  CHECK(marked.op().inputs()[0].op().type() == "Sum");
  CHECK_FAILS(FailedPrecondition, "already has node 'Sum'", ff::register_kernel<float>(graph, "Sum", {}));
  CHECK_FAILS(Unimplemented, "only on the CPU",
              ff::register_kernel<float>(graph, "Exp", {}, {.device = "GPU"}));

  const ff::Graph imported;
  int calls = 0;
  ff::register_kernel<float>(imported, "Add", [&](ff::KernelContext& context) {
    *context.output<float>().data() = static_cast<float>(++calls);
  });
  ff::import_graph_def(
      imported, {{{"x", "Placeholder", {}, "", {{"dtype", ff::DType::Float32}}}, {"y", "Add", {"x", "x"}}}},
      support::all_ops());
  CHECK(flat<float>(ff::Session(imported).run("y:0", {{"x:0", 5}})) == Floats{1});
}

TEST_CASE_FIXTURE(NewGraph, "an op set has only what it is asked for, and a run lists all that it lacks") {
  const ff::OpSet ops = ff::op_set<ff::Only<ff::NnOps, "Relu", "Softmax">, float>();
  REQUIRE(ops.summary().size() == 2);
  CHECK(ops.summary()[0].dtypes == std::vector{ff::DType::Float32});
  const auto x = ff::constant({1., -1.});
  const auto y = ff::identity(ff::cast<float>(tanh(relu(relu(x)))), {.name = "y"});
  relu(y, {.name = "z"});
  const ff::Graph copy;
  ff::import_graph_def(copy, ff::as_graph_def(graph), ops);
  CHECK(ff::missing_kernels(copy) ==
        std::vector<std::string>{"Cast for float64 to float32", "Relu for float64", "Tanh for float64"});
  ff::Session session(copy);
  CHECK_FAILS(Unimplemented,
              "no kernel of Relu for float64 (node 'Relu'), Tanh for float64 (node 'Tanh'), Cast",
              session.run("z:0"));
  CHECK(flat<float>(session.run("z:0", {{"y:0", {-2, 2}}})) == Floats{0, 2});
}
