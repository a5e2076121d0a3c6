// Records, during constant evaluation, the ops that a function applies to its arguments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/core/build.hpp"
#include "fuseflow/kernel/program.hpp"
#include "fuseflow/ops/arithmetic.hpp"
#include "fuseflow/ops/cast.hpp"
#include "fuseflow/ops/complex.hpp"
#include "fuseflow/ops/compose.hpp"
#include "fuseflow/ops/logic.hpp"
#include "fuseflow/ops/slice.hpp"
#include "fuseflow/trace/misuse.hpp"

namespace fuseflow::detail {

// A tape is a value, and values cannot hold types. So a step holds a key, and naming `key_of<Sig>` defines
// a function from which `SignatureFor<key>` gets the type back.
#pragma GCC diagnostic push
#if defined(__clang__)
#pragma GCC diagnostic ignored "-Wunused-function"
#else
#pragma GCC diagnostic ignored "-Wnon-template-friend"
#endif
#if defined(__NVCC__)
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1301  // The same warning.
#endif

template <std::uint64_t Key>
struct Keyhole {
  friend auto signature_behind(Keyhole);
};

template <class Sig>
constexpr std::uint64_t hash_of_name() {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a. A collision would be a redefinition, and not compile.
  for (const char letter : __PRETTY_FUNCTION__)
    hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  return hash;
}

template <class Sig>
struct Keyed {
  static constexpr std::uint64_t key = hash_of_name<Sig>();
  friend auto signature_behind(Keyhole<key>) { return Sig{}; }
};

#if defined(__NVCC__)
#pragma nv_diagnostic pop
#endif
#pragma GCC diagnostic pop

template <class Sig>
inline constexpr std::uint64_t key_of = Keyed<Sig>::key;

template <std::uint64_t Key>
using SignatureFor = decltype(signature_behind(Keyhole<Key>{}));

/// Part of one of a tape's lists.
struct Run {
  int first = 0;
  int count = 0;
};

struct TapeStep {
  OpKind kind = OpKind::Input;  ///< Input for an argument, Constant for a literal, or else the op's.
  DType dtype{};
  std::uint64_t key = 0;        ///< An argument's number, a literal's bits, or the key of an op's Signature.
  const Dims* shape = nullptr;  ///< What the types know.
  const OpDef* def = nullptr;
  bool fallible = false;
  int output = 0;
  int like = -1;  ///< If not negative, the step whose shape is the parameter that has no rank.
  Run operands = {};
  Run parameters = {};
  int loop_result = -1;  ///< If not negative, which result it is of the loop that its parameters describe.
};

/// A growing list, much cheaper to evaluate at compile time than std::vector.
template <class T>
class TapeList {
 public:
  constexpr TapeList() = default;
  TapeList(const TapeList&) = delete;
  TapeList& operator=(const TapeList&) = delete;
  constexpr ~TapeList() { delete[] items_; }

  constexpr void push_back(const T& item) {
    if (size_ == capacity_) {
      T* larger = new T[capacity_ *= 2]{};
      for (int i = 0; i < size_; ++i) larger[i] = items_[i];
      delete[] items_;
      items_ = larger;
    }
    items_[size_++] = item;
  }

  constexpr Run append(Span<const T> items) {
    for (const T& item : items) push_back(item);
    return {size_ - static_cast<int>(items.size()), static_cast<int>(items.size())};
  }

  constexpr bool holds(Run run, Span<const T> items) const {
    bool same = run.count == static_cast<int>(items.size());
    for (int i = 0; same && i < run.count; ++i) same = items_[run.first + i] == items[i];
    return same;
  }

  constexpr int size() const { return size_; }
  constexpr T& operator[](int index) const { return items_[index]; }

 private:
  int size_ = 0;
  int capacity_ = 8;
  T* items_ = new T[8]{};
};

struct Tape {
  /// The position of this step, which is added unless the tape has an equal one.
  constexpr int record(TapeStep step, Span<const int> inputs = {}, Span<const Dims> values = {}) {
    int first_possible = 0;
    for (const int input : inputs) first_possible = greater_of(first_possible, input + 1);
    for (int position = first_possible; position < steps.size(); ++position) {
      const TapeStep& other = steps[position];
      if (other.key == step.key && other.kind == step.kind && other.dtype == step.dtype &&
          other.output == step.output && other.like == step.like && other.loop_result == step.loop_result &&
          operands.holds(other.operands, inputs) && parameters.holds(other.parameters, values)) {
        return position;
      }
    }
    step.operands = operands.append(inputs);
    step.parameters = parameters.append(values);
    steps.push_back(step);
    return steps.size() - 1;
  }

