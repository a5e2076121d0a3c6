// An elementwise fused function as something to read from: any few elements of its result, with nothing
// stored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/fuse/fused.hpp"
#include "fuseflow/interop/broadcast.hpp"

namespace fuseflow::detail {

template <std::size_t Number, class Argument>
struct NumberedArgument {
  Argument argument;
};

/// Unlike a tuple, it is made without copying its members, which may have evaluated something.
template <class Numbers, class... Arguments>
struct ArgumentList;

template <std::size_t... Number, class... Arguments>
struct ArgumentList<std::index_sequence<Number...>, Arguments...> : NumberedArgument<Number, Arguments>... {
  template <std::size_t Wanted, class Argument>
  FUSEFLOW_INLINE static const Argument& at(const NumberedArgument<Wanted, Argument>& list) {
    return list.argument;
  }

  Eigen::TensorOpCost cost() const { return (at<Number>(*this).cost() + ...); }
  void cleanup() { (NumberedArgument<Number, Arguments>::argument.cleanup(), ...); }
};

inline namespace FUSEFLOW_ISA {

template <class Function, class... Arguments>
using TraceOfCall = TraceFor<Function, std::tuple<>, typename TracedAs<Arguments>::type...>;

template <class Source>
using ShapeOfCall = shape_t<std::tuple_element_t<0, typename Source::Results>>;

/// Whether a trace is one elementwise kernel that has one result and cannot fail.
template <class Source>
inline constexpr bool is_elementwise = [] {
  using All = typename RoutineOf<Source>::All;
  if constexpr (All::count == 1 && Source::result_count == 1 && Source::recording.checks.empty()) {
    const TapeStep& last = Source::recording.steps[All::heads[0]];
    return last.kind == OpKind::Map && !last.fallible && Source::recording.results[0] == All::heads[0];
  }
  return false;
}();

/// For an elementwise trace: whether its kernel takes every argument that has an axis.
template <class Source>
inline constexpr bool uses_every_array = [] {
  using All = typename RoutineOf<Source>::All;
  constexpr const auto& body = PieceAt<All, All::heads[0]>::body;
  int unused = 0;
  for (const TapeStep& step : Source::recording.steps)
    unused += step.kind == OpKind::Input && step.shape->rank() != 0;
  for (const int input : Span(body.inputs, body.input_count))
    unused -= Source::recording.steps[input].shape->rank() != 0;
  return unused == 0;
}();

/// The shape of a function's only result. The views are its arguments, and then those of its Prologue.
template <class Source>
FUSEFLOW_NOINLINE Result infer_result(Span<const RawView> views, Dims& shape) {
  Workspace<8192> memory(0);
  Invocation call(Lowered<Source>::routine, memory.bytes());
  Result bound = call.bind_inputs(views);
  if (bound) shape = call.result_shape(0);
  return bound;
}

/// The result of an elementwise Function, in the order of its rows or of its columns.
template <class Function, class Device, class... Arguments>
class ElementwiseResult {
  using Source = TraceOfCall<Function, Arguments...>;
  using All = typename RoutineOf<Source>::All;
  using Piece = PieceAt<All, All::heads[0]>;
  using P = PieceProgram<Piece>;
  using Numbers = std::make_index_sequence<P::arguments>;
  static constexpr int lanes = register_bytes / P::widest;
  static constexpr int rank = ShapeOfCall<Source>::rank;

  template <class X>
  using HeldAs = Held<X, typename TracedAs<Arguments>::type...>;

 public:
  using T = typename P::Last::type;
  using Extents = AxisValues<ShapeOfCall<Source>>;

  /// Whether each scalar suits the dtype that it takes.
  static bool takes(const Arguments&... arguments) {
    return !Prologue<Source>(if_scalar(arguments)...).failed();
  }

  /// `shape` is that of the result. Throws unless it `takes` the arguments.
  ElementwiseResult(const Extents& shape, bool row_major, const Device& device, const Arguments&... arguments)
      : inputs_(make_inputs(shape, row_major, device, typename Prologue<Source>::Numbers{}, arguments...)),
        evaluator_(make_evaluator(Numbers{})) {}

  /// Up to a few registers of elements, in the caller's own loop.
  template <int Count>
  FUSEFLOW_INLINE void read_few(std::int64_t first, T* to) const {
    if (P::approximates && !rounds_to_nearest_) [[unlikely]]
      return read(first, Count, to);
    unrolled<ceil_div(Count, lanes)>([&](int pack) __attribute__((always_inline)) {
      typename Evaluator<lanes, P>::Values values;
      evaluator_.evaluate(values, Supplied<lesser(Count, lanes)>{this, first + pack * lanes});
      if constexpr (Count >= lanes) {
        at<P::size - 1>(values).store(to + pack * lanes);
      } else {
        unrolled<Count>([&](int lane)
                            __attribute__((always_inline)) { to[lane] = at<P::size - 1>(values)[lane]; });
      }
    });
  }

  /// Any number of elements, a tile at a time, through the function's kernel.
  FUSEFLOW_NOINLINE void read(std::int64_t first, std::int64_t count, T* to) const {
    for (std::int64_t done = 0; done < count; done += tile)
      read_tile(first + done, lesser(tile, count - done), to + done, Numbers{});
  }

  Eigen::TensorOpCost cost(bool vectorized) const {
    return inputs_.cost() + Eigen::TensorOpCost(0, 0, P::cost, vectorized, lanes);
  }

  void cleanup() { inputs_.cleanup(); }

 private:
  /// The tiles of all the arguments share the first-level cache.
  static constexpr std::int64_t tile =
      greater_of(8192 / (greater_of(P::arguments, 2) * P::widest) / 64, 1) * 64;

  /// Where the evaluator reads: `Count` elements from `column` on, and copies of the first in any other
  /// lanes.
  template <int Count>
  struct Supplied : FixedPart<Count> {
    FUSEFLOW_INLINE Supplied(const ElementwiseResult* result, std::int64_t first)
        : FixedPart<Count>{first}, self(result) {}

    template <int Number, class U, int N>
    FUSEFLOW_INLINE Pack<U, N> argument() const {
      return self->template input<Number>().template pack<N, Count>(this->column);
    }

    const ElementwiseResult* self;
  };

  /// The kernel's argument of this number.
  template <std::size_t Number>
  FUSEFLOW_INLINE const auto& input() const {
    return inputs_.template at<Piece::body.inputs[Number]>(inputs_);
  }

  template <class U, class S>
  static auto from_view(const Extents& shape, bool row_major, const View<U, S>& view) {
    using Element = std::remove_const_t<U>;
    if constexpr (S::rank == 0) {
      return SingleArgument<Element>{*view.data()};
    } else {
      const auto reader = [&] { return MemoryReader<Element>{view.data()}; };
      return BroadcastArgument<Element, MemoryReader<Element>, (S::rank != rank)>(
          reader, shape, row_major, AxisValues<S>(view.shape()), AxisValues<S>(view.strides()));
    }
  }

  template <class X>
  static auto make_input(const Extents& shape, bool row_major, const Device& device, const X& argument) {
    if constexpr (Unevaluated<X>) {
      using Adapter = ExpressionAdapter<X>;
      using Element = typename Adapter::Element;
      using Reader = typename Adapter::template Reader<Device>;
      if constexpr (Adapter::StaticShape::rank == 0) {
        Reader reader(argument, device);
        SingleArgument<Element> single{};
        reader.read(0, 1, &single.value);
        reader.cleanup();
        return single;
      } else {
        const Dims own = Adapter::shape(argument);
        return BroadcastArgument<Element, Reader, (Adapter::StaticShape::rank != rank)>(
            [&] { return Reader(argument, device); }, shape, row_major, own,
            dense_strides(own, Adapter::row_major));
      }
    } else {
      return from_view(shape, row_major, HeldAs<X>(argument).view());
    }
  }

  /// A Prologue reads no other arguments.
  template <class X>
  static auto if_scalar([[maybe_unused]] const X& argument) {
    if constexpr (Scalar<X>) {
      return HeldAs<X>(argument);
    } else {
      return nullptr;
    }
  }

  template <std::size_t... Passed>
  static auto make_inputs(const Extents& shape, bool row_major, const Device& device,
                          std::index_sequence<Passed...> /*numbers*/, const Arguments&... arguments) {
    const Prologue<Source> prologue(if_scalar(arguments)...);
    if (prologue.failed()) prologue.result().check();
    using List = ArgumentList<std::make_index_sequence<sizeof...(Arguments) + sizeof...(Passed)>,
                              decltype(make_input(shape, row_major, device, arguments))...,
                              decltype(from_view(shape, row_major, prologue.template view<Passed>()))...>;
    return List{{make_input(shape, row_major, device, arguments)}...,
                {from_view(shape, row_major, prologue.template view<Passed>())}...};
  }

  /// It computes what depends on single arguments alone, and reads no strip after that.
  template <std::size_t... Number>
  Evaluator<lanes, P> make_evaluator(std::index_sequence<Number...> /*numbers*/) const {
    [[maybe_unused]] const RoundsToNearest<P::approximates> rounding;
    const auto single = [](const auto& input) {
      if constexpr (requires { input.value; }) return input.strip();
      return Strip{};
    };
    const Strip strips[] = {single(input<Number>())..., {}};
    return Evaluator<lanes, P>(strips);
  }

  template <std::size_t... Number>
  void read_tile(std::int64_t first, std::int64_t count, T* to,
                 std::index_sequence<Number...> /*numbers*/) const {
    constexpr std::size_t pitch =
        tile * P::widest * (P::shuffles ? 2 : 1);  // A complex number takes two lanes.
    alignas(buffer_alignment) std::byte spare[greater_of<std::size_t>(sizeof...(Number), 1)][pitch];
    const auto strip = [&]<class Input>(const Input& input, std::byte* memory) {
      return input.strip(first, count, reinterpret_cast<typename Input::Element*>(memory));
    };
    const Strip strips[] = {strip(input<Number>(), spare[Number])..., strip_at(to)};
    program_kernel<P>.map({strips, 1, count});
  }

  decltype(make_inputs({}, true, std::declval<const Device&>(), typename Prologue<Source>::Numbers{},
                       std::declval<const Arguments&>()...)) inputs_;
  bool rounds_to_nearest_ = rounds_to_nearest();

  /// Only a kernel that can fail would change it.
  mutable Evaluator<lanes, P> evaluator_;
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
