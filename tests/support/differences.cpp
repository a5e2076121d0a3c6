#include "support/differences.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <random>
#include <regex>
#include <set>
#include <string>
#include <vector>

namespace ff = fuseflow;

namespace {

using Numbers = std::vector<double>;

bool is_real(const ff::AnyTensor& x) {
  return x.dtype() == ff::DType::Float32 || x.dtype() == ff::DType::Float64;
}

/// Differences of 16-bit reals are mostly rounding.
bool is_complex_or_coarse(const ff::AnyTensor& x) {
  return ff::dtype_name(x.dtype()).starts_with("complex") || ff::dtype_name(x.dtype()).ends_with("float16");
}

Numbers numbers_of(const ff::AnyArray& array) {
  if (array.dtype() == ff::DType::Float64) return support::flat<double>(array);
  const std::vector<float> narrow = support::flat<float>(array);
  return {narrow.begin(), narrow.end()};
}

ff::AnyArray array_of(const Numbers& numbers, ff::DType dtype, const ff::Dims& shape) {
  ff::AnyArray array(dtype, shape);
  if (dtype == ff::DType::Float64) std::ranges::copy(numbers, array.as<double>().data());
  if (dtype == ff::DType::Float32) std::ranges::copy(numbers, array.as<float>().data());
  return array;
}

ff::AttrValue widened(const ff::AttrValue& value) {
  using enum ff::AttrValue::Kind;
  if (value.kind() == Type && value.as_dtype() == ff::DType::Float32) return ff::DType::Float64;
  if (value.kind() != Tensor || value.as_tensor().dtype() != ff::DType::Float32) return value;
  return array_of(numbers_of(value.as_tensor()), ff::DType::Float64, value.as_tensor().shape());
}

/// In doubles if its ops have them and its functions take no lists of floats, and with its inputs' shapes if
/// `knows_shapes`.
ff::Graph imported(ff::GraphDef def, bool knows_shapes) {
  for (std::size_t i = 0; knows_shapes && i < def.node.size(); ++i) {
    if (def.node[i].op != "PlaceholderWithDefault") continue;
    def.node[i].attr.set("shape", def.node[i - 1].attr.find("value")->as_tensor().shape());
  }
  const auto has = [&](const char* op) {
    return std::ranges::find(def.node, op, &ff::NodeDef::op) != def.node.end();
  };
  const bool has_lists_in_functions = has("TensorListFromTensor") && (has("While") || has("StatelessWhile"));
  ff::GraphDef wide = def;
  for (ff::NodeDef& node : wide.node) {
    for (const auto& [name, value] : ff::AttrMap(node.attr)) node.attr.set(name, widened(value));
  }
  try {
    const ff::Graph graph;
    ff::import_graph_def(graph, wide, support::all_ops());
    if (ff::missing_kernels(graph).empty() && !has_lists_in_functions) return graph;
  } catch (const ff::Error& error) {
    REQUIRE(error.code() == ff::Code::InvalidArgument);
  }
  const ff::Graph graph;
  ff::import_graph_def(graph, def, support::all_ops());
  return graph;
}

/// One case, at a point near the recorded one, so that it is on no tie or kink.
class Trial {
 public:
  Trial(const ff::Graph& graph, const ff::AnyTensor& x, const std::vector<std::string>& steps)
      : session_(graph), steps_(steps), x_(x), point_(session_.run(x)) {
    for (const ff::Operation& op : graph.get_operations()) {
      is_symmetric_ |= op.type() == "Cholesky";
      for (const ff::AnyTensor& output : op.outputs()) is_rough_ |= output.dtype() == ff::DType::Float32;
    }
    Numbers near = numbers_of(point_);
    for (double& value : near) value += std::uniform_real_distribution(0.01, 0.05)(random_);
    point_ = array_of(near, x.dtype(), point_.shape());
  }