  /// A step that stands for a value which changes within a loop. None stays in a recording.
  constexpr int add_variable(DType dtype, const Dims* shape) {
    steps.push_back({OpKind::Variable, dtype, 0, shape});
    return steps.size() - 1;
  }

  /// A variable in place of a step of another tape. One of the two is a trial, which so learns of the other.
  constexpr int meet(Tape& other, int step) {
    if (met == nullptr || !other.is_trial) met = &other;
    if (other.met == nullptr || !is_trial) other.met = this;
    return add_variable(other.steps[step].dtype, other.steps[step].shape);
  }

  TapeList<TapeStep> steps;
  TapeList<int> operands;
  TapeList<Dims> parameters;
  TapeList<int> checks;      ///< Steps whose shapes must be inferred, even if nothing uses them.
  bool keeps_stops = false;  ///< Whether `stop_gradient` is a step.
  bool is_trial = false;     ///< Whether it only serves a loop to find the tape of what it captures.
  Tape* met = nullptr;
};

/// How a tape has a tensor's shape as a vector: that tensor is its `like`, and so is not computed for it.
struct ExtentsOp : DenseOp {
  static constexpr std::string_view type = "Shape";
  static constexpr std::string_view device_code = "return T(p0[i]);";
  static constexpr std::array parameters{list_input("shape")};
  static constexpr Inferred shape(const OpArguments& args) { return Dims{args.parameters[0].rank()}; }

  template <class T, class...>
  static Fault run(const Call& call) {
    return write_integers(call.parameters[0], dtype_of<T>, call.output.data) ? nullptr
                                                                             : "an extent does not fit int32";
  }
};

struct TapeBuilder;

/// TapeBuilder, which need not be complete until a template is used.
template <class T>
using BuilderFor = std::conditional_t<std::is_void_v<T>, void, TapeBuilder>;

/// It is not constexpr, so the compiler prints its name as the error.
inline void only_a_slice_of_a_named_value_can_be_assigned_to() {}

// A namespace to itself, so that argument-dependent lookup finds the ops and nothing of `detail`.
namespace traced {

/// What a fused function gets for each argument, and from each op.
template <class T, class S>
struct [[nodiscard]] Traced : Misuses<Traced<T, S>> {
  using value_type = T;
  using shape_type = S;
  using builder_type = TapeBuilder;

  Traced() = default;
  constexpr Traced(Tape* on, int position) : tape(on), step(position) {}
  Traced(const Traced&) = default;
  Traced& operator=(const Traced&) & = default;

  template <Settles<T> Y>
    requires Refines<shape_t<Y>, S>
  constexpr Traced& operator=(const Y& value) & {
    return *this = settled<T>(value).firm();
  }

  /// `x(indices) = value` changes x, as in NumPy.
  template <class Y>
  constexpr void operator=(const Y& value) const&& {
    if (whole == nullptr) only_a_slice_of_a_named_value_can_be_assigned_to();
    *whole = BuilderFor<Y>::with_slice(*this, *whole, value);
  }

  template <class General>
    requires Refines<S, General>
  constexpr operator Traced<T, General>() const {
    return {tape, step};
  }

  /// NumPy's `x[...]`: integers, Slices, `all`, `newaxis` and `ellipsis`.
  template <class... Indices>
  constexpr auto operator()(const Indices&... indices) const& {
    return detail::sliced(*this, indices...);
  }

  template <class... Indices>
  constexpr auto operator()(const Indices&... indices) & {
    auto slice = detail::sliced(*this, indices...);
    slice.whole = &step;
    return slice;
  }

  Tape* tape = nullptr;
  int step = 0;
  int* whole = nullptr;  ///< For a slice of a variable that is not const: that one's `step`.
};

}  // namespace traced

using traced::Traced;

/// The protocol of core/build.hpp.
struct TapeBuilder {
  struct Scope {
    constexpr Naming naming() const { return {}; }
  };

