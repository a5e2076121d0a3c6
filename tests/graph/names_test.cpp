// Unique names, name scopes, and the names and types that ops get by default.
#include <initializer_list>
#include <string>
#include <tuple>

#include "support/graphs.hpp"

namespace ff = fuseflow;
using ff::Shape;
using support::listing;
using support::NewGraph;

namespace {

/// The name that a new constant gets.
std::string named(std::string_view name) { return ff::constant(1, {.name = name}).op().name(); }

/// The names that constants get in a new graph.
std::string named_in_turn(std::initializer_list<std::string_view> wanted) {
  const NewGraph fresh;
  for (const std::string_view name : wanted) named(name);
  return support::names(fresh.graph.get_operations());
}

std::string c_in(std::string_view scope_name) {
  const auto scope = ff::name_scope(scope_name);
  return named("c");
}

struct Inputs : NewGraph {
  ff::Tensor<float, Shape<2, 2>> x = ff::placeholder<float, Shape<2, 2>>({.name = "x"});
  ff::Tensor<int, Shape<2>> i = ff::placeholder<int, Shape<2>>({.name = "i"});
  ff::Tensor<bool, Shape<2, 2>> b = ff::placeholder<bool, Shape<2, 2>>({.name = "b"});

  std::string added() const { return listing(graph, 3); }
};

}  // namespace

