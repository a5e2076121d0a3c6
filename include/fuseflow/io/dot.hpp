// A graph for Graphviz.
#pragma once

// Some standard headers do not survive these macros of <windows.h>.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/graph/handles.hpp"

#pragma pop_macro("max")
#pragma pop_macro("min")

namespace fuseflow {
namespace detail {

/// Quotes a string, so that Graphviz reads every character as plain text.
inline std::string dot_string(std::string_view words) {
  std::string quoted = "\"";
  for (const char letter : words) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter == '\n' ? "\\n" : letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return quoted += '"';
}

/// Closes and opens boxes, to go from the scopes of one name to those of the next.
inline void move_between_scopes(std::string_view from, std::string_view to, int& boxes, std::string& out) {
  const std::size_t same = static_cast<std::size_t>(
      std::mismatch(from.begin(), from.end(), to.begin(), to.end()).first - from.begin());
  const std::size_t shared = from.substr(0, same).rfind('/') + 1;
  out.append(static_cast<std::size_t>(
                 std::count(from.begin() + static_cast<std::ptrdiff_t>(shared), from.end(), '/')),
             '}');
  for (std::size_t start = shared, end = 0; (end = to.find('/', start)) != to.npos; start = end + 1) {
    out += text("\nsubgraph cluster_", boxes++,
                " { style=rounded; color=gray60; label=", dot_string(to.substr(start, end - start)), ";");
  }
}

}  // namespace detail

/// The source for `dot`, with a box for each name scope. Given a callable's `kernels()`, it also marks each
/// node with the numbers of its kernels, and gives one colour to the nodes that are fused.
inline std::string to_dot(const Graph& graph, const std::vector<std::vector<std::string>>& kernels = {}) {
  constexpr std::size_t colours = 12;
  std::map<std::string, std::vector<std::size_t>> memberships;
  for (std::size_t kernel = 0; kernel < kernels.size(); ++kernel) {
    for (const std::string& name : kernels[kernel]) {
      std::vector<std::size_t>& own = memberships[name];
      if (own.empty() || own.back() != kernel) own.push_back(kernel);
    }
  }
  std::map<std::string, Operation> ops;
  for (const Operation& op : graph.get_operations()) ops[op.name()] = op;

  std::string out =
      "digraph fuseflow {\nnode [shape=box, style=filled, fillcolor=white, colorscheme=set312, "
      "fontname=Helvetica]; edge [fontsize=10];";
  std::string edges;
  std::string_view previous;
  int boxes = 0;
  for (const auto& [name, op] : ops) {
    detail::move_between_scopes(std::exchange(previous, name), name, boxes, out);
    const std::vector<std::size_t>& own = memberships[name];
    std::string label = detail::text(name.substr(name.rfind('/') + 1), "\n", op.type());
    for (const std::size_t kernel : own)
      label += detail::text(kernel == own[0] ? "\nkernel " : ", ", kernel + 1);
    const int id = detail::node_of(op)->id;
    out += detail::text("\n", id, " [label=", detail::dot_string(label),
                        own.empty() ? "" : detail::text(", fillcolor=", own[0] % colours + 1), "];");
    for (const AnyTensor& input : op.inputs()) {
      edges += detail::text(
          detail::port_of(input).node->id, " -> ", id,
          " [label=", detail::dot_string(input.shape().has_rank() ? detail::text(" ", input.shape()) : ""),
          "];\n");
    }
    for (const Operation& control : op.control_inputs())
      edges += detail::text(detail::node_of(control)->id, " -> ", id, " [style=dashed];\n");
  }
  detail::move_between_scopes(previous, {}, boxes, out);
  return detail::text(out, "\n", edges, "}\n");
}

}  // namespace fuseflow
