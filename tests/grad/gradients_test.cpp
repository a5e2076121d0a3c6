// `gradients` as a user calls it: its results at edges, its options, its errors, and how it fuses.
#include <fuseflow/catalog/custom.hpp>
#include <fuseflow/train/clip.hpp>

#include <cmath>
#include <limits>
#include <tuple>
#include <vector>

#include "support/allocations.hpp"
#include "support/catalog.hpp"

namespace ff = fuseflow;
using ff::dyn;
using ff::Shape;
using support::check_tensor;
using support::NewGraph;
using Vector = ff::Tensor<float, Shape<dyn>>;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Vector fed(const std::vector<float>& values) {
  return ff::placeholder_with_default<Shape<dyn>>(ff::constant(values));
}

void check_slopes(Vector (*function)(const Vector&), const std::vector<float>& at,
                  const std::vector<double>& slopes) {
  const NewGraph graph;
  const Vector x = fed(at);
  check_tensor(std::get<0>(ff::gradients(function(x), std::tuple{x})), {std::ssize(at)}, slopes);
}

struct Hypot : ff::ElementwiseOp {
  static constexpr std::string_view type = "Hypot";
  static auto apply(auto x, auto y) { return ff::simd::sqrt(x * x + y * y); }
  static constexpr auto gradient(auto dz, auto z, auto x, auto y) {
    return std::tuple{dz * x / z, dz * y / z};
  }
};

struct Opaque : ff::CustomOp {
  static constexpr std::string_view type = "Opaque";
  static constexpr ff::ShapeResult shape(const ff::ShapeArguments& args) { return args.inputs[0]; }

  template <class T>
  static void compute(ff::KernelContext& context) {
    for (std::int64_t i = 0; i < context.input<T>(0).size(); ++i)
      context.output<T>().data()[i] = 3 * context.input<T>(0).data()[i];
  }
};

struct Triple : Opaque {
  static constexpr std::string_view type = "Triple";

  template <class T>
  static void gradient(ff::GradientContext& context) {
    context.set_input_gradient(0, 3 * context.output_gradient<T>());
  }
};

}  // namespace

#define CHECK_SLOPES(formula, ...) \
  check_slopes([](const Vector& x) -> Vector { return formula; }, __VA_ARGS__)

TEST_CASE("gradients at ties, kinks and extremes are TensorFlow's") {
  CHECK_SLOPES(relu(x) + abs(x), {0}, {0});
  CHECK_SLOPES(sqrt(x), {0}, {infinity});
  CHECK_SLOPES(maximum(x, 0), {0}, {1});
  CHECK_SLOPES(maximum(0, x), {0}, {0});
  CHECK_SLOPES(reduce_max(x, ff::axes<0>, ff::keepdims), {1, 3, 3}, {0, 0.5, 0.5});
  CHECK_SLOPES(reduce_prod(x, ff::axes<0>, ff::keepdims), {2, 0, 3}, {0, 6, 0});
  CHECK_SLOPES(reduce_prod(x, ff::axes<0>, ff::keepdims), {0, 0, 3}, {0, 0, 0});
  CHECK_SLOPES(pow(x, 2), {0, -2}, {0, -4});
  CHECK_SLOPES(pow(0, x), {2}, {0});
  CHECK_SLOPES(sigmoid(x) + tanh(x), {-1000, 1000}, {0, 0});
  CHECK_SLOPES(softplus(x), {-1000, 1000}, {0, 1});
  CHECK_SLOPES(reduce_logsumexp(x, ff::axes<0>, ff::keepdims), {1000, 1000}, {0.5, 0.5});
  CHECK_SLOPES(where(x > 0, sqrt(x), 0), {0, -1, 4}, {0, 0, 0.25});
  CHECK_SLOPES(x * stop_gradient(x), {3}, {3});
  CHECK_SLOPES(x * x, {}, {});
}

