// Gradients of the recorded cases, against finite differences.
#pragma once

#include <set>
#include <string>

#include "support/catalog.hpp"

namespace support {

/// The types of the ops that have a gradient.
const std::set<std::string>& differentiable();

/// The op or script that a case is about. A case is named "file Subject.number".
inline std::string subject_of(const std::string& name) {
  return name.substr(0, name.find('.')).substr(name.find(' ') + 1);
}

inline std::string in_one_line(const std::set<std::string>& names) {
  std::string line;
  for (const std::string& name : names) line.append(line.empty() ? "" : " ").append(name);
  return line;
}

struct Derivatives {
  bool compared = false;        ///< Whether any element of a first derivative was compared.
  bool refuses_first = false;   ///< Whether the gradient of some input was refused.
  bool refuses_second = false;  ///< Whether the gradient of a gradient was.
};

/// Checks a case's derivatives up to this order, without and with its inputs' shapes in the graph.
Derivatives check_derivatives(const std::string& name, const fuseflow::GraphDef& def, int order);

}  // namespace support
