// Reading, importing and exporting GraphDefs.
#include <fuseflow/io/dot.hpp>
#include <fuseflow/io/graph_def.hpp>

#include <chrono>
#include <random>
#include <string>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using support::flat;
using support::NewGraph;
using Floats = std::vector<float>;

namespace {

const std::string x_node =
    "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }\n";

std::string constant_node(const std::string& dtype, const std::string& tensor) {
  return "node { name: 'c' op: 'Const' attr { key: 'dtype' value { type: " + dtype +
         " } } attr { key: 'value' value { tensor { dtype: " + dtype + " " + tensor + " } } } }\n";
}

ff::Graph imported(const std::string& text) {
  const ff::Graph graph;
  ff::import_graph_def(graph, ff::parse_graph_def(text), support::all_ops());
  return graph;
}

std::string printed_constant(const std::string& dtype, const std::string& tensor) {
  return support::printed(ff::Session(imported(constant_node(dtype, tensor))).run("c:0"));
}

/// A function of one float that calls `callee` twice.
/// It calls `callee` twice, or once after `first`.
std::string function(const std::string& name, const std::string& callee, const std::string& first = {}) {
  return "function { signature { name: '" + name +
         "' input_arg { name: 'a' type: DT_FLOAT } output_arg { name: 'r' type: DT_FLOAT } }"
         "node_def { name: 'p' op: '" +
         (first.empty() ? callee : first) + "' input: 'a' } node_def { name: 'q' op: '" + callee +
         "' input: 'p:r:0' } ret { key: 'r' value: 'q:r:0' } }";
}

std::string doubling_calls(int depth) {
  std::string library = function("f0", "Neg");
  for (int level = 1; level <= depth; ++level)
    library += function("f" + std::to_string(level), "f" + std::to_string(level - 1));
  return x_node + "node { name: 'y' op: 'f" + std::to_string(depth) + "' input: 'x' } library { " + library +
         " }";
}

}  // namespace

TEST_CASE("text as people save it means the same as clean text") {
  const std::string clean = ff::serialize_graph_def(
      ff::parse_graph_def("node { name: \"a\\303\\251\" op: \"B\" input: \"x\" input: \"y\" attr { key: "
                          "\"k\" value { list { f: 1.5 f: -inf f: 0 } } } }"));
  CHECK(ff::serialize_graph_def(
            ff::parse_graph_def("\xef\xbb\xbf# A comment.\r\nnode: <\r\n\tname: 'a' '\\u00e9', op: "
                                "\"\\x42\"; input: ['x', 'y']  # Another.\r\n"
                                "experimental_debug_info { original_node_names: 'z' } attr [{key: 'k' value "
                                "{list {f: [1.5f, -1e99, 1e-99]}}}]>")) == clean);
  CHECK(ff::serialize_graph_def(ff::parse_graph_def(clean)) == clean);
}

TEST_CASE("bad text is refused with its place") {
  CHECK_FAILS(InvalidArgument, "line 2, column 8: there is no field 'inptu'",
              ff::parse_graph_def("node {\n  inptu: 'x' }"));
  CHECK_FAILS(InvalidArgument, "may be truncated", ff::parse_graph_def("node { name: 'x'"));
  CHECK_FAILS(InvalidArgument, "a string does not end", ff::parse_graph_def("node { name: 'x"));
  CHECK_FAILS(InvalidArgument, "expected a dtype, but got 'DT_REAL'",
              ff::parse_graph_def(constant_node("DT_REAL", "")));
  CHECK_FAILS(InvalidArgument, "integer of 64 bits",
              ff::parse_graph_def("versions { producer: 9223372036854775808 }"));
  CHECK_FAILS(InvalidArgument, "UTF-16", ff::parse_graph_def(std::string("\xff\xfen\0o\0", 6)));
  std::string deep = "debug_info ";
  for (int level = 0; level < 100000; ++level) deep += "{ a ";
  CHECK_FAILS(InvalidArgument, "nest at most 100", ff::parse_graph_def(deep));
}

