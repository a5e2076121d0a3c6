// Operations and tensors: what they say of themselves, their types and shapes, and constants.
#include <unistd.h>

#include <array>
#include <concepts>
#include <cstdint>
#include <cstdio>
#include <string>
#include <type_traits>
#include <vector>

#include "support/graphs.hpp"

namespace ff = fuseflow;
using ff::Dims;
using ff::DType;
using ff::dyn;
using ff::Shape;
using ff::Tensor;
using support::flat;
using support::listing;
using support::names;
using support::NewGraph;
using support::printed;

static_assert(!std::equality_comparable<Tensor<float>> && !std::is_convertible_v<Tensor<bool>, bool>);
static_assert(std::is_convertible_v<Tensor<float, Shape<2, 3>>, Tensor<float, Shape<dyn, 3>>>);
static_assert(std::is_convertible_v<Tensor<float, Shape<2, 3>>, Tensor<float>>);
static_assert(!std::is_constructible_v<Tensor<float, Shape<2, 3>>, Tensor<float, Shape<dyn, 3>>>);
static_assert(!std::is_constructible_v<Tensor<int>, Tensor<float>>);

namespace {

/// What `action` writes to standard error.
template <class Action>
std::string standard_error_of(const Action& action) {
  std::FILE* file = std::tmpfile();
  REQUIRE(file != nullptr);
  const int original = dup(STDERR_FILENO);
  dup2(fileno(file), STDERR_FILENO);
  action();
  dup2(original, STDERR_FILENO);
  close(original);
  std::string text(4096, '\0');
  REQUIRE(std::fseek(file, 0, SEEK_SET) == 0);
  text.resize(std::fread(text.data(), 1, text.size(), file));
  std::fclose(file);
  return text;
}

std::string attr_names(const ff::Operation& op) {
  std::string text;
  for (const auto& [name, value] : op.node_def().attr) text += (text.empty() ? "" : ", ") + name;
  return text;
}

template <int Rounds, class X>
auto squared(const X& x) {
  if constexpr (Rounds == 0) {
    return x;
  } else {
    return squared<Rounds - 1>(x * x);
  }
}

}  // namespace

TEST_CASE_FIXTURE(NewGraph, "an operation knows its inputs, outputs and attributes") {
  const auto c1 = ff::constant(30.f, {.name = "c1"});
  const auto d = ff::constant(30.f);
  const auto product = c1 * d;
  const auto quotient = divide(c1, d, {.name = "divi"});
  CHECK(listing(graph) == "c1:Const, Const:Const, mul:Mul, divi:RealDiv");
  ff::Session session;
  CHECK(product.eval(session).item() == 900);
  CHECK(quotient.eval(session).item() == 1);

  const ff::Operation divi = quotient.op();
  CHECK(names(divi.inputs()) == "c1:0, Const:0");
  CHECK(names(divi.outputs()) == "divi:0");
  CHECK(names(divi.values()) == "divi:0");
  CHECK(divi.outputs()[0].shape() == Dims{});
  CHECK(divi.outputs()[0].dtype() == DType::Float32);
  CHECK(divi.outputs()[0].id() == quotient.id());
  CHECK(product.id() != quotient.id());
  CHECK(quotient.device().empty());
  CHECK(divi.get_attr("T").as_dtype() == DType::Float32);
  CHECK(printed(divi.get_attr("T")) == "type: DT_FLOAT");
  CHECK_FAILS(InvalidArgument, "node 'divi' (RealDiv) has no attribute 'nope'", divi.get_attr("nope"));
  CHECK_FAILS(InvalidArgument, "kind int, but got dtype", divi.get_attr("T").as_int());

  CHECK(divi.repr() == "<Operation 'divi' type=RealDiv>");
  CHECK(quotient.repr() == "<Tensor 'divi:0' shape=() dtype=float32>");
  CHECK(printed(divi) == R"(name: "divi"
op: "RealDiv"
input: "c1"
input: "Const"
attr {
  key: "T"
  value {
    type: DT_FLOAT
  }
}
)");
}

