// The ops that call a GraphDef's functions. They become the nodes that TensorFlow 1 would have built.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/io/while_body.hpp"
#include "fuseflow/ops/logic.hpp"
#include "fuseflow/tf/shape.hpp"

namespace fuseflow::detail {

struct CallingOp : ExpandedOp {
  static Importer& importer(const Parts<void>& parts) {
    if (parts.importer == nullptr) parts.refuse("only an imported node can call functions");
    return *static_cast<Importer*>(parts.importer);
  }

  static Importer::Results call(const Parts<void>& parts, std::string_view attr, Span<const Port> arguments,
                                Node* gate = nullptr) {
    return importer(parts).inline_call(parts.node(), importer(parts).function(parts.node(), attr), arguments,
                                       gate);
  }

  /// Checks that the results are the node's outputs. One of an unknown op learns its dtype.
  static void check_results(const Parts<void>& parts, const std::vector<Port>& results) {
    if (results.size() != parts.node().outputs.size())
      parts.refuse("expected ", parts.node().outputs.size(), " results of its function, but got ",
                   results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      DType& dtype = type_of(results[i]).dtype;
      if (dtype == DType{}) dtype = parts.result(i);
      if (dtype != parts.result(i))
        parts.refuse("expected result ", i, " of its function to be ", parts.result(i), ", but got ", dtype);
    }
  }

  /// Makes the current side call a function on all the node's inputs but the first. Its last result stands
  /// for the function's effects. Returns whether there are any.
  static bool end_with_call(const Parts<void>& parts, Conditional& conditional,
                            const proto::FunctionDef& function) {
    Importer::Results results =
        importer(parts).inline_call(parts.node(), function, parts.node().inputs.subspan(1));
    check_results(parts, results.outputs);
    results.outputs.push_back(conditional.done(results.effects));
    conditional.end(results.outputs);
    return !results.effects.empty();
  }

  static AnyTensor passed_on(const Parts<void>& parts, Port port) {
    return wire<IdentityOp>({AnyTensor(Handle{parts.graph(), port})});
  }

  static Handle condition(const Parts<void>& parts, Port port) {
    const AnyTensor value(Handle{parts.graph(), port});
    return handle_of(value.dtype() == DType::Boolean && value.shape().rank() == 0 ? value
                                                                                  : wire<ToBoolOp>({value}));
  }

  static constexpr bool has_gradient_of_parts = true;
};

enum class Callee : std::uint8_t { Stateless, Stateful, Direct };

template <Callee Kind>
struct FunctionCallOp : CallingOp {
  static constexpr std::string_view type = Kind == Callee::Stateful ? "StatefulPartitionedCall"
                                           : Kind == Callee::Direct ? "Call"
                                                                    : "PartitionedCall";
  static constexpr std::string_view signature =
      Kind == Callee::Direct ? "_Tin[] -> _Tout[]" : "Tin[] -> Tout[]";

  static void expand_any(Parts<void>& parts) {
    // The gate makes all of the function dead on a branch that is not taken. It leaves out placeholders,
    // which a run that feeds a tensor inside the function may not need.
    std::vector<GraphElement> arguments;
    for (const Port input : parts.node().inputs) {
      const bool is_always_live = input.node->is(OpKind::Input) && input.node->control_inputs.empty();
      if (!is_always_live) arguments.emplace_back(passed_on(parts, input));
    }
    const Importer::Results results =
        call(parts, Kind == Callee::Direct ? "" : "f", parts.node().inputs, node_of(group(arguments)));
    check_results(parts, results.outputs);
    for (const Port output : results.outputs) parts.yield(passed_on(parts, output));
    for (Node* effect : results.effects) parts.require_node(effect);
  }
};

template <bool Stateless>
struct IfOp : CallingOp {
  static constexpr std::string_view type = Stateless ? "StatelessIf" : "If";
  static constexpr std::string_view signature = "Tcond Tin[] -> Tout[]";

  static void expand_any(Parts<void>& parts) {
    Conditional conditional(condition(parts, parts.node().inputs[0]), {type, {}});
    bool has_effects = false;
    for (const bool side : {true, false}) {
      conditional.begin(side);
      has_effects |= end_with_call(
          parts, conditional, importer(parts).function(parts.node(), side ? "then_branch" : "else_branch"));
    }
    const std::size_t count = parts.node().outputs.size();
    for (std::size_t i = 0; i < count; ++i) parts.yield_port(conditional.merge(i).port);
    if (has_effects) parts.require_node(conditional.merge(count).port.node);
  }
};

/// An index that is out of range chooses the last branch.
template <bool Stateless>
struct CaseOp : CallingOp {
  static constexpr std::string_view type = Stateless ? "StatelessCase" : "Case";
  static constexpr std::string_view signature = "int32 Tin[] -> Tout[]";

