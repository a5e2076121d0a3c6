// Optimizers. Each adds TensorFlow's Apply op for every variable, or its sparse form, and keeps its state in
// variables of the same names.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "fuseflow/grad/gradients.hpp"
#include "fuseflow/tf/state.hpp"
#include "fuseflow/train/sparse.hpp"

namespace fuseflow {
namespace train {

/// A number, or a scalar tensor of float32 or float64 such as a decaying rate.
class Hyperparameter {
 public:
  Hyperparameter(double number) : number_(number) {}
  Hyperparameter(const std::derived_from<AnyTensor> auto& tensor) : tensor_(tensor) {}

  /// In the default graph.
  template <class T>
  Tensor<T> as(std::string_view name) const {
    if (!tensor_) return constant<T>(number_, {.name = name});
    return tensor_->dtype() == DType::Float32 ? Tensor<T>(cast<T>(tensor_->as<float>()))
                                              : Tensor<T>(cast<T>(tensor_->as<double>()));
  }

 private:
  double number_ = 0;
  std::optional<AnyTensor> tensor_;
};

struct GradientAndVariable {
  std::optional<AnyTensor> gradient;  ///< Empty if the loss does not depend on the variable.
  AnyTensor variable;
};

struct ApplyOptions {
  std::string_view name = {};
  std::optional<AnyTensor> global_step = {};  ///< An integer variable that each step adds 1 to.
};

struct MinimizeOptions {
  std::string_view name = {};
  std::optional<AnyTensor> global_step = {};
  std::vector<AnyTensor> var_list = {};  ///< By default the trainable variables.
};

// Each `name` is that of the training op, and of the optimizer's variables.

struct GradientDescentOptions {
  std::string_view name = {};
  Hyperparameter learning_rate = 0.01;
};

struct MomentumOptions {
  std::string_view name = {};
  Hyperparameter learning_rate = 0.01;
  Hyperparameter momentum = 0.9;
  bool use_nesterov = false;
};

struct AdagradOptions {
  std::string_view name = {};
  Hyperparameter learning_rate = 0.01;
  double initial_accumulator_value = 0.1;
};

struct RMSPropOptions {
  std::string_view name = {};
  Hyperparameter learning_rate = 0.001;
  Hyperparameter decay = 0.9;
  Hyperparameter momentum = 0;
  Hyperparameter epsilon = 1e-10;
};

struct AdamOptions {
  std::string_view name = {};
  Hyperparameter learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  Hyperparameter epsilon = 1e-8;
};

}  // namespace train

namespace detail {

/// The variables that an optimizer has made, by name.
class OptimizerState {
 public:
  /// Makes it on first use, outside all scopes.
  template <class T>
  Variable<T> get(const std::string& name, const Dims& shape, double initial) {
    AnyTensor& made = variables_[{default_graph().get(), text(name, " ", dtype_of<T>)}];
    if (handle_of(made).graph == nullptr) {
      const ScopeGuard root = name_scope("");
      const ScopeGuard parts = variable_parts(default_graph(), name);
      const auto value = constant<T>(initial, {.name = "initial_value"});
      made = AnyTensor(add_variable(parts, shape.rank() == 0 ? AnyTensor(value) : fill(shape, value), false));
      in_order.push_back(made);
    }
    return Variable<T>(made);
  }

  std::vector<AnyTensor> in_order;

 private:
  std::map<std::pair<const GraphState*, std::string>, AnyTensor> variables_;
};

/// What a rule's op takes besides a variable and its gradient.
struct UpdateSettings {
  std::vector<double> slot_values = {};  ///< The initial value of each that a variable has.
  std::vector<AnyTensor> operands = {};
  AttrMap attrs = {};

