// The `op` of a gradient rule on a tape, which ops/gradient.hpp describes, and the ops that only it records.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/ops/compose.hpp"
#include "fuseflow/ops/join.hpp"
#include "fuseflow/ops/reduce.hpp"
#include "fuseflow/trace/trace.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// Its first operand, repeated to the shape of both.
struct SpreadOp : MapOp {
  static constexpr std::string_view type = "Spread";
  static constexpr std::string_view device_code = "x";
  FUSEFLOW_INLINE static auto apply(auto value, auto /*like*/) { return value; }
  static constexpr auto gradient(auto dz, auto /*z*/, auto /*x*/, auto /*y*/) {
    return std::tuple{dz, NoGradient{}};
  }
};

/// Sums to a shape that broadcasts to its operand's: over the axes that the shape lacks or has with extent 1.
struct SumToOp : SumOp {
  static constexpr std::string_view type = "SumTo";
  static constexpr std::array parameters{list_input("shape")};

  static constexpr AxisSet axes(const OpArguments& args) {
    AxisSet folded = 0;
    for (int axis = 0, missing = args.inputs[0].rank() - args.parameters[0].rank();
         axis < args.inputs[0].rank(); ++axis) {
      if (axis < missing || args.parameters[0][axis - missing] != args.inputs[0][axis])
        folded |= AxisSet{1} << axis;
    }
    return folded;
  }

  static constexpr Inferred shape(const OpArguments& args) { return args.parameters[0]; }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x) { return op.spread(dy, x); }
};

/// The first elements of each axis, or the last.
struct CornerOp : ViewOp {
  static constexpr std::string_view type = "Corner";
  static constexpr std::array parameters{list_input("shape"), bool_attr("is_last")};
  static constexpr Inferred shape(const OpArguments& args) { return args.parameters[0]; }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    for (int axis = 0; axis < layout.strides.rank() && args.parameters[1][0] != 0; ++axis)
      layout.offset += (args.inputs[0][axis] - args.parameters[0][axis]) * layout.strides[axis];
    return true;
  }

  static constexpr auto gradient(auto& op, auto dy, auto y, auto x) {
    return op.added_at(dy, with_shape_of<CornerOp>(op, y, op.positions(x)), x);
  }
};

/// Counts from its operand in row-major order.
struct CountUpOp : DenseOp {
  static constexpr std::string_view type = "CountUp";
  static constexpr std::string_view device_code = "return x[0] + i;";
  static constexpr std::array parameters{list_input("shape")};
  static constexpr Inferred shape(const OpArguments& args) { return args.parameters[0]; }

  template <class T, class...>
  static Fault run(const Call& call) {
    for (T i = 0, end = call.output.shape.num_elements(); i < end; ++i)
      call.output.as<T>()[i] = *call.inputs[0].as<T>() + i;
    return nullptr;
  }
};

struct TakeAtOp;

/// An op on rows at indices that count from 0, or on elements at positions that count from 1.
struct PlacesOp : DenseOp {
  static constexpr std::array parameters{list_input("shape"), bool_attr("of_elements")};
  static constexpr const char* fault = index_fault;
  static constexpr Inferred shape(const OpArguments& args) { return args.parameters[0]; }

  /// Calls `visit(offset in the picked part, offset in the whole, width)` for each place.
  static Fault for_each_place(const Call& call, const Dims& whole, const auto& visit) {
    const bool of_elements = call.parameters[1][0] != 0;
    const std::int64_t width = of_elements ? 1 : count_of(whole, 1);
    for (std::int64_t i = 0, end = call.inputs[1].shape.num_elements(); i < end; ++i) {
      const std::int64_t place = integer_at(call.inputs[1], i) - (of_elements ? 1 : 0);
      if (!of_elements && (place < 0 || place >= whole[0])) return out_of_range(call, place, whole[0]);
      if (place >= 0) visit(i * width, place * width, width);
    }
    return nullptr;
  }
};

/// Zeros, with its first operand added at the places in its second.
struct AddAtOp : PlacesOp {
  static constexpr std::string_view type = "AddAt";
  static constexpr DeviceKind device_kind = DeviceKind::Scatter;
  static constexpr std::string_view device_code = R"(
    const I width = p1[0] != 0 ? 1 : out.count(1);
    const u64 place = y[i / width] - p1[0];
    if (place < out.count(0) / width) add_atomically(&out[I(place) * width + i % width], x[i]);
    else if (p1[0] == 0) fail();)";

  template <class T, class...>
  static Fault run(const Call& call) {
    clear(call.output);
    return for_each_place(call, call.output.shape,
                          [&](std::int64_t from, std::int64_t to, std::int64_t width) {
                            for (std::int64_t i = 0; i < width; ++i)
                              call.output.as<T>()[to + i] += call.inputs[0].as<T>()[from + i];
                          });
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto values, auto places) {
    return std::tuple{with_shape_of<TakeAtOp>(op, values, dy, places), NoGradient{}};
  }
};