// Checks the ops that an expression adds to a new graph of the inputs x, i and b.
#define CHECK_ADDS(expected, ...)                              \
  {                                                            \
    const Inputs inputs;                                       \
    [[maybe_unused]] const auto& x = inputs.x;                 \
    [[maybe_unused]] const auto& i = inputs.i;                 \
    [[maybe_unused]] const auto& b = inputs.b;                 \
    static_cast<void>(__VA_ARGS__);                            \
    CHECK_MESSAGE(inputs.added() == (expected), #__VA_ARGS__); \
  }

TEST_CASE("names are made unique, ignoring case") {
  CHECK(named_in_turn({"x", "x", "x"}) == "x, x_1, x_2");
  CHECK(named_in_turn({"y_1", "y", "y", "y", "y_1"}) == "y_1, y, y_2, y_3, y_1_1");
  CHECK(named_in_turn({"Foo", "foo", "FOO", "foo_1"}) == "Foo, foo_1, FOO_2, foo_1_1");
  CHECK(named_in_turn({"a/b", "a/b", "a"}) == "a/b, a/b_1, a");
  CHECK(named_in_turn({"", ""}) == "Const, Const_1");
  CHECK_ADDS("add:AddV2, Add_1:AddV2, add_2:AddV2", (x + x, ff::add(x, x), x + x));
}

TEST_CASE_FIXTURE(NewGraph, "suffixes that are taken are skipped only once") {
  constexpr int count = 50'000;
  for (int i = 1; i <= count; ++i) graph.unique_name("n_" + std::to_string(i));
  for (int i = 0; i < count; ++i) graph.unique_name("n");
  CHECK(named("n") == "n_" + std::to_string(2 * count));
}

TEST_CASE_FIXTURE(NewGraph, "only some characters may be in a name") {
  for (const std::string name : {"1a", ".a", "a.b-c", "a>b", "a//b", "a\\b"}) CHECK(named(name) == name);
  for (const std::string name : {"_a", "-a", "/a", "^a", "a b", "a:0", "a$", "é", "a\n", "/"}) {
    CHECK_FAILS(InvalidArgument, "'" + name + "' is not a valid name", named(name));
  }
  const auto scope = ff::name_scope("sc");
  CHECK(named("_a") == "sc/_a");
  CHECK(named("-a") == "sc/-a");
  for (const char* name : {"a b", "a:0", "_a/"})
    CHECK_FAILS(InvalidArgument, "not a valid name", named(name));
}

TEST_CASE_FIXTURE(NewGraph, "a trailing slash asks for exactly that name") {
  const auto scope = ff::name_scope("ignored");
  CHECK(named("abs/") == "abs");
  CHECK_FAILS(InvalidArgument, "duplicate name: the graph already has node 'abs'", named("abs/"));
  CHECK(named("ABS/") == "ABS");
  const auto root = ff::name_scope("");
  CHECK(named("abs") == "abs_1");
}

TEST_CASE_FIXTURE(NewGraph, "unique_name can look without taking") {
  CHECK(graph.unique_name("u", false) == "u");
  CHECK(graph.unique_name("u") == "u");
  CHECK(graph.unique_name("u", false) == "u_1");
  CHECK(graph.unique_name("u") == "u_1");
  const auto scope = ff::name_scope("s");
  CHECK(graph.unique_name("u") == "s/u");
}

TEST_CASE_FIXTURE(Inputs, "a failed op is not in the graph, but uses its name up") {
  CHECK_FAILS(InvalidArgument, "node 'fail' (Sum)", reduce_sum(x, {5}, {.name = "fail"}));
  CHECK(added().empty());
  CHECK(named("fail") == "fail_1");
}

TEST_CASE_FIXTURE(NewGraph, "name scopes") {
  std::string saved;
  {
    const auto scope = ff::name_scope("s");
    saved = scope.name();
    CHECK(saved == "s/");
    CHECK(named("c") == "s/c");
  }
  CHECK(c_in("s") == "s_1/c");
  CHECK(c_in("S") == "S_2/c");
  CHECK(c_in(saved) == "s/c_1");
  {
    const auto outer = ff::name_scope("o");
    CHECK(c_in("s/") == "s/c_2");
    {
      const auto inner = ff::name_scope("i");
      CHECK(named("c") == "o/i/c");
      CHECK(ff::get_name_scope() == "o/i");
    }
    CHECK(c_in("i") == "o/i_1/c");
    CHECK(c_in("") == "c");
    const NewGraph other;
    CHECK(named("c") == "c");
    CHECK(graph.get_name_scope() == "o");
  }
  CHECK(ff::get_name_scope().empty());
  CHECK(named("s") == "s_3");

  static_cast<void>(ff::name_scope("empty"));
  CHECK(named("empty") == "empty_1");
  CHECK(c_in("fresh/") == "fresh/c");
  CHECK(c_in("fresh") == "fresh/c_1");
  for (const char* name : {"bad name", "_u", "_u/"}) CHECK_FAILS(InvalidArgument, name, ff::name_scope(name));
}

TEST_CASE("operators and arithmetic functions have TensorFlow's names") {
  CHECK_ADDS("add:AddV2", x + x);
  CHECK_ADDS("sub:Sub", x - x);
  CHECK_ADDS("mul:Mul", x * x);
  CHECK_ADDS("truediv:RealDiv", x / x);
  CHECK_ADDS("floordiv:FloorDiv", floordiv(i, i));
  CHECK_ADDS("mod:FloorMod", i % i);
  CHECK_ADDS("pow:Pow", pow(x, x));
  CHECK_ADDS("Add:AddV2", add(x, x));
  CHECK_ADDS("Sub:Sub", subtract(x, x));
  CHECK_ADDS("Mul:Mul", multiply(x, x));
  CHECK_ADDS("truediv:RealDiv", divide(x, x));
  CHECK_ADDS("div:RealDiv", div(x, x));
  CHECK_ADDS("div:FloorDiv", div(i, i));
  CHECK_ADDS("MatMul:MatMul", matmul(x, x));
  CHECK_ADDS("mul/y:Const, mul:Mul", x * 2);
  CHECK_ADDS("mul/x:Const, mul:Mul", 2 * x);
  CHECK_ADDS("truediv/Cast:Cast, truediv/Cast_1:Cast, truediv:RealDiv", i / i);
  CHECK_ADDS("and:LogicalAnd", b & b);
  CHECK_ADDS("or:LogicalOr", b | b);
  static_assert(std::same_as<ff::dtype_t<decltype(Inputs().i / Inputs().i)>, double>);
}

TEST_CASE("many ops are named after their type") {
  CHECK_ADDS("Neg:Neg, Abs:Abs, Square:Square, Maximum:Maximum", maximum(square(abs(-x)), x));
  CHECK_ADDS("Less:Less, LessEqual:LessEqual", std::tuple{x < x, x <= x});
  CHECK_ADDS("Greater:Greater, GreaterEqual:GreaterEqual", std::tuple{x > x, x >= x});
  CHECK_ADDS("Equal:Equal, LogicalNot:LogicalNot, Select:SelectV2", where(~equal(x, x), x, x));
  CHECK_ADDS("Identity:Identity, StopGradient:StopGradient", stop_gradient(identity(x)));
  CHECK_ADDS("Relu:Relu, Sigmoid:Sigmoid, Tanh:Tanh, Exp:Exp", exp(tanh(sigmoid(relu(x)))));
  CHECK_ADDS("Softmax:Softmax", softmax(x));
  CHECK_ADDS("AddN:AddN", add_n(x, x));
  CHECK_ADDS("Placeholder:Placeholder, Const:Const", (ff::placeholder<int>(), ff::constant(1)));
  CHECK_ADDS("Cast:Cast", ff::cast<double>(i));
  CHECK_ADDS("", ff::cast<int>(i));
}

TEST_CASE("integer arguments become Consts") {
  CHECK_ADDS("Const:Const, Sum:Sum", reduce_sum(x));
  CHECK_ADDS("Const:Const, Mean:Mean", reduce_mean(x));
  CHECK_ADDS("Const:Const, Prod:Prod", reduce_prod(x));
  CHECK_ADDS("Const:Const, Max:Max", reduce_max(x));
  CHECK_ADDS("Sum/reduction_indices:Const, Sum:Sum", reduce_sum(x, ff::axes<1>));
  CHECK_ADDS("Reshape/shape:Const, Reshape:Reshape", reshape(x, {4}));
  CHECK_ADDS("transpose/perm:Const, transpose:Transpose", transpose(x));
  CHECK_ADDS("ArgMax/dimension:Const, ArgMax:ArgMax", argmax(x, 0));
  CHECK_ADDS("concat/axis:Const, concat:ConcatV2", concat(std::tuple{x, x}, 0));
  CHECK_ADDS("split/split_dim:Const, split:Split", ff::split<2>(x));
  CHECK_ADDS(
      "strided_slice/stack:Const, strided_slice/stack_1:Const, strided_slice/stack_2:Const, "
      "strided_slice:StridedSlice",
      x(0));
  CHECK_ADDS("zeros:Const, ones:Const", (ff::zeros<float>({999}), ff::ones<int, Shape<2>>()));
  CHECK_ADDS("zeros/dims:Const, zeros/Const:Const, zeros:Fill", ff::zeros<float>({1000}));
}
