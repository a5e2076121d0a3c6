// Ops that write rows: at indices, at an offset, or for sorted segments.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "fuseflow/kernel/scaled_sum.hpp"
#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/ops/gather_rows.hpp"
#include "fuseflow/ops/own_loops.hpp"
#include "fuseflow/ops/scatter.hpp"
#include "fuseflow/ops/segment.hpp"
#include "fuseflow/ops/slice.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// TensorScatterOp along the first axis, where one scalar may stand for all the updates.
template <Combine How>
struct ScatterRowsOp : TensorScatterOp<How> {
  static constexpr std::string_view type = "ScatterRows";
  static constexpr std::array parameters{int_attr("combine", static_cast<int>(How))};
  static constexpr bool widens = false;  ///< That would convert the whole variable.

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred wanted = GatherOp::shape(args);
    if (!wanted.ok()) return wanted;
    if (args.inputs[0].rank() > 0 && args.inputs[0][0] == 0 && args.inputs[1].num_elements() > 0)
      return "an empty tensor has no place for updates";
    return args.inputs[2].rank() == 0 || wanted.shape.is_compatible_with(args.inputs[2])
               ? Inferred(args.inputs[0])
               : "the updates must be a scalar, or a row for each index";
  }

  // Each thread owns one column of every so many rows. It copies them, and then applies their updates in
  // order.
  static constexpr const char* fault = index_fault;
  static constexpr DeviceKind device_kind = DeviceKind::Scatter;
  static constexpr std::string_view device_code = How > Combine::Sub ? "" : R"(
    const I width = out.count(1), lane = i / width, column = i % width;
    I lanes = 1;
    while (lanes < out.shape[0] && lanes * width < 65536) lanes *= 2;
    if (lane >= lanes) return;
    for (I row = lane; row < out.shape[0]; row += lanes) out[row * width + column] = x[row * width + column];
    for (I pick = 0; pick < y.count(0); ++pick) {
      const u64 row = y[pick];
      if (row >= out.shape[0]) fail();
      if (row >= out.shape[0] || (I(row) & (lanes - 1)) != lane) continue;
      T& to = out[I(row) * width + column];
      const T update = z[z.rank == 0 ? 0 : pick * width + column];
      to = p0[0] == 0 ? update : p0[0] == 1 ? T(wrap(to) + wrap(update)) : T(wrap(to) - wrap(update));
    })";

  template <class T, class...>
  static Fault run(const Call& call) {
    copy_first_operand(call);
    return ScatteringOp::scatter<How, T>(call, call.inputs[1], 1, call.inputs[2], false);
  }

  static constexpr bool differentiable = false;
};

/// One more than the greatest index in its operands, or 0.
struct IndexBoundOp : DenseOp {
  static constexpr std::string_view type = "IndexBound";
  static constexpr std::string_view signature = "#T* -> int64";
  static constexpr std::array parameters{bool_attr("is_sorted")};
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{}; }

  static Fault run_any(const Call& call) {
    std::int64_t greatest = -1;
    for (const RawView& indices : call.inputs) {
      for (std::int64_t i = 0, end = indices.shape.num_elements(); i < end; ++i) {
        const std::int64_t index = integer_at(indices, i);
        if (index < 0) return call.fault("an index is negative", ": ", index);
        if (index < greatest && call.parameters[0][0] != 0)
          return call.fault("the segment ids are not sorted", ": ", index, " follows ", greatest);
        greatest = greater_of(greatest, index);
      }
    }
    *call.output.as<std::int64_t>() = greatest < too_large ? greatest + 1 : too_large;
    return nullptr;
  }
};

/// Its operands are the indices and then the data of each part. Rows that none gives are zero.
struct StitchOp : DenseOp {
  static constexpr std::string_view type = "Stitch";
  static constexpr std::string_view signature = "int32*N T*N int64 -> T";
  static constexpr std::array parameters{scalar_input("rows")};

  static constexpr Inferred shape(const OpArguments& args) {
    const std::size_t count = args.inputs.size() / 2;
    Dims row = Dims::unknown();
    for (std::size_t i = 0; i < count; ++i) {
      const Dims& indices = args.inputs[i];
      const Dims& data = args.inputs[count + i];
      if (!indices.has_rank() || !data.has_rank()) continue;
      if (!indices.is_compatible_with(part_of(data, 0, indices.rank())) ||
          !row.is_compatible_with(part_of(data, indices.rank()))) {
        return "each part's data must have its indices' shape, and then one that all share";
      }
      row = merged(row, part_of(data, indices.rank()));
    }
    return joined_shape({value_or_dyn(args.parameters[0])}, row);
  }

