// The shapes and layouts of a traced function whose arguments are static and small.
#pragma once

#include <cstdint>
#include <utility>

#include "fuseflow/fuse/routine.hpp"

namespace fuseflow::detail {

/// How a piece reads one of its inputs: in row-major order of `shape`.
struct Walk {
  constexpr bool is_dense() const { return is_row_major(shape, layout.strides); }

  /// If this is dense rows of `columns` elements, all the same or one after the other: the step from each to
  /// the next. Otherwise -1.
  constexpr std::int64_t pitch(std::int64_t columns) const {
    if (is_dense()) return columns;
    std::int64_t inside = 1;
    for (int axis = shape.rank() - 1; axis >= 0; inside *= shape[axis--]) {
      if (shape[axis] > 1 && layout.strides[axis] != (inside < columns ? inside : 0)) return -1;
    }
    return 0;
  }

  Dims shape;
  Layout layout;
};

/// The real shape of each step of a recording, if its arguments' shapes are static and all are small.
template <int Size>
struct FixedShapes {
  static constexpr std::int64_t most_elements = 65536;  ///< More could repay threads.
  static constexpr std::int64_t most_copied = 1024;     ///< The elements of a value that is on the stack.
  static constexpr std::int64_t most_bytes = 16 * 1024;

  constexpr explicit FixedShapes(const Recording& tape) {
    for (int step = 0; step < Size; ++step) {
      const OpKind kind = tape.steps[step].kind;
      if (tape.steps[step].like >= 0 || is_complex(tape.steps[step].dtype)) return;
      shapes[step] =
          kind == OpKind::Input || kind == OpKind::Constant ? *tape.steps[step].shape : infer(tape, step);
      if (shapes[step].num_elements() < 1 || shapes[step].num_elements() > most_elements) return;
      is_tiny &= shapes[step].num_elements() <= most_copied;
    }
    known = true;
  }

  constexpr Dims infer(const Recording& tape, int step) const {
    TapeList<Dims> inputs;
    for (const int operand : tape.operands_of(step)) inputs.push_back(shapes[operand]);
    const Span<const Dims> operands(&inputs[0], inputs.size());
    return tape.steps[step].def->shape({operands, tape.parameters_of(step), tape.steps[step].output}).shape;
  }

  /// What a piece loops over, and which of those axes it reduces.
  constexpr std::pair<Dims, AxisSet> domain(const Piece& piece) const {
    if (piece.kind != OpKind::Reduce) return {shapes[piece.outputs[0]], 0};
    Dims all;
    for (const int input : piece.inputs) broadcast_into(all, shapes[input]);
    return {all, piece.def->reduce.axes({{&all, 1}, piece.parameters})};
  }

  /// An input is broadcast to the piece's domain, whose reduced axes come last.
  constexpr Walk walk(const Piece& piece, int input) const {
    const Dims& shape = shapes[input];
    Walk own{shape, {0, row_major_strides(shape)}};
    if (piece.kind == OpKind::View) {
      piece.def->view.restride({{&shape, 1}, piece.parameters, piece.output}, own.layout);
      return {shapes[piece.outputs[0]], own.layout};
    }
    if (piece.kind == OpKind::Call) return own;

    const auto [extents, reduced] = domain(piece);
    Walk spread;
    for (const bool is_reduced : {false, true}) {
      for (int axis = 0; axis < extents.rank(); ++axis) {
        if (contains(reduced, axis) != is_reduced) continue;
        const int own_axis = axis + shape.rank() - extents.rank();
        spread.shape.push_back(extents[axis]);
        spread.layout.strides.push_back(own_axis < 0 || shape[own_axis] == 1 ? 0
                                                                             : own.layout.strides[own_axis]);
      }
    }
    return spread;
  }

  /// How many elements go into each result of a Reduce.
  constexpr std::int64_t columns(const Piece& piece) const {
    return domain(piece).first.num_elements() / shapes[piece.outputs[0]].num_elements();
  }

  /// Whether a piece reads an input where it is stored, and needs no copy of it.
  constexpr bool reads_in_place(const Piece& piece, int input) const {
    if (piece.kind == OpKind::Reduce) return walk(piece, input).pitch(columns(piece)) >= 0;
    return walk(piece, input).is_dense();
  }

  Dims shapes[Size];
  bool known = false;
  bool is_tiny = true;
};

template <class Source>
inline constexpr FixedShapes<Source::size> fixed_shapes{Source::recording};

/// What straight-line code returns.
struct FixedOutcome {
  Fault fault = nullptr;
  const OpDef* op = nullptr;
};

}  // namespace fuseflow::detail
