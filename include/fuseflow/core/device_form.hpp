// How an op runs on a GPU. It is data, so that it can be written next to the op's CPU code and needs no
// toolkit.
//
// `device_code` is CUDA C++ that may use cuda/prelude.hpp. In it `T` is the result's type, `x`, `y` and `z`
// are the operands, and `fail()` reports the op's `fault`. An op with neither code nor a kind runs only on
// the CPU.
//
//   Map     an expression on elements. An op on any number of operands gives the step of a left fold, which
//           may have the kind of a reduction.
//   Reduce  an expression that joins two partial results, which begin as `device_start`.
//   Call    statements that return element number `i` of the result, whose coordinates are `at`. The operands
//           and `out` are dense Tensors, and `p0` to `p3` are the parameters, or 0 for those that it lacks.
#pragma once

#include <cstdint>
#include <string_view>

namespace fuseflow::detail {

enum class DeviceKind : std::uint8_t {
  Code,

  // Reductions.
  Mean,    ///< The code joins the prelude's `Mean`s, which cannot overflow.
  Norm,    ///< The same for its `Norm`s.
  Prod,    ///< The same for its `Prod`s.
  Search,  ///< The code says whether `x` beats `y`, and the result is a position.

  // Calls with code.
  Window,          ///< It also has a `window` that slides over `x`.
  BackwardWindow,  ///< The same, over the result.
  Draw,            ///< It also has the `key` of this run's random bits.
  Scatter,         ///< It runs for each element of `x`, and adds to an `out` of zeros.

  // Calls without code, which cuda/calls.hpp turns into kernels or hands to a library.
  Concat,
  Stack,
  PlaceSlice,
  RunningSum,
  RunningProduct,
  Scan,       ///< Only in a fused function, which gives it a body.
  WhileEach,  ///< The same.
  Product,
  Einsum,
  Convolution,
  ConvolutionInputGrad,
  ConvolutionFilterGrad,
};

struct DeviceForm {
  constexpr bool exists() const { return !code.empty() || kind >= DeviceKind::Concat; }

  DeviceKind kind = DeviceKind::Code;
  std::string_view code = {};
  std::string_view start = {};
  const char* fault = nullptr;
};

/// The device index that stands for the host.
inline constexpr int on_host = -1;

}  // namespace fuseflow::detail
