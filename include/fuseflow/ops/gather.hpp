// Ops that read a tensor at indices along one axis. An index out of range is an error.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <tuple>

#include "fuseflow/kernel/copy.hpp"
#include "fuseflow/ops/record.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct GatherV2Op : DenseOp {
  static constexpr std::string_view type = "GatherV2";
  static constexpr std::string_view signature = "Tparams #Tindices #Taxis -> Tparams";
  static constexpr std::array parameters{scalar_input("axis"), int_attr("batch_dims", 0)};
  static constexpr CallTraits call_traits{.dense = true, .picks = true};
  static constexpr std::size_t index_operand = 1;  ///< It may have any integer dtype.

  static constexpr std::int64_t batch_axes(std::int64_t given, const Dims& indices) {
    return given < 0 ? given + indices.rank() : given;
  }

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& params = args.inputs[0];
    const Dims& indices = args.inputs[1];
    if (params.rank() == 0) return "a scalar has no axis to gather from";
    if (!all_known(args.inputs) || !args.parameters[1].has_rank()) return Dims::unknown();
    const std::int64_t given = batch_axes(args.parameters[1][0], indices);
    if (given < 0 || given > indices.rank() || given >= params.rank()) return "batch_dims is out of range";
    const auto batch = static_cast<int>(given);
    if (!args.parameters[0].has_rank())
      return joined_shape(Dims::filled(params.rank() - 1, dyn), same_rank(part_of(indices, batch)));
    const int axis = normalized_axis(args.parameters[0][0], params.rank());
    if (axis < batch) return "the axis is out of range";
    if (!part_of(params, 0, batch).is_compatible_with(part_of(indices, 0, batch)))
      return "the batch axes differ";
    const Inferred front = joined_shape(part_of(params, 0, axis), part_of(indices, batch));
    return front.ok() ? joined_shape(front.shape, part_of(params, axis + 1)) : front;
  }

  static constexpr const char* fault = index_fault;
  static constexpr std::string_view device_code = R"(
    const int axis = x.axis(p0[0]), batch = y.axis(p1[0]);
    const I row = x.count(axis + 1), picks = y.count(batch), outer = i / row / picks;
    const u64 index = y[outer / x.count(batch, axis) * picks + i / row % picks];
    return index < x.shape[axis] ? x[(outer * x.shape[axis] + I(index)) * row + i % row] : T(fail());)";

  /// Dense rows of `row_bytes`, to copy one after the other.
  struct Table {
    const std::byte* data;
    std::int64_t rows;
    std::int64_t pitch;
    std::int64_t row_bytes;
  };

  /// Returns how many rows it copied before an index that is out of range. Unless `Bytes` is 0, the rows have
  /// that size and no gaps.
  template <std::size_t Bytes, class Index>
  static std::int64_t copy_rows(const Table& given, const std::byte* first, std::int64_t count,
                                std::byte* out) {
    const Table table = given;  // No store to a result can change a local.
    const auto* const indices = reinterpret_cast<const Index*>(first);
    const std::size_t bytes = Bytes > 0 ? Bytes : table.row_bytes;
    const std::int64_t pitch = Bytes > 0 ? Bytes : table.pitch;
    FUSEFLOW_UNROLL(4)
    for (std::int64_t i = 0; i < count; ++i) {
      if (static_cast<std::uint64_t>(indices[i]) >= static_cast<std::uint64_t>(table.rows)) return i;
      std::memcpy(out + i * bytes, table.data + indices[i] * pitch, bytes);
    }
    return count;
  }

  /// The same for rows of `Bytes` to twice as many, as two pieces that may overlap.
  template <std::size_t Bytes, class Index>
  static std::int64_t copy_short_rows(const Table& given, const std::byte* first, std::int64_t count,
                                      std::byte* out) {
    const Table table = given;
    const auto* const indices = reinterpret_cast<const Index*>(first);
    const std::int64_t last = table.row_bytes - std::int64_t{Bytes};
    for (std::int64_t i = 0; i < count; ++i, out += table.row_bytes) {
      if (static_cast<std::uint64_t>(indices[i]) >= static_cast<std::uint64_t>(table.rows)) return i;
      const std::byte* const row = table.data + indices[i] * table.pitch;
      std::memcpy(out, row, Bytes);
      std::memcpy(out + last, row + last, Bytes);
    }
    return count;
  }

  using RowCopier = std::int64_t (*)(const Table&, const std::byte* indices, std::int64_t count,
                                     std::byte* out);

  /// A loop of its own for each common size of row and dtype of index, and null for other dtypes.
  static RowCopier copier_for(const Table& table, DType indices) {
    const auto by = [&]<class Index>(Index /*example*/) -> RowCopier {
      const std::int64_t row = table.row_bytes;
      const std::int64_t bytes = table.pitch == row ? row : 0;
      return bytes == 1            ? copy_rows<1, Index>
             : bytes == 2          ? copy_rows<2, Index>
             : bytes == 4          ? copy_rows<4, Index>
             : bytes == 8          ? copy_rows<8, Index>
             : row < 2 || row > 64 ? copy_rows<0, Index>
             : row <= 4            ? copy_short_rows<2, Index>
             : row <= 8            ? copy_short_rows<4, Index>
             : row <= 16           ? copy_short_rows<8, Index>
             : row <= 32           ? copy_short_rows<16, Index>
                                   : copy_short_rows<32, Index>;
    };
    return indices == DType::UInt8   ? by(std::uint8_t{})
           : indices == DType::Int32 ? by(std::int32_t{})
           : indices == DType::Int64 ? by(std::int64_t{})
                                     : nullptr;
  }

  static Linewise linewise(const Call& call) {
    const bool picks_rows = normalized_axis(call.parameters[0][0], call.inputs[0].shape.rank()) == 0;
    return {.applies = picks_rows && call.inputs[1].shape.rank() > 0, .operands = 0b10};
  }

  static Fault gather(const Call& call, int axis, int batch) {
    const RawView& params = call.inputs[0];
    const std::int64_t row = bytes_from(params, axis + 1);
    const std::int64_t picks = count_of(call.inputs[1].shape, batch);
    const std::int64_t per_batch = count_of(params.shape, batch, axis);
    RawView from{params.dtype, nullptr, part_of(params.shape, axis + 1), part_of(params.strides, axis + 1)};
    RawView to{params.dtype, call.output.data, from.shape, row_major_strides(from.shape)};
    const bool has_dense_rows = is_row_major(from.shape, from.strides);
    const int size = dtype_size(params.dtype);
    const std::int64_t extent = params.shape[axis];
    const std::int64_t pitch = params.strides[axis] * size;
    Table rows{nullptr, extent, pitch, row};
    const RawView& indices = call.inputs[1];
    const RowCopier copy = has_dense_rows ? copier_for(rows, indices.dtype) : nullptr;
    const int index_size = dtype_size(indices.dtype);
    std::int64_t outer = 0;
    Fault found = nullptr;
    for_each_offset(part_of(params.shape, 0, axis), params.strides, [&](std::int64_t offset) {
      std::byte* const table = params.data + offset * size;
      const std::int64_t first = batch > 0 ? outer++ / per_batch * picks : 0;
      rows.data = table;
      std::int64_t pick = copy != nullptr && found == nullptr
                              ? copy(rows, indices.data + first * index_size, picks, to.data)
                              : 0;
      for (to.data += pick * row; pick < picks && found == nullptr; ++pick, to.data += row) {
        const std::int64_t index = integer_at(indices, first + pick);
        if (index < 0 || index >= extent) {
          found = out_of_range(call, index, extent);
        } else {
          from.data = table + index * pitch;
          has_dense_rows ? move_bytes(to.data, from.data, row) : copy_elements(from, to);
        }
      }
    });
    return found;
  }

  static Fault run_any(const Call& call) {
    return gather(call, normalized_axis(call.parameters[0][0], call.inputs[0].shape.rank()),
                  static_cast<int>(batch_axes(call.parameters[1][0], call.inputs[1].shape)));
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto params, auto indices) {
    if (op.list("axis") == Dims{0} && op.integer("batch_dims") == 0)
      return std::tuple{op.added_rows(dy, indices, params), NoGradient{}};
    const auto picked = with_parameters<GatherV2Op>(op, op.positions(params), indices);
    return std::tuple{op.added_at(dy, picked, params, /*are_few=*/true), NoGradient{}};
  }
};

