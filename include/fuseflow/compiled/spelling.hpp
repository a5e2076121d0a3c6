// The words in which a generated header spells its Listing.
#pragma once

#include <cstdint>

#include "fuseflow/compiled/listing.hpp"
#include "fuseflow/core/build.hpp"
#include "fuseflow/engine/compile.hpp"

namespace fuseflow::detail {

/// Goes up whenever a generated header would no longer mean the same.
inline constexpr int listing_version = 1;

inline namespace FUSEFLOW_ISA {
namespace listed {

/// The types after `Op` are those of its kernel's Signature.
template <class Result, class Op, class... Ts>
inline constexpr Operator op_giving{Op::kind, dtype_of<Result>, &lean_def<Op>,
                                    kernel_of<Signature<Op, Ts...>>()};

template <class Op, class Result, class... Operands>
inline constexpr Operator op = op_giving<Result, Op, Result, Operands...>;

/// A slice of a large value, whose stencil may run as a pipeline.
template <class Op, class T>
inline constexpr Operator sliding{Op::kind, dtype_of<T>, &op_def<Op>};

template <class T>
inline constexpr Operator input{OpKind::Input, dtype_of<T>};

template <class T>
inline constexpr Operator weight{OpKind::Constant, dtype_of<T>};

template <class T>
inline constexpr Operator check{OpKind::Forward, dtype_of<T>};

/// The numbers of some steps, slots or flags.
template <int... Numbers>
inline constexpr int of[] = {Numbers...};

/// A parameter that is an operand.
using Late = AnyShape;

/// Parameters, each of which is Ints or Late.
template <class... Lists>
inline constexpr Dims with[] = {Lists::dims...};

}  // namespace listed
}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail

// NOLINTBEGIN(bugprone-macro-parentheses): `symbol` is a name that is being declared.
/// Defines `symbol` as the bytes of a file. The linker keeps one copy, however many files do so.
#define FUSEFLOW_EMBED_WEIGHTS(symbol, path, bytes)                                                        \
  extern "C" [[gnu::visibility("hidden")]] const unsigned char symbol[];                                   \
  asm(".ifndef " #symbol                                                                                   \
      "\n"                                                                                                 \
      ".pushsection .rodata." #symbol ", \"aG\", %progbits, " #symbol                                      \
      ", comdat\n"                                                                                         \
      ".weak " #symbol                                                                                     \
      "\n"                                                                                                 \
      ".hidden " #symbol                                                                                   \
      "\n"                                                                                                 \
      ".balign 64\n" #symbol                                                                               \
      ":\n"                                                                                                \
      ".incbin \"" path                                                                                    \
      "\"\n"                                                                                               \
      ".if . - " #symbol " - " #bytes                                                                      \
      "\n"                                                                                                 \
      ".error \"fuseflow: the file of weights does not belong to this header; compile the model again\"\n" \
      ".endif\n"                                                                                           \
      ".popsection\n"                                                                                      \
      ".endif")
// NOLINTEND(bugprone-macro-parentheses)
