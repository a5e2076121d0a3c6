// Histograms of a tensor, or of its rows.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/ops/segment.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// Values past the last bin are left out. With no weights, each counts 1.
struct BincountOp : OnNumbers<DenseOp> {
  static constexpr std::string_view type = "Bincount";
  static constexpr std::string_view signature = "int32 int32 T -> T";
  static constexpr std::array parameters{scalar_input("size", 1)};

  template <class... Ts>
  using Output = Last<Ts...>;

  static constexpr Inferred shape(const OpArguments& args) {
    if (args.parameters[0].has_rank() && args.parameters[0][0] < 0) return "the size is negative";
    if (args.inputs[1].num_elements() > 0 && !args.inputs[0].is_compatible_with(args.inputs[1]))
      return "the weights must be empty, or have the values' shape";
    return Dims{value_or_dyn(args.parameters[0])};
  }

  static constexpr const char* fault = "a value is negative";
  static constexpr DeviceKind device_kind = DeviceKind::Scatter;
  static constexpr std::string_view device_code = R"(
    if (x[i] < 0) fail();
    if (x[i] >= 0 && x[i] < out.shape[0]) add_atomically(&out[x[i]], y.count(0) > 0 ? T(y[i]) : T(1));)";

  static Linewise linewise(const Call& call) {
    const bool has_weights = call.inputs[1].shape.num_elements() > 0;
    return binning(call, call.inputs[0].shape.rank() > 0, has_weights ? 0b11U : 0b01U);
  }

  template <class Total, class T>
  static Fault add_up(const Call& call, Total* bins, const T* weights) {
    const std::int32_t* const values = call.inputs[0].as<std::int32_t>();
    const auto size = static_cast<std::uint64_t>(call.output.shape[0]);
    const std::int64_t count = call.inputs[0].shape.num_elements();
    FUSEFLOW_UNROLL(4)
    for (std::int64_t i = 0; i < count; ++i) {
      if (const auto bin = static_cast<std::uint64_t>(values[i]); bin < size) [[likely]] {
        bins[bin] = wrapping_sum(bins[bin], static_cast<Total>(weights != nullptr ? weights[i] : T(1)));
      } else if (values[i] < 0) {
        return call.fault(fault, ": ", values[i]);
      }
    }
    return nullptr;
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    const T* const weights = call.inputs[1].shape.num_elements() > 0 ? call.inputs[1].as<T>() : nullptr;
    return add_to_bins<T>(call, [&](auto* bins) { return add_up(call, bins, weights); });
  }

  static constexpr bool differentiable = false;
};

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
        if (bin < 0) return BincountOp::fault;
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
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The sum of the `weights` of each int32 value from 0 to before `size`.
template <Symbolic X, detail::Integers Size, Symbolic Weights>
  requires std::same_as<dtype_t<X>, std::int32_t>
constexpr auto bincount(const X& values, const Size& size, const Weights& weights, OpOptions options = {}) {
  return detail::record<detail::BincountOp>({options.name, {}}, std::tuple(detail::amount(size)), values,
                                            weights);
}

/// How often each int32 value from 0 to before `size` appears.
template <Symbolic X, detail::Integers Size>
  requires std::same_as<dtype_t<X>, std::int32_t>
constexpr auto bincount(const X& values, const Size& size, OpOptions options = {}) {
  const auto no_weights = fuseflow::fill<Shape<0>>(X::builder_type::symbolic(std::int32_t{0}, values));
  return fuseflow::bincount(values, size, no_weights, options);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
