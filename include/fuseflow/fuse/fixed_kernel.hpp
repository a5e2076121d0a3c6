// The straight-line code of a traced function on small static shapes.
//
// Every value is dense and on the stack, and the outputs are written last, so any aliasing is safe.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "fuseflow/fuse/fixed_shapes.hpp"

namespace FUSEFLOW_KERNELS {

template <class Source>
class FixedKernel {
  using All = Pieces<Source, true>;
  static constexpr const auto& tape = Source::recording;
  static constexpr const auto& routine = RoutineOf<Source>::routine;
  static constexpr const auto& facts = fixed_shapes<Source>;

 public:
  /// Each input is an argument of its own. Loading an array of them at once would wait for the caller's
  /// stores.
  template <class... Addresses>
  [[gnu::flatten]] static FixedOutcome run(std::byte* const (&outputs)[Source::result_count],
                                           Addresses... inputs) {
    return run_all(std::make_integer_sequence<int, Source::size>{},
                   std::make_integer_sequence<int, All::count>{}, outputs, inputs...);
  }

 private:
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
      const Strip strips[] = {operands.rows()...};
      return ReduceKernel<PieceProgram<PieceAt<All, head>>>::template run_fixed<count_of<head>,
                                                                                facts.columns(piece)>(
          strips, {reinterpret_cast<std::byte*>(claim<piece.outputs[Output]>(frame))...});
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
  FUSEFLOW_INLINE static Fault call(T* result, const Operands&... operands) {
    constexpr const Piece& piece = routine.pieces[Number];
    constexpr int head = All::heads[Number];
    using Op = typename SignatureFor<tape.steps[head].key>::op;
    if constexpr (requires { requires Op::unrolls(piece.parameters, ShapeAt<Operands::step>::dims...); }) {
      Op::template run_fixed<ShapeAt<Operands::step>...>(ThisSet{}, result, operands.first...);
      return nullptr;
    } else {
      const RawView inputs[] = {dense_view<Operands::step>(operands.first)...};
      constexpr auto kernel = piece.kernel->call;
      constexpr Span<const Dims> parameters = piece.parameters;
      constexpr int number = piece.output;
      Call whole{inputs, dense_view<head>(result), parameters, 0, {}, nullptr, nullptr, number};
      [[maybe_unused]] Elements<double, count_of<head>> totals;
      if constexpr (requires { &Op::linewise; }) {
        if (Op::linewise(whole).carried_bytes > 0) whole.carried = reinterpret_cast<std::byte*>(totals.data);
      }
      return kernel(whole);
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

  template <int... Step, int... Number, class... Addresses>
  FUSEFLOW_INLINE static FixedOutcome run_all(std::integer_sequence<int, Step...> /*steps*/,
                                              std::integer_sequence<int, Number...> /*pieces*/,
                                              std::byte* const (&outputs)[Source::result_count],
                                              Addresses... addresses) {
    [[maybe_unused]] const RoundsToNearest<(approximates<Number>() || ...)> rounding;
    const void* const inputs[] = {addresses...};
    Slots<Step...> storage;
    Frame<Slots<Step...>> frame{storage, {}};
    (bind<Step>(frame, inputs), ...);
    FixedOutcome outcome;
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
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/fuse/fixed_kernel.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
