// What the tests of graph building share.
#pragma once

#include <cstddef>
#include <sstream>
#include <string>

#include "support/runs.hpp"

namespace support {

/// The graph's ops from number `first` on, as "name:Type, name:Type".
inline std::string listing(const fuseflow::Graph& graph, std::size_t first = 0) {
  std::string text;
  for (const fuseflow::Operation& op : graph.get_operations()) {
    if (first > 0) {
      --first;
    } else {
      text += (text.empty() ? "" : ", ") + op.name() + ":" + op.type();
    }
  }
  return text;
}

/// The names of tensors or operations, as "a, b".
template <class List>
std::string names(const List& items) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + item.name();
  return text;
}

template <class X>
std::string printed(const X& value) {
  std::ostringstream out;
  out << value;
  return out.str();
}

}  // namespace support

/// Checks that an expression throws an Error with this code, whose message has `part`.
#define CHECK_FAILS(code, part, ...) \
  support::check_error(fuseflow::Code::code, {part}, [&] { static_cast<void>(__VA_ARGS__); })