/// What its first operand has at the places in its second.
struct TakeAtOp : PlacesOp {
  static constexpr std::string_view type = "TakeAt";
  static constexpr std::string_view device_code = R"(
    const I width = p1[0] != 0 ? 1 : x.count(1);
    const u64 place = y[i / width] - p1[0];
    return place < x.count(0) / width ? x[I(place) * width + i % width] : T(p1[0] == 0 && fail());)";

  template <class T, class...>
  static Fault run(const Call& call) {
    clear(call.output);
    return for_each_place(call, call.inputs[0].shape,
                          [&](std::int64_t to, std::int64_t from, std::int64_t width) {
                            for (std::int64_t i = 0; i < width; ++i)
                              call.output.as<T>()[to + i] = call.inputs[0].as<T>()[from + i];
                          });
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto whole, auto places) {
    return std::tuple{with_shape_of<AddAtOp>(op, whole, dy, places), NoGradient{}};
  }
};

}  // namespace FUSEFLOW_ISA

template <class S>
concept StaticShape = S::dims.is_fully_defined();

/// As the argument for a parameter: the shape that a step has in each call. The types know S of it.
template <class S>
struct ShapeOfStep {
  int step;
};

/// The S of the ShapeOfStep among the arguments, or void.
template <class... Arguments>
struct PromisedShape {
  using type = void;
};

template <class First, class... Rest>
struct PromisedShape<First, Rest...> : PromisedShape<Rest...> {};

template <class S, class... Rest>
struct PromisedShape<ShapeOfStep<S>, Rest...> {
  using type = S;
};

/// Records Op, one of whose arguments is the shape of its result.
template <class Op, class... Arguments, class... Xs>
constexpr auto record_shaped(Tape& tape, const std::tuple<Arguments...>& arguments, const Xs&... operands) {
  using S = typename PromisedShape<Arguments...>::type;
  using Sig = SignatureOf<Op, Xs...>;
  int like = -1;
  const auto entries = [&]<class A>(const A& argument) {
    if constexpr (!std::is_same_v<A, ShapeOfStep<S>>) {
      return entries_of(argument);
    } else {
      like = StaticShape<S> ? -1 : argument.step;
      return StaticShape<S> ? S::dims : Dims::unknown();
    }
  };
  const auto parameters =
      std::apply([&](const auto&... each) { return std::array{entries(each)...}; }, arguments);
  const int inputs[] = {TapeBuilder::symbolic(operands, Traced<bool, AnyShape>{&tape, 0}).step...};
  const TapeStep step{
      Op::kind, dtype_of<typename Sig::result>, key_of<Sig>, &S::dims, &op_def<Op>, is_fallible<Sig>, 0,
      like};
  return Traced<typename Sig::result, S>{&tape, tape.record(step, inputs, parameters)};
}

/// Records an op whose one parameter is the shape of `like`.
template <class Op, class X, class Like>
constexpr auto shaped_by(const X& x, const Like& like) {
  return record_shaped<Op>(*x.tape, std::tuple(ShapeOfStep<shape_t<Like>>{like.step}), x);
}

/// The leading axes that S lacks, or if not `Leading` those where it is 1 and From is not known to be.
template <class From, class S, bool Leading>
struct RepeatedAxes {
  static constexpr Dims dims = [] {
    Dims found;
    for (int axis = 0; axis < (Leading ? From::rank - S::rank : S::rank); ++axis) {
      if (Leading || (S::dims[axis] == 1 && From::dims[axis] != 1)) found.push_back(axis);
    }
    return found;
  }();
};

/// It names `like` even if the types know its shape, as that lets a call leave out a sum over no axis.
template <class X, class Like>
constexpr Like summed_in_each_call(const X& x, const Like& like) {
  using Sig = Signature<SumToOp, dtype_t<X>, dtype_t<X>>;
  const TapeStep step{
      OpKind::Reduce, dtype_of<dtype_t<X>>, key_of<Sig>, &shape_t<Like>::dims, &op_def<SumToOp>, false, 0,
      like.step};
  return {x.tape, x.tape->record(step, {&x.step, 1}, {Dims::unknown()})};
}

