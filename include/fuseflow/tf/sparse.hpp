// Ops on sparse tensors. One is a matrix with the coordinates of each entry, the entries and the dense shape.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "fuseflow/ops/gather_rows.hpp"
#include "fuseflow/ops/scatter.hpp"
#include "fuseflow/ops/segment.hpp"
#include "fuseflow/tf/check_shape.hpp"
#include "fuseflow/tf/layout.hpp"
#include "fuseflow/tf/ragged.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// The coordinates and the shape in an action's inputs, once they are checked.
struct SparseInput {
  SparseInput(const ActionCall& action, std::size_t indices, std::size_t values, std::size_t extents)
      : SparseInput(action, indices, extents) {
    action.shape(values, {count});
  }

  SparseInput(const ActionCall& action, std::size_t indices, std::size_t extents) {
    if (action.shape(extents, {dyn})[0] > max_rank) action.refuse("a sparse tensor may have at most 12 axes");
    shape = action.integers(extents);
    if (shape.num_elements() < 0) action.refuse("no tensor has shape ", shape);
    coordinates = action.integers(indices, {dyn, shape.rank()});
    count = action.shape(indices)[0];
    for (int axis = 0; const std::int64_t coordinate : coordinates) {
      if (coordinate < 0 || coordinate >= shape[axis])
        action.refuse("index ", coordinate, " is not in [0, ", shape[axis], ")");
      axis = (axis + 1) % shape.rank();
    }
  }

  std::int64_t at(std::int64_t entry, int axis) const { return coordinates[entry * shape.rank() + axis]; }

  /// Its place in the dense tensor.
  std::int64_t position(std::int64_t entry) const {
    std::int64_t place = 0;
    for (int axis = 0; axis < shape.rank(); ++axis) place = place * shape[axis] + at(entry, axis);
    return place;
  }

  /// The numbers of the entries, sorted by `key(entry)`. Ties keep their order.
  Int64s order_by(const auto& key) const {
    Int64s keys, order(static_cast<std::size_t>(count));
    for (std::int64_t entry = 0; entry < count; ++entry) keys.push_back(key(order[entry] = entry));
    return sorted_by(std::move(order), keys);
  }

  Int64s splits_of_sorted_rows(const ActionCall& action) const {
    Int64s rows;
    for (std::int64_t entry = 0; entry < count; ++entry) rows.push_back(at(entry, 0));
    return RaggedTensorToTensorOp::splits_of_rows(action, rows, shape[0]);
  }

  Dims shape;
  Int64s coordinates;
  std::int64_t count = 0;

 private:
  static Int64s sorted_by(Int64s order, const Int64s& keys) {
    std::sort(order.begin(), order.end(),
              [&](std::int64_t a, std::int64_t b) { return keys[a] != keys[b] ? keys[a] < keys[b] : a < b; });
    return order;
  }
};

/// Makes the coordinates and the shape of a sparse matrix whose rows are filled from their start.
class SparseRows {
 public:
  /// Of the coordinates, the entries and the shape, in that order.
  static constexpr Dims shape_of(int output) {
    return output == 0 ? Dims{dyn, 2} : Dims{output == 1 ? dyn : 2};
  }

  std::int64_t size() const { return std::ssize(coordinates_) / 2; }

  /// Ends a row, after which there are this many entries in all.
  void end_row(std::int64_t total) {
    const std::int64_t length = total - size();
    for (std::int64_t column = 0; column < length; ++column)
      coordinates_.insert(coordinates_.end(), {rows_, column});
    widest_ = greater_of(widest_, length);
    ++rows_;
  }

  void yield(const ActionCall& action, std::size_t indices, std::size_t shape) const {
    action.yield(indices, {size(), 2}, coordinates_);
    action.yield(shape, Int64s{rows_, widest_});
  }

 private:
  Int64s coordinates_;
  std::int64_t rows_ = 0;
  std::int64_t widest_ = 0;
};

struct SparseReshapeOp : ActingOp {
  static constexpr std::string_view type = "SparseReshape";
  static constexpr std::string_view signature =
      "int64 int64 int64 -> output_indices:int64 output_shape:int64";
  static constexpr Inferred shape(const OpArguments& args) {
    return Dims::filled(args.output == 0 ? 2 : 1, dyn);
  }

