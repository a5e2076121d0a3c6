// Diagonals and bands of matrices. All axes before the last two are a batch.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/ops/own_loops.hpp"
#include "fuseflow/ops/record.hpp"
#include "fuseflow/ops/reduce.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// Diagonals `lowest` to `highest` of a matrix, packed as rows from the highest down. Number 0 is the main
/// one.
struct Band {
  /// Of `k`, which has one number or two. A diagonal shorter than the longest is padded at one end.
  constexpr Band(const Dims& k, std::int64_t alignment)
      : lowest(k[0]), highest(k[k.rank() == 2 ? 1 : 0]), align(alignment) {
    constexpr std::int64_t farthest = std::int64_t{1} << 48;
    is_valid =
        (k.rank() == 1 || k.rank() == 2) && lowest <= highest && lowest > -farthest && highest < farthest;
  }

  constexpr std::int64_t count() const { return highest - lowest + 1; }
  constexpr std::int64_t rows_below() const { return -lesser<std::int64_t>(highest, 0); }
  constexpr std::int64_t columns_beside() const { return greater_of<std::int64_t>(lowest, 0); }
  constexpr std::int64_t length(std::int64_t rows, std::int64_t columns) const {
    return lesser(rows - rows_below(), columns - columns_beside());
  }

  /// The shape that packs this band of `matrices`.
  constexpr Inferred packed(const Dims& matrices) const {
    if (!is_valid) return "k must be a diagonal, or the lowest and the highest";
    if (!matrices.has_rank()) return matrices;
    if (matrices.rank() < 2) return "a matrix needs two axes";
    const std::int64_t rows = last_of(matrices, 2);
    const std::int64_t columns = last_of(matrices);
    if ((rows != dyn && lowest != 0 && lowest <= -rows) ||
        (columns != dyn && highest != 0 && highest >= columns))
      return "k is outside the matrix";
    const std::int64_t longest =
        rows == dyn || columns == dyn ? dyn : greater_of<std::int64_t>(length(rows, columns), 0);
    return joined_shape(part_of(matrices, 0, matrices.rank() - 2),
                        count() > 1 ? Dims{count(), longest} : Dims{longest});
  }

  /// Copies between the two layouts, which are dense.
  void copy(const RawView& matrices, const RawView& diagonals, bool to_matrices) const {
    const std::int64_t rows = last_of(matrices.shape, 2);
    const std::int64_t columns = last_of(matrices.shape);
    const std::int64_t longest = last_of(diagonals.shape);
    const std::int64_t batch = count_of(matrices.shape, 0, matrices.shape.rank() - 2);
    const std::int64_t size = dtype_size(matrices.dtype);
    for (std::int64_t k = greater_of(lowest, 1 - rows); k <= lesser(highest, columns - 1); ++k) {
      const Band one({k}, align);
      const Dims shape{batch, one.length(rows, columns)};
      const bool starts_left =
          (k >= 0 && (align == 1 || align == 2)) || (k <= 0 && (align == 0 || align == 2));
      const RawView in_matrices(matrices.dtype,
                                matrices.data + (one.rows_below() * columns + one.columns_beside()) * size,
                                shape, {rows * columns, columns + 1});
      const RawView in_rows(
          matrices.dtype,
          diagonals.data + ((highest - k) * longest + (starts_left ? 0 : longest - shape[1])) * size, shape,
          {count() * longest, 1});
      if (shape.num_elements() > 0)
        to_matrices ? copy_elements(in_rows, in_matrices) : copy_elements(in_matrices, in_rows);
    }
  }

  std::int64_t lowest;
  std::int64_t highest;
  std::int64_t align;
  bool is_valid = false;
};

inline constexpr Parameter band_alignment =
    choice_attr("align", "RIGHT_LEFT LEFT_RIGHT LEFT_LEFT RIGHT_RIGHT", 0);
inline constexpr Band main_diagonal({0}, 0);

struct MatrixSetDiagV3Op;
struct MatrixSetDiagOp;

struct MatrixDiagPartV3Op : DenseOp {
  static constexpr std::string_view type = "MatrixDiagPartV3";
  static constexpr std::string_view signature = "T int32 T -> T";
  static constexpr std::array parameters{list_input("k", 1), band_alignment};