  template <class Sig, class S, class... Xs>
  static constexpr Traced<typename Sig::result, S> apply_op(Naming /*naming*/, Span<const Dims> parameters,
                                                            const Xs&... operands) {
    const auto& first = first_symbolic(operands...);
    if constexpr (Sig::op::kind == OpKind::Forward) {
      if (Sig::op::differentiable || !first.tape->keeps_stops) return {first.tape, first.step};
      return record<Sig, S>(first.tape, {&first.step, 1}, {});
    } else if constexpr (Sig::op::kind == OpKind::Shape) {
      return for_shape_of<ExtentsOp, typename Sig::result, S>(first, {Dims::unknown()});
    } else if constexpr (needs_floats(Sig{})) {
      return in_floats<S>(Sig{}, parameters, operands...);
    } else if constexpr (ComplexNumber<typename Sig::result> && requires { requires Sig::op::is_linear; }) {
      using T = typename Sig::result::value_type;
      const auto of = [&](auto part) {
        return apply_op<Signature<typename Sig::op, T, T>, S>({}, parameters, part);
      };
      const auto real_total = of(fuseflow::real(first));
      return fuseflow::complex(real_total, of(fuseflow::imag(first)));
    } else if constexpr (Sig::op::kind == OpKind::Composite) {
      return assume<S>(composed<Sig>(parameters, firm(symbolic(operands, first))...));
    } else {
      int inputs[] = {symbolic(operands, first).step...};
      if constexpr (requires { Sig::op::index_operand; }) {
        using Index = std::tuple_element_t<Sig::op::index_operand, std::tuple<OperandType<Xs>...>>;
        int& indices = inputs[Sig::op::index_operand];
        if (is_widened<Index>(*first.tape, indices))
          indices = first.tape->operands[first.tape->steps[indices].operands.first];
      } else if constexpr (Sig::op::kind == OpKind::View) {
        if (is_widened<typename Sig::result>(*first.tape, first.step))
          return {first.tape, widened_view(*first.tape, step_of<Sig>(&S::dims), first.step, parameters)};
      }
      const auto result = record<Sig, S>(first.tape, inputs, parameters);
      if constexpr (is_fallible<Sig> && std::is_base_of_v<DivisionOp, typename Sig::op>) {
        const TapeStep& divisor = first.tape->steps[inputs[1]];
        first.tape->steps[result.step].fallible = divisor.kind != OpKind::Constant || divisor.key == 0;
      }
      return result;
    }
  }

  template <class Sig, class S, class X>
  static constexpr auto emit_each(int /*count*/, Naming /*naming*/, Span<const Dims> parameters,
                                  const X& operand) {
    std::array<Dims, Sig::op::parameters.size()> kept;
    for (std::size_t i = 0; i < kept.size(); ++i) kept[i] = parameters[i];
    return [operand, kept](int output) {
      return record<Sig, S>(operand.tape, {&operand.step, 1}, kept, output);
    };
  }

  template <class Op, class... Results, class... Xs>
  static constexpr auto emit_all(Naming /*naming*/, Span<const Dims> parameters, const Xs&... operands) {
    const auto& first = first_symbolic(operands...);
    if constexpr (Op::kind == OpKind::Composite) {
      return std::apply([](const auto&... each) { return std::tuple{assume<shape_t<Results>>(each)...}; },
                        composed<SignatureOf<Op, Xs...>>(parameters, firm(symbolic(operands, first))...));
    } else {
      const int inputs[] = {symbolic(operands, first).step...};
      return [&]<int... Output>(std::integer_sequence<int, Output...>) {
        return std::tuple{
            record_as<Op, Results, OperandType<Xs>...>(first.tape, inputs, parameters, Output)...};
      }(std::make_integer_sequence<int, sizeof...(Results)>{});
    }
  }

  template <class Sig, class S, class X>
  static constexpr auto emit_list(Naming /*naming*/, Span<const Dims> parameters, Span<X> operands) {
    TapeList<int> inputs;
    for (const auto& operand : operands) inputs.push_back(operand.step);
    return record<Sig, S>(operands[0].tape, {&inputs[0], operands.size()}, parameters);
  }