TEST_CASE_FIXTURE(NewGraph, "a constant's node_def holds its value") {
  CHECK(printed(ff::constant(30.f, {.name = "a1"}).op().node_def()) == R"(name: "a1"
op: "Const"
attr {
  key: "dtype"
  value {
    type: DT_FLOAT
  }
}
attr {
  key: "value"
  value {
    tensor {
      dtype: DT_FLOAT
      tensor_shape {
      }
      float_val: 30
    }
  }
}
)");
  CHECK(printed(ff::constant({1, 2, 3}).op().get_attr("value")) == R"(tensor {
  dtype: DT_INT32
  tensor_shape {
    dim {
      size: 3
    }
  }
  tensor_content: "\001\000\000\000\002\000\000\000\003\000\000\000"
})");
}

TEST_CASE_FIXTURE(NewGraph, "every kind of attribute prints, and text is escaped") {
  CHECK(printed(ff::AttrValue(true)) == "b: true");
  CHECK(printed(ff::AttrValue(-7)) == "i: -7");
  CHECK(printed(ff::AttrValue(0.1)) == "f: 0.1");
  CHECK(printed(ff::AttrValue(std::string("a\"\n\\é\0", 7))) == R"(s: "a\"\n\\\303\251\000")");
  CHECK(printed(ff::AttrValue(Dims{dyn})) == "shape {\n  dim {\n    size: -1\n  }\n}");
  CHECK(printed(ff::AttrValue(Dims::unknown())) == "shape {\n  unknown_rank: true\n}");
  CHECK(printed(ff::AttrValue::list({1, 2})) == "list {\n  i: 1\n  i: 2\n}");
  CHECK_FAILS(InvalidArgument, "kind int, but got string", ff::AttrValue::list({1, "two"}));

  const auto device = ff::device("\"gpu\"");
  CHECK(printed(ff::no_op({.name = "a\\b"})) == R"(name: "a\\b"
op: "NoOp"
device: "\"gpu\""
)");
}

TEST_CASE_FIXTURE(NewGraph, "nodes have TensorFlow's attributes") {
  const auto x = ff::placeholder<float, Shape<2, 1>>();
  const ff::Operation product = matmul(x, transpose(x)).op();
  CHECK(attr_names(product) == "T, grad_a, grad_b, transpose_a, transpose_b");
  for (const char* flag : {"grad_a", "grad_b", "transpose_a", "transpose_b"}) {
    CHECK_FALSE(product.get_attr(flag).as_bool());
  }
  CHECK(attr_names(x.op()) == "dtype, shape");
  CHECK(attr_names(ff::cast<int>(x).op()) == "DstT, SrcT");
  CHECK(attr_names((~(x < x)).op()).empty());
  CHECK((x < x).op().get_attr("T").as_dtype() == DType::Float32);
  CHECK(where(x < x, x, x).op().get_attr("T").as_dtype() == DType::Float32);
  CHECK(squeeze(x, {1}).op().get_attr("squeeze_dims").as_list()[0].as_int() == 1);

  const auto parameter = [](const ff::AnyTensor& t) {
    return t.op().inputs()[1].op().get_attr("value").as_tensor();
  };
  CHECK(flat<int>(parameter(reduce_sum(x))) == std::vector{0, 1});
  CHECK(flat<std::int64_t>(parameter(broadcast_to(x, {2, 1L << 40}))) == std::vector{2L, 1L << 40});
}

TEST_CASE_FIXTURE(NewGraph, "outputs are numbered") {
  const auto [first, second] = ff::split<2>(ff::constant({1, 2, 3, 4}));
  CHECK(second.name() == "split:1");
  CHECK(second.value_index() == 1);
  CHECK(second.op() == first.op());
  CHECK((first + second).op().node_def().input == std::vector<std::string>{"split", "split:1"});
  CHECK(names(identity(second).op().inputs()[0].consumers()) == "add, Identity");
  CHECK(names(first.consumers()) == "add");
}

