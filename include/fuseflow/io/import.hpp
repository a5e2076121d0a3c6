// Adds the nodes of a GraphDef to a graph. A call, an If, a Case or a While gets its functions' nodes as
// hidden parts.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/graph/scopes.hpp"
#include "fuseflow/io/functions.hpp"
#include "fuseflow/io/wiring_order.hpp"
#include "fuseflow/tf/control.hpp"

namespace fuseflow::detail {

class Importer {
 public:
  using Given = std::map<std::pair<std::string_view, int>, Port>;

  /// What a function gives: its outputs, and the nodes that must run.
  struct Results {
    std::vector<Port> outputs;
    std::vector<Node*> effects;
  };

  Importer(const std::shared_ptr<GraphState>& graph, const OpSet& ops, const GraphDef& def,
           const FunctionLibrary& library, const GraphDefLimits& limits)
      : graph_(graph),
        ops_(ops),
        def_(def),
        library_(library),
        limit_(limits.max_nodes),
        first_(graph->nodes.size()) {}

  /// `replaced` has the tensors to use in place of some of the GraphDef's.
  void run(std::string_view prefix, const Given& replaced) {
    const std::string functions = library_.additions_to(graph_->library, def_.library);
    Body body(def_.node, std::string(prefix), replaced);
    for (const auto& [name, port] : replaced) {
      if (body.order.place_of(name.first) == def_.node.size())
        fail(Code::InvalidArgument, "input_map names '", name.first, "', but no node is named so");
    }
    add_all(body);
    for (std::size_t id = first_; id < graph_->nodes.size(); ++id) guess_dtypes(*graph_->nodes[id]);
    for (const Pattern* pattern : ops_.patterns()) offer_patterns(*graph_, {pattern, 1});
    graph_->library += functions;
    graph_->producer = greater_of(graph_->producer, def_.producer);
  }

  const std::shared_ptr<GraphState>& graph() const { return graph_; }
  bool offers(std::string_view type, DType dtype) const { return ops_.find(type, dtype) != nullptr; }

  const proto::FunctionDef& function(const Node& caller, std::string_view attr) const {
    if (attr.empty()) return function_named(caller, caller.type);
    const auto names = FunctionLibrary::named_by(&required_attr(caller, attr, AttrValue::Kind::Opaque));
    return function_named(caller, names.size() == 1 ? names[0] : "");
  }

  const proto::FunctionDef& function_named(const Node& caller, std::string_view name) const {
    if (!library_.has(name)) fail(Code::NotFound, caller, ": the library has no function named '", name, "'");
    return library_.at(name);
  }

  /// Adds a function's nodes to the current scope. Those that have no inputs wait for `gate`, if there is
  /// one.
  Results inline_call(const Node& caller, const proto::FunctionDef& function, Span<const Port> arguments,
                      Node* gate = nullptr) {
    if (arguments.size() != function.inputs.size()) {
      fail(Code::InvalidArgument, caller, ": '", function.name, "' takes ", function.inputs.size(),
           " arguments, but got ", arguments.size());
    }
    if (++depth_ > max_nesting)
      fail(Code::InvalidArgument, caller, ": function calls may nest at most ", max_nesting, " deep");
    Scope scope = inner_scope(graph_);
    scope.whole = nullptr;
    const ScopeGuard own_names(std::move(scope));
    Given given;
    for (std::size_t i = 0; i < arguments.size(); ++i)
      given[{function.inputs[i], 0}] = given[{function.inputs[i], Port::no_output}] = arguments[i];
    Body body(
        function.nodes,
        text(caller.name.substr(caller.name.size() - lesser<std::size_t>(caller.name.size(), 200)), "/"),
        given, gate);
    for (const auto& [name, result] : function.results) body.order.note_use(result);
    add_all(body);

    Results results;
    for (const std::string& output : function.outputs) {
      const auto found = function.results.find(output);
      if (found == function.results.end())
        fail(Code::InvalidArgument, caller, ": '", function.name, "' does not give its output '", output,
             "'");
      results.outputs.push_back(find(body, found->second, caller.name));
    }
    for (const std::string& effect : function.effects)
      results.effects.push_back(find(body, text("^", effect), caller.name).node);
    for (Node* node : body.added) {
      if (node->parts.size() > node->outputs.size()) results.effects.push_back(node);
    }
    --depth_;
    return results;
  }

  /// The op of a node whose type is a function's name.
  Implementation direct_call;

 private:
  /// The nodes of the GraphDef, or of one call.
  struct Body {
    Body(const std::vector<NodeDef>& defs, std::string name_prefix, const Given& outside,
         Node* first = nullptr)
        : nodes(defs),
          prefix(std::move(name_prefix)),
          given(outside),
          gate(first),
          added(defs.size()),
          order(defs, [&](std::string_view input) {
            return given.contains({InputName(input).node, InputName(input).index});
          }) {}