TEST_CASE("NaN gradients come where TensorFlow has them, and the manual's remedies avoid them") {
  CHECK_SLOPES(where(x < 0, 1 / (1 - x), log(1 + x)), {1, -1, 0}, {NAN, NAN, 1});
  CHECK_SLOPES(where(x < 0, 1 / (1 - minimum(x, 0)), log(1 + maximum(x, 0))), {1, -1, 0}, {0.5, 0.25, 1});
  CHECK_SLOPES(ones_like(x) * norm(x), {0, 0}, {NAN, NAN});
  CHECK_SLOPES(ones_like(x) * sqrt(reduce_sum(square(x)) + 1e-12), {0, 0}, {0, 0});
  CHECK_SLOPES(clip_by_norm(x, 1), {0, 0, 0}, {1, 1, 1});
}

TEST_CASE_FIXTURE(NewGraph, "a gradient is a typed tensor under its own scope, and has a gradient too") {
  const auto x = ff::placeholder_with_default(ff::constant(3.f));
  const auto y = x * x + x;
  const std::size_t forward = graph.get_operations().size();
  const auto [dx] = ff::gradients(y, std::tuple{x});
  static_assert(std::is_same_v<decltype(dx), const ff::Tensor<float, Shape<>>>);
  check_tensor(dx, {}, {7});
  const std::vector<ff::Operation> ops = graph.get_operations();
  for (std::size_t i = forward; i < ops.size(); ++i) CHECK(ops[i].name().starts_with("gradients/"));

  const auto [first] = ff::gradients(x * x * x, std::tuple{x});
  const auto [second] = ff::gradients(first, std::tuple{x}, {.name = "again"});
  const auto [third] = ff::gradients(second, std::tuple{x});
  CHECK(second.name().starts_with("again/"));
  check_tensor(second, {}, {18});
  check_tensor(third, {}, {6});
}

TEST_CASE_FIXTURE(NewGraph, "what no differentiable path joins has no gradient") {
  const Vector x = fed({1, 2});
  const Vector other = fed({5, 6, 7});
  const auto count = ff::constant(2);
  const auto y = x * ff::cast<float>(count) + reduce_sum(stop_gradient(other));
  const auto found = ff::gradients(y, std::vector<ff::AnyTensor>{x, other, count});
  CHECK((found[0] && !found[1] && !found[2]));
  CHECK_FAILS(InvalidArgument, "has no gradient", ff::gradients(y, std::tuple{other}));
  check_tensor(std::get<0>(ff::gradients(y, std::tuple{other}, {.zeros_if_unconnected = true})), {3},
               {0, 0, 0});
}

TEST_CASE_FIXTURE(NewGraph, "gradients takes several results, their weights, and tensors to hold constant") {
  const Vector x = fed({1, 2});
  const Vector twice = 2 * x;
  const Vector y = twice * x;
  check_tensor(std::get<0>(ff::gradients(std::tuple{y, twice}, std::tuple{x})), {2}, {6, 10});
  check_tensor(std::get<0>(ff::gradients(y, std::tuple{x}, {.grad_ys = {fed({10, 100})}})), {2}, {40, 800});
  check_tensor(std::get<0>(ff::gradients(y, std::tuple{x}, {.stop_gradients = {twice}})), {2}, {2, 4});
  check_tensor(std::get<0>(ff::gradients(y, std::tuple{twice})), {2}, {1, 2});
  check_tensor(std::get<0>(ff::gradients(x, std::tuple{x})), {2}, {1, 1});
  CHECK_FAILS(InvalidArgument, "expected 1 grad_ys", ff::gradients(y, std::tuple{x}, {.grad_ys = {x, x}}));
  CHECK_FAILS(InvalidArgument, "float64",
              ff::gradients(y, std::tuple{x}, {.grad_ys = {ff::constant({1., 2.})}}));
}

