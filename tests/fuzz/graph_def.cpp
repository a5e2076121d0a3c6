// A GraphDef, through import, export, a run of each node and its gradient. The seeds are binary, or with
// FUSEFLOW_FUZZ_TEXT text, and mutants keep their form.
#include <fuseflow/fuseflow.hpp>
#include <fuseflow/io/dot.hpp>
#include <fuseflow/io/graph_def.hpp>

#include <chrono>
#include <cstring>
#include <limits>

#include "all_ops.hpp"
#include "fuzz/target.hpp"
#include "support/files.hpp"

namespace {

namespace ff = fuseflow;

constexpr ff::GraphDefLimits limits{.max_constant_bytes = 1 << 18, .max_nodes = 1 << 13};

const ff::OpSet& all_ops() {
  static const ff::OpSet ops = runner::all_ops();
  return ops;
}

ff::GraphDefFormat format() {
  return std::getenv("FUSEFLOW_FUZZ_TEXT") != nullptr ? ff::GraphDefFormat::Text : ff::GraphDefFormat::Binary;
}

/// Makes well-formed graphs with values at the edges of what ops take.
class Mutator {
 public:
  explicit Mutator(std::mt19937& random) : random_(random) {}

  void change(ff::GraphDef& def) {
    static const std::vector<ff::OpSummary> types = (ff::basic_ops() + all_ops()).summary();
    ff::NodeDef& node = pick(def.node);
    const auto choice = random_() % 16;
    if (choice == 0) node.op = pick(types).type;
    if (choice == 1) node.input.push_back((random_() % 2 == 0 ? "^" : "") + pick(def.node).name);
    if (choice == 2 && !node.input.empty()) pick(node.input) = pick(def.node).name;
    if (choice == 3 && !node.input.empty()) node.input.pop_back();
    if (choice == 4) retype(def, random_() % 2 == 0 ? ff::DType::Int32 : ff::DType::Float32);
    if (choice < 5 || node.attr.empty()) return;
    const bool takes_value = node.op == "Const" && node.attr.find("value") != nullptr;
    const std::string name = takes_value ? "value" : pick(node.attr).name;
    node.attr.set(name, changed(*node.attr.find(name)));
  }

 private:
  template <class Items>
  std::ranges::range_reference_t<Items&> pick(Items& items) {
    return *(std::begin(items) + static_cast<int>(random_() % std::size(items)));
  }

  /// Gives all of one dtype another, so that the graph still fits together.
  void retype(ff::GraphDef& def, ff::DType from) {
    const auto to = from == ff::DType::Int32 ? ff::DType::Int64 : static_cast<ff::DType>(1 + random_() % 23);
    for (ff::NodeDef& node : def.node) {
      for (const auto& [name, value] : ff::AttrMap(node.attr)) {
        if (value.kind() == ff::AttrValue::Kind::Type && value.as_dtype() == from) node.attr.set(name, to);
        if (value.kind() != ff::AttrValue::Kind::Tensor || value.as_tensor().dtype() != from) continue;
        ff::AnyArray made(to, value.as_tensor().shape());
        if (from == ff::DType::Int32)
          std::copy_n(value.as_tensor().as<int>().data(), made.size(), made.as<std::int64_t>().data());
        node.attr.set(name, made);
      }
    }
  }

  std::int64_t number() {
    const auto small = static_cast<std::int64_t>(random_() % 9) - 2;
    if (random_() % 3 != 0) return small;
    constexpr int bits[] = {7, 15, 16, 20, 30, 31, 32, 62, 63};
    const std::uint64_t large = (std::uint64_t{1} << pick(bits)) - random_() % 2;
    return static_cast<std::int64_t>(random_() % 3 == 0 ? -large : large);
  }

  double real() {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    constexpr double edges[] = {infinity, -infinity, std::numeric_limits<double>::quiet_NaN(),
                                1e-40,    3e38,      .5};
    return random_() % 2 == 0 ? pick(edges) : static_cast<double>(number());
  }

  ff::Dims changed(const ff::Dims& shape) {
    ff::Dims made = {};
    const int rank = std::clamp(shape.rank() + static_cast<int>(random_() % 8 + 2) / 4 - 1, 0, ff::max_rank);
    for (int axis = 0; axis < rank; ++axis) {
      const bool stays = axis < shape.rank() && random_() % 3 != 0;
      made.push_back(stays ? shape[axis] : std::max<std::int64_t>(number(), 0));
    }
    return made;
  }