    const std::vector<NodeDef>& nodes;
    std::string prefix;
    const Given& given;
    Node* gate;
    std::vector<Node*> added;
    WiringOrder order;
  };

  Port find(const Body& body, std::string_view input, std::string_view user) const {
    const InputName name(input);
    if (const auto found = body.given.find({name.node, name.index});
        found != body.given.end() && name.output.empty()) {
      return name.index == Port::no_output ? Port{found->second.node, Port::no_output} : found->second;
    }
    const std::size_t place = body.order.place_of(name.node);
    if (place == body.nodes.size())
      fail(Code::InvalidArgument, "node '", user, "' needs '", input, "', but no node is named so");
    Node* node = body.added[place];
    const std::optional<int> index = name.output.empty() ? name.index : number_of(name, body, place);
    if (!index || *index >= std::ssize(node->outputs))
      fail(Code::InvalidArgument, "node '", user, "' needs '", input, "', but ", *node,
           " has no such output");
    return {node, *index};
  }

  /// The number of an output that a function's node asks for by name, if there is such a one.
  std::optional<int> number_of(const InputName& name, const Body& body, std::size_t place) const {
    const Node& node = *body.added[place];
    const NamedOutputs& used = body.order.named_outputs[place];
    if (node.lacks_order) return used.at({name.output, name.index});
    if (const std::string& op = body.nodes[place].op; library_.has(op)) {
      const std::vector<std::string>& outputs = library_.at(op).outputs;
      const auto found = std::ranges::find(outputs, name.output);
      return name.index == 0 ? std::optional(static_cast<int>(found - outputs.begin())) : std::nullopt;
    }
    std::string_view words =
        node.implementation.def != nullptr ? output_words(node.implementation.def->signature) : "";
    // A signature does not name an only output or list, so any one name may be its.
    if (words.find(' ') == words.npos) return share_one_name(used) ? std::optional(name.index) : std::nullopt;
    for (int first = 0; !words.empty();) {
      const DTypeSlot slot(take_word(words));
      const auto length = static_cast<int>(declared_length(node, slot));
      if (length < 0) break;
      if (slot.name == name.output && name.index < length) return first + name.index;
      first += length;
    }
    return std::nullopt;
  }

  static bool share_one_name(const NamedOutputs& used) {
    return used.begin()->first.first == used.rbegin()->first.first;
  }

  /// Only an op's definition says in what order its named outputs come. Without one, their numbers follow
  /// only if the node lists a shape for each output, and one name accounts for them all.
  static bool has_known_order(const Node& node, const NamedOutputs& used) {
    if (used.empty() || node.implementation.def != nullptr || node.type == const_def.type) return true;
    const AttrValue* shapes = node.attrs.find("_output_shapes");
    return share_one_name(used) && shapes != nullptr && shapes->kind() == AttrValue::Kind::List &&
           std::ssize(shapes->as_list()) == used.rbegin()->first.second + 1;
  }

  /// An op that the op set lacks learns its outputs' dtypes from their users. This is for those that have
  /// none.
  static void guess_dtypes(Node& node) {
    for (OutputType& output : node.outputs) {
      for (const char* name : {"out_type", "dtype", "T"}) {
        const AttrValue* value = output.dtype == DType{} ? node.attrs.find(name) : nullptr;
        if (value != nullptr && value->kind() == AttrValue::Kind::Type) output.dtype = value->as_dtype();
      }
      if (output.dtype == DType{}) output.dtype = DType::Float32;
    }
  }

  void add_all(Body& body) {
    std::set<std::string_view> reshaped;  // The variables that a write may give another shape.
    for (const NodeDef& def : body.nodes) {
      const AttrValue* validates =
          def.op == "Assign" && !def.input.empty() ? def.attr.find("validate_shape") : nullptr;
      if (validates != nullptr && validates->kind() == AttrValue::Kind::Boolean && !validates->as_bool())
        reshaped.insert(InputName(def.input[0]).node);
    }
    for (const std::size_t place : body.order.order) {
      Node& node = *(body.added[place] = add(body, place));
      node.lacks_order = !has_known_order(node, body.order.named_outputs[place]);
      if (node.is(OpKind::Variable) && reshaped.contains(body.nodes[place].name))
        node.outputs[0].shape = Dims::unknown();
      outputs_ += node.outputs.size();
      if (std::cmp_greater(graph_->nodes.size() - first_ + outputs_, limit_)) {
        fail(Code::ResourceExhausted, "the graph has more nodes and outputs than the limit of ", limit_);
      }
    }
    for (std::size_t place = 0; place < body.nodes.size(); ++place)
      close_loops(body, body.nodes[place], *body.added[place]);
  }

