// Fourier transforms of reals, which pad their input with nodes of the graph.
#pragma once

#include <cstdint>
#include <tuple>
#include <utility>
#include <vector>

#include "fuseflow/ops/arithmetic.hpp"
#include "fuseflow/ops/fft.hpp"
#include "fuseflow/ops/join.hpp"
#include "fuseflow/ops/pad.hpp"
#include "fuseflow/tf/shape.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// Whether a real transform may read past the end of `shape`, as it may of an extent that is `dyn`. Arguments
/// that the op refuses give false.
template <int Axes, bool Inverse>
constexpr bool may_be_short(const Dims& shape, Dims lengths) {
  if (lengths.has_rank() && lengths.rank() != Axes) return false;
  if (!shape.has_rank()) return true;
  if (shape.rank() < Axes) return false;
  if (!lengths.has_rank()) return true;
  if (Inverse) lengths[Axes - 1] = last_of(lengths) / 2 + 1;
  for (int axis = 0; axis < Axes; ++axis) {
    if (shape[shape.rank() - Axes + axis] < lengths[axis]) return true;
  }
  return false;
}

/// `x`, with zeros after it wherever a real transform of these lengths reads past its end.
template <int Axes, bool Inverse, class T>
Tensor<T> padded_to(const Tensor<T>& x, Tensor<std::int32_t> lengths) {
  using Extents = Tensor<std::int32_t>;
  if constexpr (Inverse) {
    const Extents halved = fuseflow::floordiv(lengths(Slice{.start = -1}), 2) + 1;
    lengths = fuseflow::concat(std::vector<Extents>{lengths(Slice{.stop = -1}), halved}, 0);
  }
  const Extents extents = fuseflow::shape(x);
  const Extents batch = fuseflow::zeros_like(extents(Slice{.stop = -Axes}));
  const Extents missing = fuseflow::maximum(lengths - extents(Slice{.start = -Axes}), 0);
  const Extents after = fuseflow::concat(std::vector{batch, missing}, 0);
  const Tensor<T> padded =
      fuseflow::pad(x, fuseflow::stack(std::vector<Extents>{fuseflow::zeros_like(after), after}, 1));
  if (Dims known = x.shape(); known.has_rank()) {
    for (int axis = known.rank() - Axes; axis < known.rank(); ++axis) known[axis] = dyn;
    padded.set_shape(known);
  }
  return padded;
}

/// TensorFlow's kernel refuses a short input, so that one is padded first, and an exported graph runs there.
template <int Axes, bool Inverse, class X, class Length>
auto padded_transform(const X& x, const Length& fft_length, const OpOptions& options) {
  using Op = RealFftOp<Axes, Inverse>;
  const auto [lengths, known] = [&] {
    if constexpr (Symbolic<Length>) {
      return std::pair(fuseflow::cast<std::int32_t>(fft_length),
                       known_parameter(Op::parameters[0], fft_length));
    } else {
      return std::pair(amount(fft_length), entries_of(fft_length));
    }
  }();
  using Result = decltype(record<Op>({}, std::tuple(lengths), x));
  if (!may_be_short<Axes, Inverse>(x.shape(), known))
    return record<Op>({options.name, {}}, std::tuple(lengths), x);
  const auto padded = padded_to<Axes, Inverse>(typed<dtype_t<X>>(x),
                                               typed<std::int32_t>(tensor_in<std::int32_t>(x, lengths)));
  return typed<dtype_t<Result>, shape_t<Result>>(record<Op>({options.name, {}}, std::tuple(lengths), padded));
}

template <int Axes, bool Inverse, class X, class Length>
constexpr auto real_transform(const X& x, const Length& fft_length, const OpOptions& options) {
  if constexpr (GraphTensor<X>) {
    return padded_transform<Axes, Inverse>(x, fft_length, options);
  } else {
    return record<RealFftOp<Axes, Inverse>>({}, std::tuple(amount(fft_length)), x);
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The first `fft_length / 2 + 1` entries of the transform of reals along the last axis. The input is cut, or
/// padded with zeros, to `fft_length`.
template <Symbolic X, detail::Integers Length = Dims>
constexpr auto rfft(const X& x, const Length& fft_length, OpOptions options = {}) {
  return detail::real_transform<1, false>(x, fft_length, options);
}

/// The inverse of `rfft`, which gives `fft_length` reals.
template <Symbolic X, detail::Integers Length = Dims>
constexpr auto irfft(const X& x, const Length& fft_length, OpOptions options = {}) {
  return detail::real_transform<1, true>(x, fft_length, options);
}

/// As `rfft`, over the last two axes and with a length for each. Only the last is halved.
template <Symbolic X, detail::Integers Length = Dims>
constexpr auto rfft2d(const X& x, const Length& fft_length, OpOptions options = {}) {
  return detail::real_transform<2, false>(x, fft_length, options);
}

/// The inverse of `rfft2d`.
template <Symbolic X, detail::Integers Length = Dims>
constexpr auto irfft2d(const X& x, const Length& fft_length, OpOptions options = {}) {
  return detail::real_transform<2, true>(x, fft_length, options);
}

/// As `rfft2d`, over the last three axes.
template <Symbolic X, detail::Integers Length = Dims>
constexpr auto rfft3d(const X& x, const Length& fft_length, OpOptions options = {}) {
  return detail::real_transform<3, false>(x, fft_length, options);
}

/// The inverse of `rfft3d`.
template <Symbolic X, detail::Integers Length = Dims>
constexpr auto irfft3d(const X& x, const Length& fft_length, OpOptions options = {}) {
  return detail::real_transform<3, true>(x, fft_length, options);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
