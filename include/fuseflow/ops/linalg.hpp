// Matrix products.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/kernel/kernel.hpp"
#include "fuseflow/kernel/matmul.hpp"
#include "fuseflow/kernel/matmul_small.hpp"
#include "fuseflow/ops/compose.hpp"
#include "fuseflow/ops/gradient.hpp"
#include "fuseflow/ops/reduce.hpp"

namespace fuseflow {
namespace detail {

struct TapeBuilder;

inline namespace FUSEFLOW_ISA {

struct TransposeA : Ints<1> {};
struct TransposeB : Ints<1> {};

/// The axes of a stack of matrices that come before the last two.
constexpr Dims batch_axes(const Dims& values) {
  return values.has_rank() ? without_axes(values, AxisSet{3} << (values.rank() - 2)) : values;
}

/// The last two entries, swapped if `transposed`.
constexpr Dims matrix_axes(const Dims& values, bool transposed) {
  if (!values.has_rank()) return {dyn, dyn};
  const int last = values.rank() - 1;
  return transposed ? Dims{values[last], values[last - 1]} : Dims{values[last - 1], values[last]};
}

/// The last two parameters only tell TensorFlow's back ends that an operand is a gradient.
struct BatchMatMulV2Op : OpBase {
  static constexpr std::string_view type = "BatchMatMulV2";
  static constexpr DeviceKind device_kind = DeviceKind::Product;
  static constexpr OpKind kind = OpKind::Call;
  static constexpr std::string_view signature = "T T -> T";
  static constexpr bool costly = true;
  static constexpr bool may_fail = false;
  static constexpr std::array parameters{
      Parameter{"adj_x", Parameter::Form::BoolAttr}, Parameter{"adj_y", Parameter::Form::BoolAttr},
      Parameter{"grad_x", Parameter::Form::BoolAttr}, Parameter{"grad_y", Parameter::Form::BoolAttr}};

  template <class T>
  static constexpr bool accepts = Number<T> || ComplexNumber<T>;

  static constexpr Inferred shape(const OpArguments& args) {
    for (const Dims& input : args.inputs) {
      if (input.has_rank() && input.rank() < 2) return "each operand needs at least two axes";
    }
    const Dims a = matrix_axes(args.inputs[0], args.parameters[0][0] != 0);
    const Dims b = matrix_axes(args.inputs[1], args.parameters[1][0] != 0);
    if (a[1] != b[0] && a[1] != dyn && b[0] != dyn) return "the inner extents differ";
    Dims result = batch_axes(args.inputs[0]);
    if (!broadcast_into(result, batch_axes(args.inputs[1]))) return "the batch axes do not broadcast";
    if (!result.has_rank()) return result;
    result.push_back(a[0]);
    result.push_back(b[1]);
    return result;
  }

  static std::int64_t depth(const Call& call) {
    const Dims& a = call.inputs[0].shape;
    return a[a.rank() - (call.parameters[0][0] != 0 ? 2 : 1)];
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    const RawView& a = call.inputs[0];
    Product<T> first = first_product<T>(call);
    std::int64_t count = call.output.shape.num_elements() / (first.rows * first.columns);
    // Products that share `b` are one tall product, unless that would be all edges.
    if (count > 1 && call.parameters[0][0] == 0 && batch_axes(call.inputs[1].shape).num_elements() == 1 &&
        is_row_major(a.shape, a.strides) &&
        (first.columns % FUSEFLOW_WIDEST(full_lanes<T>) == 0 || !is_small(first))) {
      first.rows *= std::exchange(count, 1);
      first.a.row_stride = first.depth;
    }
    if (count == 1) {
      FUSEFLOW_WIDEST(MatMul<T>::run(first, call.workers, Epilogue::of(call)));
    } else {
      run_batch(call, first, count);
    }
    return nullptr;
  }

  /// Whether it is one small product. Register tiles are faster once a large `b` serves several rows.
  static constexpr bool unrolls(Span<const Dims> transposes, const Dims& a, const Dims& b) {
    constexpr std::int64_t few = 1024;
    return transposes[0][0] == 0 && transposes[1][0] == 0 && b.rank() == 2 &&
           (a.num_elements() == b[0] || b.num_elements() <= few);
  }

  /// For small operands that are dense and row-major, if it `unrolls`.
  template <class ShapeA, class ShapeB, Scalar T>
  FUSEFLOW_INLINE static void run_fixed(auto set, T* out, const T* a, const T* b) {
    constexpr std::int64_t depth = ShapeB::dims[0];
    matmul_fixed<T, ShapeA::dims.num_elements() / depth, depth, ShapeB::dims[1]>(set, a, b, out);
  }

  /// S is what the types are to know of each gradient, whichever the flags.
  template <class S, class Helper>
  static constexpr auto products(const Helper& op, auto dy, auto a, auto b) {
    using Op = typename Helper::Op;
    const auto product = [&](auto x, auto y, bool flips_x, bool flips_y) {
      return assume<S>(
          emit_op<Op>(op, std::tuple(flips_x, flips_y, Ints<0>{}, Ints<0>{}), assume<S>(x), assume<S>(y)));
    };
    const bool flips_a = op.flag(Op::parameters[0].name);
    const bool flips_b = op.flag(Op::parameters[1].name);
    return std::tuple{flips_a ? product(b, dy, flips_b, true) : product(dy, b, false, !flips_b),
                      flips_b ? product(dy, a, true, flips_a) : product(a, dy, !flips_a, false)};
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto a, auto b) {
    const auto [da, db] = products<AnyShape>(op, dy, a, b);
    return std::tuple{op.summed_to(da, a), op.summed_to(db, b)};
  }

 protected:
  template <class T>
  FUSEFLOW_INLINE static Product<T> first_product(const Call& call) {
    const int last = call.output.shape.rank() - 1;
    return {.rows = call.output.shape[last - 1],
            .depth = depth(call),
            .columns = call.output.shape[last],
            .a = first_matrix<T>(call.inputs[0], call.parameters[0][0] != 0),
            .b = first_matrix<T>(call.inputs[1], call.parameters[1][0] != 0),
            .out = {call.output.as<T>(), call.output.shape[last], 1}};
  }

 private:
  template <class T>
  static bool is_small(const Product<T>& p) {
    if constexpr (Real<T>) return SmallProducts<T>::suits(p);
    return false;
  }

  template <class T>
  static Strided<const T> first_matrix(const RawView& operand, bool transposed) {
    const int last = operand.shape.rank() - 1;
    const Strided<const T> matrix{operand.as<T>(), operand.strides[last - 1], operand.strides[last]};
    return transposed ? matrix.transposed() : matrix;
  }

  /// Where an operand keeps its matrix for product number `index` of `output`.
  static std::int64_t batch_offset(const RawView& operand, const Dims& output, std::int64_t index) {
    std::int64_t offset = 0;
    for (int axis = operand.shape.rank() - 3; axis >= 0; --axis) {
      const std::int64_t extent = output[axis + output.rank() - operand.shape.rank()];
      if (operand.shape[axis] != 1) offset += index % extent * operand.strides[axis];
      index /= extent;
    }
    return offset;
  }

  /// Threads take whole products if there are enough, and otherwise share each in turn.
  template <class T>
  static void run_batch(const Call& call, const Product<T>& first, std::int64_t count) {
    const std::int64_t wanted =
        call.workers.tasks_for(first.cycles(FUSEFLOW_WIDEST(full_lanes<T>)) * static_cast<double>(count));
    const std::int64_t tasks = count >= wanted ? wanted : 1;
    const std::int64_t share = ceil_div(count, tasks);
    call.workers.parallel_for(tasks, [&](std::int64_t task) {
      const std::int64_t end = lesser((task + 1) * share, count);
      for (std::int64_t index = task * share; index < end && !call.workers.is_overdue();) {
        Product<T> product = first;
        if (product.depth > 0) {
          product.a.data += batch_offset(call.inputs[0], call.output.shape, index);
          product.b.data += batch_offset(call.inputs[1], call.output.shape, index);
        }
        product.out.data += index * product.rows * product.columns;
        index += run_some(call, product, index, end, tasks == 1 ? call.workers : call.workers.alone());
      }
    });
  }

  /// Computes product number `index`, and if it is small those after it along the last batch axis, up to
  /// `end`. Returns how many that was.
  template <class T>
  static std::int64_t run_some(const Call& call, const Product<T>& product, std::int64_t index,
                               std::int64_t end, Workers workers) {
    const Epilogue epilogue = Epilogue::of(call).from(index * product.rows, 0);
    if constexpr (Real<T>) {
      if (is_small(product)) {
        const std::int64_t extent = call.output.shape[call.output.shape.rank() - 3];
        const std::int64_t count = lesser(end - index, extent - index % extent);
        const auto step = [](const RawView& operand) {
          const int axis = operand.shape.rank() - 3;
          return axis < 0 || operand.shape[axis] == 1 ? 0 : operand.strides[axis];
        };
        FUSEFLOW_WIDEST(SmallProducts<T>::run(product, count, step(call.inputs[0]), step(call.inputs[1])));
        epilogue.apply(0, 0, count * product.rows, product.columns);
        return count;
      }
    }
    FUSEFLOW_WIDEST(MatMul<T>::run(product, workers, epilogue));
    return 1;
  }
};

struct MatMulOp : BatchMatMulV2Op {
  static constexpr std::string_view type = "MatMul";
  static constexpr std::array parameters{Parameter{"transpose_a", Parameter::Form::BoolAttr},
                                         Parameter{"transpose_b", Parameter::Form::BoolAttr},
                                         Parameter{"grad_a", Parameter::Form::BoolAttr},
                                         Parameter{"grad_b", Parameter::Form::BoolAttr}};

  static constexpr Inferred shape(const OpArguments& args) {
    std::array<Dims, 2> matrices{args.inputs[0], args.inputs[1]};
    for (Dims& matrix : matrices) {
      if (!matrix.has_rank()) matrix = {dyn, dyn};
      if (matrix.rank() != 2) return "each operand must be a matrix";
    }
    return BatchMatMulV2Op::shape({matrices, args.parameters});
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    const Product<T> product = first_product<T>(call);
    FUSEFLOW_WIDEST(MatMul<T>::run(product, call.workers, Epilogue::of(call)));
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto a, auto b) {
    return products<Shape<dyn, dyn>>(op, dy, a, b);
  }
};

/// The product of each row of a matrix with a vector. On a tape it is a multiplication and a sum, so that
/// whatever computes the matrix, such as a cast of small weights, runs in the same loop.
struct MatVecOp : ComposedOp {
  static constexpr std::string_view type = "MatMul";
  static constexpr std::string_view signature = "T T -> T";

  template <class T>
  static constexpr bool accepts = Number<T>;

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& rows = args.inputs[0];
    if (!rows.has_rank()) return rows;
    const std::int64_t depth = rows[rows.rank() - 1];
    const std::int64_t length = args.inputs[1][0];
    if (depth != length && depth != dyn && length != dyn) return "the inner extents differ";
    return without_axes(rows, AxisSet{1} << (rows.rank() - 1));
  }

  static constexpr auto compose(const Settings& /*op*/, const auto& rows, const auto& vector) {
    return fuseflow::reduce_sum(rows * vector, axes<-1>);
  }
};

/// The same for the product of a vector with each column.
struct VecMatOp : MatVecOp {
  static constexpr Inferred shape(const OpArguments& args) {
    Dims turned[] = {args.inputs[1], args.inputs[0]};
    if (const int last = turned[0].rank() - 1; last > 0) std::swap(turned[0][last - 1], turned[0][last]);
    return MatVecOp::shape({turned, {}});
  }