  static void act(const ActionCall& action) {
    const SparseInput input(action, 0, 1);
    if (action.shape(2, {dyn})[0] > max_rank) action.refuse("a sparse tensor may have at most 12 axes");
    const Dims wanted = action.integers(2);
    const Inferred reshaped = ReshapeOp::shape({{&input.shape, 1}, {&wanted, 1}});
    if (!reshaped.ok() || !reshaped.shape.is_fully_defined())
      action.refuse("shape ", input.shape, " cannot become ", wanted);
    const Dims strides = row_major_strides(reshaped.shape);
    auto* next = action.make(0, {input.count, strides.rank()}).as<std::int64_t>();
    for (std::int64_t entry = 0; entry < input.count; ++entry) {
      for (int axis = 0; axis < strides.rank(); ++axis)
        *next++ = input.position(entry) / strides[axis] % reshaped.shape[axis];
    }
    action.yield(1, Int64s(reshaped.shape.begin(), reshaped.shape.end()));
  }
};

/// Sorts the entries into row-major order.
/// Its last inputs are the start and the size of a box, which may reach past the end.
struct SparseSliceOp : ActingOp {
  static constexpr std::string_view type = "SparseSlice";
  static constexpr std::string_view signature =
      "int64 T int64 int64 int64 -> output_indices:int64 output_values:T output_shape:int64";
  static constexpr Inferred shape(const OpArguments& args) {
    return Dims::filled(args.output == 0 ? 2 : 1, dyn);
  }

  static void act(const ActionCall& action) {
    const SparseInput input(action, 0, 1, 2);
    const int rank = input.shape.rank();
    const Int64s start = action.integers(3, {rank});
    Int64s size = action.integers(4, {rank}), picks, coordinates;
    for (int axis = 0; axis < rank; ++axis) {
      if (start[axis] < 0 || size[axis] < 0) action.refuse("the start and the size must not be negative");
      size[axis] = lesser(size[axis], greater_of<std::int64_t>(input.shape[axis] - start[axis], 0));
    }
    for (std::int64_t entry = 0; entry < input.count; ++entry) {
      bool is_inside = true;
      for (int axis = 0; axis < rank; ++axis)
        is_inside &= input.at(entry, axis) >= start[axis] && input.at(entry, axis) - start[axis] < size[axis];
      if (!is_inside) continue;
      picks.push_back(entry);
      for (int axis = 0; axis < rank; ++axis) coordinates.push_back(input.at(entry, axis) - start[axis]);
    }
    action.yield(0, {std::ssize(picks), rank}, coordinates);
    action.yield_rows(1, 1, picks);
    action.yield(2, size);
  }
};

struct SparseReorderOp : ActingOp {
  static constexpr std::string_view type = "SparseReorder";
  static constexpr std::string_view signature = "int64 T int64 -> output_indices:int64 output_values:T";
  static constexpr Inferred shape(const OpArguments& args) { return args.inputs[args.output]; }

  static void act(const ActionCall& action) {
    const SparseInput input(action, 0, 1, 2);
    const Int64s order = input.order_by([&](std::int64_t entry) { return input.position(entry); });
    action.yield_rows(0, 0, order);
    action.yield_rows(1, 1, order);
  }
};

/// Gives each empty row one entry, at its start. It also says which rows those are, and where each old entry
/// is.
struct SparseFillEmptyRowsOp : ActingOp {
  static constexpr std::string_view type = "SparseFillEmptyRows";
  static constexpr std::string_view signature =
      "int64 T int64 T -> output_indices:int64 output_values:T empty_row_indicator:bool "
      "reverse_index_map:int64";
  static constexpr Inferred shape(const OpArguments& args) {
    return Dims::filled(args.output == 0 ? 2 : 1, dyn);
  }

  static void act(const ActionCall& action) {
    const SparseInput input(action, 0, 1, 2);
    const int rank = input.shape.rank();
    if (rank == 0) action.refuse("a scalar has no rows");
    action.shape(3, {});
    action.allow(input.shape[0], std::int64_t{sizeof(std::int64_t)} * (rank + 1));
    const Int64s order = input.order_by([&](std::int64_t entry) { return input.at(entry, 0); });
    bool* const is_empty = action.make(2, {input.shape[0]}).as<bool>();
    Int64s coordinates, picks, places(order.size());
    auto next = order.begin();
    for (std::int64_t row = 0; row < input.shape[0]; ++row) {
      const auto add = [&](std::int64_t entry) {
        picks.push_back(entry);
        for (int axis = 0; axis < rank; ++axis)
          coordinates.push_back(axis == 0 ? row : entry < 0 ? 0 : input.at(entry, axis));
      };
      is_empty[row] = next == order.end() || input.at(*next, 0) != row;
      if (is_empty[row]) add(-1);
      for (; next != order.end() && input.at(*next, 0) == row; add(*next++))
        places[*next] = std::ssize(picks);
    }
    action.yield(0, {std::ssize(picks), rank}, coordinates);
    action.yield_rows(1, 1, picks, 3);
    action.yield(3, places);
  }
};