TEST_CASE("constants in each encoding") {
  const std::string three = "tensor_shape { dim { size: 3 } } ";
  CHECK(printed_constant("DT_INT16", three + "int_val: [1, -2]") == "[ 1 -2 -2]");
  CHECK(printed_constant("DT_DOUBLE", three) == "[0. 0. 0.]");
  CHECK(printed_constant("DT_HALF", "half_val: 15872") == "1.5");
  CHECK(printed_constant("DT_UINT64", "uint64_val: 18446744073709551615") == "18446744073709551615");
  CHECK(printed_constant("DT_COMPLEX64", "scomplex_val: [1, 2]") == "1.0+2.0j");
  CHECK(printed_constant("DT_BOOL", three + "tensor_content: '\\0\\1\\7'") == "[False  True  True]");
  CHECK(printed_constant("DT_STRING", three + R"(tensor_content: '\1\0\2abc')") == "[ 'a'   '' 'bc']");
  CHECK_FAILS(InvalidArgument, "a string runs past",
              printed_constant("DT_STRING", three + R"(tensor_content: '\1\0\3abc')"));
  CHECK(printed_constant("DT_STRING", three + "string_val: ['a', 'b']") == "['a' 'b' 'b']");
  CHECK_FAILS(InvalidArgument, "node 'c' (Const), attribute 'value': 2 bytes of values",
              printed_constant("DT_FLOAT", three + "tensor_content: 'ab'"));
  CHECK_FAILS(InvalidArgument, "do not fit", printed_constant("DT_FLOAT", "float_val: [1, 2]"));
  CHECK_FAILS(Unimplemented, "Const for qint8", printed_constant("DT_QINT8", "int_val: 1"));
}

TEST_CASE("what is past a limit is refused before it takes memory") {
  CHECK_FAILS(ResourceExhausted, "past the limit",
              ff::parse_graph_def(
                  constant_node("DT_FLOAT", "tensor_shape { dim { size: 250000000000 } } float_val: 1")));
  CHECK_FAILS(ResourceExhausted, "past the limit",
              ff::parse_graph_def(constant_node(
                  "DT_FLOAT", "tensor_shape { dim [{size: 4294967296}, {size: 4294967296}] }")));
  CHECK_FAILS(
      ResourceExhausted, "past the limit",
      ff::parse_graph_def(constant_node("DT_STRING", "tensor_shape { dim { size: 9 } } string_val: '" +
                                                         std::string(99, 'a') + "'"),
                          {.max_constant_bytes = 500}));
  CHECK_FAILS(ResourceExhausted, "more nodes", ff::parse_graph_def(x_node, {.max_nodes = 2}));
  CHECK_FAILS(ResourceExhausted, "calls written out", imported(doubling_calls(60)));
  CHECK_FAILS(InvalidArgument, "nest at most 100", imported(doubling_calls(150)));
  CHECK_FAILS(
      InvalidArgument, "calls itself",
      imported(x_node + "node { name: 'y' op: 'f' input: 'x' } library { " + function("f", "f") + " }"));
  CHECK_FAILS(
      InvalidArgument, "from 0 to 65536",
      imported(x_node +
               "node { name: 'y' op: 'Unpack' input: 'x' attr { key: 'num' value { i: 1000000000 } } }"));
  CHECK(flat<float>(ff::Session(imported(doubling_calls(3))).run("y:0", {{"x:0", 2}})) == Floats{2});
}

TEST_CASE("the deepest nesting that is allowed needs no more of the caller's stack") {
  std::string library = function("f0", "Neg");
  for (int i = 1; i < 100; ++i)
    library += function("f" + std::to_string(i), "Neg", "f" + std::to_string(i - 1));
  const ff::Graph graph =
      imported(x_node + "node { name: 'y' op: 'f99' input: 'x' } library { " + library + " }");
  CHECK(flat<float>(ff::Session(graph).run("y:0", {{"x:0", 2}})) == Floats{-2});
}

TEST_CASE("an empty tensor's other extents must give strides that fit") {
  const auto empty = [](const std::string& extent) {
    return constant_node("DT_FLOAT", "tensor_shape { dim [{size: 0}, {size: " + extent + "}] }") +
           "node { name: 'y' op: 'Neg' input: 'c' }";
  };
  CHECK(ff::Session(imported(empty("1099511627776"))).run("y:0").shape() == ff::Dims{0, 1LL << 40});
  CHECK_FAILS(ResourceExhausted, "past the limit", imported(empty("4611686018427387904")));
}

