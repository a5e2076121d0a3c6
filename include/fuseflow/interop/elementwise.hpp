// An elementwise fused function as something to read from: any few elements of its result, with nothing
// stored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/fuse/fused.hpp"
#include "fuseflow/interop/expression.hpp"

namespace fuseflow::detail {

/// Where each element of a result is in an argument that broadcasts to it.
class Addressing {
 public:
  /// The result's elements are numbered by rows if it is `row_major`.
  FUSEFLOW_NOINLINE Addressing(const Dims& result, bool row_major, const Dims& shape, const Dims& strides) {
    for (int step = 0; step < result.rank(); ++step) {
      const int axis = row_major ? result.rank() - 1 - step : step;
      const int own = axis + shape.rank() - result.rank();
      const std::int64_t stride = own < 0 || shape[own] == 1 ? 0 : strides[own];
      if (result[axis] == 1) continue;
      if (rank_ > 0 && stride == axes_[rank_ - 1].stride * axes_[rank_ - 1].extent) {
        axes_[rank_ - 1].extent *= result[axis];
      } else {
        axes_[rank_++] = {result[axis], stride};
      }
    }
    if (rank_ == 0) axes_[rank_++] = {1, 1};
    is_dense_ = rank_ == 1 && axes_[0].stride == 1;
  }

  /// Whether each element is at its own number.
  bool is_dense() const { return is_dense_; }

  /// `elements` has `read(offset, count, to)`, for adjacent ones.
  template <class T>
  FUSEFLOW_NOINLINE void gather(const auto& elements, std::int64_t first, std::int64_t count, T* to) const {
    const std::int64_t step = axes_[0].stride;
    for (std::int64_t run = 0; count > 0; first += run, count -= run, to += run) {
      std::int64_t offset = 0;
      std::int64_t rest = first;
      run = count;
      for (int axis = 0; axis + 1 < rank_; rest /= axes_[axis++].extent) {
        offset += rest % axes_[axis].extent * axes_[axis].stride;
        if (axis == 0) run = lesser(run, axes_[0].extent - rest % axes_[0].extent);
      }
      offset += rest * axes_[rank_ - 1].stride;
      elements.read(offset, step == 1 ? run : 1, to);
      for (std::int64_t i = 1; i < run && step == 0; ++i) to[i] = to[0];
      for (std::int64_t i = 1; i < run && step != 0 && step != 1; ++i)
        elements.read(offset + i * step, 1, to + i);
    }
  }

 private:
  struct Axis {
    std::int64_t extent;
    std::int64_t stride;
  };

  bool is_dense_;
  int rank_ = 0;
  Axis axes_[max_rank];  ///< Innermost first.
};

/// As the Reader of an ExpressionAdapter, for elements in memory.
template <class T>
struct MemoryReader {
  FUSEFLOW_INLINE void read(std::int64_t first, std::int64_t count, T* to) const {
    std::memcpy(to, data + first, static_cast<std::size_t>(count) * sizeof(T));
  }

  static Eigen::TensorOpCost cost() { return {sizeof(T), 0, 0}; }
  static void cleanup() {}

  const T* data;
};

/// An argument that has one element.
template <class T>
struct SingleArgument {
  using Element = T;

  Strip strip(std::int64_t /*first*/ = 0, std::int64_t /*count*/ = 0, T* /*spare*/ = nullptr) const {
    return {reinterpret_cast<std::byte*>(const_cast<T*>(&value)), 0, 1};
  }

  static Eigen::TensorOpCost cost() { return {}; }
  static void cleanup() {}

  T value;
};

/// Any other argument, broadcast to the result.
template <class T, class Reader>
struct BroadcastArgument {
  using Element = T;

  /// Its elements from `first` on, where they are or else in `spare`.
  FUSEFLOW_INLINE Strip strip(std::int64_t first, std::int64_t count, T* spare) const {
    if constexpr (std::is_same_v<Reader, MemoryReader<T>>) {
      if (addressing.is_dense()) [[likely]]
        return {reinterpret_cast<std::byte*>(const_cast<T*>(reader.data + first)), 0, 1};
    }
    read(first, count, spare);
    return {reinterpret_cast<std::byte*>(spare), 0, 1};
  }

  FUSEFLOW_INLINE void read(std::int64_t first, std::int64_t count, T* to) const {
    if (addressing.is_dense()) [[likely]] {
      reader.read(first, count, to);
    } else {
      addressing.gather(reader, first, count, to);
    }
  }

  Eigen::TensorOpCost cost() const { return reader.cost(); }
  void cleanup() { reader.cleanup(); }

  Reader reader;
  Addressing addressing;
};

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

  template <class X>
  using HeldAs = Held<X, typename TracedAs<Arguments>::type...>;

 public:
  using T = typename P::Last::type;

  /// Whether each scalar suits the dtype that it takes.
  static bool takes(const Arguments&... arguments) {
    return !Prologue<Source>(if_scalar(arguments)...).failed();
  }

  /// `shape` is that of the result. Throws unless it `takes` the arguments.
  ElementwiseResult(const Dims& shape, bool row_major, const Device& device, const Arguments&... arguments)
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
      U spare[N];
      const std::byte* const elements = self->template input<Number>().strip(this->column, Count, spare).data;
      if constexpr (Count == 1) return *reinterpret_cast<const U*>(elements);
      return Count == N ? Pack<U, N>::load(elements) : load_padded<U, N>(elements, Count);
    }

    const ElementwiseResult* self;
  };

  /// The kernel's argument of this number.
  template <std::size_t Number>
  FUSEFLOW_INLINE const auto& input() const {
    return inputs_.template at<Piece::body.inputs[Number]>(inputs_);
  }

  template <class U, class S>
  static auto from_view(const Dims& shape, bool row_major, const View<U, S>& view) {
    using Element = std::remove_const_t<U>;
    if constexpr (S::rank == 0) {
      return SingleArgument<Element>{*view.data()};
    } else {
      return BroadcastArgument<Element, MemoryReader<Element>>{
          {view.data()}, {shape, row_major, view.shape(), view.strides()}};
    }
  }

  template <class X>
  static auto make_input(const Dims& shape, bool row_major, const Device& device, const X& argument) {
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
        return BroadcastArgument<Element, Reader>{
            Reader(argument, device), {shape, row_major, own, dense_strides(own, Adapter::row_major)}};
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
  static auto make_inputs(const Dims& shape, bool row_major, const Device& device,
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
    const Strip strips[] = {strip(input<Number>(), spare[Number])...,
                            {reinterpret_cast<std::byte*>(to), 0, 1}};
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
