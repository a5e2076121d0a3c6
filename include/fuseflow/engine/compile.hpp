// From types to kernels. Naming a kernel here is what makes the compiler generate it.
#pragma once

#include <exception>

#include "fuseflow/engine/calls.hpp"
#include "fuseflow/kernel/kernel.hpp"
#include "fuseflow/kernel/map.hpp"
#include "fuseflow/kernel/one_by_one.hpp"
#include "fuseflow/kernel/program.hpp"
#include "fuseflow/kernel/reduce.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

template <class P>
constexpr Reduction compile_reduction() {
  Reduction reduction{FUSEFLOW_WIDEST_FUNCTION(ReduceKernel<P>::fold_along),
                      FUSEFLOW_WIDEST_FUNCTION(ReduceKernel<P>::fold_across),
                      FUSEFLOW_WIDEST_FUNCTION(ReduceKernel<P>::Reducer::merge),
                      nullptr,
                      FUSEFLOW_WIDEST_FUNCTION(ReduceKernel<P>::Reducer::finish),
                      ReduceKernel<P>::Reducer::state_bytes};
  if constexpr (requires { &ReduceKernel<P>::Reducer::collapse; })
    reduction.collapse = FUSEFLOW_WIDEST_FUNCTION(ReduceKernel<P>::Reducer::collapse);
  reduction.states_are_results = requires {
    requires ReduceKernel<P>::Reducer::states_are_results && !Reviews<typename ReduceKernel<P>::Reducer>;
  };
  return reduction;
}

template <class P>
inline constexpr Reduction program_reduction = compile_reduction<P>();

/// For a program that is one op on its float arguments, in their order.
template <class P>
inline constexpr Finish finish_of = Finish::Other;

template <class Op>
  requires requires { Op::finish; }
inline constexpr Finish
    finish_of<Program<Results<1>, Argument<float, 0>, Step<Signature<Op, float, float>, 0>>> = Op::finish;

template <class Op>
  requires requires { Op::finish; }
inline constexpr Finish finish_of<Program<Results<2>, Argument<float, 0>, Argument<float, 1>,
                                          Step<Signature<Op, float, float, float>, 0, 1>>> = Op::finish;

template <class P>
constexpr Kernel compile_program() {
  Kernel kernel{
      .uniform = P::uniform, .cost = P::cost + P::arguments, .fallible = P::fallible, .finish = finish_of<P>};
  if constexpr (P::shuffles) {
    kernel.later_parts = later_parts_of(P{});
    kernel.alternating = P::with_step(2);
    kernel.reversed = P::with_step(-1);
  }
  if constexpr (P::reduces) {
    kernel.reduction = &program_reduction<P>;
  } else {
    kernel.map = FUSEFLOW_WIDEST_FUNCTION(MapKernel<P>::run);
    kernel.wants_whole_rows = MapKernel<P>::wants_whole_rows;
  }
  return kernel;
}

/// The kernel of a Program.
template <class P>
inline constexpr Kernel program_kernel = compile_program<P>();

/// P's reduction for known tiles, which go in one direction.
template <class P, class Tiles, bool Across>
inline constexpr Reduction tailored_reduction = [] {
  Reduction reduction = program_reduction<P>;
  if constexpr (Across) {
    reduction.across = FUSEFLOW_WIDEST_FUNCTION(ReduceKernel<P, Tiles>::fold_across);
  } else {
    reduction.along = FUSEFLOW_WIDEST_FUNCTION(ReduceKernel<P, Tiles>::fold_along);
  }
  return reduction;
}();

template <class P, class Tiles, bool Across>
inline constexpr Kernel tailored_kernel = [] {
  Kernel kernel = program_kernel<P>;
  kernel.per_row = Tiles::per_row;
  kernel.width = Tiles::width;
  if constexpr (P::reduces) {
    kernel.reduction = &tailored_reduction<P, Tiles, Across>;
  } else {
    kernel.map = FUSEFLOW_WIDEST_FUNCTION(MapKernel<P, Tiles>::run);
  }
  return kernel;
}();