TEST_CASE("a node with an empty list of outputs is exported") {
  const ff::Graph graph = imported(x_node + R"(
      node { name: 'i' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT32 } } }
      node { name: 'p' op: 'DynamicPartition' input: ['x', 'i'] attr { key: 'num_partitions' value { i: 0 } } })");
  CHECK(ff::as_graph_def(graph).node.back().attr.find("num_partitions")->as_int() == 0);
}

TEST_CASE("a bad graph is refused with its cause, and adds nothing") {
  const auto check_refused = [](const std::string& nodes, std::string_view cause) {
    const ff::Graph graph;
    CHECK_FAILS(InvalidArgument, cause,
                ff::import_graph_def(graph, ff::parse_graph_def(x_node + nodes), support::all_ops()));
    CHECK(graph.get_operations().empty());
    ff::import_graph_def(graph, ff::parse_graph_def(x_node), {});
    CHECK(support::listing(graph) == "x:Placeholder");
  };
  check_refused("node { name: 'a' op: 'Neg' input: 'b' } node { name: 'b' op: 'Neg' input: 'a' }", "cycle");
  check_refused("node { name: 'a' op: 'NoOp' input: '^a' }", "cycle");
  check_refused("node { name: 'a' op: 'Neg' input: 'absent' }", "has the input 'absent'");
  check_refused("node { name: 'a' op: 'Neg' input: 'x:1' }", "has no such output");
  check_refused("node { name: 'a' op: 'Neg' input: 'x:y' }", "not the name of a tensor");
  check_refused("node { name: 'a' op: 'Neg' input: ['x', 'x'] }", "expected 1 inputs, but got 2");
  check_refused("node { name: 'a' op: 'MatMul' input: 'x' }", "expected 2 inputs, but got 1");
  check_refused("node { name: 'a' op: 'Neg' input: 'x' attr { key: 'T' value { type: DT_INT32 } } }",
                "to be int32, but got float32");
  check_refused("node { name: 'a' op: 'Neg' input: 'x' attr { key: 'T' value { i: 1 } } }",
                "attribute 'T' to be of kind dtype, but got int");
  check_refused("node { name: 'a' op: 'Reshape' input: ['x', 'x'] }", "int32 or int64");
  check_refused("node { name: 'a' op: 'Conv2D' input: ['x', 'x'] }", "lacks the attribute 'padding'");
  check_refused("node { name: 'a' op: 'Assign' input: ['x', 'x'] }", "expected a variable");
  check_refused("node { name: 'a b' op: 'NoOp' }", "not a valid name");
  check_refused(x_node, "two nodes are named 'x'");
}

TEST_CASE("nodes come in any order, and all of them survives a round trip") {
  const std::string text =
      "node { name: 'y' op: 'Mystery' input: ['x', '^x'] device: '/job:w/gpu:1' attr { key: '_odd' value { "
      "list { shape { unknown_rank: true } } } }"
      " attr { key: 'empty' value { list { } } } attr { key: 'f' value { func { name: 'g' attr { key: 'a' "
      "value { s: '\\0\"' } } } } } }" +
      x_node + "library { " + function("g", "Neg") + " } versions { producer: 1000 }";
  ff::GraphDef def = ff::parse_graph_def(text);
  std::swap(def.node[0], def.node[1]);
  const std::string exported =
      ff::serialize_graph_def(ff::as_graph_def(imported(text)), ff::GraphDefFormat::Text);
  CHECK(exported == ff::serialize_graph_def(def, ff::GraphDefFormat::Text));
  support::check_mentions(exported, {"device: \"/job:w/gpu:1\"", "unknown_rank: true", "s: \"\\000\\\"\"",
                                     "input_arg", "producer: 1000"});
  const support::Folder folder;
  for (const char* name : {"g.pb", "g.pbtxt"}) {
    ff::write_graph_def(def, folder.path / name);
    CHECK(ff::serialize_graph_def(ff::read_graph_def(folder.path / name), ff::GraphDefFormat::Text) ==
          exported);
  }
  CHECK_FAILS(InvalidArgument, "the file is empty", ff::read_graph_def(folder.file("g.pb", "")));
}