TEST_CASE_FIXTURE(NewGraph, "a gradient is summed over whatever a run broadcasts") {
  const auto a = ff::placeholder<float, Shape<dyn, dyn>>();
  const auto b = ff::placeholder<float>();
  const auto [da, db] = ff::gradients(a * b, std::tuple{a, b});
  ff::Session session;
  CHECK(session.run(da, {{a, {{1}, {1}}}, {b, {{1, 2, 3}, {4, 5, 6}}}}) ==
        ff::Array<float, Shape<2, 1>>{{6}, {15}});
  CHECK(session.run(da, {{a, {{1, 1}}}, {b, {{1, 2}, {4, 5}}}}) == ff::Array<float, Shape<1, 2>>{{5, 7}});
  CHECK(session.run(db, {{a, {{1, 2}, {3, 4}}}, {b, {1, 1}}}) == ff::Array<float>{4, 6});
  CHECK(session.run(db, {{a, {{1, 2}, {3, 4}}}, {b, 1}}).item() == 10);
}

TEST_CASE_FIXTURE(NewGraph, "a gather by narrow indices has a gradient, if its shape fits them") {
  const auto slope = [&](const ff::Tensor<float>& x) {
    const auto picks = ff::constant<std::int8_t>({{1, 0}});
    const ff::AnyTensor y = graph.create_op("GatherNd", {x, picks}, support::all_ops()).outputs()[0];
    return *ff::gradients<float>(y, std::vector{x}, {.ops = &support::all_ops()})[0];
  };
  CHECK(ff::Session().run(slope(ff::ones<float>({2, 1}))) == ff::Array<float, ff::Shape<2, 1>>{{0}, {1}});
  CHECK_FAILS(InvalidArgument, "does not fit int8", slope(ff::ones<float>({2, 200})));
}

TEST_CASE_FIXTURE(NewGraph, "gradients cross dtypes, which the caller names") {
  const Vector x = fed({1, 2});
  const auto y = ff::cast<float>(square(ff::cast<double>(x)));
  const std::size_t before = graph.get_operations().size();
  CHECK_FAILS(Unimplemented, "gradients<", ff::gradients(y, std::tuple{x}));
  CHECK(graph.get_operations().size() == before);
  check_tensor(std::get<0>(ff::gradients<double>(y, std::tuple{x})), {2}, {2, 4});
  const auto half = ff::cast<ff::Half>(x);
  check_tensor(std::get<0>(ff::gradients(half * half, std::tuple{half})), {2}, {2, 4});
}

TEST_CASE_FIXTURE(NewGraph, "a gradient uses the value that its op read from a variable") {
  const auto v = ff::variable(2.f);
  const auto after = ff::control_dependencies({v.assign(5.f)});
  const auto [dv] = ff::gradients(v * v, std::tuple{v});
  ff::Session session;
  session.run(v.initializer());
  CHECK(session.run(dv).item() == 10);
}

TEST_CASE_FIXTURE(NewGraph, "backward nodes fuse, and a warm call of them allocates nothing") {
  const auto x = ff::placeholder<float, Shape<dyn, 64>>();
  const auto h = tanh(x * 3 + 1);
  const auto [dx] = ff::gradients(h * h + 0.5 * h, std::tuple{x});
  ff::Session session;
  auto slope = session.make_callable(dx, std::tuple{x});
  const ff::Array<float, Shape<dyn, 64>> zeros(ff::Dims{32, 64});
  auto out = slope(zeros);
  slope.into(out, zeros).check();
  CHECK(support::allocations_during([&] { slope.into(out, zeros).check(); }) == 0);
  CHECK_MESSAGE(slope.kernel_count() == 1, slope.explain());
  const double at = std::tanh(1.0);
  CHECK(out(31, 63) == doctest::Approx((2 * at + 0.5) * (1 - at * at) * 3));
}