struct GatherOp : DenseOp {
  static constexpr std::string_view type = "Gather";
  static constexpr CallTraits call_traits = GatherV2Op::call_traits;
  static constexpr const char* fault = index_fault;
  static constexpr std::string_view device_code = GatherV2Op::device_code;
  static constexpr std::string_view signature = "Tparams #Tindices -> Tparams";

  static constexpr Inferred shape(const OpArguments& args) {
    constexpr Dims zeros[] = {{0}, {0}};
    return GatherV2Op::shape({args.inputs, zeros});
  }

  static Fault run_any(const Call& call) { return GatherV2Op::gather(call, 0, 0); }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto params, auto indices) {
    return std::tuple{op.added_rows(dy, indices, params), NoGradient{}};
  }
};

struct InvertPermutationOp : DenseOp {
  static constexpr std::string_view type = "InvertPermutation";
  static constexpr std::string_view signature = "#T -> #T";

  static constexpr Inferred shape(const OpArguments& args) {
    return may_have_rank(args.inputs[0], 1) ? Inferred(ranked(args.inputs[0], 1))
                                            : "a permutation is a vector";
  }

  static Fault run_any(const Call& call) {
    const std::int64_t count = call.output.shape[0];
    for (std::int64_t i = 0; i < count; ++i) set_integer(call.output, i, -1);
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t index = integer_at(call.inputs[0], i);
      if (index < 0 || index >= count) return out_of_range(call, index, count);
      if (integer_at(call.output, index) >= 0) return call.fault("an index appears twice", ": ", index);
      set_integer(call.output, index, i);
    }
    return nullptr;
  }
};

