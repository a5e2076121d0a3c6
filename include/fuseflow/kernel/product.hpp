// The reducer of a product of reals. Its partial products may leave the range even when the factors do not
// seem to, as each lane takes only some of them: 10, 0.1, 10, 0.1 and so on.

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "fuseflow/kernel/totals.hpp"

namespace FUSEFLOW_KERNELS {

/// Each tile is multiplied as it stands. Only a product that overflowed or underflowed on the way is done
/// again, with its power of two kept apart.
///
/// An array of states is the products, then a byte that says whether any has an exponent, and if so each
/// one's.
template <class Op, Real T>
class ScaledProduct : public Fold<Op, T, T> {
  using Plain = Fold<Op, T, T>;
  using Bits = SignedOfSize<sizeof(T)>;

  /// Negative where `x` is zero or denormal.
  FUSEFLOW_INLINE static auto footroom(auto x) {
    return magnitude_bits(x) - power_bits<T>(std::numeric_limits<T>::min_exponent - 1);
  }

 public:
  static constexpr int state_bytes = sizeof(T) + 1 + sizeof(std::int64_t);

  template <int N>
  struct Lanes {
    FUSEFLOW_INLINE void add(Pack<T, N> values, std::int64_t /*position*/) {
      merge({values, 0, mask_bits<T, N>(values.v == 0)});
    }

    FUSEFLOW_INLINE void add(Pack<T, N> values, std::int64_t position, Pack<bool, N> counts) {
      add(choose(counts, values, 1), position);
    }

    FUSEFLOW_INLINE void merge(const Lanes& other) {
      product = product * other.product;
      underflows = underflows | other.underflows | footroom(product);
      zeros = zeros | other.zeros;
    }

    FUSEFLOW_INLINE void store_each(T* states, std::int64_t /*start*/) const { marked().store(states); }

    template <int Distance = N / 2>
    FUSEFLOW_INLINE T folded([[maybe_unused]] std::int64_t start) const {
      if constexpr (Distance == 0) {
        return marked()[0];
      } else {
        Lanes pairs = *this;
        pairs.merge(
            {swap_lanes<Distance>(product), swap_lanes<Distance>(underflows), swap_lanes<Distance>(zeros)});
        return pairs.template folded<Distance / 2>(start);
      }
    }

    /// NaN where the product underflowed, and no factor of zero made that harmless.
    FUSEFLOW_INLINE Pack<T, N> marked() const {
      return reinterpret<T>(bits_of(product) | (underflows & ~zeros) >> (8 * sizeof(T) - 1));
    }

    Pack<T, N> product = 1;

    // Each is negative where there have been some.
    Pack<Bits, N> underflows = 0;
    Pack<Bits, N> zeros = 0;
  };

  /// Completes the states that a tile left, of its rows if `along` them and else of its columns.
  FUSEFLOW_INLINE static void review(const Tile& tile, bool along, Recompute<T> recompute,
                                     std::byte* states) {
    const std::int64_t count = along ? tile.rows : tile.columns;
    const auto* const products = reinterpret_cast<T*>(states);
    const bool is_doubtful = any_negative<T>(count, [](auto x) { return headroom<T>(x); }, products);
    *any_scaled<T>(states, count) = std::byte{is_doubtful};
    if (is_doubtful) [[unlikely]]
      rescue({tile.operands, tile.rows, tile.columns}, along, recompute, states);
  }

  static void merge(std::byte* earlier, const std::byte* later, std::int64_t count) {
    const auto room = [](auto a, auto b) {
      return headroom<T>(a * b) | (footroom(a * b) & -magnitude_bits(a) & -magnitude_bits(b));
    };
    const bool stays_plain =
        none_scaled<T>(earlier, count) && none_scaled<T>(later, count) &&
        !any_negative<T>(count, room, reinterpret_cast<T*>(earlier), reinterpret_cast<const T*>(later));
    if (stays_plain) {
      Plain::merge(earlier, later, count);
    } else {
      for (std::int64_t i = 0; i < count; ++i)
        put(earlier, count, i, get(earlier, count, i) * get(later, count, i));
    }
    *any_scaled<T>(earlier, count) = std::byte{!stays_plain};
  }

  static void collapse(std::byte* states, std::int64_t count) {
    Scaled product;
    for (std::int64_t i = 0; i < count; ++i) product = product * get(states, count, i);
    put(states, 1, 0, product);
    *any_scaled<T>(states, 1) = std::byte{1};
  }

  static void finish(const std::byte* states, std::byte* results, std::int64_t count, std::int64_t folded) {
    if (none_scaled<T>(states, count)) return Plain::finish(states, results, count, folded);
    constexpr std::int64_t reach = 4 * std::numeric_limits<T>::max_exponent;
    for (std::int64_t i = 0; i < count; ++i) {
      const Scaled product = get(states, count, i);
      reinterpret_cast<T*>(results)[i] =
          std::ldexp(product.fraction, static_cast<int>(lesser(greater_of(product.exponent, -reach), reach)));
    }
  }

 private:
  struct Scaled {
    static Scaled of(T value, std::int64_t exponent = 0) {
      int more = 0;
      if (headroom<T>(value) >= 0) value = std::frexp(value, &more);
      return {value, exponent + more};
    }

    Scaled operator*(Scaled other) const { return of(fraction * other.fraction, exponent + other.exponent); }

    T fraction = 1;
    std::int64_t exponent = 0;
  };

  static Scaled get(const std::byte* states, std::int64_t count, std::int64_t i) {
    std::int64_t exponent = 0;
    if (!none_scaled<T>(states, count))
      std::memcpy(&exponent, any_scaled<T>(states, count) + 1 + i * sizeof exponent, sizeof exponent);
    return Scaled::of(reinterpret_cast<const T*>(states)[i], exponent);
  }

  static void put(std::byte* states, std::int64_t count, std::int64_t i, Scaled product) {
    reinterpret_cast<T*>(states)[i] = product.fraction;
    std::memcpy(any_scaled<T>(states, count) + 1 + i * sizeof product.exponent, &product.exponent,
                sizeof product.exponent);
  }

  FUSEFLOW_COLD static void rescue(const Tile& tile, bool along, Recompute<T> recompute, std::byte* states) {
    constexpr int chunk = max_bundle_bytes / sizeof(T);
    T ones[chunk];
    for (T& one : ones) one = 1;
    const std::int64_t count = along ? tile.rows : tile.columns;
    for (std::int64_t i = 0; i < count; ++i) {
      const T plain = reinterpret_cast<T*>(states)[i];
      const bool is_right = headroom<T>(plain) >= 0;
      Scaled product{is_right ? plain : 1};
      for (std::int64_t at = 0; !is_right && at < (along ? tile.columns : tile.rows);) {
        const int length = along ? static_cast<int>(lesser<std::int64_t>(tile.columns - at, chunk)) : 1;
        T factors[chunk];
        recompute(tile, along ? i : at, along ? at : i, length, ones, factors);
        for (const T factor : Span(factors, length)) product = product * Scaled::of(factor);
        at += length;
      }
      put(states, count, i, product);
    }
  }
};

template <>
struct SpecialReducer<WithExponent> {
  template <class Op, class T>
  static auto make() {
    if constexpr (Real<T>) {
      return ScaledProduct<Op, T>{};
    } else {
      return Fold<Op, T, T>{};
    }
  }
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/product.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
