// Histograms of the rows of a tensor.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/ops/segment.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// Sums the weight of each of `values` in its bin of the row `row_of(position)`. Values past the last bin are
/// left out. With no weights each counts 1, and if it `is_binary` so do all together.
inline Fault count_in_rows(const RawView& values, const RawView& weights, bool is_binary, const RawView& bins,
                           const auto& row_of) {
  const std::int64_t count = values.shape.num_elements(), size = last_of(bins.shape);
  const bool has_weights = weights.shape.num_elements() != 0;
  if (has_weights && weights.shape.num_elements() != count)
    return "there must be no weights, or one for each value";
  return visit_dtype(bins.dtype, [&]<class T>(std::type_identity<T>) -> Fault {
    if constexpr (Number<T> && sizeof(T) >= 4) {
      ScratchVector<Running<T>> totals(static_cast<std::size_t>(bins.shape.num_elements()));
      for (std::int64_t i = 0; i < count; ++i) {
        const std::int64_t bin = integer_at(values, i);
        if (bin < 0) return "a value is negative";
        if (bin >= size) continue;
        Running<T>& total = totals[row_of(i) * size + bin];
        total = is_binary ? 1
                          : wrapping_sum<Running<T>>(
                                total, static_cast<Running<T>>(has_weights ? weights.as<T>()[i] : 1));
      }
      for (std::size_t bin = 0; bin < totals.size(); ++bin) bins.as<T>()[bin] = static_cast<T>(totals[bin]);
      return nullptr;
    } else {
      return "the weights must be numbers of 32 or 64 bits";
    }
  });
}

/// A histogram of each row of a matrix, or one of a vector.
struct DenseBincountOp : DenseOp {
  using Plain = void;
  static constexpr std::string_view type = "DenseBincount";
  static constexpr std::string_view signature = "#Tidx #Tidx T -> T";
  static constexpr std::array parameters{scalar_input("size", 1), bool_attr("binary_output")};
  static constexpr bool differentiable = false;

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& values = args.inputs[0];
    if (values.rank() > 2) return "the values may have at most two axes";
    if (args.parameters[0].has_rank() && args.parameters[0][0] < 0) return "the size is negative";
    if (!values.has_rank()) return values;
    return joined_shape(part_of(values, 0, values.rank() - 1), {value_or_dyn(args.parameters[0])});
  }

  static Fault run_any(const Call& call) {
    const RawView& values = call.inputs[0];
    return count_in_rows(
        values, call.inputs[1], call.parameters[1][0] != 0, call.output,
        [&](std::int64_t position) { return values.shape.rank() == 2 ? position / values.shape[1] : 0; });
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