  /// Checks the gradient of a weighted sum of `ys`, and returns it.
  std::optional<ff::AnyTensor> check(const std::vector<ff::AnyTensor>& ys) {
    ff::GradientOptions options{.ops = &support::all_ops()};
    Numbers weights;
    for (const ff::AnyArray& y : run(ys, point_)) {
      Numbers own(y.size());
      for (double& weight : own) weight = std::uniform_real_distribution<float>(0.5, 1.5)(random_);
      weights.insert(weights.end(), own.begin(), own.end());
      options.grad_ys.push_back(ff::constant(array_of(own, y.dtype(), y.shape())));
    }
    const std::optional<ff::AnyTensor> gradient =
        ff::gradients<float, double>(ys, std::vector{x_}, options)[0];
    Numbers got(point_.size());
    if (gradient) {
      const ff::AnyArray value = run({*gradient}, point_)[0];
      REQUIRE(value.shape() == point_.shape());
      got = numbers_of(value);
    }
    const Numbers wanted = slopes(ys, weights);
    for (std::size_t i = 0; i < got.size(); ++i) {
      if (!std::isfinite(wanted[i]) || (!gradient && !must_connect)) continue;
      CAPTURE(i);
      CHECK(got[i] == doctest::Approx(wanted[i]).epsilon(is_rough_ ? 2e-2 : 2e-5));
      ++compared;
    }
    return gradient;
  }

  bool must_connect = true;
  int compared = 0;

 private:
  /// The steps come first each time, as a run may change variables.
  std::vector<ff::AnyArray> run(const std::vector<ff::AnyTensor>& ys, const ff::AnyArray& point) {
    for (const std::string& step : steps_) session_.run(step);
    return session_.run(ys, {{x_, point}});
  }

  Numbers results(const std::vector<ff::AnyTensor>& ys, std::size_t element, double shift) {
    Numbers moved = numbers_of(point_);
    moved[element] += shift;
    Numbers all;
    for (const ff::AnyArray& y : run(ys, array_of(moved, x_.dtype(), point_.shape()))) {
      for (const double value : numbers_of(y)) all.push_back(value);
    }
    return all;
  }

  /// NaN for an element that is huge, or whose results are not all finite.
  Numbers slopes(const std::vector<ff::AnyTensor>& ys, const Numbers& weights) {
    const double step = is_rough_ ? 4e-3 : 1e-6;
    Numbers all(point_.size());
    for (std::size_t i = 0; i < all.size(); ++i) {
      const Numbers above = results(ys, i, step);
      const Numbers below = results(ys, i, -step);
      for (std::size_t k = 0; k < weights.size(); ++k) {
        if (std::isfinite(above[k]) || !is_elementwise(weights, i, k))
          all[i] += weights[k] * (above[k] - below[k]) / (2 * step);
      }
      if (!(std::abs(numbers_of(point_)[i]) < 1e3)) all[i] = NAN;
    }
    // Cholesky reads one triangle, but as in TensorFlow its gradient is for a symmetric matrix.
    const std::size_t side = is_symmetric_ && !all.empty() ? point_.shape()[point_.shape().rank() - 1] : 0;
    for (std::size_t i = 0; side > 0 && i < all.size(); ++i) {
      const std::size_t mirrored = i - i % (side * side) + i % side * side + i / side % side;
      if (mirrored > i) all[i] = all[mirrored] = (all[i] + all[mirrored]) / 2;
    }
    return all;
  }

  /// Whether result `k` is another element's than `i`'s, supposing that each has its own.
  bool is_elementwise(const Numbers& weights, std::size_t i, std::size_t k) const {
    return std::ssize(weights) == point_.size() && i != k;
  }