  /// Variables to multiply by these factors after a step.
  std::vector<std::pair<AnyTensor, double>> powers = {};
};

template <class T>
UpdateSettings update_settings(const train::GradientDescentOptions& options, OptimizerState& /*state*/) {
  return {{}, {options.learning_rate.as<T>("learning_rate")}};
}

template <class T>
UpdateSettings update_settings(const train::MomentumOptions& options, OptimizerState& /*state*/) {
  return {{0},
          {options.learning_rate.as<T>("learning_rate"), options.momentum.as<T>("momentum")},
          {{"use_nesterov", options.use_nesterov}}};
}

template <class T>
UpdateSettings update_settings(const train::AdagradOptions& options, OptimizerState& /*state*/) {
  if (!(options.initial_accumulator_value > 0))
    fail(Code::InvalidArgument, "initial_accumulator_value must be positive");
  return {{options.initial_accumulator_value}, {options.learning_rate.as<T>("learning_rate")}};
}

template <class T>
UpdateSettings update_settings(const train::RMSPropOptions& options, OptimizerState& /*state*/) {
  return {{1, 0},
          {options.learning_rate.as<T>("learning_rate"), options.decay.as<T>("decay"),
           options.momentum.as<T>("momentum"), options.epsilon.as<T>("epsilon")}};
}

template <class T>
UpdateSettings update_settings(const train::AdamOptions& options, OptimizerState& state) {
  if (!(options.beta1 >= 0 && options.beta1 < 1 && options.beta2 >= 0 && options.beta2 < 1))
    fail(Code::InvalidArgument, "beta1 and beta2 must be at least 0, and below 1");
  const AnyTensor first = state.get<T>("beta1_power", {}, options.beta1);
  const AnyTensor second = state.get<T>("beta2_power", {}, options.beta2);
  return {{0, 0},
          {first, second, options.learning_rate.as<T>("learning_rate"),
           constant<T>(options.beta1, {.name = "beta1"}), constant<T>(options.beta2, {.name = "beta2"}),
           options.epsilon.as<T>("epsilon")},
          {},
          {{first, options.beta1}, {second, options.beta2}}};
}

template <class Rule, class Options>
class Optimizer {
 public:
  Optimizer() : Optimizer(Options{}) {}
  explicit Optimizer(const Options& options)
      : options_(options), name_(Naming{options.name, Rule::name}.chosen()) {}

  /// The gradient of `loss` for each of `var_list`, which by default is the trainable variables.
  template <Element... Others, std::derived_from<AnyTensor> Loss>
  std::vector<train::GradientAndVariable> compute_gradients(const Loss& loss,
                                                            std::vector<AnyTensor> var_list = {}) const {
    const GraphGuard in_graph = loss.graph().as_default();
    if (var_list.empty()) var_list = trainable_variables();
    if (var_list.empty()) fail(Code::InvalidArgument, "there are no variables to train");
    const std::vector<std::optional<AnyTensor>> all = gradients<Others...>(loss, var_list);
    std::vector<train::GradientAndVariable> pairs(all.size());
    for (std::size_t i = 0; i < all.size(); ++i) pairs[i] = {all[i], var_list[i]};
    return pairs;
  }

  /// An op that takes one step. It leaves out the variables that have no gradient, and throws if none has
  /// one.
  Operation apply_gradients(const std::vector<train::GradientAndVariable>& pairs,
                            const train::ApplyOptions& options = {}) {
    return apply<float, double>(pairs, options);
  }

  /// Both in turn. It compiles kernels for the dtype of `loss`; name those of any other variables.
  template <Element... Others, std::derived_from<AnyTensor> Loss>
  Operation minimize(const Loss& loss, const train::MinimizeOptions& options = {}) {
    const auto pairs = compute_gradients<Others...>(loss, options.var_list);
    if constexpr (Symbolic<Loss> && sizeof...(Others) == 0) {
      return apply<dtype_t<Loss>>(pairs, {options.name, options.global_step});
    } else {
      return apply<float, double>(pairs, {options.name, options.global_step});
    }
  }

  /// Those that it has made, which need initializing too.
  const std::vector<AnyTensor>& variables() const { return state_.in_order; }

 private:
  template <class... Ts>
  Operation apply(std::vector<train::GradientAndVariable> pairs, const train::ApplyOptions& options) {
    std::erase_if(pairs, [](const train::GradientAndVariable& pair) { return !pair.gradient; });
    if (pairs.empty()) fail(Code::InvalidArgument, "no variable has a gradient");
    const GraphGuard in_graph = pairs[0].variable.graph().as_default();
    const PartScope scope(default_graph(), {options.name, name_});
    for (const auto& [gradient, variable] : pairs) {
      if (((variable.dtype() != dtype_of<Ts>) && ...))
        fail(Code::InvalidArgument, "there is no kernel to update '", variable.name(), "', which is ",
             variable.dtype());
      if (!variable_node(variable).outputs[0].shape.is_fully_defined())
        fail(Code::InvalidArgument, "to train '", variable.name(), "', the graph must know its shape");
      if (gradient->dtype() != variable.dtype() || !gradient->shape().is_compatible_with(variable.shape()))
        fail(Code::InvalidArgument, "expected the gradient of '", variable.name(), "' to be ",
             variable.dtype(), " of shape ", variable.shape(), ", but got ", gradient->dtype(), " of shape ",
             gradient->shape());
    }
    // Only within one plan do all reads see the values from before the step.
    std::vector<GraphElement> gates;
    if (has_control_flow()) gates.emplace_back(all_computed(pairs));
    const ScopeGuard after_gradients = control_dependencies(gates);
    std::vector<GraphElement> writes;
    (update<Ts>(pairs, writes), ...);
    if (options.global_step) {
      const ScopeGuard last = control_dependencies(writes);
      const AnyTensor& step = *options.global_step;
      writes.emplace_back(step.dtype() == DType::Int32 ? AnyTensor(Variable<std::int32_t>(step).assign_add(1))
                                                       : Variable<std::int64_t>(step).assign_add(1));
    }
    return add_no_op(writes, scope.naming());
  }

