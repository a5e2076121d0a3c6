// How the kernels of scatters, segments and scans join one element with another.
#pragma once

#include <complex>
#include <cstdint>
#include <type_traits>

#include "fuseflow/ops/own_loops.hpp"
#include "fuseflow/ops/rules.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// Long runs of floats are joined in double, so that they do not drift.
template <class T>
using Running = std::conditional_t<Real<Widened<T>>, double,
                                   std::conditional_t<ComplexNumber<T>, std::complex<double>, T>>;

/// How an update joins the element that is there.
enum class Combine : std::uint8_t { Update, Add, Sub, Mul, Div, Min, Max };

template <Combine How, class T>
inline constexpr bool can_combine =
    How == Combine::Update || Number<T> || (ComplexNumber<T> && How <= Combine::Div);

/// Joins `count` updates, `step` apart, into adjacent elements. NaN propagates. No integer divisor may be 0.
template <Combine How, class T>
void combine_into(T* to, const T* updates, std::int64_t count, std::int64_t step = 1) {
  for (T* const end = to + count; to != end; ++to, updates += step) {
    const T update = *updates;
    if constexpr (How == Combine::Update) {
      *to = update;
    } else if constexpr (How == Combine::Add) {
      *to = wrapping_sum(*to, update);
    } else if constexpr (How == Combine::Mul) {
      *to = wrapping_product(*to, update);
    } else if constexpr (How == Combine::Sub) {
      *to = wrapping_sum(*to, wrapping_product(update, T(-1)));
    } else if constexpr (How != Combine::Div) {
      if ((How == Combine::Min ? update < *to : update > *to) || update != update) *to = update;
    } else if constexpr (Integer<T>) {
      *to = std::is_signed_v<T> && update == T(-1) ? wrapping_product(*to, update)
                                                   : static_cast<T>(*to / update);
    } else {
      *to = static_cast<T>(*to / update);
    }
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