  ff::Session session_;
  std::vector<std::string> steps_;
  ff::AnyTensor x_;
  ff::AnyArray point_;
  bool is_symmetric_ = false;
  bool is_rough_ = false;
  std::mt19937 random_{1};
};

void check_graph(const ff::GraphDef& def, bool knows_shapes, int order, support::Derivatives& found) {
  const auto expects_error = [](const ff::NodeDef& node) {
    return node.op == "NoOp" && node.attr.find("_of");
  };
  if (std::ranges::any_of(def.node, expects_error)) return;
  const ff::Graph graph = imported(def, knows_shapes);
  const auto in_graph = graph.as_default();
  std::vector<ff::AnyTensor> xs, ys;
  std::vector<std::string> steps;
  bool must_connect = true;
  for (const ff::NodeDef& node : def.node) {
    if (const ff::AttrValue* of = node.attr.find("_of")) {
      const ff::AnyTensor y = graph.get_tensor_by_name(of->as_string());
      const bool is_statistic = y.op().type().starts_with("FusedBatchNorm") && !y.name().ends_with(":0") &&
                                !y.op().type().starts_with("FusedBatchNormGrad");
      if (is_real(y) && !is_statistic) ys.push_back(y);
    }
    if (const ff::AttrValue* names = node.attr.find("_steps")) {
      for (const ff::AttrValue& step : names->as_list()) steps.emplace_back(step.as_string());
    }
    const std::vector<ff::AnyTensor> outputs = graph.get_operation_by_name(node.name).outputs();
    if (std::ranges::any_of(outputs, is_complex_or_coarse)) return;
    if (node.op == "PlaceholderWithDefault" && is_real(outputs[0])) xs.push_back(outputs[0]);
    must_connect &= node.op == "Const" || node.op == "PlaceholderWithDefault" ||
                    support::differentiable().contains(node.op);
  }
  for (std::size_t i = 0; i < xs.size() && !ys.empty(); ++i) {
    INFO(xs[i].name());
    bool has_first = false;
    try {
      Trial trial(graph, xs[i], steps);
      trial.must_connect = must_connect;
      const std::optional<ff::AnyTensor> gradient = trial.check(ys);
      found.compared |= trial.compared > 0;
      has_first = true;
      if (gradient && !def.library.empty() && steps.empty()) support::run_everywhere({*gradient});
      INFO("second derivative");
      if (gradient && order > 1) trial.check({*gradient});
    } catch (const ff::Error& error) {
      const bool is_refusal = error.code() == ff::Code::Unimplemented &&
                              support::occurrences(error.what(), "has no gradient") > 0;
      CHECK_MESSAGE(is_refusal, std::string(error.what()));
      (has_first ? found.refuses_second : found.refuses_first) = true;
    }
  }
}

}  // namespace

namespace support {

const std::set<std::string>& differentiable() {
  static const std::set<std::string> types = [] {
    std::set<std::string> all;
    for (const ff::OpSummary& op : (ff::basic_ops() + support::all_ops()).summary()) {
      if (op.has_gradient) all.emplace(op.type);
    }
    return all;
  }();
  return types;
}

Derivatives check_derivatives(const std::string& name, const ff::GraphDef& def, int order) {
  // TensorFlow's gradient is not the derivative if indices repeat, or if a row's labels do not add up to 1.
  static const std::set<std::string> by_convention{"array DynamicStitch.1", "array TensorScatterUpdate.1",
                                                   "nn SoftmaxCrossEntropyWithLogits.1",
                                                   "nn SoftmaxCrossEntropyWithLogits.2"};
  static const std::regex swept_dtype(R"(\.float\d+)");
  Derivatives found;
  if (by_convention.contains(std::regex_replace(name, swept_dtype, ""))) return found;
  // The gradient of a staircase passes straight through it: images_test.cpp checks those.
  if (name.find("FakeQuant") != name.npos) return found;
  for (const bool knows_shapes : {false, true}) {
    INFO(name, std::string(knows_shapes ? " with shapes" : ""));
    check_graph(def, knows_shapes, order, found);
  }
  return found;
}

}  // namespace support