TEST_CASE("tensors print their name, shape and dtype") {
  const auto doubled = [](auto make) {
    const NewGraph fresh;
    const auto x = make();
    return printed(x + x);
  };
  CHECK(doubled([] { return ff::constant({1.f, 2.f}); }) == R"(Tensor("add:0", shape=(2,), dtype=float32))");
  CHECK(doubled([] { return ff::constant(1); }) == R"(Tensor("add:0", shape=(), dtype=int32))");
  CHECK(doubled([] { return ff::placeholder<int, Shape<dyn, 3>>(); }) ==
        R"(Tensor("add:0", shape=(?, 3), dtype=int32))");
  CHECK(doubled([] { return ff::placeholder<int>(); }) == R"(Tensor("add:0", dtype=int32))");
}

TEST_CASE_FIXTURE(NewGraph, "consumers are listed once for each input") {
  const auto a = ff::placeholder<int>();
  const auto b = a + 1;
  const auto c = a + 2;
  const auto d = a * c;
  CHECK(listing(graph) ==
        "Placeholder:Placeholder, add/y:Const, add:AddV2, add_1/y:Const, add_1:AddV2, mul:Mul");
  CHECK(names(a.consumers()) == "add, add_1, mul");
  CHECK(b.consumers().empty());
  CHECK(d.consumers().empty());
  const auto square = a * a;
  CHECK(names(a.consumers()) == "add, add_1, mul, mul_1, mul_1");
}

TEST_CASE_FIXTURE(NewGraph, "print passes its input on, and writes to standard error") {
  const auto x = ff::constant({1, 2, 3, 4});
  const auto shown = ff::print(x, "msg");
  const auto whole = ff::print(ff::constant({{0.5f}, {2.f}}), "", {.summarize = -1});
  ff::Session session;
  CHECK(standard_error_of([&] { CHECK(flat(session.run(shown)) == std::vector{1, 2, 3, 4}); }) ==
        "msg[1 2 3...]\n");
  CHECK(standard_error_of([&] { session.run(ff::group({shown})); }) == "msg[1 2 3...]\n");
  CHECK(standard_error_of([&] { session.run(whole); }) == "[0.5 2]\n");
}

TEST_CASE_FIXTURE(NewGraph, "shapes are inferred as ops are built") {
  const auto pair = add(ff::constant({1, 2}), ff::constant({2, 3}), {.name = "add"});
  CHECK(pair.name() == "add:0");
  CHECK(pair.get_shape() == Dims{2});
  const auto triple = ff::constant({1, 2, 3}) + ff::constant({2, 3, 4});
  static_assert(std::same_as<ff::shape_t<decltype(triple)>, Shape<3>>);
  ff::Session session;
  CHECK(flat(session.run(triple)) == std::vector{3, 5, 7});
  CHECK(session.run(ff::constant(1.5f) + 1).item() == 2.5f);
}

TEST_CASE_FIXTURE(NewGraph, "the graph checks shapes that the types do not know") {
  const auto two = ff::placeholder<float>({.shape = {2}});
  const auto three = ff::placeholder<float>({.shape = {3}});
  const auto wide = ff::placeholder<float>({.shape = {2, 3}});
  CHECK_FAILS(InvalidArgument, "node 'add' (AddV2): the shapes do not broadcast: got (2,) and (3,)",
              two + three);
  CHECK_FAILS(InvalidArgument, "got (2, 3) and (2, 3)", matmul(wide, wide));
  CHECK_FAILS(InvalidArgument, "got (2, 3), reduction_indices = [2]", reduce_sum(wide, {2}));
  CHECK((wide + three).shape() == Dims{2, 3});
  CHECK_FAILS(InvalidArgument, "expected shape (?, 3), but got (2,)",
              ff::placeholder<float, Shape<dyn, 3>>({.shape = {2}}));
  CHECK_FAILS(InvalidArgument, "(-2,)", ff::placeholder<float>({.shape = {-2}}));
}

TEST_CASE_FIXTURE(NewGraph, "unknown extents are checked when they are fed") {
  const auto a = ff::placeholder<int, Shape<dyn>>();
  const auto b = ff::placeholder<int, Shape<dyn>>();
  const auto sum = a + b;
  ff::Session session;
  CHECK_FAILS(InvalidArgument, "got (2,) and (3,)", session.run(sum, {{a, {1, 2}}, {b, {1, 2, 3}}}));
  CHECK(flat(session.run(sum, {{a, {1, 2}}, {b, {10}}})) == std::vector{11, 12});
  CHECK(session.run(sum, {{a, {}}, {b, {10}}}).shape() == Dims{0});
}

