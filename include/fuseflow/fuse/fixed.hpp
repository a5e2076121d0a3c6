// A traced function on small static shapes, as straight-line code with no schedule.
//
// Every value is dense and on the stack, and the outputs are written last, so any aliasing is safe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <utility>

#include "fuseflow/fuse/invocation.hpp"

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

inline namespace FUSEFLOW_ISA {

template <class Source>
class Fixed {
  using All = Pieces<Source, true>;
  using Shapes = FixedShapes<Source::size>;
  static constexpr const auto& tape = Source::recording;
  static constexpr const auto& routine = RoutineOf<Source>::routine;
  static constexpr Shapes facts{tape};

 public:
  /// The stack that the pieces' inputs and outputs take, or -1 if some shapes do not suit.
  static constexpr std::int64_t bytes = [] {
    std::int64_t total = 0;
    for (const Piece& piece : routine.pieces.first(facts.known ? routine.pieces.size() : 0)) {
      if (piece.kind == OpKind::Call && piece.outputs.size() > 1) return std::int64_t{-1};
      for (const int output : piece.outputs) {
        if (facts.shapes[output] != facts.shapes[piece.outputs[0]] ||
            facts.shapes[output].num_elements() > Shapes::most_copied)
          return std::int64_t{-1};
        total += dense_bytes(tape.steps[output].dtype, facts.shapes[output]);
      }
      for (const int input : piece.inputs) {
        if (facts.shapes[input].rank() == 0 || facts.reads_in_place(piece, input)) continue;
        const Dims copied = facts.walk(piece, input).shape;
        if (copied.num_elements() > Shapes::most_copied) return std::int64_t{-1};
        total += dense_bytes(tape.steps[input].dtype, copied);
      }
    }
    for (const int result : tape.results) {
      if (facts.shapes[result].num_elements() > Shapes::most_copied) return std::int64_t{-1};
    }
    return facts.known ? total : -1;
  }();

  /// Whether it can take inputs that are contiguous. Large ones, such as weights, are read where they are.
  static constexpr bool applies_if_dense = facts.known && bytes >= 0 && bytes <= Shapes::most_bytes;

  /// Whether it can take any inputs, as they are small enough to copy.
  static constexpr bool applies = applies_if_dense && facts.is_tiny;

  static constexpr const Dims& result_shape(std::size_t number) { return facts.shapes[tape.results[number]]; }

  template <class... Outputs, std::size_t... Number, class... Inputs>
  FUSEFLOW_INLINE static Result into(const std::tuple<Outputs...>& outputs,
                                     std::index_sequence<Number...> /*numbers*/, const Inputs&... inputs) {
    bool plain = (inputs.is_contiguous() && ...) && (is_plain<Number>(std::get<Number>(outputs)) && ...);
    const Dense written[] = {{std::get<Number>(outputs), count_of<tape.results[Number]>}...};
    unrolled<sizeof...(Number)>([&](int i) __attribute__((always_inline)) {
      plain &= ((static_cast<int>(Number) >= i || written[i].is_apart_from(written[Number])) && ...);
    });
    if (!plain) [[unlikely]] {
      return through_copies(outputs, std::index_sequence<Number...>{}, inputs...);
    }
    const Failure outcome =
        run(Steps{}, PieceNumbers{}, {written[Number].data...}, static_cast<const void*>(inputs.data())...);
    return outcome.fault == nullptr ? Result() : faulted(outcome);
  }

 private:
  using Steps = std::make_integer_sequence<int, Source::size>;
  using PieceNumbers = std::make_integer_sequence<int, All::count>;

  struct Failure {
    Fault fault = nullptr;
    const OpDef* op = nullptr;
  };

  // Nothing reads the routine at run time, which would make the compiler generate all its general kernels.
  template <int Number>
  static constexpr const OpDef* op_of = routine.pieces[Number].def;

  template <int Step>
  using TypeAt = TypeOf<tape.steps[Step].dtype>;

  template <int Step>
  static constexpr int count_of = static_cast<int>(facts.shapes[Step].num_elements());

  template <int Step>
  struct ShapeAt {
    static constexpr Dims dims = facts.shapes[Step];
  };

  template <class T, std::int64_t Count>
  struct alignas(register_bytes) Elements {
    T data[Count];
  };

  template <int Step>
  struct Slot : Elements<TypeAt<Step>, All::cut.head[Step] == All::cut.inlined ? 1 : count_of<Step>> {};

  template <int... Step>
  struct Slots : Slot<Step>... {};

  /// The addresses are apart from the slots, so that the compiler can keep them out of memory.
  template <class Storage>
  struct Frame {
    Storage& storage;
    const void* at[Source::size];
  };

  /// Input number `Position` of a piece, in the order in which that reads it.
  template <int Number, int Position>
  struct Operand {
    static constexpr const auto& piece = routine.pieces[Number];
    static constexpr int step = piece.inputs[Position];
    static constexpr Walk walk = facts.walk(piece, step);
    static constexpr bool in_place = facts.reads_in_place(piece, step) ||
                                     (piece.kind != OpKind::View && tape.steps[step].shape->rank() == 0);
    using T = TypeAt<step>;

    FUSEFLOW_INLINE explicit Operand(const void* const* at)
        : first(static_cast<const T*>(at[step]) + walk.layout.offset) {
      if constexpr (!in_place) gather<0>(std::exchange(first, copy.data), copy.data);
    }

    FUSEFLOW_INLINE std::byte* bytes() const { return reinterpret_cast<std::byte*>(const_cast<T*>(first)); }

    FUSEFLOW_INLINE Strip rows() const {
      constexpr std::int64_t pitch =
          in_place ? greater_of<std::int64_t>(walk.pitch(facts.columns(piece)), 0) : facts.columns(piece);
      return {bytes(), pitch * std::int64_t{sizeof(T)}, 1};
    }

    template <int Axis>
    FUSEFLOW_INLINE static void gather(const T* from, T* to) {
      if constexpr (Axis == walk.shape.rank()) {
        *to = *from;
      } else {
        constexpr std::int64_t to_stride = row_major_strides(walk.shape)[Axis];
        for (int i = 0; i < walk.shape[Axis]; ++i)
          gather<Axis + 1>(from + i * walk.layout.strides[Axis], to + i * to_stride);
      }
    }

    const T* first;
    Elements<T, in_place ? 1 : walk.shape.num_elements()> copy;
  };

  template <int Step>
  FUSEFLOW_INLINE static TypeAt<Step>* claim(auto& frame) {
    TypeAt<Step>* data = static_cast<Slot<Step>&>(frame.storage).data;
    frame.at[Step] = data;
    return data;
  }

  template <int Number, int... Position, int... Output>
  FUSEFLOW_INLINE static Fault run_piece(auto& frame, std::integer_sequence<int, Position...> /*inputs*/,
                                         std::integer_sequence<int, Output...> /*outputs*/) {
    return run_on<Number, Output...>(frame, Operand<Number, Position>(frame.at)...);
  }

  template <int Number, int... Output>
  FUSEFLOW_INLINE static Fault run_on(auto& frame, const auto&... operands) {
    constexpr const Piece& piece = routine.pieces[Number];
    constexpr int head = All::heads[Number];
    if constexpr (piece.kind == OpKind::Map) {
      const Strip strips[] = {{operands.bytes(), 0, 1}...,
                              {reinterpret_cast<std::byte*>(claim<piece.outputs[Output]>(frame)), 0, 1}...};
      return MapKernel<PieceProgram<PieceAt<All, head>>>::template run_fixed<count_of<head>>(strips);
    } else if constexpr (piece.kind == OpKind::Reduce) {
      return reduce<Number>(claim<head>(frame), operands...);
    } else if constexpr (piece.kind == OpKind::View) {
      (view<head>(frame, operands), ...);
      return nullptr;
    } else {
      return call<Number>(claim<head>(frame), operands...);
    }
  }

  template <int Step, class Viewed>
  FUSEFLOW_INLINE static void view(auto& frame, const Viewed& operand) {
    if constexpr (Viewed::in_place) {
      frame.at[Step] = operand.first;
    } else {
      std::memcpy(claim<Step>(frame), operand.first, count_of<Step> * sizeof(TypeAt<Step>));
    }
  }

  template <int Number, class T, class... Operands>
  FUSEFLOW_INLINE static Fault reduce(T* results, const Operands&... operands) {
    constexpr std::int64_t rows = count_of<All::heads[Number]>;
    constexpr std::int64_t columns = facts.columns(routine.pieces[Number]);
    const Strip strips[] = {operands.rows()...};
    using Reducing = ReduceKernel<PieceProgram<PieceAt<All, All::heads[Number]>>>;
    return Reducing::template run_fixed<rows, columns>(strips, reinterpret_cast<std::byte*>(results));
  }

  template <int Number, class T, class... Operands>
  FUSEFLOW_INLINE static Fault call(T* result, const Operands&... operands) {
    constexpr const Piece& piece = routine.pieces[Number];
    constexpr int head = All::heads[Number];
    using Op = typename SignatureFor<tape.steps[head].key>::op;
    if constexpr (requires { requires Op::unrolls(piece.parameters, ShapeAt<Operands::step>::dims...); }) {
      Op::template run_fixed<ShapeAt<Operands::step>...>(result, operands.first...);
      return nullptr;
    } else {
      const RawView inputs[] = {dense_view<Operands::step>(operands.first)...};
      constexpr auto kernel = piece.kernel->call;
      constexpr Span<const Dims> parameters = piece.parameters;
      constexpr int number = piece.output;
      return kernel({inputs, dense_view<head>(result), parameters, 0, {}, nullptr, nullptr, number});
    }
  }

  template <int Step>
  static RawView dense_view(const void* data) {
    return {tape.steps[Step].dtype, data, facts.shapes[Step], row_major_strides(facts.shapes[Step])};
  }

  template <int Step, std::size_t Arguments>
  FUSEFLOW_INLINE static void bind(auto& frame, const void* const (&inputs)[Arguments]) {
    if constexpr (tape.steps[Step].kind == OpKind::Input) {
      frame.at[Step] = inputs[Step];
    } else if constexpr (tape.steps[Step].kind == OpKind::Constant) {
      *claim<Step>(frame) = from_bits<TypeAt<Step>>(tape.steps[Step].key);
    }
  }

  template <int Number>
  static constexpr bool approximates() {
    using OnePiece = PieceAt<All, All::heads[Number]>;
    if constexpr (OnePiece::has_program) return PieceProgram<OnePiece>::approximates;
    return false;
  }

  /// Each input is an argument of its own. Loading an array of them at once would wait for the caller's
  /// stores.
  template <int... Step, int... Number, class... Addresses>
  [[gnu::flatten]] static Failure run(std::integer_sequence<int, Step...> /*steps*/,
                                      std::integer_sequence<int, Number...> /*pieces*/,
                                      std::byte* const (&outputs)[Source::result_count],
                                      Addresses... addresses) {
    [[maybe_unused]] const RoundsToNearest<(approximates<Number>() || ...)> rounding;
    const void* const inputs[] = {addresses...};
    Slots<Step...> storage;
    Frame<Slots<Step...>> frame{storage, {}};
    (bind<Step>(frame, inputs), ...);
    Failure outcome;
    const auto succeeds = [&](Fault fault, const OpDef* op) {
      return (outcome = {fault, op}).fault == nullptr;
    };
    if ((succeeds(
             run_piece<Number>(frame, std::make_integer_sequence<int, routine.pieces[Number].inputs.size()>{},
                               std::make_integer_sequence<int, routine.pieces[Number].outputs.size()>{}),
             op_of<Number>) &&
         ...)) {
      deliver(frame, outputs, std::make_index_sequence<Source::result_count>{});
    }
    return outcome;
  }

  /// A result may be part of an argument, which another output may overwrite, so all are read first.
  template <std::size_t... Number>
  FUSEFLOW_INLINE static void deliver(const auto& frame, std::byte* const* outputs,
                                      std::index_sequence<Number...> /*numbers*/) {
    [&](const auto&... results) __attribute__((always_inline)) {
      (results.store(outputs[Number]), ...);
    }(Held<tape.results[Number]>(frame.at[tape.results[Number]])...);
  }

  /// A step's elements. They move in whole registers, as the next call may load them so, and would have to
  /// wait for narrower stores.
  template <int Step>
  struct Held {
    FUSEFLOW_INLINE explicit Held(const void* from) { copy(&elements, from); }
    FUSEFLOW_INLINE void store(void* to) const { copy(to, &elements); }

    FUSEFLOW_INLINE static void copy(void* to, const void* from) {
      constexpr int size = count_of<Step> * sizeof(TypeAt<Step>);
      constexpr int whole = size / register_bytes * register_bytes;
      auto* const target = static_cast<std::byte*>(to);
      const auto* const source = static_cast<const std::byte*>(from);
      FUSEFLOW_UNROLL(8)
      for (int at = 0; at != whole; at += register_bytes)
        Register<Stored<TypeAt<Step>>>::load(source + at).store(target + at);
      std::memcpy(target + whole, source + whole, size - whole);
    }

    Elements<TypeAt<Step>, count_of<Step>> elements;
  };

  template <std::size_t Number, class View>
  FUSEFLOW_INLINE static bool is_plain(const View& output) {
    constexpr Dims shape = result_shape(Number);
    bool same = output.rank() == shape.rank();
    for (int axis = 0; same && axis < shape.rank(); ++axis) same = output.extent(axis) == shape[axis];
    return same && output.is_contiguous();
  }

  FUSEFLOW_COLD static Result faulted(Failure outcome) {
    return Result(Code::InvalidArgument, outcome.op->type, ": ", outcome.fault);
  }

  template <class T, class S>
  static const void* packed(const View<T, S>& input, Arena& arena) {
    if (!applies || input.is_contiguous()) return input.data();
    auto* const copy = arena.make<std::remove_const_t<T>>(S::dims.num_elements()).data();
    auto* next = copy;
    for_each_offset(input.shape(), input.strides(), [&](std::int64_t at) { *next++ = input.data()[at]; });
    return copy;
  }

  template <class T, class S>
  static void unpack(const T* next, const View<T, S>& output) {
    for_each_offset(output.shape(), output.strides(), [&](std::int64_t at) { output.data()[at] = *next++; });
  }

  template <class... Outputs, std::size_t... Number, class... Inputs>
  FUSEFLOW_NOINLINE static Result through_copies(std::tuple<Outputs...> outputs,
                                                 std::index_sequence<Number...> /*numbers*/,
                                                 Inputs... inputs) {
    const RawView views[] = {std::get<Number>(outputs)...};
    const Dims shapes[] = {result_shape(Number)...};
    if (Result checked = check_outputs(views, shapes); !checked) return checked;
    constexpr std::size_t room =
        sizeof(std::int64_t) * ((applies ? (shape_t<Inputs>::dims.num_elements() + ... + 0) : 0) +
                                (count_of<tape.results[Number]> + ...));
    const Workspace<(room <= 8192 ? room : 0)> memory(room);
    Arena arena(memory.bytes());
    const std::tuple results{
        arena.make<TypeAt<tape.results[Number]>>(count_of<tape.results[Number]>).data()...};
    const Failure outcome =
        run(Steps{}, PieceNumbers{}, {reinterpret_cast<std::byte*>(std::get<Number>(results))...},
            packed(inputs, arena)...);
    if (outcome.fault != nullptr) return faulted(outcome);
    (unpack(std::get<Number>(results), std::get<Number>(outputs)), ...);
    return {};
  }

  FUSEFLOW_COLD static Result check_outputs(Span<const RawView> outputs, const Dims* shapes) {
    Value values[Source::result_count];
    for (std::size_t number = 0; number < outputs.size(); ++number) {
      const RawView& output = outputs[number];
      if (output.shape != shapes[number]) return misshapen_output(number, shapes[number], output.shape);
      values[number] = {output.dtype, Role::Output, output.shape, output.data, output.strides};
      if (may_overlap_itself(values[number])) return overlapping_outputs();
      for (const Value& other : Span(values, number)) {
        if (shares_elements(values[number], other)) return overlapping_outputs();
      }
    }
    return {};
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