/// The kernel of a Program, with a tailored copy for each direction in which something is known.
template <class P, class Along, class Across>
inline constexpr Kernel kernel_with_tailored = [] {
  Kernel kernel = program_kernel<P>;
  if constexpr (Along::per_row != 0 || Along::width != 0)
    kernel.tailored[0] = &tailored_kernel<P, Along, false>;
  if constexpr (Across::per_row != 0) kernel.tailored[1] = &tailored_kernel<P, Across, true>;
  return kernel;
}();

FUSEFLOW_NOINLINE inline Fault exception_as_fault(Fault (*run)(const Call&), const Call& call) {
#if defined(__cpp_exceptions)
  try {
    return run(call);
  } catch (const std::bad_alloc&) {
    return out_of_memory;
  } catch (const Error& error) {
    return error.code() == Code::ResourceExhausted ? out_of_memory
                                                   : call.fault("the kernel failed", ": ", error.what());
  } catch (const std::exception& error) {
    return call.fault("the kernel failed", ": ", error.what());
  } catch (...) {
    return "the kernel threw something that is not a std::exception";
  }
#else
  return run(call);
#endif
}

/// A `dense` op may allocate or be a user's. As a Fault, its failure is reported with its node's name.
template <Fault (*Run)(const Call&)>
Fault without_throwing(const Call& call) {
  return exception_as_fault(Run, call);
}

template <class... Ts>
inline constexpr DType dtype_list[] = {dtype_of<Ts>...};

template <class Op, Fault (*Run)(const Call&), class... Ts>
inline constexpr Kernel call_kernel = [] {
  Kernel compiled{
      .call = Run, .add_call = &add_call, .cost = Op::stateful ? 32 : 4, .fallible = Op::may_fail};
  if constexpr (sizeof...(Ts) > 0) compiled.dtypes = dtype_list<Ts...>;
  if constexpr (Op::call_traits.dense) compiled.call = &without_throwing<Run>;
  if constexpr (requires { &Op::depth; }) compiled.depth = &Op::depth;
  if constexpr (requires { &Op::take_padding; }) compiled.take_padding = &Op::take_padding;
  if constexpr (requires { Op::pads_with_zeros; }) compiled.pads_with_zeros = Op::pads_with_zeros;
  if constexpr (requires { &Op::boxes; }) compiled.boxes = &Op::boxes;
  if constexpr (requires { &Op::linewise; }) compiled.linewise = &Op::linewise;
  if constexpr (requires { &Op::banding; }) compiled.banding = &Op::banding;
  if constexpr (requires { &Op::axis_labels; }) compiled.axis_labels = &Op::axis_labels;
  if constexpr (requires { Op::add_group; }) compiled.add_group = Op::add_group;
  return compiled;
}();

/// An op that only moves elements has one `run_any` for all dtypes.
template <class Op>
concept MovesBytes = requires { &Op::run_any; };

template <class Op, class Result, class... Operands>
constexpr const Kernel* kernel_for(Signature<Op, Result, Operands...> signature) {
  if constexpr (MovesBytes<Op>) {
    return &call_kernel<Op, &Op::run_any>;
  } else if constexpr (Op::call_traits.is_custom) {
    return &call_kernel<Op, &Op::template run_custom<Op, Operands...>>;
  } else if constexpr (Op::kind == OpKind::Call) {
    return &call_kernel<Op, &Op::template run<Result, Operands...>, Result, Operands...>;
  } else if constexpr (Op::kind != OpKind::Map && Op::kind != OpKind::Reduce) {
    return nullptr;
  } else if constexpr (decltype(signature)::packs ||
                       requires { requires Op::template packs_narrow<Result, Operands...>; }) {
    return &program_kernel<ProgramOf<decltype(signature)>>;
  } else if constexpr (Op::kind == OpKind::Map) {
    return &call_kernel<Op, &map_one_by_one<Op, Result, Operands...>>;
  } else {
    return &call_kernel<Op, &reduce_one_by_one<Op, Result>>;
  }
}

/// The kernel of one op, or null if its kind needs none.
template <class Sig>
constexpr const Kernel* kernel_of() {
  return kernel_for(Sig{});
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