  /// Records an op whose parameter of no rank is the shape of `like`, which is not computed for it.
  template <class Op, class T, class S>
  static constexpr Traced<T, S> for_shape_of(const auto& like, Span<const Dims> parameters) {
    TapeStep step = step_of<Signature<Op, T, T>>(&S::dims);
    step.like = like.step;
    const int unused = symbolic(T{}, like).step;
    return {like.tape, like.tape->record(step, {&unused, 1}, parameters)};
  }

  /// The step of `whole` with a value in place of a slice of it.
  template <class T, class S, class Y>
  static constexpr int with_slice(const Traced<T, S>& slice, int whole, const Y& value) {
    using Op = PlaceSliceOp<false>;
    static_assert(Operand<Y>, "fuseflow: a slice can be assigned a tensor or a number");
    const auto own = settled<T>(value);
    if constexpr (check_dtypes<Op, Traced<T, S>, std::remove_const_t<decltype(own)>>()) {
      Tape& tape = *slice.tape;
      const int inputs[] = {whole, symbolic(adopted<T>(own), slice).step};
      int view = slice.step;
      while (tape.steps[view].kind != OpKind::View) view = tape.operands[tape.steps[view].operands.first];
      std::array<Dims, Op::parameters.size()> parameters;
      for (int next = tape.steps[view].parameters.first; Dims & parameter : parameters)
        parameter = tape.parameters[next++];
      return tape.record(step_of<Signature<Op, T, T, T>>(tape.steps[whole].shape), inputs, parameters);
    }
    return whole;
  }

  static constexpr Scope scope(Naming /*naming*/, const auto&... /*operands*/) { return {}; }

  /// An operand as it is, or a literal on the tape of `like`.
  template <class X>
  static constexpr auto symbolic(const X& operand, [[maybe_unused]] const auto& like) {
    if constexpr (Symbolic<X>) {
      static_assert(std::is_same_v<typename X::builder_type, TapeBuilder>,
                    "fuseflow: while_each and scan cannot capture a graph's tensors; use while_loop");
      X own = operand;
      if (own.tape != like.tape) own.step = like.tape->meet(*own.tape, own.step), own.tape = like.tape;
      return own;
    } else if constexpr (ComplexNumber<X>) {
      const auto real_part = symbolic(operand.real(), like);
      return fuseflow::complex(real_part, symbolic(operand.imag(), like));
    } else {
      const TapeStep step{OpKind::Constant, dtype_of<X>, to_bits(operand), &Shape<>::dims};
      return Traced<X, Shape<>>{like.tape, like.tape->record(step)};
    }
  }

  /// The step learns what S adds, unless it is an argument, whose type is the caller's.
  template <class S, class T, class From>
  static constexpr Traced<T, S> assume(const Traced<T, From>& value) {
    TapeStep& step = value.tape->steps[value.step];
    if (step.kind != OpKind::Input && refines(S::dims, *step.shape)) step.shape = &S::dims;
    return {value.tape, value.step};
  }

  template <class T, class From, class S>
  static constexpr Traced<T, S> settle(const Traced<From, S>& value) {
    if constexpr (std::is_same_v<T, From>) {
      return value;
    } else {
      return {value.tape, converted<T, From>(*value.tape, value.step)};
    }
  }

 private:
  template <class T, class S>
  static constexpr Traced<T, S> firm(const Traced<T, S>& value) {
    return value;
  }

  /// Whether a step is a cast of bytes to wider integers, which costs nothing as they are loaded. `grad`
  /// needs each step to keep the dtypes of its key.
  template <class T>
  static constexpr bool is_widened(const Tape& tape, int step) {
    if constexpr (Integer<T> && sizeof(T) > 1) {
      return !tape.keeps_stops && tape.steps[step].kind == OpKind::Map &&
             tape.steps[step].key == key_of<Signature<CastOp, T, std::uint8_t>>;
    }
    return false;
  }

  /// Takes the view of the bytes instead, and widens that, so that the wide value need not be stored.
  static constexpr int widened_view(Tape& tape, TapeStep view, int widened, Span<const Dims> parameters) {
    TapeStep cast = tape.steps[widened];
    cast.shape = view.shape;
    view.dtype = DType::UInt8;
    const int bytes = tape.operands[cast.operands.first];
    const int narrow = tape.record(view, {&bytes, 1}, parameters);
    return tape.record(cast, {&narrow, 1});
  }

