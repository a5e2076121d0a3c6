// The body of a loop, as the parameters of the steps that are the loop's results.
//
// A lambda with captures can run only where it was made, so the body is traced on the function's own tape.
// What depends on the loop's variables is then copied to the parameters, which every pass carries along, and
// all else that it uses becomes an operand. The parameters are
//
//   the loop's own settings
//   the numbers of steps, of their operands, and of results
//   for each step: a heading, its operands, and its parameters if it is the result of an inner loop
//   the results
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "fuseflow/ops/join.hpp"
#include "fuseflow/trace/trace.hpp"

namespace fuseflow::detail {

class BodyRecorder {
 public:
  constexpr BodyRecorder(Tape& tape, const Dims& settings) : tape_(tape) {
    code_.push_back(settings);
    code_.push_back({});
  }

  /// A value that changes from one iteration to the next. Step `source` becomes the loop's operand for it.
  template <class Variable>
  constexpr Variable variable(int source) {
    const DType dtype = dtype_of<dtype_t<Variable>>;
    const int step = tape_.add_variable(dtype, &shape_t<Variable>::dims);
    variables_.push_back(step);
    add_argument(dtype, source);
    return {&tape_, step};
  }

  /// Call it once, when the body has run. The steps for each result come before those for the next.
  constexpr void finish(Span<const int> results, OpKind kind) {
    mark_variables();
    TapeList<int> positions;
    for (const int result : results) positions.push_back(lower(result));
    // A Map has as many lanes as suit its widest step, so it must see a value as wide as any in the body.
    if (kind == OpKind::Map)
      add_argument(widest_, tape_.record({OpKind::Constant, widest_, 0, &Shape<>::dims}));
    add_list(positions);
    code_[1] = {step_count_, operand_count_, positions.size()};
  }

  /// Records result `number` of the loop Op.
  template <class Op, class Result>
  constexpr Result result(int number) const {
    TapeStep step{Op::kind,
                  dtype_of<dtype_t<Result>>,
                  key_of<Signature<Op, void>>,
                  &shape_t<Result>::dims,
                  &op_def<Op>,
                  is_fallible_,
                  Op::kind == OpKind::Call ? number : 0};
    step.loop_result = number;
    return {&tape_, tape_.record(step, all_of(sources_), all_of(code_))};
  }

  /// Operand `number` of a step that stacks values along the first axis, or else -1.
  constexpr int stacked_part(int step, std::int64_t number) const {
    const TapeStep& op = tape_.steps[step];
    if (op.def == nullptr || op.def->type != PackOp::type || parameter(op, 0) != Dims{0}) return -1;
    if (number < -op.operands.count || number >= op.operands.count)
      fail(Code::InvalidArgument, "an index is out of the range of a stacked state");
    return operand(op, static_cast<int>(number < 0 ? number + op.operands.count : number));
  }

 private:
  template <class T>
  static constexpr Span<const T> all_of(const TapeList<T>& list) {
    return {&list[0], static_cast<std::size_t>(list.size())};
  }

  constexpr int operand(const TapeStep& op, int number) const {
    return tape_.operands[op.operands.first + number];
  }
  constexpr const Dims& parameter(const TapeStep& op, int number) const {
    return tape_.parameters[op.parameters.first + number];
  }

  /// Gives each step that depends on one of some depth a greater depth.
  constexpr void deepen(TapeList<int>& depths) const {
    for (int step = 0; step < tape_.steps.size(); ++step) {
      const TapeStep& op = tape_.steps[step];
      int deepest = op.like >= 0 ? depths[op.like] : 0;
      for (int i = 0; i < op.operands.count; ++i) deepest = greater_of(deepest, depths[operand(op, i)]);
      if (deepest > 0) depths[step] = deepest + 1;
    }
  }

  /// No step that depends on a loop's variable may stay on the tape, so a check of one becomes that of an
  /// argument.
  constexpr void mark_variables() {
    TapeList<int> depths_in_any_loop;
    for (int step = 0; step < tape_.steps.size(); ++step) {
      positions_.push_back(-1);
      depths_.push_back(0);
      depths_in_any_loop.push_back(tape_.steps[step].kind == OpKind::Variable ? 1 : 0);
    }
    for (int number = 0; number < variables_.size(); ++number) {
      positions_[variables_[number]] = number;
      depths_[variables_[number]] = 1;
    }
    deepen(depths_);
    deepen(depths_in_any_loop);
    for (int i = 0; i < tape_.checks.size(); ++i) {
      if (depths_in_any_loop[tape_.checks[i]] > 0) tape_.checks[i] = 0;
    }
  }

  /// The part that a step takes from a stack, or else -1.
  constexpr int part_taken_by(const TapeStep& op) const {
    const bool takes_one = op.def->type == StridedSliceOp::type &&
                           parameter(op, SliceRule::Begin).rank() == 1 &&
                           parameter(op, SliceRule::ShrinkMask) == Dims{1};
    if (takes_one) return stacked_part(operand(op, 0), parameter(op, SliceRule::Begin)[0]);
    const bool unstacks = op.def->type == UnpackOp::type && parameter(op, 0) == Dims{0};
    return unstacks ? stacked_part(operand(op, 0), op.output) : -1;
  }

