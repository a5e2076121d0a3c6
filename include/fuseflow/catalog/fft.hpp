// Discrete Fourier transforms over the last one, two or three axes.
#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "fuseflow/kernel/fourier.hpp"
#include "fuseflow/ops/arithmetic.hpp"
#include "fuseflow/ops/array.hpp"
#include "fuseflow/ops/cast.hpp"
#include "fuseflow/ops/join.hpp"
#include "fuseflow/ops/pad.hpp"
#include "fuseflow/tf/shape.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// A dense array in double precision.
struct Spectrum {
  explicit Spectrum(const Dims& extents)
      : shape(extents), values(static_cast<std::size_t>(extents.num_elements())) {}

  /// Calls `visit(own, other)` on the elements at each index that this and `view` both have.
  template <class T>
  void pair_with(const RawView& view, const auto& visit) {
    Dims shared = shape;
    for (int axis = 0; axis < shape.rank(); ++axis) shared[axis] = lesser(shape[axis], view.shape[axis]);
    const Dims strides[] = {row_major_strides(shape), view.strides};
    for_each_offsets(shared, strides,
                     [&](const std::int64_t* at) { visit(values.data()[at[0]], view.as<T>()[at[1]]); });
  }

  template <class Wide = double>
  void transform(int first, int last, bool inverse, Workers workers) {
    for (int axis = first; axis < last; ++axis) {
      transform_axis<Wide>(values, static_cast<std::size_t>(shape[axis]),
                           static_cast<std::size_t>(count_of(shape, axis + 1)), inverse, workers);
    }
  }

  Dims shape;
  std::vector<std::complex<double>> values;
};

constexpr std::string_view transform_type(int axes, bool inverse, bool real) {
  constexpr std::string_view types[] = {"FFT",  "FFT2D",  "FFT3D",  "IFFT",  "IFFT2D",  "IFFT3D",
                                        "RFFT", "RFFT2D", "RFFT3D", "IRFFT", "IRFFT2D", "IRFFT3D"};
  return types[axes - 1 + (inverse ? 3 : 0) + (real ? 6 : 0)];
}

template <int Axes, bool Inverse>
struct FftOp : DenseOp {
  static constexpr std::string_view type = transform_type(Axes, Inverse, false);
  static constexpr std::string_view signature = "Tcomplex -> Tcomplex";

  template <class T>
  static constexpr bool accepts = ComplexNumber<T>;

  static constexpr Inferred shape(const OpArguments& args) {
    return args.inputs[0].has_rank() && args.inputs[0].rank() < Axes ? "the input has too few axes"
                                                                     : Inferred(args.inputs[0]);
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    Spectrum spectrum(call.output.shape);
    spectrum.pair_with<T>(call.inputs[0], [](auto& own, T given) {
      own = static_cast<std::remove_reference_t<decltype(own)>>(given);
    });
    spectrum.transform(spectrum.shape.rank() - Axes, spectrum.shape.rank(), Inverse, call.workers);
    spectrum.pair_with<T>(call.output, [](auto own, T& result) { result = T(own); });
    return nullptr;
  }
};

/// Between reals and the half of their spectrum that says it all. The input is cut or padded with zeros to
/// fit.
template <int Axes, bool Inverse>
struct RealFftOp : DenseOp {
  static constexpr std::string_view type = transform_type(Axes, Inverse, true);
  static constexpr std::string_view signature =
      Inverse ? "Tcomplex int32 -> Treal=float32" : "Treal int32 -> Tcomplex=complex64";
  static constexpr std::array parameters{list_input("fft_length")};
  static constexpr bool takes_narrow = false;

  template <class T>
  static constexpr bool accepts = Inverse ? ComplexNumber<T> : Real<T>;

  template <class T>
  using Output =
      std::conditional_t<Inverse, decltype(std::real(T())), std::complex<decltype(std::real(T()))>>;

  static constexpr Inferred shape(const OpArguments& args) {
    Dims lengths = ranked(args.parameters[0], Axes);
    if (lengths.rank() != Axes || !requested_shape(args.parameters[0]).ok())
      return "each transformed axis needs a length of at least 0";
    if (!Inverse && last_of(lengths) > 0) lengths[Axes - 1] = last_of(lengths) / 2 + 1;
    const Inferred input = FftOp<Axes, Inverse>::shape(args);
    return input.shape.has_rank() ? joined_shape(part_of(input.shape, 0, input.shape.rank() - Axes), lengths)
                                  : input;
  }

