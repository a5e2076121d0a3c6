// Variables, get_variable, variable scopes, initializers and random tensors.
#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "support/graphs.hpp"

namespace ff = fuseflow;
using ff::Dims;
using ff::dyn;
using ff::Reuse;
using ff::Shape;
using support::flat;
using support::listing;
using support::names;
using support::NewGraph;
using support::printed;

namespace {

ff::Variable<float> shared(std::string_view name) {
  return ff::get_variable(name, {.shape = {1}, .initializer = ff::zeros_initializer()});
}

/// The elements of a tensor in a new session, once variables are initialised.
template <class T>
std::vector<T> first_value(const ff::AnyTensor& tensor) {
  const auto in_graph = tensor.graph().as_default();
  ff::Session session;
  session.run(ff::global_variables_initializer());
  return flat<T>(session.run(tensor));
}

/// Checks 10,000 draws against a distribution's bounds, and its moments to five standard errors.
void check_sample(const ff::AnyTensor& tensor, double low, double high, double mean, double stddev) {
  const std::vector<float> values = first_value<float>(tensor);
  REQUIRE(values.size() == 10'000);
  double sum = 0;
  double squares = 0;
  for (const float value : values) {
    sum += value;
    squares += (value - mean) * (value - mean);
  }
  CHECK(*std::min_element(values.begin(), values.end()) >= low);
  CHECK(*std::max_element(values.begin(), values.end()) <= high);
  CHECK(std::abs(sum / 10'000 - mean) < 0.05 * stddev);
  CHECK(std::abs(std::sqrt(squares / 10'000) - stddev) < 0.036 * stddev);
}

}  // namespace

TEST_CASE_FIXTURE(NewGraph, "a variable is four ops") {
  const auto v = ff::variable(40, {.name = "a1"});
  CHECK(listing(graph) == "a1/initial_value:Const, a1:VariableV2, a1/Assign:Assign, a1/read:Identity");
  CHECK(names(v.initializer().inputs()) == "a1:0, a1/initial_value:0");
  CHECK(v.initial_value().name() == "a1/initial_value:0");

  CHECK(v.op().node_def().attr.size() == 4);
  CHECK(v.op().get_attr("shape").as_shape() == Dims{});
  CHECK(v.op().get_attr("dtype").as_dtype() == ff::DType::Int32);
  CHECK(v.op().get_attr("container").as_string().empty());
  CHECK(v.op().get_attr("shared_name").as_string().empty());
  CHECK(v.initializer().get_attr("T").as_dtype() == ff::DType::Int32);
  CHECK(v.initializer().get_attr("validate_shape").as_bool());
  CHECK(v.initializer().get_attr("use_locking").as_bool());
  for (const char* name : {"a1/Assign", "a1/read"}) {
    CHECK(printed(graph.get_operation_by_name(name).get_attr("_class")) == "list {\n  s: \"loc:@a1\"\n}");
  }

  const ff::AnyTensor found = graph.get_tensor_by_name("a1:0");
  CHECK(found.dtype() == ff::DType::Int32);
  CHECK(names((v + found.as<int>()).op().inputs()) == "a1/read:0, a1/read:0");
  CHECK(ff::Variable<int>(found).initializer() == v.initializer());
  CHECK_FAILS(InvalidArgument, "expected a variable", ff::Variable<int>(v.initial_value()));
}

TEST_CASE_FIXTURE(NewGraph, "a variable's ops share its unique name") {
  ff::constant(1, {.name = "a1"});
  ff::variable(40, {.name = "a1"});
  CHECK(listing(graph, 1) ==
        "a1_1/initial_value:Const, a1_1:VariableV2, a1_1/Assign:Assign, a1_1/read:Identity");
  CHECK(printed(ff::variable<float>({{1, 2, 3}, {4, 5, 6}})) ==
        "<Variable 'Variable:0' shape=(2, 3) dtype=float32>");
  CHECK(ff::variable(std::vector{1}).name() == "Variable_1:0");
}

TEST_CASE_FIXTURE(NewGraph, "a tensor is its own initial value") {
  ff::variable(ff::random_normal<float, Shape<2>>(), {.name = "v"});
  CHECK(
      listing(graph) ==
      "random_normal/shape:Const, random_normal/mean:Const, random_normal/stddev:Const, "
      "random_normal/RandomStandardNormal:RandomStandardNormal, random_normal/mul:Mul, random_normal:AddV2, "
      "v:VariableV2, v/Assign:Assign, v/read:Identity");
  CHECK_FAILS(InvalidArgument, "variable 'Variable' needs an initial value of fully known shape",
              ff::variable(ff::placeholder<float, Shape<dyn>>()));
}

TEST_CASE_FIXTURE(NewGraph, "values belong to a session, which must initialise them") {
  const auto v = ff::variable(1.5f, {.name = "v"});
  const auto product = ff::constant(2.5f) * v;
  ff::Session session;
  CHECK_FAILS(FailedPrecondition, "'v'", session.run(product));
  session.run(v.initializer());
  CHECK(session.run(product).item() == 3.75f);

  ff::Session second;
  CHECK_FAILS(FailedPrecondition, "'v'", second.run(v.assign_add(1)));
  CHECK(second.run(v.assign(4)).item() == 4);
  CHECK(second.run(v).item() == 4);
  CHECK(session.run(v).item() == 1.5f);
}

TEST_CASE_FIXTURE(NewGraph, "an initializer covers the variables made before it") {
  ff::Session session;
  const ff::Operation of_none = ff::global_variables_initializer();
  CHECK(of_none.repr() == "<Operation 'init' type=NoOp>");
  session.run(of_none);

  const auto a = ff::variable(2, {.name = "a", .trainable = false});
  const auto b = ff::variable(3 * a, {.name = "b"});
  const ff::Operation init = ff::initialize_all_variables();
  const auto c = ff::variable(1, {.name = "c"});
  CHECK(names(init.control_inputs()) == "a/Assign, b/Assign");
  CHECK(names(ff::variables_initializer({c}).control_inputs()) == "c/Assign");
  CHECK_FAILS(InvalidArgument, "expected a variable", ff::variables_initializer({a + 1}));
  CHECK(names(ff::global_variables()) == "a:0, b:0, c:0");
  CHECK(names(ff::trainable_variables()) == "b:0, c:0");
  CHECK((b.trainable() && !a.trainable()));

  session.run(init);
  CHECK(session.run(b).item() == 6);
  CHECK(session.run(b.assign_sub(1)).item() == 5);
  session.run(init);
  CHECK(session.run(b).item() == 6);
}

TEST_CASE_FIXTURE(NewGraph, "a write runs once, and a read can wait for it") {
  const auto v = ff::variable(0);
  const auto step = v.assign_add(1);
  CHECK(listing(graph, 4) == "AssignAdd/value:Const, AssignAdd:AssignAdd");
  ff::Session session;
  session.run(v.initializer());
  const auto [once, twice, doubled] = session.run(std::tuple{step, step, step + step});
  CHECK(std::tuple(once.item(), twice.item(), doubled.item()) == std::tuple(1, 1, 2));

  CHECK(session.run(v + 1, {{v, 10}}).item() == 11);
  CHECK(session.run(v).item() == 1);

  const auto before = v.read_value();
  const auto after = ff::control_dependencies({step});
  const auto [old_value, new_value] = session.run(std::tuple{before, v.read_value()});
  CHECK(old_value.item() == 1);
  CHECK(new_value.item() == 2);
}

TEST_CASE_FIXTURE(NewGraph, "a write takes braces and containers of the variable's shape") {
  const auto v = ff::variable(std::vector{1.f, 2.f});
  ff::Session session;
  CHECK(flat(session.run(v.assign({3, 4.5}))) == std::vector{3.f, 4.5f});
  CHECK(flat(session.run(v.assign_add(std::vector{1.f, 1.f}))) == std::vector{4.f, 5.5f});
  const std::size_t count = graph.get_operations().size();
  CHECK_FAILS(InvalidArgument, "(Assign): the value must have the variable's shape: got (2,) and (3,)",
              v.assign({1, 2, 3}));
  CHECK_FAILS(InvalidArgument, "got (2,) and (1,)", v.assign_sub({1}));
  CHECK_FAILS(InvalidArgument, "expected float32, but got a bool", v.assign_add({true, false}));
  CHECK(graph.get_operations().size() == count);
}

TEST_CASE("two graphs each have their own v") {
  const NewGraph first;
  ff::get_variable<float, Shape<1>>("v", {.initializer = ff::zeros_initializer()});
  const NewGraph second;
  ff::get_variable<float, Shape<1>>("v", {.initializer = ff::ones_initializer()});
  CHECK(listing(first.graph) == "v/Initializer/zeros:Const, v:VariableV2, v/Assign:Assign, v/read:Identity");
  CHECK(listing(second.graph) == "v/Initializer/ones:Const, v:VariableV2, v/Assign:Assign, v/read:Identity");

  const auto reused = [](const ff::Graph& graph) {
    const auto in_graph = graph.as_default();
    const auto scope = ff::variable_scope("", {.reuse = Reuse::Yes});
    return first_value<float>(ff::get_variable("v"));
  };
  CHECK(reused(first.graph) == std::vector{0.f});
  CHECK(reused(second.graph) == std::vector{1.f});
}

TEST_CASE_FIXTURE(NewGraph, "a variable is shared only on request, and only as it is") {
  const auto scope = ff::variable_scope("a");
  const auto v = shared("v");
  CHECK(v.name() == "a/v:0");
  CHECK_FAILS(InvalidArgument, "'a/v' already exists", shared("v"));
  {
    const auto either = ff::variable_scope("", {.reuse = Reuse::Auto});
    CHECK(shared("v").id() == v.id());
    CHECK(shared("w").id() == shared("w").id());
  }
  const auto reusing = ff::variable_scope("", {.reuse = Reuse::Yes});
  CHECK(shared("v").id() == v.id());
  CHECK_FAILS(InvalidArgument, "cannot reuse variable 'a/missing'", shared("missing"));
  CHECK_FAILS(InvalidArgument, "expected float32 of shape (2,), but 'a/v:0' is float32 of shape (1,)",
              ff::get_variable<float, Shape<2>>("v"));
  CHECK_FAILS(InvalidArgument, "expected int32", ff::get_variable<int>("v"));

  const auto inner = ff::variable_scope("inner", {.reuse = Reuse::No});
  CHECK_FAILS(InvalidArgument, "cannot reuse variable 'a/inner/v'", shared("v"));
  const auto whole = ff::variable_scope("a/");
  CHECK(shared("v").id() == v.id());
}

TEST_CASE_FIXTURE(NewGraph, "opening a scope again renames its ops but not its shared variables") {
  const auto fill = [](const char* placeholder, const char* variable) {
    const auto scope = ff::variable_scope("s");
    return names(std::vector<ff::AnyTensor>{ff::placeholder<float>({.name = placeholder}), shared(variable),
                                            ff::variable(1, {.name = "plain"})});
  };
  CHECK(fill("p", "u") == "s/p:0, s/u:0, s/plain:0");
  CHECK(fill("q", "w") == "s_1/q:0, s/w:0, s_1/plain:0");
  const auto scope = ff::name_scope("s/");
  CHECK(ff::constant(1, {.name = "c"}).name() == "s/c:0");
}

TEST_CASE_FIXTURE(NewGraph, "shared variables and plain ones are named apart") {
  {
    const auto scope = ff::name_scope("ns");
    CHECK(shared("g").name() == "g:0");
    CHECK(ff::variable(1.f, {.name = "g"}).name() == "ns/g:0");
  }
  ff::variable(1.f, {.name = "k"});
  {
    const auto scope = ff::variable_scope("", {.reuse = Reuse::Yes});
    CHECK_FAILS(InvalidArgument, "cannot reuse variable 'k'", shared("k"));
  }
  CHECK(shared("k").name() == "k_1:0");
  CHECK(shared("cs2").name() == "cs2:0");
  CHECK(shared("CS2").name() == "CS2_1:0");
  for (const char* name : {"", "a b"}) CHECK_FAILS(InvalidArgument, "not a valid name", shared(name));
}

TEST_CASE_FIXTURE(NewGraph,
                  "a default name is made unique, the same way each time its outer scope is opened") {
  const auto layer = [] {
    const auto scope = ff::variable_scope("", {.default_name = "d"});
    return shared("v").name();
  };
  CHECK(layer() == "d/v:0");
  CHECK(layer() == "d_1/v:0");
  for (const Reuse reuse : {Reuse::No, Reuse::Yes}) {
    const auto scope = ff::variable_scope("model", {.reuse = reuse});
    CHECK(layer() == "model/d/v:0");
    CHECK(layer() == "model/d_1/v:0");
  }
}

TEST_CASE_FIXTURE(NewGraph, "a new shared variable needs exactly one source for its shape") {
  const auto value = ff::constant({1.f, 2.f});
  CHECK_FAILS(InvalidArgument, "'v' needs a fully known shape", ff::get_variable("v"));
  CHECK_FAILS(InvalidArgument, "but got (?, 3)", ff::get_variable<float, Shape<dyn, 3>>("v"));
  CHECK_FAILS(InvalidArgument, "both a shape and a tensor",
              ff::get_variable("v", {.shape = {2}, .initializer = value}));
  CHECK(first_value<float>(ff::get_variable("v", {.initializer = value})) == std::vector{1.f, 2.f});
  CHECK_FAILS(InvalidArgument, "expected float32 of shape (3,)",
              ff::get_variable<float, Shape<3>>("w", {.initializer = value}));
}

TEST_CASE_FIXTURE(NewGraph, "initializers") {
  const auto with = [](const char* name, const ff::Initializer<float>& initializer) {
    return ff::get_variable(name, {.shape = {50, 200}, .initializer = initializer});
  };
  ff::set_random_seed(1);
  const double limit = std::sqrt(6.0 / 250) + 1e-7;
  check_sample(ff::get_variable<float, Shape<50, 200>>("default"), -limit, limit, 0, limit / std::sqrt(3));
  check_sample(ff::get_variable<float, Shape<4, 10, 250>>("filter"), -0.076, 0.076, 0, std::sqrt(2.0 / 1040));
  check_sample(with("uniform", ff::random_uniform_initializer({.minval = 2, .maxval = 5})), 2, 5, 3.5,
               std::sqrt(0.75));
  check_sample(with("normal", ff::random_normal_initializer({.mean = 3, .stddev = 2})), -9, 15, 3, 2);
  check_sample(with("truncated", ff::truncated_normal_initializer({.stddev = 0.5})), -1, 1, 0, 0.5 * 0.87963);
  CHECK(first_value<float>(with("sevens", ff::constant_initializer(7))) == std::vector(10'000, 7.f));
  CHECK(first_value<float>(with("own", [](const Dims& shape) { return -ff::ones<float>(shape); })) ==
        std::vector(10'000, -1.f));
  CHECK(first_value<int>(ff::get_variable<int, Shape<2>>("counts")) == std::vector{0, 0});
}

TEST_CASE("seeds make sessions draw alike") {
  const auto draw = [](std::optional<int> graph_seed, std::optional<int> op_seed) {
    const NewGraph fresh;
    if (graph_seed) ff::set_random_seed(*graph_seed);
    return first_value<float>(ff::random_uniform<float, Shape<8>>({.seed = op_seed}));
  };
  CHECK(draw({}, {}) != draw({}, {}));
  CHECK(draw({}, 1) == draw({}, 1));
  CHECK(draw({}, 1) != draw({}, 2));
  CHECK(draw(1, {}) == draw(1, {}));
  CHECK(draw(1, {}) != draw(2, {}));
  CHECK(draw(0, 0) == draw(0, 0));

  const NewGraph fresh;
  ff::set_random_seed(1);
  CHECK(first_value<float>(ff::random_normal<float>({8})) !=
        first_value<float>(ff::random_normal<float>({8})));
}

TEST_CASE_FIXTURE(NewGraph, "random integers cover their range, less its end") {
  const auto dice = ff::random_uniform<int, Shape<600>>({.minval = 1, .maxval = 7, .seed = 3});
  CHECK(listing(graph) ==
        "random_uniform/shape:Const, random_uniform/min:Const, random_uniform/max:Const, "
        "random_uniform:RandomUniformInt");
  const std::vector<int> rolls = first_value<int>(dice);
  CHECK(*std::min_element(rolls.begin(), rolls.end()) == 1);
  CHECK(*std::max_element(rolls.begin(), rolls.end()) == 6);
  CHECK_FAILS(InvalidArgument, "needs a maxval", ff::random_uniform<int>({3}));
}
