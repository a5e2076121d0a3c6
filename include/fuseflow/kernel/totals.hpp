// The reducers of means and norms, whose results may fit their dtype when the totals behind them do not.

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "fuseflow/kernel/reduce.hpp"

namespace FUSEFLOW_KERNELS {

/// Negative where `x` is infinite or NaN, as an overflow leaves it.
template <Real T>
FUSEFLOW_INLINE auto headroom(auto x) {
  return infinity_bits<T> - 1 - magnitude_bits(x);
}

/// Whether `test`, which takes T's or Packs of them, is negative at any position of these arrays.
template <class T>
FUSEFLOW_INLINE bool any_negative(std::int64_t count, const auto& test, const auto*... arrays) {
  constexpr int lanes = full_lanes<T>;
  if (count < lanes) {
    SignedOfSize<sizeof(T)> signs = 0;
    for (std::int64_t i = 0; i < count; ++i) signs |= test(arrays[i]...);
    return signs < 0;
  }
  const auto at = [&](std::int64_t i) { return test(Register<T>::load(arrays + i)...); };
  auto signs = at(count - lanes);
  std::int64_t i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes)
    signs = signs | at(i) | at(i + lanes) | at(i + 2 * lanes) | at(i + 3 * lanes);
  for (; i + lanes < count; i += lanes) signs = signs | at(i);
  return (signs < 0).any();
}

/// The byte after `count` states, which says whether any of them is scaled.
template <class T>
FUSEFLOW_INLINE auto* any_scaled(auto* states, std::int64_t count) {
  return states + count * sizeof(T);
}

template <class T>
FUSEFLOW_INLINE bool none_scaled(const std::byte* states, std::int64_t count) {
  return *any_scaled<T>(states, count) == std::byte{0};
}

/// A sum of reals, or if `Op::degree` is 2 of their squares. Each tile is summed as it stands. Only a total
/// that comes near the ends of the range is summed again, from terms that are scaled by a power of two.
///
/// An array of states is the totals, then a byte that says whether any is scaled, and if so each one's Scale.
template <class Op, Real T>
class ScaledFold : public Fold<Op, T, T> {
  using Plain = Fold<Op, T, T>;
  using Limits = std::numeric_limits<T>;
  using Bits = SignedOfSize<sizeof(T)>;
  static constexpr bool squares = Op::degree == 2;

  /// A sum of squares, which is 0 only if all its elements are, and not when their squares underflow.
  template <int N>
  struct SquareLanes {
    FUSEFLOW_INLINE void add(Pack<T, N> values, std::int64_t /*position*/) {
      sum = sum + values * values;
      seen = seen | bits_of(values);
    }

    FUSEFLOW_INLINE void add(Pack<T, N> values, std::int64_t position, Pack<bool, N> counts) {
      add(choose(counts, values, 0), position);
    }

    FUSEFLOW_INLINE void merge(const SquareLanes& other) {
      sum = sum + other.sum;
      seen = seen | other.seen;
    }

    FUSEFLOW_INLINE void store_each(T* states, std::int64_t start) const {
      marked().store_each(states, start);
    }
    FUSEFLOW_INLINE T folded(std::int64_t start) const { return marked().folded(start); }

    /// With the least normal number added, in the lanes that saw anything but zeros.
    FUSEFLOW_INLINE auto marked() const {
      const auto one_if_any = unsigned_shift(-magnitude_bits(reinterpret<T>(seen)), 8 * sizeof(T) - 1);
      return typename Plain::template Lanes<N>{sum + reinterpret<T>(one_if_any << (Limits::digits - 1))};
    }

    Pack<T, N> sum = 0;
    Pack<Bits, N> seen = 0;
  };

 public:
  static constexpr int state_bytes = sizeof(T) + 2;

  template <int N>
  using Lanes = std::conditional_t<squares, SquareLanes<N>, typename Plain::template Lanes<N>>;

