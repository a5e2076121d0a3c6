// Reads the files that are fed, in their tensors' dtypes.
#pragma once

#include <fuseflow/fuseflow.hpp>
#include <fuseflow/io/npy.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>

#include "command.hpp"

namespace runner {

namespace ff = fuseflow;

inline ff::AnyArray cast(const ff::AnyArray& array, ff::DType dtype, const ff::OpSet& ops) {
  const ff::Graph graph;
  const auto in_graph = graph.as_default();
  return ff::Session(graph).run(
      graph.create_op("Cast", {ff::constant(array)}, ops, {.attrs = {{"DstT", dtype}}}).outputs()[0]);
}

/// For float64 or complex128, each of whose parts counts.
inline std::ptrdiff_t count_infinities(const ff::AnyArray& array) {
  const auto* first = static_cast<const double*>(array.data());
  const std::int64_t count = array.size() * (array.dtype() == ff::DType::Complex128 ? 2 : 1);
  return std::count_if(first, first + count, [](double value) { return std::isinf(value); });
}

/// Whether narrowing has at most rounded the values.
inline bool survives(const ff::AnyArray& given, const ff::AnyArray& narrowed, const ff::OpSet& ops) {
  const ff::AnyArray back = cast(narrowed, given.dtype(), ops);
  if (given.dtype() != ff::DType::Int64) return count_infinities(back) == count_infinities(given);
  const auto* first = static_cast<const std::int64_t*>(given.data());
  const auto* last = first + given.size();
  const bool wraps = narrowed.dtype() == ff::DType::UInt64 &&
                     std::any_of(first, last, [](std::int64_t value) { return value < 0; });
  return !wraps && std::equal(first, last, static_cast<const std::int64_t*>(back.data()));
}

/// NumPy makes float64 and int64 by default, so those are narrowed within their kind.
inline ff::AnyArray read_feed(const Binding& feed, ff::DType wanted, const ff::OpSet& ops) {
  ff::AnyArray given = ff::read_npy(feed.file);
  const auto is_a = [&](std::string_view kind) {
    return ff::dtype_name(wanted).find(kind) != std::string_view::npos;
  };
  const bool is_integer = given.dtype() == ff::DType::Int64 && is_a("int");
  const bool is_inexact = (given.dtype() == ff::DType::Float64 && is_a("float")) ||
                          (given.dtype() == ff::DType::Complex128 && is_a("complex"));
  if (given.dtype() == wanted || !(is_integer || is_inexact)) return given;
  ff::AnyArray narrowed = cast(given, wanted, ops);
  if (survives(given, narrowed, ops)) return narrowed;
  throw ff::Error(ff::Code::InvalidArgument, "'" + feed.file + "' has a value that does not fit the " +
                                                 std::string(ff::dtype_name(wanted)) + " of '" + feed.tensor +
                                                 "'");
}

}  // namespace runner