  /// Only moves, and casts to and from reals, work on 16-bit reals as they are.
  template <class Op, class... Ts>
  static constexpr bool needs_floats(Signature<Op, Ts...> /*signature*/) {
    if constexpr (!(Narrow<Ts> || ...) || Op::kind == OpKind::View || requires { &Op::run_any; })
      return false;
    return !std::is_same_v<Op, CastOp> || !(Real<Ts> || ...);
  }

  /// The op on floats, between casts.
  template <class S, class Op, class Result, class... Ts, class... Xs>
  static constexpr Traced<Result, S> in_floats(Signature<Op, Result, Ts...> /*signature*/,
                                               Span<const Dims> parameters, const Xs&... operands) {
    const auto& first = first_symbolic(operands...);
    return fuseflow::cast<Result>(apply_op<Signature<Op, Widened<Result>, Widened<Ts>...>, S>(
        {}, parameters, fuseflow::cast<Widened<OperandType<Xs>>>(symbolic(operands, first))...));
  }

  template <class Op, class... Ts>
  static constexpr bool has_text(Signature<Op, Ts...> /*signature*/) {
    return (Text<Ts> || ...);
  }

  /// Inlines a composition. Its own step stays only to have its shape rule applied.
  template <class Sig, class... Xs>
  static constexpr auto composed(Span<const Dims> parameters, const Xs&... operands) {
    if constexpr (sizeof...(Xs) > 1 && !Sig::op::parts_check_shapes &&
                  !(shape_t<Xs>::dims.is_fully_defined() && ...)) {
      Tape* const tape = first_symbolic(operands...).tape;
      const int inputs[] = {operands.step...};
      tape->checks.push_back(record<Sig, AnyShape>(tape, inputs, parameters).step);
    }
    return Sig::op::compose(Settings(Sig::op::parameters, parameters), operands...);
  }

  template <class Op, class Result, class... Operands>
  static constexpr auto record_as(Tape* tape, Span<const int> inputs, Span<const Dims> parameters,
                                  int output) {
    return record<Signature<Op, dtype_t<Result>, Operands...>, shape_t<Result>>(tape, inputs, parameters,
                                                                                output);
  }

  /// A `where` has its branches converted instead of its result, as those are often scalars.
  template <class T, class From>
  static constexpr int converted(Tape& tape, int step) {
    const TapeStep source = tape.steps[step];
    if (source.kind == OpKind::Map && source.key == key_of<SelectOp::SignatureFor<From>>) {
      const int first = source.operands.first;
      const int inputs[] = {tape.operands[first], converted<T, From>(tape, tape.operands[first + 1]),
                            converted<T, From>(tape, tape.operands[first + 2])};
      return tape.record(step_of<SelectOp::SignatureFor<T>>(source.shape), inputs);
    }
    if constexpr (ComplexNumber<T> && !std::is_same_v<T, std::complex<From>>) {
      using Component = typename T::value_type;
      return converted<T, Component>(tape, converted<Component, From>(tape, step));
    } else {
      using Op = std::conditional_t<Integer<T>, ExactCastOp<T>, CastOp>;
      return tape.record(step_of<Signature<Op, T, From>>(source.shape), {&step, 1});
    }
  }

  template <class Sig>
  static constexpr TapeStep step_of(const Dims* shape, int output = 0) {
    using Op = typename Sig::op;
    static_assert(!has_text(Sig{}), "fuseflow: only graphs take strings");
    constexpr bool is_one_by_one = Op::kind == OpKind::Reduce && ComplexNumber<typename Sig::result>;
    return {is_one_by_one ? OpKind::Call : Op::kind,
            dtype_of<typename Sig::result>,
            key_of<Sig>,
            shape,
            &op_def<Op>,
            is_fallible<Sig>,
            output};
  }

  template <class Sig, class S>
  static constexpr Traced<typename Sig::result, S> record(Tape* tape, Span<const int> inputs,
                                                          Span<const Dims> parameters, int output = 0) {
    return {tape, tape->record(step_of<Sig>(&S::dims, output), inputs, parameters)};
  }
};

}  // namespace fuseflow::detail
