// The first pass: cut the graph at the feeds, and keep only the nodes that the fetches need.
#pragma once

#include <string>
#include <string_view>

#include "fuseflow/graph/device_name.hpp"
#include "fuseflow/plan/instruction.hpp"

namespace fuseflow::detail {

/// The part of a graph that one request runs.
struct Subgraph {
  struct Entry {
    const Node* node = nullptr;  ///< Null unless it runs.
    int last_feed = absent;      ///< The last feed of one of its outputs.
    bool required = false;       ///< Whether it runs for its own sake, not only for its value.
  };

  /// The feed that stands for `port`, or `absent`.
  int feed_of(Port port) const {
    int feed = entries[port.node->id].last_feed;
    while (feed != absent && feeds[feed].index != port.index) feed = earlier_feed[feed];
    return feed;
  }

  const FlowOp* flow = nullptr;  ///< If some needed node is control flow. Then nothing else is filled in.
  Span<Entry> entries;           ///< By node id.
  Span<const Port> feeds;
  Span<int> earlier_feed;  ///< For each feed, the one before it of the same node.
};

/// Throws if one of the nodes, which may be null, lacks a kernel, a device or a feed.
FUSEFLOW_API void check_runnable(Span<const Subgraph::Entry> entries, const Placement& placement);

/// Throws if a tensor is fed twice, or if a needed node cannot run.
FUSEFLOW_API Subgraph prune(const Request& request, Arena& scratch);

inline bool has_kernel(const Node& node) {
  const Implementation& implementation = node.implementation;
  if (node.expanded) return true;
  if (implementation.def == nullptr || node.is(OpKind::Composite) || node.is(OpKind::Expanded)) return false;
  const bool takes_lists = node.is(OpKind::Flow) || node.is(OpKind::Forward);
  for (const OutputType& output : node.outputs) {
    if (output.dtype == DType::Variant ? !takes_lists : dtype_size(output.dtype) == 0) return false;
  }
  for (const Port input : node.inputs) {
    if (type_of(input).dtype == DType::Variant && !takes_lists) return false;
  }
  const bool needs_one = node.is(OpKind::Map) || node.is(OpKind::Reduce) || node.is(OpKind::Call);
  return !needs_one || implementation.kernel != nullptr;
}

/// What a node lacks a kernel for: "Conv2D for float64".
FUSEFLOW_COLD inline std::string missing_kernel(const Node& node) {
  DType dtype = node.kernel_dtype;
  for (const char* name : {"T", "dtype"}) {
    const AttrValue* value = node.attrs.find(name);
    if (dtype == DType{} && value != nullptr && value->kind() == AttrValue::Kind::Type)
      dtype = value->as_dtype();
  }
  if (dtype == DType{} && !node.inputs.empty()) dtype = type_of(node.inputs[0]).dtype;
  if (node.attrs.find("DstT") != nullptr && !node.outputs.empty())
    return text(node.type, " for ", dtype, " to ", node.outputs[0].dtype);
  return dtype == DType{} ? text(node.type) : text(node.type, " for ", dtype);
}

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_COLD inline void check_device(const Node& node, const Placement& placement) {
  if (placement.is_soft || installed_devices() != nullptr || local_device(node.device).empty() ||
      names_cpu(node.device))
    return;
  fail(Code::InvalidArgument, node, " is placed on '", node.device, "', but ", without_devices,
       "; see allow_soft_placement");
}

/// Names every kernel that is missing, or else every placeholder that is not fed.
[[noreturn]] FUSEFLOW_COLD inline void refuse_to_run(Span<const Subgraph::Entry> entries) {
  std::string unfed;
  std::string missing;
  for (const Subgraph::Entry& entry : entries) {
    if (entry.node == nullptr) continue;
    const Node& node = *entry.node;
    if (!has_kernel(node)) {
      const std::string kernel = text(" ", missing_kernel(node), " (");
      if (missing.find(kernel) == std::string::npos)
        Sink{missing}({missing.empty() ? "" : ",", kernel, "node '", node.name, "')"});
    } else if (node.is(OpKind::Input)) {
      Sink{unfed}({unfed.empty() ? "" : ", and for ", node, " with dtype ", node.outputs[0].dtype,
                   " and shape ", node.outputs[0].shape});
    }
  }
  if (!missing.empty()) fail(Code::Unimplemented, "the op set has no kernel of", missing);
  fail(Code::InvalidArgument, "a value must be fed for ", unfed);
}

FUSEFLOW_API void check_runnable(Span<const Subgraph::Entry> entries, const Placement& placement) {
  bool can_run = true;
  for (const Subgraph::Entry& entry : entries) {
    if (entry.node == nullptr) continue;
    if (!entry.node->device.empty()) check_device(*entry.node, placement);
    can_run &= has_kernel(*entry.node) && !entry.node->is(OpKind::Input);
  }
  if (!can_run) refuse_to_run(entries);
}

FUSEFLOW_API Subgraph prune(const Request& request, Arena& scratch) {
  int newest = absent;
  for (const Port port : request.feeds) newest = greater_of(newest, port.node->id);
  for (const Port port : request.fetches) newest = greater_of(newest, port.node->id);
  Subgraph subgraph{nullptr, scratch.make<Subgraph::Entry>(newest + 1), request.feeds,
                    make_indices(scratch, request.feeds.size())};
  const Span<Subgraph::Entry> entries = subgraph.entries;

  for (int feed = 0; const Port port : request.feeds) {
    if (subgraph.feed_of(port) != absent) fail(Code::InvalidArgument, "'", port, "' is fed more than once");
    subgraph.earlier_feed[feed] = std::exchange(entries[port.node->id].last_feed, feed);
    ++feed;
  }

  const auto need = [&](Port port) {
    Subgraph::Entry& entry = entries[port.node->id];
    if (port.index != Port::no_output) {
      if (subgraph.feed_of(port) == absent) entry.node = port.node;
    } else if (entry.last_feed == absent || !port.node->is(OpKind::Input)) {
      entry.node = port.node;
      entry.required = true;
    }
  };
  for (const Port port : request.fetches) need(port);
  for (int id = newest; id >= 0; --id) {
    const Node* node = entries[id].node;
    if (node == nullptr) continue;
    if (node->is(OpKind::Flow)) {
      subgraph.flow = node->implementation.def->flow;
      return subgraph;
    }
    for (const Port input : node->sources()) {
      // A newer input closes a loop, whose Merge lacks a kernel and is reported below.
      if (input.node->id < id) need(input);
    }
    for (Node* input : node->control_inputs) need({input, Port::no_output});
    // A write goes to the stored variable, even when reads see a fed value.
    if (node->is(OpKind::Assign)) entries[node->inputs[0].node->id].node = node->inputs[0].node;
  }
  check_runnable(entries, request.placement);
  return subgraph;
}

#endif

}  // namespace fuseflow::detail