  static void expand_any(Parts<void>& parts) {
    std::vector<std::string_view> names = FunctionLibrary::named_by(parts.attrs().find("branches"));
    if (names.empty()) parts.refuse("it needs at least one branch");
    if (names.size() == 1) names.resize(2, names[0]);
    bool has_effects = false;
    const std::vector<Port> results = choose(parts, names, 0, has_effects);
    for (std::size_t i = 0; i + 1 < results.size(); ++i) parts.yield_port(results[i]);
    if (has_effects) parts.require_node(results.back().node);
  }

  /// Chooses between the two halves of `names`, which start at branch number `first`, so that conditionals
  /// nest only as deep as the logarithm of their number. The last result stands for the branch's effects.
  // NOLINTNEXTLINE(misc-no-recursion)
  static std::vector<Port> choose(Parts<void>& parts, Span<const std::string_view> names, int first,
                                  bool& has_effects) {
    const int half = static_cast<int>(names.size() / 2);
    const auto index = typed<std::int32_t>(parts[0]);
    Conditional conditional(handle_of(logical_and(index >= 0, index < first + half)), {type, {}});
    for (const bool side : {true, false}) {
      conditional.begin(side);
      const auto own = side ? names.first(names.size() / 2) : names.subspan(names.size() / 2);
      if (own.size() > 1) {
        conditional.end(choose(parts, own, side ? first : first + half, has_effects));
      } else {
        has_effects |=
            end_with_call(parts, conditional, importer(parts).function_named(parts.node(), own[0]));
      }
    }
    std::vector<Port> results(parts.node().outputs.size() + 1);
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = conditional.merge(i).port;
    return results;
  }
};

template <bool Stateless>
struct WhileOp : CallingOp {
  static constexpr std::string_view type = Stateless ? "StatelessWhile" : "While";
  static constexpr std::string_view signature = "T[] -> T[]";

  static void expand_any(Parts<void>& parts) {
    std::vector<Port> values(parts.node().inputs.begin(), parts.node().inputs.end());
    const WhileBody step(importer(parts), parts.node());
    std::vector<std::size_t> carried;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (parts.result(i) != DType::Resource && !step.is_invariant(i)) carried.push_back(i);
    }
    const auto take = [&](const std::vector<Handle>& handles) {
      for (std::size_t i = 0; i < carried.size(); ++i) values[carried[i]] = handles[i].port;
    };
    const Port spare = port_of(constant(true));  // So that there is a variable even if none changes.

    WhileLoop loop(parts.graph(), {type, {}});
    for (const std::size_t i : carried)
      values[i] = loop.carry(values[i], step.is_counter(i) ? Dims{} : Dims::unknown()).port;
    if (carried.empty()) loop.carry(spare, {});
    const Importer::Results test = call(parts, "cond", values);
    if (test.outputs.size() != 1)
      parts.refuse("its condition must give one result, but gives ", test.outputs.size());
    take(loop.begin_body(condition(parts, test.outputs[0]).port));

    Importer::Results body =
        importer(parts).inline_call(parts.node(), step.function(), step.arguments(values));
    check_results(parts, body.outputs);
    body.effects.insert(body.effects.end(), test.effects.begin(), test.effects.end());
    std::vector<Port> next(carried.empty() ? 1 : 0, spare);
    for (const std::size_t i : carried) next.push_back(body.outputs[i]);
    const std::vector<Handle> last = loop.end(next, body.effects);
    take(last);

    // Even a value that never changes is ready only when the loop has ended.
    const ScopeGuard after = control_dependencies({AnyTensor(last[0])});
    for (const Port value : values) parts.yield(passed_on(parts, value));
    if (!body.effects.empty()) parts.require_node(last[0].port.node);
  }
};

}  // namespace fuseflow::detail

namespace fuseflow {

/// The ops that every import has besides its own: constants, placeholders, Identity, NoOp, If, Case, While
/// and calls.
inline OpSet basic_ops() {
  using namespace detail;
  OpSet ops;
  ops.add(plain_entry<const_def>);
  ops.add(plain_entry<placeholder_def>);
  ops.add(plain_entry<no_op_def>);
  EntriesOf<OpList<IdentityOp, PlaceholderWithDefaultOp, EnsureShapeOp, FunctionCallOp<Callee::Stateless>,
                   FunctionCallOp<Callee::Stateful>, IfOp<false>, IfOp<true>, CaseOp<false>, CaseOp<true>,
                   WhileOp<false>, WhileOp<true>>>::add(ops);
  return ops;
}

}  // namespace fuseflow
