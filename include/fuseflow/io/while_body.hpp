// The body of an imported While, without the work that need not be done in each step.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/io/import.hpp"
#include "fuseflow/plan/prune.hpp"

namespace fuseflow::detail {

/// In a loop that writes no variable, each `MatMul(TensorListGetItem(list, i), weights)` becomes an item of a
/// list of products, so that the weights are read once for all steps. That is so where the list was cut from
/// a tensor, and the loop changes neither it nor the weights.
class WhileBody {
 public:
  /// Adds the products to the current scope.
  WhileBody(Importer& importer, const Node& loop)
      : importer_(importer), loop_(loop), body_(importer.function(loop, "body")), changed_(body_) {
    if (body_.inputs.size() != loop.inputs.size() || body_.outputs.size() != loop.inputs.size()) return;
    for (const NodeDef& node : body_.nodes) nodes_[node.name] = &node;
    for (std::size_t i = 0; i < body_.inputs.size(); ++i) numbers_[body_.inputs[i]] = i;
    if (!only_reads_variables(body_) || !only_reads_variables(importer.function(loop, "cond"))) return;
    pass_over_identities();
    if (!importer.offers("BatchMatMulV2", DType::Float32)) return;
    for (std::size_t place = 0; place < body_.nodes.size(); ++place) try_to_hoist(place);
  }

  const proto::FunctionDef& function() const { return changed_; }

  /// The loop's values, and then what the changed body takes besides.
  std::vector<Port> arguments(std::vector<Port> values) const {
    values.insert(values.end(), products_.begin(), products_.end());
    return values;
  }

  /// Whether the body gives an argument back as it is, so that it need not be carried, and a constant stays
  /// one.
  bool is_invariant(std::size_t number) const {
    return number < lesser(body_.inputs.size(), body_.outputs.size()) &&
           result(number) == body_.inputs[number];
  }

  /// Whether a value starts as a scalar and only has a scalar added to it, so that a condition on it is a
  /// scalar too.
  bool is_counter(std::size_t number) const {
    if (nodes_.empty() || type_of(loop_.inputs[number]).shape.rank() != 0) return false;
    const NodeDef* const identity = identity_at(result(number));
    const NodeDef* const sum =
        maker_of(identity != nullptr ? identity->input[0] : result(number), "AddV2", 2);
    const NodeDef* const term =
        sum != nullptr && sum->input[0] == body_.inputs[number] ? maker_of(sum->input[1], "Const") : nullptr;
    const AttrValue* const value = term != nullptr ? term->attr.find("value") : nullptr;
    return value != nullptr && value->kind() == AttrValue::Kind::Tensor &&
           value->as_tensor().shape().rank() == 0;
  }

 private:
  /// Empty if the body does not give it.
  std::string_view result(std::size_t number) const {
    const auto found = changed_.results.find(body_.outputs[number]);
    return found != changed_.results.end() ? std::string_view(found->second) : "";
  }

  /// Null unless the input is the result of an Identity.
  const NodeDef* identity_at(std::string_view input) const {
    const NodeDef* const maker = maker_of(input, "Identity");
    return maker != nullptr && !maker->input.empty() && !maker->input[0].starts_with('^') ? maker : nullptr;
  }

  /// TensorFlow gives every result through an Identity, and has them all wait for the same nodes. It is
  /// enough if the first, which the loop carries, waits.
  void pass_over_identities() {
    if (body_.outputs.empty() || type_of(loop_.inputs[0]).dtype == DType::Resource) return;
    const NodeDef* const first = identity_at(result(0));
    for (std::size_t number = 1; first != nullptr && number < body_.outputs.size(); ++number) {
      const NodeDef* const own = identity_at(result(number));
      if (own != nullptr &&
          std::equal(own->input.begin() + 1, own->input.end(), first->input.begin() + 1, first->input.end()))
        changed_.results[body_.outputs[number]] = own->input[0];
    }
  }

  bool only_reads_variables(const proto::FunctionDef& function) const {
    std::map<std::string_view, DType> dtypes;
    for (std::size_t i = 0; i < lesser(function.inputs.size(), loop_.inputs.size()); ++i)
      dtypes[function.inputs[i]] = type_of(loop_.inputs[i]).dtype;
    return std::ranges::all_of(function.nodes, [&](const NodeDef& node) {
      return node.op == "ReadVariableOp" || (node.op != "VarHandleOp" && node.attr.find("f") == nullptr &&
                                             std::ranges::none_of(node.input, [&](const std::string& input) {
                                               return dtypes[input] == DType::Resource;
                                             }));
    });
  }