  /// Completes the states that a tile left, of its rows if `along` them and else of its columns.
  FUSEFLOW_INLINE static void review(const Tile& tile, bool along, Recompute<T> recompute,
                                     std::byte* states) {
    const std::int64_t count = along ? tile.rows : tile.columns;
    const bool is_doubtful =
        any_negative<T>(count, [](auto total) { return doubt(total); }, reinterpret_cast<T*>(states));
    *any_scaled<T>(states, count) = std::byte{is_doubtful};
    if (is_doubtful) [[unlikely]] {
      const Tile copy{tile.operands, tile.rows,
                      tile.columns};  // So that a tile of constants need not be stored.
      along ? rescue_rows(copy, recompute, states) : rescue_columns(copy, recompute, states);
    }
  }

  static void merge(std::byte* earlier, const std::byte* later, std::int64_t count) {
    if (none_scaled<T>(earlier, count) && none_scaled<T>(later, count)) [[likely]] {
      constexpr int step = 4 * full_lanes<T>;
      std::int64_t done = 0;
      for (; done + step <= count; done += step) {
        unrolled<4>([&](int i) {
          const std::int64_t at = done * std::int64_t{sizeof(T)} + i * register_bytes;
          (Register<T>::load(earlier + at) + Register<T>::load(later + at)).store(earlier + at);
        });
      }
      if (done < count) Plain::merge(earlier + done * sizeof(T), later + done * sizeof(T), count - done);
      *any_scaled<T>(earlier, count) = std::byte{0};
    } else {
      merge_scaled(earlier, later, count);
    }
  }

  static void collapse(std::byte* states, std::int64_t count) {
    if (!none_scaled<T>(states, count)) [[unlikely]]
      return collapse_scaled(states, count);
    Plain::collapse(states, count);
    *any_scaled<T>(states, 1) = std::byte{0};
  }

  static void finish(const std::byte* states, std::byte* results, std::int64_t count, std::int64_t folded) {
    if (count == 1) {  // A register's load would have to wait for the two narrow stores before it.
      *reinterpret_cast<T*>(results) =
          Op::finish(Register<T>(*reinterpret_cast<const T*>(states)), folded)[0];
    } else {
      Plain::finish(states, results, count, folded);
    }
    if (!none_scaled<T>(states, count)) [[unlikely]]
      unscale(states, reinterpret_cast<T*>(results), count);
  }

 private:
  /// What the terms of a total were like, from the least to the greatest.
  enum class Scale : std::uint8_t { Tiny, Ordinary, Huge };

  struct Total {
    T value;
    Scale scale;
  };

  /// The totals of 2^40 tiles still fit below infinity.
  static constexpr Bits huge = power_bits<T>(Limits::max_exponent - 40);

  /// Above this, the squares that underflowed in a tile add up to less than a rounding error.
  static constexpr Bits tiny = power_bits<T>(Limits::min_exponent + Limits::digits + 20);

  /// Enough to make the square of the least denormal normal.
  static constexpr int shift = Limits::digits - 1 + (1 - Limits::min_exponent) / 2;

  static constexpr int chunk = max_bundle_bytes / sizeof(T);

  /// Negative where a total cannot be trusted, or might overflow as tiles are merged.
  FUSEFLOW_INLINE static auto doubt(auto total) {
    const auto size = magnitude_bits(total);
    if constexpr (squares) {
      return (huge - size) | ((size - tiny) & -size);
    } else {
      return huge - size;
    }
  }

  /// The terms were divided by 2 to this power.
  static int exponent_of(Scale scale) { return (static_cast<int>(scale) - 1) * shift; }

  static Scale scale_for(T total) {
    return doubt(total) >= 0 ? Scale::Ordinary : magnitude_bits(total) > huge ? Scale::Huge : Scale::Tiny;
  }

  static Total get(const std::byte* states, std::int64_t count, std::int64_t i) {
    return {reinterpret_cast<const T*>(states)[i],
            none_scaled<T>(states, count) ? Scale::Ordinary
                                          : static_cast<Scale>(any_scaled<T>(states, count)[1 + i])};
  }

