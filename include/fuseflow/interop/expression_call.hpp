// Fused calls that have unevaluated expressions among their arguments.
//
// An elementwise function reads them a tile at a time. For any other, each becomes the result of an op that
// gives a few lines at a time, so that it can be the first stage of a pipeline.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "fuseflow/interop/elementwise.hpp"
#include "fuseflow/ops/array.hpp"
#include "fuseflow/ops/record.hpp"

namespace fuseflow::detail {

/// The elements of an expression, with its type erased.
struct ElementSource {
  const void* self;
  void (*read)(const void* self, std::int64_t first, std::int64_t count, std::byte* to);
};

inline namespace FUSEFLOW_ISA {

/// Its operand has the shape of an expression, and every element holds the address of its ElementSource.
struct ExpressionOp : OpBase {
  static constexpr std::string_view type = "Expression";
  static constexpr OpKind kind = OpKind::Call;
  static constexpr bool may_fail = false;
  static constexpr bool differentiable = false;

  static constexpr Inferred shape(const OpArguments& args) { return args.inputs[0]; }
  static Linewise linewise(const Call& /*call*/) { return {.applies = true}; }

  static Fault run_any(const Call& call) {
    const ElementSource* source = nullptr;
    std::memcpy(static_cast<void*>(&source), call.inputs[0].data, sizeof(void*));
    const std::int64_t first = call.first_line * count_of(call.output.shape, 1);
    source->read(source->self, first, call.output.shape.num_elements(), call.output.data);
    return nullptr;
  }
};

/// An argument for the length of a call. Most stand for themselves.
template <class X>
class Opened {
 public:
  using StandIn = X;

  Opened(const X& argument, Span<const RawView> /*outputs*/) : argument_(argument) {}
  const X& stand_in() const { return argument_; }
  static constexpr auto restored(const auto& traced) { return traced; }

 private:
  const X& argument_;
};

template <Unevaluated X>
class Opened<X> {
  using Adapter = ExpressionAdapter<X>;
  using T = typename Adapter::Element;

  /// An argument of doubles makes the call's scalars doubles, and so must its stand-in.
  using Address = std::conditional_t<std::is_same_v<T, double>, double, std::uint64_t>;

  struct Extents {
    static constexpr Dims dims =
        Adapter::row_major ? Adapter::StaticShape::dims : reversed_dims(Adapter::StaticShape::dims);
  };

 public:
  using StandIn = View<const Address, ShapeFrom<Extents>>;

  /// An expression that reads from an output is stored whole before anything is written.
  Opened(const X& expression, Span<const RawView> outputs)
      : shape_(Adapter::shape(expression)), reader_(expression, calling_thread) {
    const ElementSource* const source = &source_;
    std::memcpy(&address_, static_cast<const void*>(&source), sizeof(void*));
    bool overlaps = false;
    for (const RawView& output : outputs) overlaps |= aliasing_of(expression, output) != Aliasing::Apart;
    if (!overlaps) return;
    stored_ = Buffer(dtype_of<T>, shape_);
    reader_.read(0, shape_.num_elements(), reinterpret_cast<T*>(stored_.data()));
  }

  Opened(const Opened&) = delete;
  Opened& operator=(const Opened&) = delete;
  ~Opened() { reader_.cleanup(); }

  StandIn stand_in() const {
    return {&address_, Adapter::row_major ? shape_ : reversed_dims(shape_), Dims::filled(shape_.rank(), 0)};
  }

  /// The traced expression, given its traced stand-in.
  static constexpr auto restored(const auto& traced) {
    const auto elements = record<Giving<ExpressionOp, T>>({}, traced);
    if constexpr (Adapter::row_major || Adapter::StaticShape::rank < 2) {
      return elements;
    } else {
      return fuseflow::transpose(elements);
    }
  }

 private:
  static void read(const void* erased, std::int64_t first, std::int64_t count, std::byte* to) {
    const Opened& self = *static_cast<const Opened*>(erased);
    if (self.stored_.data() == nullptr) return self.reader_.read(first, count, reinterpret_cast<T*>(to));
    MemoryReader<T>{reinterpret_cast<const T*>(self.stored_.data())}.read(first, count,
                                                                          reinterpret_cast<T*>(to));
  }

  Dims shape_;
  typename Adapter::template Reader<Eigen::DefaultDevice> reader_;
  Buffer stored_;
  ElementSource source_{this, &read};
  Address address_ = 0;
};

/// Function, on the stand-ins of these arguments.
template <class Function, class... Arguments>
struct OnStandIns {
  constexpr auto operator()(const auto&... traced) const {
    return Function{}(Opened<Arguments>::restored(traced)...);
  }
};

/// Calls `use(stand_ins...)`.
FUSEFLOW_INLINE auto with_stand_ins(const auto& use, auto& outputs, const auto&... arguments) {
  const auto views =
      std::apply([](const auto&... each) { return std::array<RawView, sizeof...(each)>{each...}; },
                 output_views(outputs));
  return use(Opened<std::remove_cvref_t<decltype(arguments)>>(arguments, views).stand_in()...);
}

/// Whether an argument is one value, or has these extents.
template <class X>
FUSEFLOW_INLINE bool is_single_or_like([[maybe_unused]] const X& argument, [[maybe_unused]] auto& extents,
                                       [[maybe_unused]] bool& are_known) {
  if constexpr (Viewable<const X>) {
    const auto elements = fuseflow::view(argument);
    if (elements.rank() != extents.rank()) return elements.rank() == 0;
    bool is_like = true;
    for (int axis = 0; axis < extents.rank(); ++axis) {
      if (!are_known) extents[axis] = elements.extent(axis);
      is_like &= extents[axis] == elements.extent(axis) && extents[axis] >= 0;
    }
    are_known = true;
    return is_like;
  }
  return !Unevaluated<X>;
}

/// The shape of the only result of a call. Working it out in general takes longer than a small call does.
template <class Function, class... Arguments>
FUSEFLOW_INLINE Result result_shape(auto& extents, const Arguments&... arguments) {
  using Source = TraceOfCall<Function, Arguments...>;
  using S = ShapeOfCall<Source>;
  if constexpr (Fixed<Source>::applies_if_dense) {
    extents = AxisValues<S>(Fixed<Source>::result_shape(0));
    return {};
  } else {
    if constexpr (is_elementwise<Source> && S::rank > 0) {
      bool are_known = false;
      if (uses_every_array<Source> && (is_single_or_like(arguments, extents, are_known) && ...)) return {};
    }
    RawView views[sizeof...(Arguments) + Prologue<Source>::Numbers::size()];
    std::size_t next = 0;
    ((views[next++].shape = shape_of_argument(arguments)), ...);
    Dims shape;
    Result inferred = infer_result<Source>(views, shape);
    if (inferred) extents = AxisValues<S>(shape);
    return inferred;
  }
}

/// What `bind` returns for such a call.
template <class Inner>
class [[nodiscard]] BoundExpressions {
 public:
  explicit BoundExpressions(Inner inner) : inner_(std::move(inner)) {}

  template <class Outputs>
  Result into(Outputs&& outputs, const auto&... arguments) {
    return with_stand_ins(
        [&](const auto&... each) { return inner_.into(std::forward<Outputs>(outputs), each...); }, outputs,
        arguments...);
  }

  std::string explain() const { return inner_.explain(); }

 private:
  Inner inner_;
};

template <class Function, class... Arguments>
class ExpressionCall {
  using Source = TraceOfCall<Function, Arguments...>;
  using General = Fused<OnStandIns<Function, Arguments...>>;

  /// That of the first expression.
  static constexpr bool row_major = [] {
    bool is_found = false;
    bool order = true;
    const auto look = [&]<class X>(X* /*argument*/) {
      if constexpr (Unevaluated<X>)
        order = std::exchange(is_found, true) ? order : ExpressionAdapter<X>::row_major;
    };
    (look(static_cast<Arguments*>(nullptr)), ...);
    return order;
  }();

 public:
  static auto allocate(Workers workers, const Arguments&... arguments) {
    if constexpr (!check_call<Function, typename TracedAs<Arguments>::type...>()) {
      return RefusedResult();
    } else if constexpr (is_elementwise<Source> && !TupleLike<typename Source::Returned>) {
      using Returned = typename Source::Returned;
      AxisValues<shape_t<Returned>> shape;
      result_shape<Function>(shape, arguments...).check();
      Array<dtype_t<Returned>, shape_t<Returned>> result(Uninitialized{}, Dims(shape));
      into(workers, result, arguments...).check();
      return result;
    } else {
      std::tuple<> none;
      return with_stand_ins([&](const auto&... each) { return General().on(workers)(each...); }, none,
                            arguments...);
    }
  }

  template <class Outputs>
  static Result into(Workers workers, Outputs&& outputs, const Arguments&... arguments) {
    if constexpr (!check_into<Function, Outputs, typename TracedAs<Arguments>::type...>()) {
      return {};
    } else {
      using Views = decltype(output_views(outputs));
      if constexpr (is_elementwise<Source> &&
                    std::is_same_v<Source,
                                   TraceFor<Function, Views, typename TracedAs<Arguments>::type...>>) {
        if (try_tiles(workers, std::get<0>(output_views(outputs)), arguments...)) return {};
      }
      return with_stand_ins(
          [&](const auto&... each) {
            return General().on(workers).into(std::forward<Outputs>(outputs), each...);
          },
          outputs, arguments...);
    }
  }

  template <class Outputs>
  static auto bind(Workers workers, Outputs&& outputs, const Arguments&... arguments) {
    return BoundExpressions(with_stand_ins(
        [&](const auto&... each) {
          return General().on(workers).bind(std::forward<Outputs>(outputs), each...);
        },
        outputs, arguments...));
  }

 private:
  /// If it returns false, it has done nothing.
  static bool try_tiles(Workers workers, const auto& output, const Arguments&... arguments) {
    using Elements = ElementwiseResult<Function, Eigen::DefaultDevice, Arguments...>;
    const RawView written = output;
    const Dims& shape = written.shape;
    typename Elements::Extents extents;
    if (!result_shape<Function>(extents, arguments...) || Dims(extents) != shape ||
        !Addressing(shape, row_major, shape, written.strides).is_dense() || !Elements::takes(arguments...))
      return false;
    const auto is_safe = [&](const auto& argument) {
      const Aliasing aliasing = aliasing_of(argument, written);
      return aliasing == Aliasing::Apart ||
             (aliasing == Aliasing::InStep && shape_of_argument(argument) == shape);
    };
    if (!(is_safe(arguments) && ...)) return false;

    Elements elements(extents, row_major, calling_thread, arguments...);
    const std::int64_t count = shape.num_elements();
    const std::int64_t tasks =
        workers.threads() > 1
            ? workers.tasks_for(elements.cost(true).total_cost(0.125, 0, 1) * static_cast<double>(count))
            : 1;
    const std::int64_t share = round_up<std::int64_t>(ceil_div(count, tasks), max_bundle_bytes);
    workers.parallel_for(tasks, [&](std::int64_t task) {
      const std::int64_t first = lesser(task * share, count);
      elements.read(first, lesser(share, count - first), output.data() + first);
    });
    elements.cleanup();
    return true;
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
