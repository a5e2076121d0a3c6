// What --list, --list-all and --ops show.
#pragma once

#include <algorithm>
#include <iostream>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "model.hpp"

namespace runner {

inline void show_tensor(const ff::AnyTensor& tensor) {
  std::cout << "  " << tensor.name() << "  " << tensor.dtype() << "  " << tensor.shape() << '\n';
}

inline void show_missing(const std::vector<std::string>& missing) {
  std::cout << "ops without a kernel:" << (missing.empty() ? " none\n" : "\n");
  for (const std::string& kernel : missing) std::cout << "  " << kernel << '\n';
}

/// Its placeholders, and the tensors that nothing uses.
inline void list_graph(const ff::Graph& graph) {
  const std::vector<ff::Operation> ops = graph.get_operations();
  std::cout << "inputs:\n";
  for (const ff::Operation& op : ops) {
    if (op.type().starts_with("Placeholder")) show_tensor(op.outputs()[0]);
  }
  std::cout << "outputs:\n";
  for (const ff::Operation& op : ops) {
    const std::vector<ff::AnyTensor> outputs = op.outputs();
    if (std::ranges::all_of(outputs, [](const ff::AnyTensor& output) { return output.consumers().empty(); }))
      std::ranges::for_each(outputs, show_tensor);
  }
  show_missing(ff::missing_kernels(graph));
}

inline void list_signatures(const Model& model, const ff::SavedModel& saved) {
  std::vector<ff::GraphElement> ends;
  for (const auto& [name, signature] : saved.signatures()) {
    std::cout << "signature " << name << ":\n";
    for (const auto& [kind, tensors] :
         {std::pair{"input", &signature.inputs}, {"output", &signature.outputs}}) {
      for (const auto& [key, tensor] : *tensors) {
        const ff::GraphElement element = model.graph().as_graph_element(tensor);
        std::cout << "  " << kind << ' ' << key << "  " << tensor;
        if (element.is_tensor()) {
          const ff::Dims inferred = element.tensor().shape();
          const bool is_declared = !inferred.has_rank() && signature.shapes.contains(tensor);
          std::cout << "  " << element.tensor().dtype() << "  "
                    << (is_declared ? signature.shapes.at(tensor) : inferred);
        }
        std::cout << '\n';
      }
    }
    std::ranges::copy(model.outputs_of(signature), std::back_inserter(ends));
  }
  if (!ends.empty()) show_missing(ff::missing_kernels(model.graph(), ends));
}

inline void list(const Model& model, bool lists_all) {
  const auto& saved = model.saved();
  if (saved) list_signatures(model, *saved);
  if (lists_all || !saved || saved->signatures().empty()) list_graph(model.graph());
  if (!lists_all) return;
  std::cout << (model.has_signature() ? "tensors of the signature:\n" : "tensors:\n");
  for (const ff::Operation& op : ff::operations_for(model.graph(), model.ends()))
    std::ranges::for_each(op.outputs(), show_tensor);
}

/// Names each kind of dtype that an op has all of, and then its other dtypes.
inline std::string dtypes_text(std::vector<ff::DType> dtypes) {
  using enum ff::DType;
  const std::pair<const char*, std::vector<ff::DType>> kinds[] = {
      {"real", {Float32, Float64, Float16, BFloat16}},
      {"integer", {Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64}},
      {"complex", {Complex64, Complex128}}};
  std::string text;
  for (const auto& kind : kinds) {
    const auto is_member = [&](ff::DType dtype) {
      return std::count(kind.second.begin(), kind.second.end(), dtype) > 0;
    };
    if (std::count_if(dtypes.begin(), dtypes.end(), is_member) < std::ssize(kind.second)) continue;
    std::erase_if(dtypes, is_member);
    text.append(", ").append(kind.first);
  }
  std::sort(dtypes.begin(), dtypes.end());
  for (const ff::DType dtype : dtypes) text.append(", ").append(ff::dtype_name(dtype));
  return text.empty() ? "any" : text.substr(2);
}

inline void list_ops(const ff::OpSet& ops) {
  std::vector<ff::OpSummary> rows = (ff::basic_ops() + ops).summary();
  std::sort(rows.begin(), rows.end(), [](const auto& a, const auto& b) { return a.type < b.type; });
  std::cout << "| Op | Dtypes | Traces | Fusion | Gradient | GPU |\n|---|---|---|---|---|---|\n";
  for (const ff::OpSummary& row : rows)
    std::cout << "| " << row.type << " | " << dtypes_text(row.dtypes) << " | " << (row.traces ? "yes" : "")
              << " | " << row.fusion << " | " << (row.has_gradient ? "yes" : "") << " | "
              << (row.runs_on_gpu            ? "yes"
                  : row.fusion == "composed" ? "by parts"
                                             : "")
              << " |\n";
}

}  // namespace runner