  static void put(std::byte* states, std::int64_t count, std::int64_t i, Total total) {
    reinterpret_cast<T*>(states)[i] = total.value;
    any_scaled<T>(states, count)[1 + i] = static_cast<std::byte>(total.scale);
  }

  /// Adds the scaled terms of part of a row to as many `totals`.
  FUSEFLOW_NOINLINE static void add_terms(const Tile& tile, Recompute<T> recompute, std::int64_t row,
                                          std::int64_t column, const T* factors, T* totals) {
    const auto count = static_cast<int>(lesser<std::int64_t>(tile.columns - column, chunk));
    T terms[chunk] = {};
    recompute(tile, row, column, count, factors, terms);
    for (int i = 0; i < count; i += full_lanes<T>) {
      const auto term = Register<T>::load(terms + i);
      (Register<T>::load(totals + i) + (squares ? term * term : term)).store(totals + i);
    }
  }

  FUSEFLOW_COLD static void rescue_rows(const Tile& tile, Recompute<T> recompute, std::byte* states) {
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      Total total{reinterpret_cast<T*>(states)[row], scale_for(reinterpret_cast<T*>(states)[row])};
      if (total.scale != Scale::Ordinary) {
        T factors[chunk];
        T totals[chunk] = {};
        for (T& factor : factors) factor = from_bits<T>(power_bits<T>(-exponent_of(total.scale)));
        constexpr int longest_run = 16 * chunk;  // Bounds how far rounding errors build up.
        for (std::int64_t first = 0; first < tile.columns; first += longest_run) {
          T run[chunk] = {};
          for (std::int64_t column = first; column < lesser(tile.columns, first + longest_run);
               column += chunk)
            add_terms(tile, recompute, row, column, factors, run);
          for (int i = 0; i < chunk; ++i) totals[i] += run[i];
        }
        for (int half = chunk / 2; half > 0; half /= 2) {
          for (int i = 0; i < half; ++i) totals[i] += totals[i + half];
        }
        total.value = totals[0];
      }
      put(states, tile.rows, row, total);
    }
  }

  FUSEFLOW_COLD static void rescue_columns(const Tile& tile, Recompute<T> recompute, std::byte* states) {
    for (std::int64_t column = 0; column < tile.columns; column += chunk) {
      const T* const plain = reinterpret_cast<T*>(states) + column;
      const std::int64_t count = lesser<std::int64_t>(tile.columns - column, chunk);
      T factors[chunk] = {};
      T totals[chunk] = {};
      for (int i = 0; i < count; ++i)
        factors[i] = from_bits<T>(power_bits<T>(-exponent_of(scale_for(plain[i]))));
      for (std::int64_t row = 0; row < tile.rows; ++row)
        add_terms(tile, recompute, row, column, factors, totals);
      for (int i = 0; i < count; ++i) {
        const Scale scale = scale_for(plain[i]);
        put(states, tile.columns, column + i, {scale == Scale::Ordinary ? plain[i] : totals[i], scale});
      }
    }
  }

  static Total sum_of(Total a, Total b) {
    const Scale scale = magnitude_bits(a.value) == 0   ? b.scale
                        : magnitude_bits(b.value) == 0 ? a.scale
                                                       : greater_of(a.scale, b.scale);
    const auto rescaled = [&](Total total) {
      return std::ldexp(total.value, Op::degree * (exponent_of(total.scale) - exponent_of(scale)));
    };
    return {rescaled(a) + rescaled(b), scale};
  }

  FUSEFLOW_COLD static void merge_scaled(std::byte* earlier, const std::byte* later, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i)
      put(earlier, count, i, sum_of(get(earlier, count, i), get(later, count, i)));
    *any_scaled<T>(earlier, count) = std::byte{1};
  }

  FUSEFLOW_COLD static void collapse_scaled(std::byte* states, std::int64_t count) {
    for (std::int64_t gap = 1; gap < count; gap *= 2) {
      for (std::int64_t i = 0; i + gap < count; i += 2 * gap)
        put(states, count, i, sum_of(get(states, count, i), get(states, count, i + gap)));
    }
    put(states, 1, 0, get(states, count, 0));
    *any_scaled<T>(states, 1) = std::byte{1};
  }

  FUSEFLOW_COLD static void unscale(const std::byte* states, T* results, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) {
      const int exponent = exponent_of(get(states, count, i).scale);
      // A mean of finite numbers is finite, even if it was rounded up.
      const bool saturates = !squares && exponent > 0 && headroom<T>(results[i]) >= 0 &&
                             magnitude_bits(results[i]) >= power_bits<T>(Limits::max_exponent - exponent);
      results[i] = saturates ? std::copysign((Limits::max)(), results[i]) : std::ldexp(results[i], exponent);
    }
  }
};