  ff::AnyArray changed(ff::AnyArray array) {
    if (array.size() == 0 || random_() % 2 == 0) {
      const ff::Dims shape = changed(array.shape());
      if (shape.num_elements() < 0 || shape.num_elements() > 256) return array;
      ff::AnyArray resized(array.dtype(), shape);
      const auto kept =
          static_cast<std::size_t>(std::min(array.size(), resized.size()) * dtype_size(array.dtype()));
      if (array.dtype() != ff::DType::String) std::memcpy(resized.data(), array.data(), kept);
      return resized;
    }
    ff::detail::visit_dtype(array.dtype(), [&]<class T>(std::type_identity<T>) {
      T& element = array.as<T>().data()[random_() % static_cast<std::size_t>(array.size())];
      if constexpr (std::is_integral_v<T>) element = static_cast<T>(number());
      if constexpr (std::is_floating_point_v<T>) element = static_cast<T>(real());
    });
    return array;
  }

  ff::AttrValue changed(const ff::AttrValue& value) {
    using enum ff::AttrValue::Kind;
    if (value.kind() == Boolean) return !value.as_bool();
    if (value.kind() == Integer) return number();
    if (value.kind() == Real) return real();
    if (value.kind() == Type) return static_cast<ff::DType>(1 + random_() % 23);
    if (value.kind() == Shape) return random_() % 4 == 0 ? ff::Dims::unknown() : changed(value.as_shape());
    if (value.kind() == Tensor) return changed(value.as_tensor());
    if (value.kind() != List || value.as_list().empty()) return value;
    std::vector<ff::AttrValue> items = value.as_list();
    ff::AttrValue& item = pick(items);
    item = changed(item);
    if (random_() % 8 == 0) items.resize(random_() % (items.size() + 2), ff::AttrValue(item));
    return ff::AttrValue::list(items);
  }

  std::mt19937& random_;
};

/// Runs the first few nodes whose results nothing uses.
void run(const ff::Graph& graph, bool optimize) {
  ff::Session session(graph, {.optimize = optimize,
                              .allow_soft_placement = true,
                              .timeout = std::chrono::milliseconds(20),
                              .memory_limit = 1 << 18});
  int left = 12;
  for (const ff::Operation& op : graph.get_operations()) {
    const std::vector<ff::AnyTensor> outputs = op.outputs();
    const bool is_end =
        std::ranges::all_of(outputs, [](const auto& each) { return each.consumers().empty(); });
    if (op.type() == "Const" || op.type().starts_with("Print") || !is_end || left-- <= 0) continue;
    fuzz::succeeds([&] {
      session.run(op);
      const std::vector<ff::AnyArray> values = session.run(outputs);
      for (std::size_t i = 0; i < values.size(); ++i)
        fuzz::expect(values[i].dtype() == outputs[i].dtype(), "a result has its tensor's dtype");
    });
  }
}

void differentiate(const ff::Graph& graph) {
  std::vector<ff::AnyTensor> sources, results;
  for (const ff::Operation& op : graph.get_operations()) {
    for (const ff::AnyTensor& output : op.outputs()) {
      if (output.dtype() == ff::DType::Float32) (op.type() == "Const" ? sources : results).push_back(output);
    }
  }
  if (!results.empty()) ff::gradients<float>(results.back(), sources, {.ops = &all_ops()});
}

}  // namespace

std::vector<std::string> fuzz::seeds() {
  std::vector<std::string> files;
  for (auto [name, def] : support::read_cases()) {
    std::erase_if(def.node, [](const ff::NodeDef& node) { return node.attr.find("_of") != nullptr; });
    if (const std::string plain = ff::serialize_graph_def({def.node});
        plain.find("\n\1f\x12") == plain.npos && plain.find("_branch") == plain.npos &&
        plain.find("body") == plain.npos)
      def.library.clear();  // No node calls a function.
    files.push_back(ff::serialize_graph_def(def, format()));
  }
  return files;
}

void fuzz::consume(std::string_view input) {
  const ff::GraphDef def = ff::parse_graph_def(input, limits);
  const std::string binary = ff::serialize_graph_def(def);
  expect(succeeds([&] { ff::parse_graph_def(binary); }), "what is written reads back");
  const ff::Graph graph;
  ff::import_graph_def(graph, def, all_ops(), {.limits = limits});
  succeeds([&] { ff::serialize_graph_def(ff::as_graph_def(graph), format()); });
  ff::to_dot(graph);
  if (input.size() % 4 == 0) succeeds([&] { differentiate(graph); });
  run(graph, input.size() % 3 != 0);
}

bool fuzz::mutate(std::string& input, std::mt19937& random) {
  // Text has no lengths to break, so chance does better with it.
  const unsigned by_chance = format() == ff::GraphDefFormat::Text ? 3 : 1;
  if (random() % 4 < by_chance) return false;
  return succeeds([&] {
    ff::GraphDef def = ff::parse_graph_def(input, limits);
    for (auto count = 1 + random() % 3; count > 0 && !def.node.empty(); --count) Mutator(random).change(def);
    input = ff::serialize_graph_def(def, format());
  });
}