/// `x`, summed over the axes along which `like` was repeated. Unless `may_differ`, none of those is `dyn` in
/// its type.
template <class X, class Like>
constexpr Like summed_like(const X& x, const Like& like, bool may_differ) {
  using From = shape_t<X>;
  using S = shape_t<Like>;
  if constexpr (S::rank == 0) {
    return {x.tape, From::rank == 0 ? x.step : fuseflow::reduce_sum(x).step};
  } else if constexpr (S::rank < 0 || From::rank < S::rank) {
    return summed_in_each_call(x, like);
  } else if (may_differ) {
    return summed_in_each_call(x, like);
  } else if constexpr (From::rank > S::rank) {
    return summed_like(fuseflow::reduce_sum(x, RepeatedAxes<From, S, true>{}), like, false);
  } else if constexpr (RepeatedAxes<From, S, false>::dims.rank() > 0) {
    return {x.tape, fuseflow::reduce_sum(x, RepeatedAxes<From, S, false>{}, keepdims).step};
  } else {
    return {x.tape, x.step};
  }
}

/// How many results an op that `gives_list` has.
template <class Op>
constexpr std::size_t result_count(Span<const Dims> parameters) {
  const std::string_view words = results_of<Op>;
  if (const std::size_t star = words.find('*'); star != std::string_view::npos)
    return static_cast<std::size_t>(Settings(Op::parameters, parameters).integer(words.substr(star + 1)));
  std::size_t count = 0;
  for (const char letter : words) count += letter == ' ' ? 1 : 0;
  return count;
}

template <class Source, int Step>
class StepHelper : public Settings {
  static constexpr const auto& recording = Source::recording;

  template <std::size_t Number>
  struct Setting {
    static constexpr Dims dims = recording.parameters_of(Step)[Number];
  };

  template <class Function, class... Arguments>
  struct Derived {
    static constexpr Dims dims = Function{}(Arguments::dims...);
  };

 public:
  using Op = typename SignatureFor<recording.steps[Step].key>::op;

  /// `copies` has the position on `tape` of each step, and `used` a flag for each of several results.
  constexpr StepHelper(Tape& tape, const int* copies, Span<const bool> used)
      : Settings(Op::parameters, recording.parameters_of(Step)), tape_(tape), copies_(copies), used_(used) {}

  constexpr auto parameters() const {
    return [&]<std::size_t... Number>(std::index_sequence<Number...>) {
      return std::tuple<decltype(parameter<Number>())...>{parameter<Number>()...};
    }(std::make_index_sequence<Op::parameters.size()>{});
  }

  /// Other with these arguments, as a function of its operands.
  template <class Other, class... Arguments>
  constexpr auto with(const Arguments&... arguments) const {
    static_assert(sizeof...(Arguments) == Other::parameters.size(),
                  "fuseflow: each parameter needs an argument");
    return [&tape = tape_, all = std::tuple<Arguments...>(arguments...)]<class... Xs>(const Xs&... operands) {
      (void)tape;
      if constexpr (!std::is_void_v<typename PromisedShape<Arguments...>::type>) {
        return record_shaped<Other>(tape, all, operands...);
      } else if constexpr (!Operands<Xs...>) {
        return std::apply([&](const auto&... each) { return apply_given<Other>(all, each...); }, operands...);
      } else {
        return apply_given<Other>(all, operands...);
      }
    };
  }

  template <class X>
  static constexpr ShapeOfStep<shape_t<X>> shape(const X& x) {
    return {x.step};
  }

  template <class Known, class... Arguments>
  static constexpr Derived<Known, Arguments...> derived(const Known& /*known*/, const auto& /*computed*/,
                                                        const Arguments&... /*arguments*/) {
    return {};
  }

  static constexpr Dims dims(const auto& x) { return *x.tape->steps[x.step].shape; }
  constexpr bool has_gradient(std::size_t number) const { return used_[number]; }

  /// It is not constexpr, so a call stops compilation, and the compiler shows the reason.
  static void refuse(const char* reason) { fail(Code::Unimplemented, Op::type, " has no gradient", reason); }