  template <class Result, class T>
  static Fault run(const Call& call) {
    const int rank = call.output.shape.rank();
    Spectrum spectrum(joined_shape(part_of(call.output.shape, 0, rank - Axes), call.parameters[0]).shape);
    spectrum.pair_with<T>(call.inputs[0], [](auto& own, T given) {
      own = static_cast<std::conditional_t<Inverse, std::complex<double>, double>>(given);
    });
    spectrum.transform(rank - Axes, rank - 1, Inverse, call.workers);
    const auto length = static_cast<std::size_t>(last_of(spectrum.shape));
    for (std::size_t first = 0; Inverse && first < spectrum.values.size(); first += length) {
      for (std::size_t i = length / 2 + 1; i < length; ++i)
        spectrum.values[first + i] = std::conj(spectrum.values[first + length - i]);
    }
    spectrum.transform(rank - 1, rank, Inverse, call.workers);
    spectrum.pair_with<Result>(call.output,
                               [](auto own, Result& result) { result = CastOp::apply_one_as<Result>(own); });
    return nullptr;
  }
};

template <int Axes>
using TransformsOver =
    OpList<FftOp<Axes, false>, FftOp<Axes, true>, RealFftOp<Axes, false>, RealFftOp<Axes, true>>;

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
auto real_transform(const X& x, const Length& fft_length, const OpOptions& options) {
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

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

// Of complex tensors. The inverses divide by the number of entries.
auto fft(const detail::GraphTensor auto& x, OpOptions options = {}) {
  return detail::record<detail::FftOp<1, false>>({options.name, {}}, x);
}
auto ifft(const detail::GraphTensor auto& x, OpOptions options = {}) {
  return detail::record<detail::FftOp<1, true>>({options.name, {}}, x);
}
auto fft2d(const detail::GraphTensor auto& x, OpOptions options = {}) {
  return detail::record<detail::FftOp<2, false>>({options.name, {}}, x);
}
auto ifft2d(const detail::GraphTensor auto& x, OpOptions options = {}) {
  return detail::record<detail::FftOp<2, true>>({options.name, {}}, x);
}
auto fft3d(const detail::GraphTensor auto& x, OpOptions options = {}) {
  return detail::record<detail::FftOp<3, false>>({options.name, {}}, x);
}
auto ifft3d(const detail::GraphTensor auto& x, OpOptions options = {}) {
  return detail::record<detail::FftOp<3, true>>({options.name, {}}, x);
}

// Between `fft_length` reals along each axis, and `fft_length / 2 + 1` complex numbers along the last. The
// input is cut, or padded with zeros, to fit.
template <detail::GraphTensor X, detail::Integers Length = Dims>
auto rfft(const X& x, const Length& fft_length, OpOptions options = {}) {
  return detail::real_transform<1, false>(x, fft_length, options);
}

template <detail::GraphTensor X, detail::Integers Length = Dims>
auto irfft(const X& x, const Length& fft_length, OpOptions options = {}) {
  return detail::real_transform<1, true>(x, fft_length, options);
}

template <detail::GraphTensor X, detail::Integers Length = Dims>
auto rfft2d(const X& x, const Length& fft_length, OpOptions options = {}) {
  return detail::real_transform<2, false>(x, fft_length, options);
}

template <detail::GraphTensor X, detail::Integers Length = Dims>
auto irfft2d(const X& x, const Length& fft_length, OpOptions options = {}) {
  return detail::real_transform<2, true>(x, fft_length, options);
}

template <detail::GraphTensor X, detail::Integers Length = Dims>
auto rfft3d(const X& x, const Length& fft_length, OpOptions options = {}) {
  return detail::real_transform<3, false>(x, fft_length, options);
}

template <detail::GraphTensor X, detail::Integers Length = Dims>
auto irfft3d(const X& x, const Length& fft_length, OpOptions options = {}) {
  return detail::real_transform<3, true>(x, fft_length, options);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