  static Fault run_any(const Call& call) {
    const std::size_t count = call.inputs.size() / 2;
    const std::int64_t row = bytes_from(call.output, 1);
    clear(call.output);
    for (std::size_t part = 0; part < count; ++part) {
      for (std::int64_t i = 0, end = call.inputs[part].shape.num_elements(); i < end; ++i) {
        move_bytes(call.output.data + integer_at(call.inputs[part], i) * row,
                   call.inputs[count + part].data + i * row, row);
      }
    }
    return nullptr;
  }
};

/// XLA's op, which Hugging Face's generation uses for its caches. The update goes at the nearest place to the
/// one given where it fits whole.
struct DynamicUpdateSliceOp : DenseOp {
  static constexpr std::string_view type = "XlaDynamicUpdateSlice";
  static constexpr std::string_view signature = "T T #Tindices -> T";

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& whole = args.inputs[0];
    const Dims update = ranked(args.inputs[1], whole.rank());
    bool fits = !whole.has_rank() ||
                (update.rank() == whole.rank() && args.inputs[2].is_compatible_with({whole.rank()}));
    for (int axis = 0; fits && axis < whole.rank(); ++axis)
      fits = whole[axis] == dyn || update[axis] <= whole[axis];
    return fits ? Inferred(whole) : "the update must fit in the tensor, and each axis needs a start";
  }

  static Fault run_any(const Call& call) {
    copy_first_operand(call);
    const RawView& update = call.inputs[1];
    RawView part = call.output;
    for (int axis = 0; axis < part.shape.rank(); ++axis) {
      const std::int64_t start = lesser(greater_of<std::int64_t>(integer_at(call.inputs[2], axis), 0),
                                        part.shape[axis] - update.shape[axis]);
      part.data += start * part.strides[axis] * dtype_size(part.dtype);
    }
    part.shape = update.shape;
    if (update.shape.num_elements() > 0) copy_elements(update, part);
    return nullptr;
  }

  static auto gradient(auto& op, auto dy, auto /*y*/, auto x, auto update, auto starts) {
    const auto place = op.template with<DynamicUpdateSliceOp>();
    const auto positions = place(zeros_like(op.positions(x)), op.positions(update), starts);
    return std::tuple{place(dy, zeros_like(update), starts), op.added_at(dy, positions, update),
                      NoGradient{}};
  }
};

template <Segments How>
struct SortedRowsOp : UnsortedSegmentOp<How> {
  static constexpr Inferred shape(const OpArguments& args) {
    return may_have_rank(args.inputs[1], 1) ? UnsortedSegmentOp<How>::shape(args)
                                            : "the segment ids must be a vector";
  }

  static constexpr std::string_view device_code = {};

  static Linewise linewise(const Call& /*call*/) { return {}; }

  template <class T, class...>
  static Fault run(const Call& call) {
    if constexpr (How == Segments::Mean && Integer<T>) {
      return integer_means<T>(call);
    } else {
      const Fault fault = UnsortedSegmentOp<How>::fold(call, T(How == Segments::Prod ? 1 : 0));
      if constexpr ((How == Segments::Mean || How == Segments::SqrtN) && std::is_same_v<T, double>) {
        if (fault == nullptr) redo_overflows(call);
      }
      return fault;
    }
  }

 private:
  /// Calls `visit(rows, count, results)` for each segment that has rows.
  template <class T>
  static Fault for_each_segment(const Call& call, const auto& visit) {
    const std::int64_t width = count_of(call.output.shape, 1);
    const RawView& ids = call.inputs[1];
    for (std::int64_t first = 0, last = 0; first < ids.shape[0]; first = last) {
      const std::int64_t id = integer_at(ids, first);
      if (id < 0 || id >= call.output.shape[0]) return out_of_range(call, id, call.output.shape[0]);
      while (last < ids.shape[0] && integer_at(ids, last) == id) ++last;
      visit(call.inputs[0].as<T>() + first * width, last - first,
            Span<T>(call.output.as<T>() + id * width, static_cast<std::size_t>(width)));
    }
    return nullptr;
  }

  template <class T>
  static Fault integer_means(const Call& call) {
    ScratchVector<std::conditional_t<sizeof(T) == 8, __int128_t, std::int64_t>> totals;
    clear(call.output);
    return for_each_segment<T>(call, [&](const T* next, std::int64_t count, Span<T> means) {
      totals.assign(means.size(), 0);
      for (std::int64_t row = 0; row < count; ++row) {
        for (auto& total : totals) total += *next++;
      }
      for (std::size_t i = 0; i < means.size(); ++i) means[i] = static_cast<T>(totals[i] / count);
    });
  }

  static void redo_overflows(const Call& call) {
    for_each_segment<double>(call, [](const double* rows, std::int64_t count, Span<double> results) {
      const auto size = static_cast<double>(count);
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (headroom<double>(results[i]) >= 0) continue;
        ScaledSum sum;
        for (std::int64_t row = 0; row < count; ++row) sum.add(rows[row * results.size() + i]);
        results[i] = sum.over(How == Segments::Mean ? size : std::sqrt(size));
      }
    });
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