  static constexpr auto compose(const Settings& /*op*/, const auto& vector, const auto& columns) {
    return fuseflow::reduce_sum(fuseflow::expand_dims(vector, axes<1>) * columns, axes<-2>);
  }
};

/// The same for a tiny product over a long axis, such as the covariance of points. `a` is `Flipped` if that
/// axis is its first.
template <bool Flipped>
struct OuterSumOp : MatVecOp {
  static constexpr Inferred shape(const OpArguments& args) {
    constexpr Dims flips[] = {{Flipped}, {0}};
    return MatMulOp::shape({args.inputs, flips});
  }

  static constexpr auto compose(const Settings& /*op*/, const auto& a, const auto& b) {
    const auto columns = fuseflow::expand_dims(fuseflow::transpose(a, axes<!Flipped, Flipped>), axes<2>);
    return fuseflow::reduce_sum(columns * fuseflow::expand_dims(b, axes<1>), axes<0>);
  }
};

/// Whether `matmul(a, b)` is better as an OuterSumOp, whose sums then stay in registers.
template <class A, class B, class FlipA>
constexpr bool sums_outer_products() {
  constexpr Dims a = matrix_axes(shape_t<A>::dims, std::is_same_v<FlipA, TransposeA>),
                 b = matrix_axes(shape_t<B>::dims, false);
  return std::is_same_v<BuilderOf<A, B>, TapeBuilder> && std::is_floating_point_v<dtype_t<A>> && Tag<FlipA> &&
         a[1] == dyn && b[0] == dyn && lesser(a[0], b[1]) > 0 && greater_of(a[0], b[1]) <= 4;
}

/// Whether `matmul(a, b)` is better as a VecMatOp. With static shapes it is better unrolled.
template <class A, class B>
constexpr bool sums_columns() {
  constexpr std::int64_t most_unrolled = 1 << 16;
  constexpr std::int64_t count = shape_t<B>::dims.num_elements();
  return std::is_same_v<BuilderOf<A, B>, TapeBuilder> && Number<dtype_t<B>> && shape_t<A>::rank == 1 &&
         shape_t<B>::rank > 1 && (count == dyn || count > most_unrolled);
}

/// Whether `matmul(a, b)` is better as a MatVecOp. A few short rows are better unrolled.
template <class A, class B>
constexpr bool sums_rows() {
  if constexpr (std::is_same_v<BuilderOf<A, B>, TapeBuilder> && shape_t<A>::rank > 0 &&
                shape_t<B>::rank == 1) {
    constexpr Dims rows = shape_t<A>::dims;
    return !rows.is_fully_defined() || rows[rows.rank() - 1] >= 8;
  }
  return false;
}

template <class A, class B, class FlipA, class FlipB>
constexpr auto build_matmul(const A& a, const B& b, FlipA flip_a, FlipB flip_b, OpOptions options);

/// A vector is a row on the left and a column on the right, and the result lacks that axis.
template <class A, class B, class FlipA, class FlipB>
constexpr auto build_vector_product(const A& a, const B& b, FlipA flip_a, FlipB flip_b, OpOptions options) {
  constexpr bool is_row = shape_t<A>::rank == 1;
  constexpr bool is_column = shape_t<B>::rank == 1;
  static_assert((!is_row || std::is_same_v<FlipA, Ints<0>>) && (!is_column || std::is_same_v<FlipB, Ints<0>>),
                "fuseflow: matmul cannot transpose a vector");
  if constexpr (sums_rows<A, B>() && std::is_same_v<FlipA, Ints<0>>) {
    if constexpr (shapes_fit<MatVecOp, Known<>, A, B>) {
      return build<MatVecOp>({}, a, b);
    } else {
      static_assert(never<A>, "fuseflow: matmul needs a vector as long as the rows of the matrix");
      return a;
    }
  } else if constexpr (sums_columns<A, B>() && std::is_same_v<FlipB, Ints<0>> &&
                       shapes_fit<VecMatOp, Known<>, A, B>) {
    return build<VecMatOp>({}, a, b);
  } else {
    const auto scope = BuilderOf<A, B>::scope(Naming{options.name, "MatMul"}, a, b);
    const auto product = [&](const auto& x, const auto& y) { return build_matmul(x, y, flip_a, flip_b, {}); };
    const auto without = [&](const auto& x, auto added) {
      return build_given<SqueezeOp>(scope.naming(), Given<decltype(added)>(added), x);
    };
    if constexpr (is_row && is_column) {
      const auto row = fuseflow::expand_dims(a, axes<0>);
      return without(product(row, fuseflow::expand_dims(b, axes<1>)), axes<0, 1>);
    } else if constexpr (is_row) {
      return without(product(fuseflow::expand_dims(a, axes<0>), b), axes<-2>);
    } else {
      return without(product(a, fuseflow::expand_dims(b, axes<1>)), axes<-1>);
    }
  }
}

template <class A, class B, class FlipA, class FlipB>
constexpr auto build_matmul(const A& a, const B& b, FlipA flip_a, FlipB flip_b, OpOptions options) {
  using Op = std::conditional_t<shape_t<A>::rank == 2 && shape_t<B>::rank == 2, MatMulOp, BatchMatMulV2Op>;
  using Parameters = Given<FlipA, FlipB, Ints<0>, Ints<0>>;
  if constexpr (Unsettled<Op, A, B>) {
    using T = SharedType<Op, A, B>;
    return build_matmul(settled<T>(a), settled<T>(b), flip_a, flip_b, options);
  } else if constexpr (!check_dtypes<Op, A, B>()) {
    return a;
  } else if constexpr (shape_t<A>::rank == 1 || shape_t<B>::rank == 1) {
    return build_vector_product(a, b, flip_a, flip_b, options);
  } else if constexpr (std::is_same_v<Op, MatMulOp> && std::is_same_v<FlipB, Ints<0>> &&
                       sums_outer_products<A, B, FlipA>()) {
    return build<OuterSumOp<std::is_same_v<FlipA, TransposeA>>>({}, a, b);
  } else {
    static_assert(may_fit<Op, Parameters, A, B>,
                  "fuseflow: matmul needs shapes (..., m, k) and (..., k, n), whose leading axes broadcast");
    constexpr bool conjugates = ComplexNumber<dtype_t<A>> && !std::is_same_v<Op, MatMulOp> &&
                                !(std::is_same_v<FlipA, Ints<0>> && std::is_same_v<FlipB, Ints<0>>);
    static_assert(!conjugates,
                  "fuseflow: transpose a stack of complex matrices before matmul, not with a flag");
    return build_given<Op>({options.name, "MatMul"}, Parameters(flip_a, flip_b, {}, {}), a, b);
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

/// Tell `matmul` to swap the last two axes of an operand first.
inline constexpr detail::TransposeA transpose_a{};
inline constexpr detail::TransposeB transpose_b{};

inline namespace FUSEFLOW_ISA {

/// The matrix product over the last two axes. Any axes before them broadcast. Integers wrap.
/// An operand whose type says that it is a vector is a row on the left or a column on the right, and the
/// result lacks that axis.
template <Symbolic A, Symbolic B>
constexpr auto matmul(const A& a, const B& b, OpOptions options = {}) {
  return detail::build_matmul(a, b, detail::Ints<0>{}, detail::Ints<0>{}, options);
}

template <Symbolic A, Symbolic B, std::same_as<detail::TransposeA> FlipA>
constexpr auto matmul(const A& a, const B& b, FlipA flip_a, OpOptions options = {}) {
  return detail::build_matmul(a, b, flip_a, detail::Ints<0>{}, options);
}

template <Symbolic A, Symbolic B, std::same_as<detail::TransposeB> FlipB>
constexpr auto matmul(const A& a, const B& b, FlipB flip_b, OpOptions options = {}) {
  return detail::build_matmul(a, b, detail::Ints<0>{}, flip_b, options);
}

/// Each flag is its tag, or a bool.
template <Symbolic A, Symbolic B, detail::FlagArgument<detail::TransposeA> FlipA,
          detail::FlagArgument<detail::TransposeB> FlipB>
constexpr auto matmul(const A& a, const B& b, FlipA flip_a, FlipB flip_b, OpOptions options = {}) {
  return detail::build_matmul(a, b, flip_a, flip_b, options);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
