// The steps of products of matrices and of Einstein sums: by cuBLAS for reals, and otherwise as reductions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "fuseflow/cuda/assembler.hpp"
#include "fuseflow/ops/einsum.hpp"
#include "fuseflow/ops/linalg.hpp"
#include "fuseflow/ops/reduce.hpp"

namespace fuseflow::detail::gpu {

/// The operands are on the result's GPU. That is dense, not empty and apart from them.
class ProductAssembler {
 public:
  ProductAssembler(Assembler& assembler, const Piece& piece, Span<const Stored> inputs, const Stored& result)
      : out_(assembler), piece_(piece), inputs_(inputs), result_(result), device_(result.device()) {}

  Stored multiply() {
    const Stored a = factor(0);
    const Stored b = factor(1);
    if (suits_cublas()) return by_cublas(a, b, result_);
    const int depth = result_.shape.rank();
    if (depth == max_rank)
      fail(Code::Unimplemented, "a GPU's product of ", result_.dtype, " may have at most ", max_rank - 1,
           " axes");
    Dims b_strides = with_inserted(b.strides, depth, b.strides[depth - 2]);
    b_strides[depth - 2] = 0;
    const Dims strides[] = {with_inserted(a.strides, depth - 1, 0), b_strides,
                            with_inserted(result_.strides, depth, 0)};
    return by_loops(with_inserted(result_.shape, depth, a.shape[depth - 1]), 1, strides);
  }

  Stored einsum() {
    const Dims shapes[] = {inputs_[0].shape, inputs_.size() == 2 ? inputs_[1].shape : Dims{}};
    const Contraction groups(shapes, piece_.parameters[0]);
    const auto stacked = [&](std::size_t number, Stored tensor) {
      const RawView view = groups.stacked(number, tensor.at(0));
      return Stored{tensor.block, tensor.offset, tensor.dtype, view.shape, view.strides};
    };
    const Stored written = stacked(2, result_);
    if (written.shape.rank() != result_.shape.rank()) out_.clear(result_);  // It writes only a diagonal.
    if (inputs_.size() == 1 || groups.summed.rank() == 0 || !suits_cublas()) {
      const Dims labels = joined_shape(joined_shape(groups.batch, groups.rows).shape,
                                       joined_shape(groups.columns, groups.summed).shape)
                              .shape;
      const Dims strides[] = {groups.along(labels, 0, inputs_[0].at(0)).strides,
                              groups.along(labels, 1, inputs_.back().at(0)).strides,
                              groups.along(labels, 2, result_.at(0)).strides};
      return by_loops(groups.shape_of(labels), groups.summed.rank(), strides);
    }
    const auto matrices = [&](std::size_t number, const Stored& dense) {
      const Dims shape = groups.stack_shape(number);
      return Stored{dense.block, dense.offset, dense.dtype, shape, row_major_strides(shape)};
    };
    const Stored sums = written.is_dense() ? written : out_.temporary(device_, written.dtype, written.shape);
    const Stored a = out_.dense(stacked(0, inputs_[0]));
    by_cublas(matrices(0, a), matrices(1, out_.dense(stacked(1, inputs_[1]))), matrices(2, sums));
    if (sums.block != written.block) out_.copy(sums, written);
    return result_;
  }

 private:
  bool suits_cublas() const { return result_.dtype == DType::Float32 || result_.dtype == DType::Float64; }

  /// An operand as a stack of matrices with the result's batch axes.
  Stored factor(std::size_t number) const {
    Stored stack = inputs_[number];
    const int last = result_.shape.rank() - 1;
    const Dims matrix = matrix_axes(stack.shape, false);
    stack.strides = spread_strides(stack.shape, stack.strides, last + 1);
    stack.shape = joined_shape(batch_axes(result_.shape), matrix).shape;
    if (piece_.parameters[number][0] == 0) return stack;
    std::swap(stack.shape[last - 1], stack.shape[last]);
    std::swap(stack.strides[last - 1], stack.strides[last]);
    return stack;
  }

  /// How cuBLAS can read the matrices in place, if it can.
  static std::optional<Product::Factor> layout_of(const Stored& stack) {
    const int last = stack.shape.rank() - 1;
    std::int64_t batch_stride = 0;
    std::int64_t batch = 1;
    for (int axis = last - 2; axis >= 0; batch *= stack.shape[axis--]) {
      if (stack.shape[axis] == 1) continue;
      if (batch == 1) batch_stride = stack.strides[axis];
      if (batch_stride < 0 || stack.strides[axis] != batch_stride * batch) return {};
    }
    for (const int inner : {last, last - 1}) {
      const int outer = 2 * last - 1 - inner;
      const std::int64_t leading = stack.shape[outer] == 1 ? stack.shape[inner] : stack.strides[outer];
      if ((stack.shape[inner] == 1 || stack.strides[inner] == 1) && leading >= stack.shape[inner])
        return Product::Factor{inner != last, leading, batch_stride};
    }
    return {};
  }

  Stored by_cublas(Stored a, Stored b, const Stored& sums) {
    const int last = sums.shape.rank() - 1;
    if (a.shape[last] == 0) return out_.clear(sums);
    if (!layout_of(a)) a = out_.dense(a);
    if (!layout_of(b)) b = out_.dense(b);
    Product product{sums.dtype,        batch_axes(sums.shape).num_elements(),
                    a.shape[last - 1], a.shape[last],
                    b.shape[last],     *layout_of(a),
                    *layout_of(b),     out_.settings.allow_tf32};
    if (product.b.batch_stride == 0 && a.is_dense()) {
      product.rows *= std::exchange(product.batch, 1);
      product.a = {false, product.depth, 0};
    }
    out_.add_library_call(out_.driver.plan(device_, product), device_,
                          {a.argument(), b.argument(), sums.argument()});
    return sums;
  }

  /// Sums the operands' product over the last `summed` axes. `strides` are theirs and then the result's.
  Stored by_loops(const Dims& extents, int summed, Span<const Dims> strides) {
    using enum Loops::Step::Kind;
    if (extents.num_elements() == 0) return out_.clear(result_);
    BoundLoops loops;
    loops.extents = extents;
    loops.reduced = ((AxisSet{1} << summed) - 1) << (extents.rank() - summed);
    int value = out_.read(loops, inputs_[0], strides[0], device_);
    if (inputs_.size() == 2)
      value = loops.add({Map,
                         result_.dtype,
                         0,
                         &op_def<MulOp>,
                         {value, out_.read(loops, inputs_[1], strides[1], device_)}});
    if (summed > 0) value = loops.add({Reduce, result_.dtype, 0, &op_def<SumOp>, {value}});
    Assembler::write(loops, value, result_, strides[2]);
    out_.add_loops(loops, device_);
    return result_;
  }

  Assembler& out_;
  const Piece& piece_;
  Span<const Stored> inputs_;
  Stored result_;
  int device_;
};

}  // namespace fuseflow::detail::gpu
