// Ops that read a tensor at indices along one axis. An index out of range is an error.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/kernel/copy.hpp"
#include "fuseflow/kernel/lookup.hpp"
#include "fuseflow/ops/own_loops.hpp"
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

  static Linewise linewise(const Call& call) {
    const bool picks_rows = normalized_axis(call.parameters[0][0], call.inputs[0].shape.rank()) == 0;
    if (!picks_rows) return {.applies = call.parameters[1][0] == 0, .operands = 0b01};
    return {.applies = call.inputs[1].shape.rank() > 0, .operands = 0b10};
  }

  static Fault gather(const Call& call, int axis, int batch) {
    const RawView& params = call.inputs[0];
    const RawView& indices = call.inputs[1];
    const std::int64_t picks = count_of(indices.shape, batch);
    const std::int64_t per_batch = count_of(params.shape, batch, axis);
    const int size = dtype_size(params.dtype);
    const int index_size = dtype_size(indices.dtype);
    LookupTable table{params.data, params.shape[axis], params.strides[axis] * size,
                      bytes_from(params, axis + 1)};
    if (axis > 0 && batch == 0 && pick_from_several(call, table, picks)) return nullptr;
    const bool has_dense_rows = table.row_bytes == size || is_row_major(part_of(params.shape, axis + 1),
                                                                        part_of(params.strides, axis + 1));
    const RowCopier copy = has_dense_rows ? copier_for(table, indices.dtype, picks) : nullptr;
    std::byte* out = call.output.data;
    std::int64_t outer = 0;
    Fault found = nullptr;
    const auto pick_from = [&](std::int64_t offset) {
      if (found != nullptr) return;
      table.data = params.data + offset * size;
      const std::int64_t first = batch > 0 ? outer++ / per_batch * picks : 0;
      const std::int64_t done =
          copy != nullptr ? copy(table, indices.data + first * index_size, picks, out) : 0;
      if (done < picks)
        found = pick_any(call, axis, table, first + done, first + picks, out + done * table.row_bytes);
      out += picks * table.row_bytes;
    };
    axis == 0 ? pick_from(0) : for_each_offset(part_of(params.shape, 0, axis), params.strides, pick_from);
    return found;
  }

  /// A few picks from each of many dense tables go faster if several tables count as one. False if that does
  /// not suit them, or if an index is out of range.
  static bool pick_from_several(const Call& call, LookupTable table, std::int64_t picks) {
    constexpr std::int64_t most = 512, fewest_tables = 16;
    const RawView& params = call.inputs[0];
    const std::int64_t total = bytes_from(call.output, 0) / greater_of<std::int64_t>(table.row_bytes, 1);
    const bool are_few = picks <= most / fewest_tables && table.rows <= INT32_MAX / most;
    if (!are_few || total < most || !is_row_major(params.shape, params.strides)) return false;
    const std::int64_t tables = most / fewest_tables / picks * fewest_tables, count = tables * picks;
    std::int32_t indices[most];
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t index = i < picks ? integer_at(call.inputs[1], i) : indices[i - picks] + table.rows;
      if (i < picks && (index < 0 || index >= table.rows)) return false;
      indices[i] = static_cast<std::int32_t>(index);
    }
    table = {table.data, table.rows * tables, table.row_bytes, table.row_bytes};
    const RowCopier copy = Lookup<std::int32_t>::copier_for(table, count);
    for (std::int64_t done = 0; done < total; done += count, table.data += table.rows * table.pitch)
      copy(table, reinterpret_cast<const std::byte*>(indices), lesser(count, total - done),
           call.output.data + done * table.row_bytes);
    return true;
  }

  /// Copies the rows for the indices from `first` to `last`, whatever their layout and their dtype.
  FUSEFLOW_NOINLINE static Fault pick_any(const Call& call, int axis, const LookupTable& table,
                                          std::int64_t first, std::int64_t last, std::byte* out) {
    const RawView& params = call.inputs[0];
    RawView from{params.dtype, nullptr, part_of(params.shape, axis + 1), part_of(params.strides, axis + 1)};
    RawView to{params.dtype, out, from.shape, row_major_strides(from.shape)};
    const bool is_dense = is_row_major(from.shape, from.strides);
    for (; first < last; ++first, to.data += table.row_bytes) {
      const std::int64_t index = integer_at(call.inputs[1], first);
      if (index < 0 || index >= table.rows) return out_of_range(call, index, table.rows);
      from.data = table.data + index * table.pitch;
      is_dense ? move_bytes(to.data, from.data, table.row_bytes) : copy_elements(from, to);
    }
    return nullptr;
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