/// The truncated mean of wide integers, from their sum in 128 bits. A signed one is first made a natural
/// number.
template <class T>
struct WideMean {
  using State = __uint128_t;
  static constexpr int widest = sizeof(std::uint64_t);
  static constexpr int state_bytes = sizeof(State);
  static constexpr std::uint64_t bias = std::uint64_t{std::is_signed_v<T>} << (8 * sizeof(T) - 1);

  /// A wrapping sum and the sum of the high halves tell the whole, as a tile has under 2^32 elements.
  template <int N>
  struct Lanes {
    using Words = Pack<std::uint64_t, N>;

    FUSEFLOW_INLINE void add(Pack<T, N> values, std::int64_t /*position*/) {
      const Words words = convert<std::uint64_t>(reinterpret<std::make_unsigned_t<T>>(values) ^ bias);
      merge({words, words >> 32});
    }

    FUSEFLOW_INLINE void add(Pack<T, N> values, std::int64_t position, Pack<bool, N> counts) {
      add(choose(counts, values, (std::numeric_limits<T>::min)()), position);
    }

    FUSEFLOW_INLINE void merge(const Lanes& other) {
      wrapped = wrapped + other.wrapped;
      high = high + other.high;
    }

    FUSEFLOW_INLINE void store_each(State* states, std::int64_t /*start*/) const {
      for (int lane = 0; lane < N; ++lane) states[lane] = whole(lane);
    }

    FUSEFLOW_INLINE State folded(std::int64_t /*start*/) const {
      State total = 0;
      for (int lane = 0; lane < N; ++lane) total += whole(lane);
      return total;
    }

    FUSEFLOW_INLINE State whole(int lane) const {
      if constexpr (sizeof(T) < 8) return wrapped[lane];
      return (State{high[lane]} << 32) + (wrapped[lane] - (high[lane] << 32));
    }

    Words wrapped = 0;
    Words high = 0;
  };

  static void merge(std::byte* earlier, const std::byte* later, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i)
      reinterpret_cast<State*>(earlier)[i] += reinterpret_cast<const State*>(later)[i];
  }

  static void collapse(std::byte* states, std::int64_t count) {
    for (std::int64_t i = 1; i < count; ++i) merge(states, states + i * state_bytes, 1);
  }

  static void finish(const std::byte* states, std::byte* results, std::int64_t count, std::int64_t folded) {
    for (std::int64_t i = 0; i < count; ++i) {
      const State total = reinterpret_cast<const State*>(states)[i] - State{bias} * folded;
      reinterpret_cast<T*>(results)[i] =
          static_cast<T>(static_cast<__int128_t>(total) / greater_of<std::int64_t>(folded, 1));
    }
  }
};

template <>
struct SpecialReducer<WithoutOverflow> {
  template <class Op, class T>
  static auto make() {
    if constexpr (Real<T>) {
      return ScaledFold<Op, T>{};
    } else if constexpr (sizeof(T) >= 4) {
      return WideMean<T>{};
    } else {
      return Fold<Op, T, T>{};
    }
  }
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/totals.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