  void close_loops(const Body& body, const NodeDef& def, Node& merge) {
    for (std::size_t i = 0; i < merge.inputs.size(); ++i) {
      if (!body.order.goes_back(def, InputName(def.input[i]))) continue;
      const Port next = find(body, def.input[i], def.name);
      if (type_of(next).dtype != type_of(merge.inputs[i]).dtype && merge.implementation.def != nullptr) {
        fail(Code::InvalidArgument, merge, ": expected input '", next, "' to be ",
             type_of(merge.inputs[i]).dtype, ", but got ", type_of(next).dtype);
      }
      graph_->close_loop(merge, i, next);
    }
  }

  Node* add(const Body& body, std::size_t place) {
    const NodeDef& def = body.nodes[place];
    const bool is_hidden = current_scope(*graph_).hidden;
    std::vector<Port> inputs;
    std::vector<Node*> controls;
    Port forward;
    for (const std::string& input : def.input) {
      const Port port = body.order.goes_back(def, InputName(input)) ? Port{} : find(body, input, def.name);
      if (port.index != Port::no_output && !controls.empty())
        fail(Code::InvalidArgument, "node '", def.name, "' has an input after a control input");
      port.index == Port::no_output ? controls.push_back(port.node) : inputs.push_back(port);
      if (port.node != nullptr && port.index != Port::no_output) forward = port;
    }
    bool loops = false;
    for (Port& input : inputs) {
      if (input.node != nullptr) continue;
      if (forward.node == nullptr)
        fail(Code::InvalidArgument, "the graph has a cycle: nothing enters the loop of node '", def.name,
             "'");
      input = forward;
      loops = true;
    }
    if (inputs.empty() && body.gate != nullptr) controls.push_back(body.gate);

    check_name(def.op, true);
    if (def.name.empty()) fail(Code::InvalidArgument, "a node of type ", def.op, " has no name");
    const std::string name = text(body.prefix, def.name, is_hidden ? "" : "/");
    const std::vector<DType> dtypes(static_cast<std::size_t>(greater_of(body.order.outputs_used[place], 1)));
    const bool is_call = library_.has(def.op);
    Node* node = add_wired(graph_, {{name, {}},
                                    def.op,
                                    inputs,
                                    attrs_of(body, def, is_call),
                                    is_call ? direct_call : Implementation{},
                                    is_call ? nullptr : &ops_,
                                    dtypes,
                                    controls,
                                    current_scope(*graph_).branch == nullptr,
                                    this});
    if (!is_hidden && !def.device.empty()) {
      const std::string_view device = keep(graph_->arena, def.device);
      for (int id = node->id - node->part_count; id <= node->id; ++id) graph_->nodes[id]->device = device;
    }
    if (loops) node->outputs[0].shape = Dims::unknown();
    if (!is_hidden && controls.empty() && !inputs.empty()) adopt_role(*node, *inputs[0].node);
    return node;
  }

  /// TensorFlow names a variable's read and its initializer after it.
  void adopt_role(Node& node, Node& variable) const {
    if (!variable.is(OpKind::Variable) || std::cmp_less(variable.id, first_) ||
        !node.name.starts_with(variable.name))
      return;
    const std::string_view role = node.name.substr(variable.name.size());
    if (role == "/read" && node.type == "Identity") variable.snapshot = &node;
    if (role == "/Assign" && node.type == "Assign") variable.initializer = &node;
  }

  AttrMap attrs_of(const Body& body, const NodeDef& def, bool is_call) const {
    using Kind = AttrValue::Kind;
    constexpr int first_with_scalar_placeholders = 22;
    AttrMap attrs = def.attr;
    const auto has = [&](const char* name, Kind kind) {
      return attrs.find(name) != nullptr && attrs.find(name)->kind() == kind;
    };
    // Before that version, and always for a Variable, no extents meant an unknown shape.
    const bool is_old =
        def.op == "Variable" || (def.op == "Placeholder" && def_.producer < first_with_scalar_placeholders);
    if (is_old && has("shape", Kind::Shape) && attrs.find("shape")->as_shape().rank() == 0)
      attrs.set("shape", Dims::unknown());
    if (is_call)
      attrs.set("_Tout", AttrValue::list({library_.at(def.op).output_dtypes.begin(),
                                          library_.at(def.op).output_dtypes.end()}));
    if (body.prefix.empty()) return attrs;

    if (has("frame_name", Kind::String))
      attrs.set("frame_name", body.prefix + attrs.find("frame_name")->as_string());
    if (!has("_class", Kind::List)) return attrs;
    std::vector<AttrValue> groups = attrs.find("_class")->as_list();
    for (AttrValue& group : groups) {
      if (group.kind() == Kind::String && group.as_string().starts_with("loc:@"))
        group = text("loc:@", body.prefix, group.as_string().substr(5));
    }
    attrs.set("_class", AttrValue::list(std::move(groups)));
    return attrs;
  }

  const std::shared_ptr<GraphState>& graph_;
  const OpSet& ops_;
  const GraphDef& def_;
  const FunctionLibrary& library_;
  std::int64_t limit_;
  std::size_t first_;
  std::size_t outputs_ = 0;
  int depth_ = 0;
};

}  // namespace fuseflow::detail