  static constexpr Inferred shape(const OpArguments& args) {
    if (args.inputs[1].rank() > 0) return "the padding must be a scalar";
    return args.parameters[0].has_rank() ? Band(args.parameters[0], 0).packed(args.inputs[0])
                                         : Dims::unknown();
  }

  static Fault run_any(const Call& call) {
    fill_elements(call.output, call.inputs[1].data);
    Band(call.parameters[0], call.parameters[1][0]).copy(call.inputs[0], call.output, false);
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x, auto /*padding*/) {
    const auto placed = with_parameters<MatrixSetDiagV3Op>(op, zeros_like(x), dy);
    return std::tuple{placed, reduce_sum(dy) - reduce_sum(placed)};
  }
};

struct MatrixSetDiagV3Op : DenseOp {
  static constexpr std::string_view type = "MatrixSetDiagV3";
  static constexpr std::string_view signature = "T T int32 -> T";
  static constexpr std::array parameters{list_input("k"), band_alignment};

  static constexpr Inferred with_band(const Band& band, const OpArguments& args) {
    const Inferred wanted = band.packed(args.inputs[0]);
    if (!wanted.ok()) return wanted;
    return wanted.shape.is_compatible_with(args.inputs[1]) ? Inferred(args.inputs[0])
                                                           : "the diagonals do not fit the matrices";
  }

  static constexpr Inferred shape(const OpArguments& args) {
    return args.parameters[0].has_rank() ? with_band(Band(args.parameters[0], 0), args) : args.inputs[0];
  }

  static Fault run_any(const Call& call) {
    move_bytes(call.output.data, call.inputs[0].data, bytes_from(call.output, 0));
    (call.parameters.empty() ? main_diagonal : Band(call.parameters[0], call.parameters[1][0]))
        .copy(call.output, call.inputs[1], true);
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/, auto diagonals) {
    return std::tuple{with_parameters<MatrixSetDiagV3Op>(op, dy, zeros_like(diagonals)),
                      with_parameters<MatrixDiagPartV3Op>(op, dy, dtype_t<decltype(dy)>())};
  }
};

struct MatrixDiagV3Op : DenseOp {
  static constexpr std::string_view type = "MatrixDiagV3";
  static constexpr std::string_view signature = "T int32 int32 int32 T -> T";
  static constexpr std::array parameters{list_input("k", 1), scalar_input("num_rows", 2),
                                         scalar_input("num_cols", 3), band_alignment};

  /// An extent of -1 is the least that fits, and both give a square.
  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& diagonals = args.inputs[0];
    if (args.inputs[1].rank() > 0) return "the padding must be a scalar";
    if (!diagonals.has_rank() || !all_known(args.parameters.first(3))) return Dims::unknown();
    const Band band(args.parameters[0], 0);
    if (!band.is_valid) return band.packed(diagonals);
    const int batch = diagonals.rank() - (band.count() > 1 ? 2 : 1);
    if (batch < 0 || (band.count() > 1 && !may_equal(diagonals[batch], band.count())))
      return "there must be a row for each diagonal";
    std::int64_t rows = args.parameters[1][0];
    std::int64_t columns = args.parameters[2][0];
    if (rows < -1 || columns < -1) return "an extent is negative";
    if (last_of(diagonals) != dyn) {
      const std::int64_t least_rows = last_of(diagonals) + band.rows_below();
      const std::int64_t least_columns = last_of(diagonals) + band.columns_beside();
      if (rows == -1 && columns == -1) rows = columns = greater_of(least_rows, least_columns);
      if (rows == -1) rows = least_rows;
      if (columns == -1) columns = least_columns;
      if (band.length(rows, columns) != last_of(diagonals)) return "the diagonals do not fit the matrices";
    }
    return joined_shape(part_of(diagonals, 0, batch), {rows, columns});
  }

  static Fault run_any(const Call& call) {
    fill_elements(call.output, call.inputs[1].data);
    Band(call.parameters[0], call.parameters[3][0]).copy(call.output, call.inputs[0], true);
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/, auto /*padding*/) {
    const auto picked = with_parameters<MatrixDiagPartV3Op>(op, dy, dtype_t<decltype(dy)>());
    return std::tuple{picked, reduce_sum(dy) - reduce_sum(picked)};
  }
};