TEST_CASE_FIXTURE(NewGraph, "an import joins a graph, under a name and on its tensors") {
  const ff::GraphDef def =
      ff::parse_graph_def(x_node + "node { name: 'y' op: 'AddN' input: ['x', 'x', 'x'] device: '/gpu:0' }");
  ff::import_graph_def(graph, def, support::all_ops(),
                       {.name = "first", .input_map = {{"x", ff::constant(2.f)}}});
  const auto y = graph.get_tensor_by_name("first/y:0").as<float>();
  ff::import_graph_def(graph, def, support::all_ops(), {.name = "first", .input_map = {{"x:0", y + 1}}});
  CHECK(y.consumers().size() == 1);
  CHECK(graph.get_operations().size() == 7);
  CHECK_FAILS(InvalidArgument, "allow_soft_placement", ff::Session().run(y));
  CHECK(flat<float>(ff::Session({.allow_soft_placement = true}).run("first_1/y:0")) == Floats{21});
  CHECK_FAILS(InvalidArgument, "duplicate name", ff::import_graph_def(graph, def, {}, {.name = "first/"}));
  CHECK_FAILS(InvalidArgument, "input_map names 'z'",
              ff::import_graph_def(graph, def, {}, {.input_map = {{"z", y}}}));
}

TEST_CASE("an old Placeholder with no extents takes any shape") {
  const std::string node =
      "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } attr { key: 'shape' "
      "value { shape { } } } }";
  CHECK(imported(node + "versions { producer: 21 }").get_tensor_by_name("x:0").shape() ==
        ff::Dims::unknown());
  CHECK(imported(node + "versions { producer: 22 }").get_tensor_by_name("x:0").shape() == ff::Dims{});
}

TEST_CASE("no corruption of a real graph does worse than throw an Error") {
  std::mt19937 random(1);
  int refused = 0;
  for (const char* family : {"array", "control", "linalg", "nn", "state"}) {
    const ff::GraphDef all =
        ff::read_graph_def(std::string(FUSEFLOW_TESTS_DIR "/catalog/cases/") + family + ".pb");
    const auto case_of = [](const ff::NodeDef& node) { return node.name.substr(0, node.name.find('/')); };
    for (int trial = 0; trial < 600; ++trial) {
      ff::GraphDef one{{}, all.library, all.producer};
      const std::string chosen = case_of(all.node[random() % all.node.size()]);
      std::copy_if(all.node.begin(), all.node.end(), std::back_inserter(one.node),
                   [&](const ff::NodeDef& node) { return case_of(node) == chosen; });
      std::string bytes = ff::serialize_graph_def(one);
      char& victim = bytes[random() % (bytes.size() - (trial % 4 == 0 ? 0 : all.library.size()))];
      victim = static_cast<char>(trial % 2 == 0 ? random() : victim + 1U);
      try {
        const ff::Graph graph;
        ff::import_graph_def(graph, ff::parse_graph_def(bytes, {.max_constant_bytes = 1 << 20}),
                             support::all_ops());
        ff::Session session(graph, {.timeout = std::chrono::milliseconds(100), .memory_limit = 1 << 20});
        for (const ff::NodeDef& node : one.node) {
          if (const ff::AttrValue* steps = node.attr.find("_steps")) {
            for (const ff::AttrValue& step : steps->as_list()) session.run(step.as_string());
          }
          if (const ff::AttrValue* result = node.attr.find("_of")) session.run(result->as_string());
        }
      } catch (const ff::Error&) {
        ++refused;
      }
    }
  }
  CHECK(refused > 1000);
}

TEST_CASE_FIXTURE(NewGraph, "the Graphviz source has scopes and kernels, and names stay text") {
  const auto x = ff::placeholder<float, ff::Shape<2>>({.name = "x"});
  const auto scope = ff::name_scope("a\\N");
  const auto y = tanh(x * x, {.name = "b/y"});
  const std::string dot = ff::to_dot(graph, ff::Session().make_callable(y, std::tuple{x}).kernels());
  support::check_mentions(dot, {R"(label="a\\N";)", R"(label="b";)",
                                R"(label="y\nTanh\nkernel 1", fillcolor=1)", "0 -> 1 [label=\" (2,)\"]"});
  CHECK(support::occurrences(dot, "{") == 3);
  CHECK(support::occurrences(dot, "}") == 3);
}
