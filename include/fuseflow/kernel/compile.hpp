// From types to kernels. Naming a kernel here is what makes the compiler generate it.
#pragma once

#include "fuseflow/kernel/kernel.hpp"
#include "fuseflow/kernel/map.hpp"
#include "fuseflow/kernel/program.hpp"
#include "fuseflow/kernel/reduce.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

template <class P>
constexpr Kernel compile_program() {
  Kernel kernel{.uniform = P::uniform, .cost = P::cost + P::arguments, .fallible = P::fallible};
  if constexpr (P::reduces) {
    kernel.reduction = &ReduceKernel<P>::reduction;
  } else {
    kernel.map = &MapKernel<P>::run;
  }
  return kernel;
}

/// The kernel of a Program.
template <class P>
inline constexpr Kernel program_kernel = compile_program<P>();

template <class Sig>
struct CallKernel;

template <class Op, class Result, class... Operands>
struct CallKernel<Signature<Op, Result, Operands...>> {
  static constexpr Kernel kernel = [] {
    Kernel compiled{.call = &Op::template run<Result, Operands...>, .cost = Op::stateful ? 32 : 4};
    if constexpr (requires { &Op::depth; }) compiled.depth = &Op::depth;
    return compiled;
  }();
};

/// The kernel of one op, or null if its kind needs none.
template <class Sig>
constexpr const Kernel* kernel_of() {
  constexpr OpKind kind = Sig::op::kind;
  if constexpr (kind == OpKind::Map || kind == OpKind::Reduce) {
    return &program_kernel<ProgramOf<Sig>>;
  } else if constexpr (kind == OpKind::Call) {
    return &CallKernel<Sig>::kernel;
  } else {
    return nullptr;
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
