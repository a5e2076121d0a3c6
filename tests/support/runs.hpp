// What the tests of plans and sessions share.
#pragma once

#include <doctest/doctest.h>

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/fuseflow.hpp"

namespace support {

/// Makes a new graph the default for one test.
struct NewGraph {
  fuseflow::Graph graph;
  fuseflow::GraphGuard guard = graph.as_default();
};

/// The elements, in row-major order.
template <class T, class S>
std::vector<T> flat(const fuseflow::Array<T, S>& array) {
  return std::vector<T>(array.begin(), array.end());
}

template <class T>
std::vector<T> flat(const fuseflow::AnyArray& array) {
  const T* first = array.as<T>().data();
  return std::vector<T>(first, first + array.size());
}

/// The same tensor, with a type that gives the planner no hint.
template <class T, class S>
fuseflow::Tensor<T, S> erased(const fuseflow::Tensor<T, S>& tensor) {
  return tensor;
}

inline int occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (std::size_t at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++count;
  return count;
}

inline void check_mentions(const std::string& text, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    CHECK_MESSAGE(occurrences(text, part) > 0, "\"", std::string(part), "\" is not in: ", text);
  }
}

/// Checks that `action` throws an Error with this code, whose message has each of `parts`.
template <class Action>
void check_error(fuseflow::Code code, std::initializer_list<std::string_view> parts, const Action& action) {
  try {
    action();
    FAIL_CHECK("nothing was thrown for \"", std::string(*parts.begin()), "\"");
  } catch (const fuseflow::Error& error) {
    CHECK_MESSAGE(error.code() == code, std::string(error.what()));
    check_mentions(error.what(), parts);
  }
}

}  // namespace support
