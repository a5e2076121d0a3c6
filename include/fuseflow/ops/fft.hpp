// Discrete Fourier transforms over the last one, two or three axes.
#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "fuseflow/kernel/fourier.hpp"
#include "fuseflow/kernel/one_by_one.hpp"
#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/ops/cast.hpp"
#include "fuseflow/ops/record.hpp"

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
  ScratchVector<std::complex<double>> values;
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

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The discrete Fourier transform of complex numbers along the last axis.
constexpr auto fft(const Symbolic auto& x, OpOptions options = {}) {
  return detail::record<detail::FftOp<1, false>>({options.name, {}}, x);
}

/// The inverse of `fft`, which divides by the number of entries.
constexpr auto ifft(const Symbolic auto& x, OpOptions options = {}) {
  return detail::record<detail::FftOp<1, true>>({options.name, {}}, x);
}

/// As `fft`, over the last two axes.
constexpr auto fft2d(const Symbolic auto& x, OpOptions options = {}) {
  return detail::record<detail::FftOp<2, false>>({options.name, {}}, x);
}

/// The inverse of `fft2d`.
constexpr auto ifft2d(const Symbolic auto& x, OpOptions options = {}) {
  return detail::record<detail::FftOp<2, true>>({options.name, {}}, x);
}

/// As `fft`, over the last three axes.
constexpr auto fft3d(const Symbolic auto& x, OpOptions options = {}) {
  return detail::record<detail::FftOp<3, false>>({options.name, {}}, x);
}

/// The inverse of `fft3d`.
constexpr auto ifft3d(const Symbolic auto& x, OpOptions options = {}) {
  return detail::record<detail::FftOp<3, true>>({options.name, {}}, x);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