TEST_CASE_FIXTURE(NewGraph, "a long chain has a gradient of a size in proportion") {
  const auto x = ff::placeholder<double, Shape<>>();
  ff::Tensor<double, Shape<>> y = x;
  constexpr int links = 20000;
  for (int i = 0; i < links; ++i) y = (y + y) * 0.5;
  CHECK(ff::Session().run(std::get<0>(ff::gradients(y, std::tuple{x})), {{x, 4}}).item() == 1);
  CHECK(graph.get_operations().size() < 8 * links);
}

TEST_CASE_FIXTURE(NewGraph, "a custom op has the gradient that it defines") {
  const Vector x = fed({3, 0});
  const auto y = ff::constant(4.f);
  const auto [dx, dy] = ff::gradients(ff::custom_op<Hypot>(std::tuple{x, y}), std::tuple{x, y});
  ff::Session session;
  CHECK(session.run(dx) == ff::Array<float>{0.6f, 0});
  CHECK(session.run(dy).item() == doctest::Approx(1.8));
  CHECK(session.run(std::get<0>(ff::gradients(ff::custom_op<Triple>(std::tuple{x}), std::tuple{x}))) ==
        ff::Array<float>{3, 3});
  CHECK_FAILS(Unimplemented, "(Opaque) has no gradient",
              ff::gradients(ff::custom_op<Opaque>(std::tuple{x}), std::tuple{x}));

  constexpr auto length = ff::fuse([](auto a, auto b) { return ff::custom_op<Hypot>(std::tuple{a, b}); });
  CHECK(ff::grad<1>(length)(3., 4., 1.).item() == doctest::Approx(0.8));
}

TEST_CASE_FIXTURE(NewGraph, "gradients reach a variable through its reference or its handle") {
  const ff::AttrMap of_floats{{"T", ff::DType::Float32}};
  const ff::AttrMap pair{{"dtype", ff::DType::Float32}, {"shape", ff::Dims{2}}};
  ff::constant({3.f, 4.f}, {.name = "start"});
  ff::constant({1, 1, 0}, {.name = "places"});
  ff::constant({{0}, {0}}, {.name = "rows"});
  ff::constant(true, {.name = "yes"});
  ff::GraphDef def = ff::as_graph_def(graph);
  def.node.insert(def.node.end(),
                  {{"v", "VariableV2", {}, {}, pair},
                   {"set_v", "Assign", {"v", "start"}, {}, of_floats},
                   {"same", "RefIdentity", {"v"}, {}, of_floats},
                   {"chosen", "RefSwitch", {"same", "yes"}, {}, of_floats},
                   {"squares", "Square", {"chosen:1"}, {}, of_floats},
                   {"r", "VarHandleOp", {}, {}, pair},
                   {"set_r", "AssignVariableOp", {"r", "start"}, {}, {{"dtype", ff::DType::Float32}}},
                   {"picked",
                    "ResourceGather",
                    {"r", "places"},
                    {},
                    {{"dtype", ff::DType::Float32}, {"Tindices", ff::DType::Int32}}},
                   {"twice", "ResourceGatherNd", {"r", "rows"}, {}, {{"dtype", ff::DType::Float32}}},
                   {"guarded", "PreventGradient", {"start"}, {}, of_floats}});
  const ff::Graph imported;
  ff::import_graph_def(imported, def, support::all_ops());
  const auto gradient = [&](const char* y, const char* x) {
    return ff::gradients(imported.get_tensor_by_name(y), std::vector{imported.get_tensor_by_name(x)},
                         {.ops = &support::all_ops()})[0]
        .value();
  };
  const std::vector steps{imported.get_operation_by_name("set_v"), imported.get_operation_by_name("set_r")};
  check_tensor(gradient("squares:0", "v:0"), {2}, {6, 8}, steps);
  check_tensor(gradient("picked:0", "r:0"), {2}, {1, 2}, steps);
  check_tensor(gradient("twice:0", "r:0"), {2}, {2, 0}, steps);
  CHECK_FAILS(Unimplemented, "'guarded'", gradient("guarded:0", "start:0"));
}