struct MatrixDiagPartOp : DenseOp {
  static constexpr std::string_view type = "MatrixDiagPart";
  static constexpr std::string_view signature = "T -> T";
  static constexpr Inferred shape(const OpArguments& args) { return main_diagonal.packed(args.inputs[0]); }

  static Fault run_any(const Call& call) {
    main_diagonal.copy(call.inputs[0], call.output, false);
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x) {
    return with_parameters<MatrixSetDiagOp>(op, zeros_like(x), dy);
  }
};

struct MatrixSetDiagOp : MatrixSetDiagV3Op {
  static constexpr std::string_view type = "MatrixSetDiag";
  static constexpr std::string_view signature = "T T -> T";
  static constexpr std::array<Parameter, 0> parameters{};
  static constexpr Inferred shape(const OpArguments& args) { return with_band(main_diagonal, args); }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/, auto diagonal) {
    return std::tuple{with_parameters<MatrixSetDiagOp>(op, dy, zeros_like(diagonal)),
                      with_parameters<MatrixDiagPartOp>(op, dy)};
  }
};

struct MatrixDiagOp : DenseOp {
  static constexpr std::string_view type = "MatrixDiag";
  static constexpr std::string_view signature = "T -> T";

  static constexpr Inferred shape(const OpArguments& args) {
    if (args.inputs[0].rank() == 0) return "a diagonal needs an axis";
    return args.inputs[0].has_rank() ? joined_shape(args.inputs[0], {last_of(args.inputs[0])})
                                     : args.inputs[0];
  }

  static Fault run_any(const Call& call) {
    clear(call.output);
    main_diagonal.copy(call.output, call.inputs[0], true);
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/) {
    return with_parameters<MatrixDiagPartOp>(op, dy);
  }
};

/// The diagonal of a tensor whose first half of axes are its rows.
template <bool Takes>
struct DiagOp : DenseOp {
  static constexpr std::string_view type = Takes ? "DiagPart" : "Diag";
  static constexpr std::string_view signature = "T -> T";

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& input = args.inputs[0];
    if (input.rank() == 0) return "the input needs at least one axis";
    if (!Takes || !input.has_rank()) return joined_shape(input, input);
    const Dims rows = part_of(input, 0, input.rank() / 2);
    const Dims columns = part_of(input, input.rank() / 2);
    return rows.is_compatible_with(columns) ? Inferred(merged(rows, columns))
                                            : "the two halves of the shape differ";
  }

  static Fault run_any(const Call& call) {
    RawView matrix = Takes ? call.inputs[0] : call.output;
    RawView diagonal = Takes ? call.output : call.inputs[0];
    diagonal.shape = {diagonal.shape.num_elements()};
    matrix.shape = {diagonal.shape[0], diagonal.shape[0]};
    if (!Takes) clear(matrix);
    main_diagonal.copy(matrix, diagonal, !Takes);
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/) {
    return with_parameters<DiagOp<!Takes>>(op, dy);
  }
};

/// A negative number of diagonals keeps a whole triangle.
struct MatrixBandPartOp : DenseOp {
  static constexpr std::string_view type = "MatrixBandPart";
  static constexpr std::string_view signature = "T #Tindex #Tindex -> T";
  static constexpr std::array parameters{scalar_input("num_lower"), scalar_input("num_upper")};

  static constexpr Inferred shape(const OpArguments& args) {
    return args.inputs[0].has_rank() && args.inputs[0].rank() < 2 ? "a matrix needs two axes"
                                                                  : Inferred(args.inputs[0]);
  }

