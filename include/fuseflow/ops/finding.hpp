// Ops whose results' shapes depend on what they find, and those of them that work on shapes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "fuseflow/ops/record.hpp"
#include "fuseflow/ops/shape.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// How many integers a Finder emits. A Finder is an op with `find<T>(call, give)`, whose result's shape
/// depends on its operands' values; so it is run once to count and once to write.
template <class Finder>
struct CountingOp : Finder {
  static constexpr std::string_view signature = "T[] -> int64";

  template <class...>
  using Output = std::int64_t;

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred checked = Finder::check(args);
    return checked.ok() ? Dims{} : checked;
  }

  template <class, class T>
  static Fault run(const Call& call) {
    std::int64_t& count = *call.output.as<std::int64_t>() = 0;
    return Finder::template find<T>(call, [&](std::int64_t /*found*/) { ++count; });
  }
};

/// The integers themselves, given the count as one more input.
template <class Finder>
struct ListingOp : Finder {
  static constexpr std::string_view signature = "T[] -> #out_idx";

  static constexpr auto parameters = [] {
    std::array<Parameter, Finder::parameters.size() + 1> all{};
    for (std::size_t i = 0; i + 1 < all.size(); ++i) all[i] = Finder::parameters[i];
    all.back() = scalar_input("count");
    return all;
  }();

  static constexpr Inferred shape(const OpArguments& args) {
    return Dims{value_or_dyn(args.parameters.back())};
  }

  template <class, class T>
  static Fault run(const Call& call) {
    std::int64_t next = 0;
    return Finder::template find<T>(call,
                                    [&](std::int64_t found) { set_integer(call.output, next++, found); });
  }
};

/// The axes along which the first of two shapes is repeated.
struct RepeatedAxesFinder : OnShapesOp {
  static constexpr std::string_view type = "RepeatedAxes";
  static constexpr Inferred check(const OpArguments& args) { return check_vectors(args); }

  template <class>
  static Fault find(const Call& call, const auto& give) {
    Dims both;
    if (const Fault fault = broadcast_operands(call, both)) return fault;
    const Dims own = operand(call, 0);
    const int missing = both.rank() - own.rank();
    for (int axis = 0; axis < both.rank() && own != operand(call, 1); ++axis) {
      if (axis < missing || own[axis - missing] == 1) give(axis);
    }
    return nullptr;
  }
};

/// Where a tensor starts in a concatenation, given where the one before it starts, that one's shape and its
/// own.
struct NextOffsetOp : OnShapesOp {
  static constexpr std::string_view type = "NextOffset";
  static constexpr std::string_view signature = "#T #T #T int32 -> #T";
  static constexpr std::array parameters{scalar_input("concat_dim"), bool_attr("is_first")};

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred checked = check_vectors(args);
    return checked.ok() ? same_shape(args) : checked;
  }

  static Fault run_any(const Call& call) {
    const Dims before = operand(call, 1);
    const int axis = normalized_axis(call.parameters[0][0], before.rank());
    if (axis < 0) return "the axis is out of range";
    if (without_axes(before, 1U << axis) != without_axes(operand(call, 2), 1U << axis))
      return "the extents differ on another axis";
    Dims offset = Dims::filled(before.rank(), 0);
    if (call.parameters[1][0] == 0) offset[axis] = extent_sum(operand(call, 0)[axis], before[axis]);
    return write_integers(offset, call.output.dtype, call.output.data) ? nullptr
                                                                       : "an offset does not fit int32";
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
