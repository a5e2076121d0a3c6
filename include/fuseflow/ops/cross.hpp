// The cross product.
#pragma once

#include <string_view>
#include <tuple>

#include "fuseflow/ops/arithmetic.hpp"
#include "fuseflow/ops/compose.hpp"
#include "fuseflow/ops/join.hpp"
#include "fuseflow/ops/record.hpp"
#include "fuseflow/ops/slice.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct CrossOp : OnNumbers<ComposedOp> {
  static constexpr std::string_view type = "Cross";
  static constexpr std::string_view signature = "T T -> T";
  static constexpr bool offers_kernels = true;

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred both = same_shape(args);
    return !both.shape.has_rank() || (both.shape.rank() > 0 && may_equal(last_of(both.shape), 3))
               ? both
               : "the last axis must have 3 entries";
  }

  static constexpr auto compose(const Settings& /*op*/, const auto& a, const auto& b) {
    const auto entry = [&](int i, int j) {
      return sliced(a, ellipsis, i) * sliced(b, ellipsis, j) -
             sliced(a, ellipsis, j) * sliced(b, ellipsis, i);
    };
    return fuseflow::stack(std::tuple{entry(1, 2), entry(2, 0), entry(0, 1)}, axes<-1>);
  }

  static constexpr auto gradient(auto& /*op*/, auto dy, auto /*y*/, auto a, auto b) {
    return std::tuple{build<CrossOp>({}, b, dy), build<CrossOp>({}, dy, a)};
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The cross products of the vectors of three along the last axis.
template <Symbolic A, Symbolic B>
constexpr auto cross(const A& a, const B& b, OpOptions options = {}) {
  detail::check_same_dtype<A, B>();
  return detail::record<detail::CrossOp>({options.name, {}}, a, b);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
