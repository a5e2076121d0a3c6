// What a file says is taken exactly, or refused: numbers, versions, named outputs and limits.
#include <fuseflow/catalog/variables.hpp>
#include <fuseflow/graph/proto_writer.hpp>
#include <fuseflow/summary/events.hpp>
#include <fuseflow/train/freeze.hpp>
#include <fuseflow/train/saved_model.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <string>

#include "support/allocations.hpp"
#include "support/files.hpp"
#include "support/graphs.hpp"

namespace ff = fuseflow;

namespace {

std::string splat(const std::string& field, const std::string& name, const std::string& size,
                  const std::string& value = "dtype: DT_FLOAT float_val: 1") {
  return field + " { name: '" + name + "' op: 'Const' attr { key: 'dtype' value { type: DT_FLOAT } }" +
         "attr { key: 'value' value { tensor { " + value + " tensor_shape { dim { size: " + size +
         " } } } } } }";
}

/// A function of one float, with these nodes, whose outputs `first` and `second` are these tensors.
std::string pair_function(const std::string& name, const std::string& nodes, const std::string& first,
                          const std::string& second) {
  return "function { signature { name: '" + name + "' input_arg { name: 'a' type: DT_FLOAT }" +
         "output_arg { name: 'first' type: DT_FLOAT } output_arg { name: 'second' type: DT_FLOAT } }" +
         nodes + "ret { key: 'first' value: '" + first + "' } ret { key: 'second' value: '" + second +
         "' } }";
}

/// A graph in which `y` calls the function `f` on [1].
ff::Graph calling_f(const std::string& functions) {
  const ff::Graph graph;
  const std::string call = "node { name: 'y' op: 'f' input: 'x' } library { " + functions + " }";
  ff::import_graph_def(graph, ff::parse_graph_def(splat("node", "x", "1") + call), {});
  return graph;
}

}  // namespace

TEST_CASE("reals in text read back exactly") {
  using ff::detail::parse_real;
  std::mt19937_64 random(1);
  const auto check_round_trip = [](auto value) {
    using T = decltype(value);
    const std::string word = ff::detail::text(ff::detail::ElementText{ff::dtype_of<T>, &value});
    CHECK_MESSAGE(
        (std::isnan(value) ? std::isnan(parse_real<T>(word).value()) : parse_real<T>(word) == value), word);
  };
  for (int trial = 0; trial < 2000; ++trial) {
    check_round_trip(std::bit_cast<double>(random()));
    check_round_trip(std::bit_cast<float>(static_cast<std::uint32_t>(random())));
  }
  // By way of a double, this would round twice and give 1.
  CHECK(parse_real<float>("1.00000005960464477539062500001") == std::nextafter(1.f, 2.f));
  CHECK(parse_real<double>(".5E+1") == 5);
  CHECK(parse_real<double>("5.") == 5);
  CHECK(parse_real<double>("0.001e99999999999999999999") == std::numeric_limits<double>::infinity());
  CHECK(parse_real<float>("-Infinity") == -std::numeric_limits<float>::infinity());
  CHECK(std::bit_cast<std::uint32_t>(parse_real<float>("-1000e-99").value()) == 0x80000000);
  for (const char* word : {"", "-", ".", "e5", "1e", "1e+", "1,5", "1.2.3", "0x10", "--1", "infinite"})
    CHECK_MESSAGE(!parse_real<double>(word), std::string(word));
}

TEST_CASE("a graph that is too new is refused") {
  CHECK(ff::parse_graph_def("versions { producer: 9000 min_consumer: 2129 bad_consumers: 7 }").producer ==
        9000);
  CHECK_FAILS(Unimplemented, "too new",
              ff::parse_graph_def("versions { producer: 9000 min_consumer: 2130 }"));
  CHECK_FAILS(Unimplemented, "must not be read",
              ff::parse_graph_def("versions { bad_consumers: [7, 2129] }"));
}

TEST_CASE("a function's node takes the output that it names") {
  const std::string inner = pair_function("g", splat("node_def", "c", "2"), "a", "c:output:0");
  const std::string call = "node_def { name: 'g' op: 'g' input: 'a' }";
  ff::Session swapped(calling_f(inner + pair_function("f", call, "g:second:0", "g:first:0")));
  CHECK(swapped.run("y:0").size() == 2);
  CHECK(swapped.run("y:1").size() == 1);
  for (const char* wrong : {"g:third:0", "g:first:1"})
    CHECK_FAILS(InvalidArgument, "no such output", calling_f(inner + pair_function("f", call, wrong, "a")));
}