  static constexpr std::string_view device_code = R"(
    const i64 below = at[at.rank - 2] - at[at.rank - 1];
    return (p0[0] < 0 || below <= p0[0]) && (p1[0] < 0 || -below <= p1[0]) ? x[i] : T();)";

  static Fault run_any(const Call& call) {
    const std::int64_t rows = last_of(call.output.shape, 2);
    const std::int64_t columns = last_of(call.output.shape);
    const std::int64_t below = call.parameters[0][0] < 0 ? rows : call.parameters[0][0];
    const std::int64_t above = call.parameters[1][0] < 0 ? columns : lesser(call.parameters[1][0], columns);
    const std::int64_t size = dtype_size(call.output.dtype);
    clear(call.output);
    for (std::int64_t row = 0, end = call.output.shape.num_elements() / columns; row < end; ++row) {
      const std::int64_t first = lesser(greater_of<std::int64_t>(row % rows - below, 0), columns);
      const std::int64_t at = (row * columns + first) * size;
      move_bytes(call.output.data + at, call.inputs[0].data + at,
                 (lesser(row % rows + above + 1, columns) - first) * size);
    }
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/) {
    return with_parameters<MatrixBandPartOp>(op, dy);
  }
};

using DiagonalOps = OpList<MatrixDiagPartV3Op, MatrixSetDiagV3Op, MatrixDiagV3Op, MatrixDiagPartOp,
                           MatrixSetDiagOp, MatrixDiagOp, DiagOp<false>, DiagOp<true>, MatrixBandPartOp>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// A tensor with twice the axes, whose diagonal is `x`.
constexpr auto diag(const Symbolic auto& x, OpOptions options = {}) {
  return detail::record<detail::DiagOp<false>>({options.name, {}}, x);
}

/// The diagonal of a tensor whose two halves of axes are alike, undoing `diag`.
constexpr auto diag_part(const Symbolic auto& x, OpOptions options = {}) {
  return detail::record<detail::DiagOp<true>>({options.name, {}}, x);
}

/// Matrices whose diagonals are the rows of `x`.
constexpr auto matrix_diag(const Symbolic auto& x, OpOptions options = {}) {
  return detail::record<detail::MatrixDiagOp>({options.name, {}}, x);
}

/// The main diagonal of each matrix.
constexpr auto matrix_diag_part(const Symbolic auto& x, OpOptions options = {}) {
  return detail::record<detail::MatrixDiagPartOp>({options.name, {}}, x);
}

/// The matrices `x`, with other main diagonals.
template <Symbolic X, Symbolic Diagonal>
constexpr auto matrix_set_diag(const X& x, const Diagonal& diagonal, OpOptions options = {}) {
  detail::check_same_dtype<X, Diagonal>();
  return detail::record<detail::MatrixSetDiagOp>({options.name, {}}, x, diagonal);
}

// These take `k`, one diagonal or the lowest and the highest. Short ones have zeros on the left if above the
// main one, and on the right if below.
template <Symbolic X, detail::Integers K = Dims>
constexpr auto matrix_diag(const X& x, const K& k, OpOptions options = {}) {
  using Least = detail::Ints<-1>;
  return detail::record<detail::MatrixDiagV3Op>(
      {options.name, "diag"}, std::tuple(detail::amount(k), Least{}, Least{}, detail::Ints<0>{}), x,
      dtype_t<X>());
}

template <Symbolic X, detail::Integers K = Dims>
constexpr auto matrix_diag_part(const X& x, const K& k, OpOptions options = {}) {
  return detail::record<detail::MatrixDiagPartV3Op>(
      {options.name, "diag_part"}, std::tuple(detail::amount(k), detail::Ints<0>{}), x, dtype_t<X>());
}

template <Symbolic X, Symbolic Diagonals, detail::Integers K = Dims>
constexpr auto matrix_set_diag(const X& x, const Diagonals& diagonals, const K& k, OpOptions options = {}) {
  detail::check_same_dtype<X, Diagonals>();
  return detail::record<detail::MatrixSetDiagV3Op>(
      {options.name, "set_diag"}, std::tuple(detail::amount(k), detail::Ints<0>{}), x, diagonals);
}

/// Zeros outside the main diagonal and this many below and above it. A negative number keeps them all.
template <Symbolic X, detail::Integers Lower, detail::Integers Upper>
constexpr auto matrix_band_part(const X& x, const Lower& num_lower, const Upper& num_upper,
                                OpOptions options = {}) {
  return detail::record<detail::MatrixBandPartOp>(
      {options.name, {}}, std::tuple(detail::amount(num_lower), detail::amount(num_upper)), x);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