TEST_CASE_FIXTURE(NewGraph, "set_shape only ever adds to what is known") {
  const auto x = ff::placeholder<int>();
  CHECK(printed(x.shape()) == "<unknown>");
  x.set_shape({2, 3});
  CHECK(x.shape() == Dims{2, 3});
  CHECK_FAILS(InvalidArgument, "(2, 4): it has (2, 3)", x.set_shape({2, 4}));
  CHECK_FAILS(InvalidArgument, "(6,): it has (2, 3)", x.set_shape({6}));
  x.set_shape({dyn, 3});
  x.set_shape(Dims::unknown());
  CHECK(x.shape() == Dims{2, 3});
  CHECK_FALSE(x.op().get_attr("shape").as_shape().has_rank());
  CHECK_FAILS(InvalidArgument, "(2, 3)", ff::Session().run(x + 1, {{x, {1, 2}}}));

  const auto rows = ff::placeholder<int, Shape<dyn, 3>>();
  rows.set_shape({2, dyn});
  CHECK(rows.shape() == Dims{2, 3});
}

TEST_CASE_FIXTURE(NewGraph, "as and ensure_shape refine a tensor's type") {
  const auto x = ff::placeholder<int, Shape<dyn, 3>>({.name = "x"});
  const ff::AnyTensor& any = x;
  CHECK(any.as<int, Shape<dyn, 3>>().id() == x.id());
  CHECK_FAILS(InvalidArgument, "expected float32 of shape <unknown>, but 'x:0' is int32", any.as<float>());
  CHECK_FAILS(InvalidArgument, "ensure_shape", any.as<int, Shape<2, 3>>());

  const Tensor<int, Shape<2, dyn>> two_rows = ff::ensure_shape<Shape<2, dyn>>(x);
  CHECK(two_rows.shape() == Dims{2, 3});
  CHECK(x.shape() == Dims{dyn, 3});
  CHECK(ensure_shape(x, {5, dyn}).shape() == Dims{5, 3});
  CHECK_FAILS(InvalidArgument, "(EnsureShape): expected shape (4,), but got (?, 3)",
              ff::ensure_shape<Shape<4>>(any.as<int>()));
}

TEST_CASE_FIXTURE(NewGraph, "a placeholder may be less specific than its default") {
  const auto x = ff::placeholder_with_default<Shape<dyn>>(ff::constant({1, 2}));
  CHECK(x.repr() == "<Tensor 'PlaceholderWithDefault:0' shape=(?,) dtype=int32>");
  ff::Session session;
  CHECK(flat(session.run(x + 1)) == std::vector{2, 3});
  CHECK(flat(session.run(x + 1, {{x, {7, 8, 9}}})) == std::vector{8, 9, 10});
}

TEST_CASE_FIXTURE(NewGraph, "an expression's type stays small, and takes any tensor of its dtype and shape") {
  const auto x = ff::constant(1.f);
  static_assert(decltype(squared<5>(x))::nodes == 63);
  static_assert(std::same_as<decltype(squared<6>(x)), Tensor<float, Shape<>>>);
  static_assert(sizeof(squared<5>(x)) == sizeof(ff::AnyTensor));
  auto y = x * x;
  y = y + 2;
  y += x;
  CHECK(ff::Session().run(y).item() == 4);
}