  /// Null unless the input is the first result of a node of this type, with so many inputs.
  const NodeDef* maker_of(std::string_view input, std::string_view type,
                          std::optional<std::size_t> inputs = {}) const {
    const auto found = nodes_.find(InputName(input).node);
    const bool fits = found != nodes_.end() && InputName(input).index == 0 && found->second->op == type &&
                      (!inputs || found->second->input.size() == inputs);
    return fits ? found->second : nullptr;
  }

  /// Null unless the input is an argument that never changes.
  const Port* invariant(const std::string& input) const {
    const auto found = numbers_.find(input);
    return found != numbers_.end() && is_invariant(found->second) ? &loop_.inputs[found->second] : nullptr;
  }

  static bool is_transposed(const NodeDef& product, const char* flag) {
    const AttrValue* value = product.attr.find(flag);
    return value != nullptr && (value->kind() != AttrValue::Kind::Boolean || value->as_bool());
  }

  static bool has_floats(const OutputType& type, int rank) {
    return type.dtype == DType::Float32 && type.shape.rank() == rank;
  }

  void try_to_hoist(std::size_t place) {
    const NodeDef& product = body_.nodes[place];
    if (product.op != "MatMul" || product.input.size() != 2 || is_transposed(product, "transpose_a") ||
        is_transposed(product, "transpose_b"))
      return;
    const NodeDef* const item = maker_of(product.input[0], "TensorListGetItem", 3);
    const NodeDef* const read = maker_of(product.input[1], "ReadVariableOp", 1);
    const Port* const list = item != nullptr ? invariant(item->input[0]) : nullptr;
    const Port* const weights = invariant(read != nullptr ? read->input[0] : product.input[1]);
    if (list == nullptr || weights == nullptr || list->node->type != "TensorListFromTensor" ||
        !has_kernel(*list->node))
      return;
    const Node* const variable = read != nullptr ? variable_behind(*weights) : nullptr;
    const Port steps = list->node->inputs[0];
    if (!has_floats(type_of(steps), 3) ||
        !has_floats(variable != nullptr ? variable->outputs[0] : type_of(*weights), 2))
      return;

    // As it would in the loop, the read follows all that the loop's inputs do.
    std::vector<GraphElement> starts;
    for (const Port input : loop_.inputs) starts.emplace_back(Handle{importer_.graph(), input});
    const ScopeGuard after = control_dependencies(starts);
    const std::vector<Port> made =
        importer_.inline_call(loop_, all_products(read != nullptr), {steps, *weights}).outputs;

    const std::string products = text(product.name, "/all"), any_shape = text(product.name, "/any_shape");
    changed_.inputs.insert(changed_.inputs.end(), {products, any_shape});
    changed_.nodes[place] = {product.name,
                             item->op,
                             {products, item->input[1], any_shape},
                             {},
                             {{"element_dtype", DType::Float32}}};
    products_.insert(products_.end(), made.begin(), made.end());
  }

  /// From the steps and the weights, it gives the list of their products and a shape that says nothing.
  static proto::FunctionDef all_products(bool reads) {
    const AttrValue floats = DType::Float32;
    return {
        .name = "all_products",
        .inputs = {"steps", "stored"},
        .outputs = {"list", "shape"},
        .output_dtypes = {DType::Variant, DType::Int32},
        .nodes =
            {{"weights",
              reads ? "ReadVariableOp" : "Identity",
              {"stored"},
              {},
              {{reads ? "dtype" : "T", floats}}},
             {"products", "BatchMatMulV2", {"steps", "weights"}},
             {"any_shape", "Const", {}, {}, {{"dtype", DType::Int32}, {"value", scalar_array(-1)}}},
             {"by_step", "TensorListFromTensor", {"products", "any_shape"}, {}, {{"element_dtype", floats}}}},
        .results = {{"list", "by_step"}, {"shape", "any_shape"}},
        .effects = {}};
  }

  Importer& importer_;
  const Node& loop_;
  const proto::FunctionDef& body_;
  proto::FunctionDef changed_;
  std::map<std::string_view, const NodeDef*> nodes_;
  std::map<std::string_view, std::size_t> numbers_;  ///< Of the body's arguments.
  std::vector<Port> products_;
};

}  // namespace fuseflow::detail