  template <class X>
  static constexpr Traced<dtype_t<X>, AnyShape> output(const X& first, std::size_t number) {
    Tape& tape = *first.tape;
    TapeStep step = tape.steps[first.step];
    TapeList<int> inputs;
    TapeList<Dims> values;
    for (int i = 0; i < step.operands.count; ++i) inputs.push_back(tape.operands[step.operands.first + i]);
    for (int i = 0; i < step.parameters.count; ++i)
      values.push_back(tape.parameters[step.parameters.first + i]);
    step.output = static_cast<int>(number);
    const std::string_view words = step.def->signature;
    if (words.find('*', words.find("->")) == std::string_view::npos) step.shape = &AnyShape::dims;
    return {&tape, tape.record(step, {&inputs[0], static_cast<std::size_t>(inputs.size())},
                               {&values[0], static_cast<std::size_t>(values.size())})};
  }

  static constexpr auto spread(auto value, auto like) { return build<SpreadOp>({}, value, like); }

  template <class Like>
  static constexpr auto summed_to(auto value, Like like) {
    return summed_like(value, like, !StaticShape<shape_t<Like>>);
  }

  template <class X, class Like>
  static constexpr auto cast_like(X value, Like /*like*/) {
    if constexpr (Symbolic<X>) {
      return fuseflow::cast<OperandType<Like>>(value);
    } else {
      return static_cast<OperandType<Like>>(value);
    }
  }

  /// Each part is the end of the start of `value`. Those starts are joined only for their shapes.
  template <class X, std::size_t Count>
  constexpr auto split_like(const auto& value, std::array<X, Count> parts, const auto& axis) const {
    X start = parts[0];
    for (std::size_t i = 0; i < Count; ++i) {
      if (i > 0) start = with<ConcatV2Op>(axis)(start, parts[i]);
      parts[i] = corner(corner(value, start, false), parts[i], true);
    }
    return parts;
  }

  constexpr auto kept(auto value) const {
    if constexpr (Setting<1>::dims[0] != 0 || recording.steps[Step].shape->rank() == 0) {
      return value;
    } else {
      constexpr int x = recording.operands_of(Step)[0];
      return shaped_by<ReshapeOp>(
          value, fuseflow::reduce_sum(TracedStep<Source, x>{&tape_, copies_[x]}, Setting<0>{}, keepdims));
    }
  }

  template <class X>
  static constexpr auto count(X x, [[maybe_unused]] auto y) {
    if constexpr (Op::kind != OpKind::Reduce) {
      return summed_to(fuseflow::ones_like(x), y);
    } else if constexpr (constexpr std::int64_t known = folded_count(shape_t<X>::dims); known != dyn) {
      return static_cast<dtype_t<X>>(known);
    } else {
      return fuseflow::reduce_sum(fuseflow::ones_like(x), Setting<0>{}, keepdims);
    }
  }

  constexpr auto added_rows(auto rows, auto indices, auto x) const {
    return with<AddAtOp>(shape(x), false)(rows, indices);
  }

  constexpr auto positions(auto x) const { return with<CountUpOp>(shape(x))(std::int64_t{1}); }

  constexpr auto added_at(auto values, auto positions, auto x, bool /*are_few*/ = false) const {
    return with<AddAtOp>(shape(x), true)(values, positions);
  }

 private:
  template <std::size_t Number>
  constexpr auto parameter() const {
    if constexpr (Setting<Number>::dims.has_rank()) {
      return Setting<Number>{};
    } else {
      constexpr int like = recording.steps[Step].like;
      return ShapeOfStep<shape_t<TracedStep<Source, like>>>{copies_[like]};
    }
  }

  template <class Other, class... Arguments, class... Xs>
  static constexpr auto apply_given(const std::tuple<Arguments...>& arguments, const Xs&... operands) {
    if constexpr (sizeof...(Arguments) == 0) {
      return build<Other>({}, operands...);
    } else {
      return build_given<Other>({}, std::make_from_tuple<Given<Arguments...>>(arguments), operands...);
    }
  }

  /// The step says all that is known of `like`, though the type of a list's tensors does not.
  template <class X>
  constexpr X corner(const auto& value, const X& like, bool is_last) const {
    const X part = with<CornerOp>(shape(like), is_last)(value);
    tape_.steps[part.step].shape = tape_.steps[like.step].shape;
    return part;
  }

  static constexpr std::int64_t folded_count(const Dims& extents) {
    std::int64_t product = extents.has_rank() ? 1 : dyn;
    for (int axis = 0; axis < extents.rank(); ++axis) {
      if (contains(Op::axes({{&extents, 1}, recording.parameters_of(Step)}), axis))
        product = extent_product(product, extents[axis]);
    }
    return product;
  }

  Tape& tape_;
  const int* copies_;
  Span<const bool> used_;
};

}  // namespace fuseflow::detail