struct SparseTensorDenseAddOp : AlsoComplex<OnNumbers<ExpandedOp>> {
  static constexpr std::string_view type = "SparseTensorDenseAdd";
  static constexpr std::string_view signature = "#Tindices T #Tindices T -> T";
  static constexpr bool has_gradient_of_parts = true;

  template <class T>
  static void expand(Parts<T>& parts) {
    const AnyTensor dense = wire<CheckShapeOp>({parts[3], parts.any(2)});
    parts.yield(wire<TensorScatterOp<Combine::Add>, T>({dense, parts.any(0), shaped(parts[1], {dyn})}));
  }
};

/// Each entry of the sparse matrix scales a row of the dense one, and those of one row are summed.
struct SparseTensorDenseMatMulOp : OnNumbers<ExpandedOp> {
  static constexpr std::string_view type = "SparseTensorDenseMatMul";
  static constexpr std::string_view signature = "#Tindices T int64 T -> T";
  static constexpr bool has_gradient_of_parts = true;

  template <class T>
  static void expand(Parts<T>& parts) {
    const int outer = parts.flag("adjoint_a") ? 1 : 0;
    const AnyTensor pairs = wire<EnsureShapeOp>({parts.any(0)}, {{"shape", Dims{dyn, 2}}});
    const AnyTensor indices = wire<UnpackOp>({pairs}, {{"num", 2}, {"axis", 1}});
    const AnyTensor extents = wire<UnpackOp>({parts.any(2)}, {{"num", 2}});
    const Tensor<T> given = shaped(parts[3], {dyn, dyn});
    const Tensor<T> dense = parts.flag("adjoint_b") ? move_axis(given, 0, 1) : given;
    const AnyTensor width = sibling(wire<UnpackOp>({shape_of(dense)}, {{"num", 2}}), 1);
    const AnyTensor checked = wire<CheckShapeOp>({dense, wire<PackOp>({sibling(extents, 1 - outer), width})});
    const auto rows = typed<T>(wire<GatherOp>({checked, sibling(indices, 1 - outer)}));
    const auto scales = typed<T>(wire<CheckShapeOp>({parts[1], shape_of(indices)}));
    // A gather refuses the negative rows that a segment sum would leave out.
    const AnyTensor every_row = fuseflow::range(typed<std::int64_t>(sibling(extents, outer)));
    parts.yield(wire<UnsortedSegmentOp<Segments::Sum>, T>(
        {rows * expand_dims(scales, axes<1>), wire<GatherOp>({every_row, sibling(indices, outer)}),
         sibling(extents, outer)}));
  }
};

using SparseTensorOps = OpList<SparseReshapeOp, SparseSliceOp, SparseReorderOp, SparseFillEmptyRowsOp,
                               SparseTensorDenseAddOp, SparseTensorDenseMatMulOp>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// `dense`, with each of `values` added at its row of `indices`.
template <detail::IndexTensor Indices, detail::GraphTensor Values, detail::GraphTensor X>
auto sparse_tensor_dense_add(const Indices& indices, const Values& values, const X& dense,
                             OpOptions options = {}) {
  using namespace detail;
  check_same_dtype<Values, X>();
  return typed<dtype_t<X>, shape_t<X>>(wire<SparseTensorDenseAddOp, dtype_t<X>>(
      {indices, values, shape_of(dense, indices.dtype()), dense}, {}, {options.name, {}}));
}

/// The product of a sparse matrix, whose `dense_shape` is two int64's, and a dense one.
template <detail::IndexTensor Indices, detail::GraphTensor Values, detail::Integers Extents = Dims,
          detail::GraphTensor X>
auto sparse_tensor_dense_matmul(const Indices& indices, const Values& values, const Extents& dense_shape,
                                const X& dense, OpOptions options = {}) {
  using namespace detail;
  check_same_dtype<Values, X>();
  return typed<dtype_t<X>, Shape<dyn, dyn>>(wire<SparseTensorDenseMatMulOp, dtype_t<X>>(
      {indices, values, tensor_in<std::int64_t>(dense, dense_shape), dense}, {}, {options.name, {}}));
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
