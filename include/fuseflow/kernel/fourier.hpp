// The discrete Fourier transform of any length, in time n log n. It is not Eigen's, whose functions the
// linker shares with files that have other flags, and which takes time n^2 for a prime.
#pragma once

#include <complex>
#include <cstddef>
#include <utility>

#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/kernel/workers.hpp"
#include "fuseflow/simd/isa.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// Stockham's algorithm, which needs no reordering, or Bluestein's for a length with a large prime factor.
template <class R>
class Fourier {
 public:
  using Line = ScratchVector<std::complex<R>>;

  explicit Fourier(std::size_t length) : length_(length) {  // NOLINT(misc-no-recursion)
    std::size_t rest = length;
    for (; rest % 4 == 0; rest /= 4) radices_.push_back(4);
    for (std::size_t radix = 2; radix <= largest_radix; ++radix) {
      for (; rest % radix == 0; rest /= radix) radices_.push_back(radix);
    }
    if (rest > 1) {
      plan_convolution();
      return;
    }
    spare_.resize(length);
    for (std::size_t k = 0; k < length; ++k) roots_.push_back(root(k, length));
  }

  /// In place, and without scaling.
  void transform(Line& line) {  // NOLINT(misc-no-recursion)
    if (!longer_.empty()) return convolve(line);
    for (std::size_t stride = 1; const std::size_t radix : radices_) {
      split(line.data(), spare_.data(), radix, stride);
      line.swap(spare_);
      stride *= radix;
    }
  }

 private:
  using C = std::complex<R>;
  static constexpr std::size_t largest_radix = 31;

  static C root(std::size_t k, std::size_t of) {
    return std::polar(R{1},
                      static_cast<R>(-6.283185307179586476925) * static_cast<R>(k) / static_cast<R>(of));
  }

  /// Unlike the operator, it spends no time on recovering infinities.
  static C times(C a, C b) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  }

  /// Turns `stride` interleaved transforms into `radix` times as many shorter ones.
  void split(const C* from, C* to, std::size_t radix, std::size_t stride) const {
    const std::size_t apart = length_ / radix;
    for (std::size_t first = 0; first < apart; first += stride) {
      for (std::size_t i = 0; i < stride; ++i) {
        const C* const in = from + first + i;
        const auto give = [&](std::size_t k, C sum) {
          to[first * radix + k * stride + i] = k == 0 ? sum : times(sum, roots_[first * k]);
        };
        radix == 4 ? transform_four(in, apart, give) : transform_few(in, apart, radix, give);
      }
    }
  }

  static void transform_four(const C* in, std::size_t apart, const auto& give) {
    const C evens = in[0] + in[2 * apart];
    const C odds = in[apart] + in[3 * apart];
    const C even_gap = in[0] - in[2 * apart];
    const C odd_gap = in[apart] - in[3 * apart];
    const C turned(odd_gap.imag(), -odd_gap.real());
    give(0, evens + odds);
    give(1, even_gap + turned);
    give(2, evens - odds);
    give(3, even_gap - turned);
  }

  void transform_few(const C* in, std::size_t apart, std::size_t radix, const auto& give) const {
    for (std::size_t k = 0; k < radix; ++k) {
      C sum = in[0];
      for (std::size_t term = 1, turn = k; term < radix; ++term, turn += turn + k < radix ? k : k - radix)
        sum += times(in[term * apart], roots_[turn * apart]);
      give(k, sum);
    }
  }

  /// As `2jk = j^2 + k^2 - (k - j)^2`, a transform is a convolution with a chirp, which may be made longer.
  void plan_convolution() {  // NOLINT(misc-no-recursion)
    std::size_t padded = 1;
    while (padded < 2 * length_) padded *= 2;
    longer_.emplace_back(padded);
    filter_.resize(padded);
    for (std::size_t k = 0, square = 0; k < length_; square = (square + 2 * k++ + 1) % (2 * length_)) {
      roots_.push_back(root(square, 2 * length_));
      filter_[k] = filter_[(padded - k) % padded] = std::conj(roots_[k]) / static_cast<R>(padded);
    }
    longer_[0].transform(filter_);
  }

  void convolve(Line& line) {  // NOLINT(misc-no-recursion)
    spare_.assign(filter_.size(), C());
    for (std::size_t k = 0; k < length_; ++k) spare_[k] = times(line[k], roots_[k]);
    longer_[0].transform(spare_);
    for (std::size_t k = 0; k < spare_.size(); ++k) spare_[k] = std::conj(times(spare_[k], filter_[k]));
    longer_[0].transform(spare_);
    for (std::size_t k = 0; k < length_; ++k) line[k] = times(std::conj(spare_[k]), roots_[k]);
  }

  std::size_t length_;
  ScratchVector<std::size_t> radices_;
  Line roots_;  ///< The roots of unity, or the chirp.
  Line spare_;
  Line filter_;                    ///< The transform of the chirp's conjugate.
  ScratchVector<Fourier> longer_;  ///< One, for Bluestein's algorithm.
};

/// Transforms `values` in place along an axis of `length` whose entries are `stride` apart.
template <class R>
void transform_axis(ScratchVector<std::complex<R>>& values, std::size_t length, std::size_t stride,
                    bool inverse, Workers workers) {
  if (length < 2 || values.empty()) return;
  Fourier<R> fourier(length);
  ScratchVector<std::complex<R>> line(length);
  for (std::size_t number = 0; number < values.size() / length && !workers.is_overdue(); ++number) {
    std::complex<R>* const first = &values[number / stride * stride * length + number % stride];
    for (std::size_t i = 0; i < length; ++i) line[i] = first[i * stride];
    fourier.transform(line);
    // The inverse is the same transform, read backwards.
    for (std::size_t i = 0; i < length; ++i)
      first[i * stride] = inverse ? line[i == 0 ? 0 : length - i] / static_cast<R>(length) : line[i];
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