  /// The position in the body of a step of the tape.
  constexpr int lower(int step) {
    if (positions_[step] >= 0) return positions_[step];
    const TapeStep& op = tape_.steps[step];
    if (op.kind == OpKind::Constant) {
      add(op, {});
    } else if (depths_[step] == 0) {
      add_argument(op.dtype, step);
    } else if (op.kind == OpKind::Map || op.kind == OpKind::Forward) {
      // Of two products in a sum, g++ fuses the earlier with it. That should be the one on the longer chain.
      if (op.operands.count == 2 && depths_[operand(op, 1)] > depths_[operand(op, 0)]) lower(operand(op, 1));
      TapeList<int> operands;
      for (int i = 0; i < op.operands.count; ++i) operands.push_back(lower(operand(op, i)));
      add(op, operands);
    } else {
      const int source = part_taken_by(op);
      if (source < 0) fail(Code::InvalidArgument, "a loop may apply only elementwise ops to its variables");
      return lower(source);
    }
    return positions_[step] = step_count_ - 1;
  }

  constexpr void add_argument(DType dtype, int source) {
    add({OpKind::Input, dtype, static_cast<std::uint64_t>(sources_.size())}, {});
    sources_.push_back(source);
  }

  constexpr void add(const TapeStep& op, const TapeList<int>& operands) {
    code_.push_back({static_cast<std::int64_t>(op.kind), static_cast<std::int64_t>(op.dtype),
                     static_cast<std::int64_t>(op.key), op.loop_result, operands.size(),
                     op.parameters.count});
    add_list(operands);
    for (int i = 0; i < op.parameters.count; ++i) code_.push_back(parameter(op, i));
    step_count_ += 1;
    operand_count_ += operands.size();
    is_fallible_ |= op.fallible;
    if (dtype_size(op.dtype) > dtype_size(widest_)) widest_ = op.dtype;
  }

  constexpr void add_list(const TapeList<int>& list) {
    for (int i = 0; i < list.size(); ++i) {
      if (i % max_rank == 0) code_.push_back({});
      code_[code_.size() - 1].push_back(list[i]);
    }
  }

  Tape& tape_;
  TapeList<int> variables_;
  TapeList<int> sources_;
  TapeList<Dims> code_;
  int step_count_ = 0;
  int operand_count_ = 0;
  bool is_fallible_ = false;
  DType widest_ = DType::Boolean;

  // For each step of the tape.
  TapeList<int> depths_;  ///< The longest chain of steps from a variable, or 0 if there is none.
  TapeList<int> positions_;
};

inline namespace FUSEFLOW_ISA {

/// `stop_gradient`, as a step of a Program.
struct StopInBodyOp : MapOp {
  static constexpr std::string_view type = "StopGradient";
  static constexpr std::string_view device_code = "x";
  static constexpr bool differentiable = false;

  FUSEFLOW_INLINE static auto apply(auto x) { return x; }
};

}  // namespace FUSEFLOW_ISA

/// The body of the loop of which step `Index` of Source is a result, as a recording and as a Program.
template <class Source, int Index>
class LoopBody {
  static constexpr Span<const Dims> code = Source::recording.parameters_of(Index);
  static constexpr std::size_t step_count = code[1][0];
  static constexpr std::size_t operand_count = code[1][1];
  static constexpr std::size_t result_count = code[1][2];

  struct Tables {
    constexpr Tables() {
      int used = 0;
      for (TapeStep& step : steps) {
        const Dims& heading = code[next++];
        step = {static_cast<OpKind>(heading[0]), static_cast<DType>(heading[1]),
                static_cast<std::uint64_t>(heading[2])};
        step.loop_result = static_cast<int>(heading[3]);
        step.operands = {used, static_cast<int>(heading[4])};
        read_list(operands + used, step.operands.count);
        used += step.operands.count;
        step.parameters = {next, static_cast<int>(heading[5])};
        next += step.parameters.count;
      }
      read_list(results, result_count);
    }

    constexpr void read_list(int* list, int count) {
      for (int i = 0; i < count; ++i) list[i] = static_cast<int>(code[next + i / max_rank][i % max_rank]);
      next += (count + max_rank - 1) / max_rank;
    }

    TapeStep steps[step_count]{};
    int operands[operand_count + 1]{};
    int results[result_count]{};
    int next = 2;
  };

  static constexpr Tables tables{};

 public:
  static constexpr Dims settings = code[0];
  static constexpr Recording recording{tables.steps, tables.operands, code, tables.results, {}};

 private:
  template <int At, std::size_t... Operand>
  static auto step(std::index_sequence<Operand...> /*operands*/) {
    constexpr TapeStep op = recording.steps[At];
    if constexpr (op.kind == OpKind::Input) {
      return Argument<TypeOf<op.dtype>, static_cast<int>(op.key)>{};
    } else if constexpr (op.kind == OpKind::Constant) {
      return Literal<TypeOf<op.dtype>, op.key>{};
    } else if constexpr (op.kind == OpKind::Forward) {
      return Step<Signature<StopInBodyOp, TypeOf<op.dtype>, TypeOf<op.dtype>>,
                  recording.operands_of(At)[0]>{};
    } else if constexpr (op.loop_result >= 0) {
      using Op = typename SignatureFor<op.key>::op;
      return Op::template step<LoopBody, At, recording.operands_of(At)[Operand]...>();
    } else {
      return Step<SignatureFor<op.key>, recording.operands_of(At)[Operand]...>{};
    }
  }

  template <std::size_t... Result, std::size_t... At>
  static auto assemble(std::index_sequence<Result...>, std::index_sequence<At...>)
      -> Program<Results<tables.results[Result]...>,
                 decltype(step<At>(std::make_index_sequence<tables.steps[At].operands.count>{}))...>;

 public:
  static auto program() {
    return decltype(assemble(std::make_index_sequence<result_count>{},
                             std::make_index_sequence<step_count>{})){};
  }
};

}  // namespace fuseflow::detail