TEST_CASE_FIXTURE(NewGraph, "braces give a constant its shape") {
  static_assert(std::same_as<decltype(ff::constant(1.5)), Tensor<double, Shape<>>>);
  static_assert(std::same_as<decltype(ff::constant<float>(1)), Tensor<float, Shape<>>>);
  static_assert(std::same_as<decltype(ff::constant({true})), Tensor<bool, Shape<1>>>);
  static_assert(std::same_as<decltype(ff::constant<float>({{1}, {2.5}})), Tensor<float, Shape<2, 1>>>);
  static_assert(std::same_as<decltype(ff::constant({{{{1, 2}}}})), Tensor<int, Shape<1, 1, 1, 2>>>);
  static_assert(std::same_as<decltype(ff::constant(std::array{1, 2})), Tensor<int, Shape<2>>>);
  const auto cube = ff::Session().run(ff::constant({{{1, 2}}, {{3, 4}}}));
  CHECK(cube == ff::Array<int, Shape<2, 1, 2>>{{{1, 2}}, {{3, 4}}});
  CHECK_FAILS(InvalidArgument, "out of the range of uint8", ff::constant<std::uint8_t>(256));
}

TEST_CASE_FIXTURE(NewGraph, "a constant copies its values, so temporaries are safe") {
  std::vector data{1, 2, 3, 4, 5, 6};
  const auto from_temporary = ff::constant(std::vector{7, 8});
  const auto from_view = ff::constant(ff::View<int>(data.data() + 2, {3, 2}, {-1, 3}));
  const auto empty = ff::constant(std::vector<int>());
  const ff::AnyTensor untyped = ff::constant(ff::AnyArray(ff::Array<int>{9}));
  data.assign(6, 0);
  ff::Session session;
  CHECK(flat(session.run(from_temporary)) == std::vector{7, 8});
  CHECK(flat(session.run(from_view)) == std::vector{3, 6, 2, 5, 1, 4});
  CHECK(session.run(empty).shape() == Dims{0});
  CHECK(flat<int>(session.run(untyped)) == std::vector{9});
  CHECK_FAILS(InvalidArgument, "no value", ff::constant(ff::AnyArray()));
}

TEST_CASE_FIXTURE(NewGraph, "zeros and ones of any size") {
  ff::Session session;
  CHECK(flat(session.run(ff::zeros<float, Shape<2>>({.name = "z"}))) == std::vector{0.f, 0.f});
  CHECK(flat(session.run(ff::ones<bool>({2, 1}))) == std::vector{true, true});
  CHECK(flat(session.run(ff::ones<int, Shape<dyn, 50>>({40, 50}))) == std::vector(2000, 1));
  CHECK(session.run(ff::ones<int>({0})).size() == 0);
  CHECK(ff::zeros<float>({1L << 40}).shape() == Dims{1L << 40});
  CHECK_FAILS(InvalidArgument, "fully known shape", ff::zeros<float>({dyn}));
  CHECK_FAILS(InvalidArgument, "2^63", ff::zeros<float>({1L << 40, 1L << 40}));
  CHECK_FAILS(InvalidArgument, "expected shape (?, 3), but got (2, 2)",
              ff::zeros<float, Shape<dyn, 3>>({2, 2}));
}

TEST_CASE_FIXTURE(NewGraph, "a feed borrows an lvalue, owns a temporary and converts numbers") {
  const auto x = ff::placeholder<float>({.name = "x"});
  std::vector data{1.f};
  const ff::Feeds borrowed{{x, data}};
  const ff::Feeds owned{{std::string("x:0"), std::vector{3.f}}};
  data[0] = 2;
  ff::Session session;
  CHECK(session.run(x, borrowed).item() == 2);
  CHECK(session.run(x, owned).item() == 3);
  CHECK(session.run(x, {{x, ff::AnyArray(ff::Array<float>{4})}}).item() == 4);
  CHECK(session.run(x, {{x, 5}}) == ff::Array<float, Shape<>>{5});
  CHECK(session.run(x, {{x, {{1}, {2.5}}}}) == ff::Array<float, Shape<2, 1>>{{1}, {2.5}});
  CHECK(session.run(x, {{x, {{1, 2}}}}).shape() == Dims{1, 2});
  CHECK_FAILS(InvalidArgument, "ragged", session.run(x, {{x, {{1, 2}, {3}}}}));
  CHECK_FAILS(InvalidArgument, "'x' expected float32, but got a bool", session.run(x, {{x, true}}));
  CHECK_FAILS(InvalidArgument, "expected float32, but got int32", session.run(x, {{x, std::vector{1}}}));
}