template <class X>
constexpr void check_indices() {
  static_assert(Integer<dtype_t<X>>, "fuseflow: indices must be integers");
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The slices of `params` at `indices` along an axis, by default the first. The first `batch_dims` axes of
/// the two are paired.
template <Symbolic X, Symbolic Indices, detail::AxisArgument Axis = detail::Ints<0>,
          detail::AxisArgument Batch = detail::Ints<0>>
constexpr auto gather(const X& params, const Indices& indices, const Axis& axis = {},
                      const Batch& batch_dims = {}, OpOptions options = {}) {
  detail::check_indices<Indices>();
  return detail::record<detail::GatherV2Op>({options.name, {}}, std::tuple(axis, detail::amount(batch_dims)),
                                            params, indices);
}

template <Symbolic X, Symbolic Indices>
constexpr auto gather(const X& params, const Indices& indices, OpOptions options) {
  return fuseflow::gather(params, indices, axes<0>, axes<0>, options);
}

/// The vector whose entry `x[i]` is `i`.
constexpr auto invert_permutation(const detail::IndexTensor auto& x, OpOptions options = {}) {
  return detail::record<detail::InvertPermutationOp>({options.name, {}}, x);
}

/// The rows of `params` at `ids`.
constexpr auto embedding_lookup(const Symbolic auto& params, const Symbolic auto& ids,
                                OpOptions options = {}) {
  return fuseflow::gather(params, ids, {.name = options.name.empty() ? "embedding_lookup" : options.name});
}

}  // namespace FUSEFLOW_ISA

namespace nn {

using fuseflow::embedding_lookup;

}  // namespace nn
}  // namespace fuseflow