  static bool has_control_flow() {
    const Lock lock(default_graph()->mutex);
    return std::any_of(default_graph()->nodes.rbegin(), default_graph()->nodes.rend(),
                       [](const Node* node) { return node->is(OpKind::Flow); });
  }

  /// One op for every update to wait for. It computes no sparse gradient in full.
  static Operation all_computed(const std::vector<train::GradientAndVariable>& pairs) {
    std::vector<GraphElement> parts;
    for (const auto& [gradient, variable] : pairs) {
      if (is_sparse(port_of(*gradient))) {
        parts.insert(parts.end(), {input_of(*gradient, 0), input_of(*gradient, 1)});
      } else {
        parts.emplace_back(*gradient);
      }
    }
    return add_no_op(parts, {{}, "gradients_done"});
  }

  /// `inputs` are those of the rule's Apply op. Adam has no sparse form, as it moves every row in each step.
  template <class T>
  static AnyTensor add_update(std::vector<AnyTensor> inputs, const AttrMap& attrs) {
    constexpr std::size_t at = Rule::variables + Rule::gradient;
    if constexpr (!std::is_same_v<Rule, AdamRule>) {
      if (is_sparse(port_of(inputs[at]))) {
        const SparseGradient<T> sparse(inputs[at]);
        if constexpr (std::is_same_v<Rule, GradientDescentRule>) {
          const Tensor<T> steps = sparse.values * shaped(inputs[1].as<T>(), {});
          return wire<ScatterOp<VariableKind::Reference, Combine::Sub>, T>(
              {inputs[0], sparse.indices, steps});
        } else {
          const AnyTensor distinct = sparse.distinct();
          inputs[at] = sparse.totals(distinct, distinct);
          inputs.insert(inputs.begin() + at + 1, distinct);
          return wire<ApplyTotalsOp<Rule>, T>(inputs, attrs);
        }
      }
    }
    return wire<ApplyOp<VariableKind::Reference, Rule>, T>(inputs, attrs);
  }

  template <class T>
  void update(const std::vector<train::GradientAndVariable>& pairs, std::vector<GraphElement>& writes) {
    std::optional<UpdateSettings> settings;
    for (const auto& [gradient, variable] : pairs) {
      if (variable.dtype() != dtype_of<T>) continue;
      const ScopeGuard anywhere = device("");
      const ScopeGuard beside_variable = device(variable.device());
      if (!settings) settings = update_settings<T>(options_, state_);
      const std::string name = variable.op().name();
      std::vector<AnyTensor> inputs{variable};
      for (const double initial : settings->slot_values)
        inputs.push_back(
            state_.get<T>(text(name, "/", name_, inputs.size() == 1 ? "" : "_1"), variable.shape(), initial));
      inputs.insert(inputs.end(), settings->operands.begin(), settings->operands.end());
      inputs.insert(inputs.begin() + Rule::variables + Rule::gradient, *gradient);
      const ScopeGuard own = name_scope("update_" + name);
      writes.emplace_back(add_update<T>(std::move(inputs), settings->attrs).op());
    }
    if (!settings) return;
    const ScopeGuard after_updates = control_dependencies(writes);
    for (const auto& [power, factor] : settings->powers)
      writes.emplace_back(Variable<T>(power).assign(Variable<T>(power) * factor));
  }

  Options options_;
  std::string name_;
  OptimizerState state_;
};

}  // namespace detail

namespace train {

using GradientDescentOptimizer = detail::Optimizer<detail::GradientDescentRule, GradientDescentOptions>;
using MomentumOptimizer = detail::Optimizer<detail::MomentumRule, MomentumOptions>;
using AdagradOptimizer = detail::Optimizer<detail::AdagradRule, AdagradOptions>;
using RMSPropOptimizer = detail::Optimizer<detail::RmsPropRule, RMSPropOptions>;
using AdamOptimizer = detail::Optimizer<detail::AdamRule, AdamOptions>;

}  // namespace train
}  // namespace fuseflow