TEST_CASE("freezing does not guess the number of an unknown op's output") {
  const auto unknown = [](const std::string& shapes) {
    return "node_def { name: 'u' op: 'Unknown' input: 'a' attr { key: '_output_shapes' value { list { " +
           shapes + " } } } }";
  };
  for (const char* other : {"a", "u:scores:0"}) {
    ff::Session session(calling_f(pair_function("f", unknown("shape {} shape {}"), "u:count:0", other)));
    CHECK_FAILS(Unimplemented, "the op set has no Unknown", ff::freeze(session, {"y"}));
    CHECK(ff::freeze(session, {"x"}).node.size() == 1);
    CHECK(ff::as_graph_def(session.graph()).node.size() == 2);
  }
  ff::Session only_output(calling_f(pair_function("f", unknown("shape {}"), "u:count:0", "a")));
  CHECK(std::ranges::count(ff::freeze(only_output, {"y"}).node, "Unknown", &ff::NodeDef::op) == 1);
}

TEST_CASE("an unknown op's named outputs have dtypes of their own") {
  const std::string nodes =
      "node_def { name: 'u' op: 'Unknown' input: 'a' }"
      "node_def { name: 'i' op: 'Identity' input: 'u:count:0' attr { key: 'T' value { type: DT_INT32 } } }";
  CHECK(ff::missing_kernels(calling_f(pair_function("f", nodes, "u:scores:0", "a"))).size() == 1);
}

TEST_CASE("constants that together pass the limit take no memory, in any kind of file") {
  namespace proto = ff::detail::proto;
  constexpr ff::GraphDefLimits limits{.max_constant_bytes = 10 << 20};
  const auto check_refused = [](const auto& read) {
    const std::int64_t before = support::bytes_allocated();
    CHECK_FAILS(ResourceExhausted, "past the limit", read());
    CHECK(support::bytes_allocated() - before < 1 << 20);
  };
  const support::Folder folder;
  const std::string first = splat("node", "a", "2000000");
  const std::string words = "dtype: DT_STRING string_val: '" + std::string(100, 'w') + "'";
  const std::string library =
      "library { " + pair_function("f", splat("node_def", "b", "2000000"), "a", "a") + " }";
  for (const std::string& text :
       {first + splat("node", "b", "2000000"), first + splat("node", "b", "50000", words), first + library}) {
    const std::string graph = proto::TextParser(text).message(proto::Type::Graph);
    const std::string meta = proto::Writer(proto::Type::MetaGraph).bytes("graph_def", graph).data;
    folder.file("saved_model.pb", proto::Writer(proto::Type::SavedModel).bytes("meta_graphs", meta).data);
    check_refused([&] { return ff::parse_graph_def(text, limits); });
    check_refused([&] { return ff::parse_graph_def(graph, limits); });
    check_refused(
        [&] { return ff::train::import_meta_graph(ff::Graph(), folder.file("a.meta", meta), {}, limits); });
    check_refused([&] { return ff::SavedModel(folder.path, {}, {.limits = limits}); });
  }
  const ff::GraphDef parsed = ff::parse_graph_def(library);
  check_refused(
      [&] { ff::import_graph_def(ff::Graph(), parsed, {}, {.limits = {.max_constant_bytes = 100}}); });

  ff::summary::FileWriter writer(folder.path);
  const std::string summary =
      proto::TextParser(
          "value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 2000000 } } float_val: 1 } }")
          .message(proto::Type::Summary);
  ff::AnyArray value(ff::DType::String, {});
  *static_cast<std::string_view*>(value.data()) = summary;
  for (const int step : {1, 2}) writer.add_summary(value, step);
  check_refused([&] { return ff::summary::read_events(writer.path(), limits); });
}

TEST_CASE("a file that a link leads to is replaced, and never written in place") {
  const support::Folder folder;
  const std::filesystem::path target = folder.file("target", "old");
  create_hard_link(target, folder.path / "same");
  create_symlink(target, folder.path / "link");
  ff::detail::write_file(folder.path / "link", "new");
  CHECK(is_symlink(folder.path / "link"));
  CHECK(support::contents(target) == "new");
  CHECK(support::contents(folder.path / "same") == "old");
}
