// Random numbers that depend only on a seed and their position, with TensorFlow's bits.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "fuseflow/kernel/stateless.hpp"
#include "fuseflow/ops/record.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// An op whose numbers start at a place. Two seeds give it, or if it is `Keyed` three operands: a key, a
/// counter and the number of an algorithm.
template <bool Keyed>
struct PlacedOp : DenseOp {
  static constexpr bool differentiable = false;
  static constexpr bool widens = false;
  static constexpr std::size_t place_operands = Keyed ? 3 : 1;
  static constexpr Fault unknown_algorithm =
      "the algorithm must be Philox, which is 1, or automatic, which is 3";

  static constexpr const char* check_place(Span<const Dims> operands) {
    if (!Keyed)
      return operands[0].rank() == 0 || operands[0].is_compatible_with({2})
                 ? nullptr
                 : "the seed must be one integer or two";
    const Dims counter = ranked(operands[1], 1);
    const bool fits = operands[0].is_compatible_with({1}) && counter.rank() == 1 &&
                      (counter[0] == dyn || counter[0] >= 2) && operands[2].rank() <= 0;
    return fits ? nullptr
                : "the key must have one entry, the counter at least two, and the algorithm must be a scalar";
  }

  static Fault find_place(Span<const RawView> operands, PhiloxPlace& place) {
    const auto entry = [&](std::size_t operand, std::int64_t index) {
      return static_cast<std::uint64_t>(integer_at(operands[operand], index));
    };
    place = Keyed ? PhiloxPlace{entry(0, 0), entry(1, 0), entry(1, 1)}
                  : PhiloxPlace::of_seeds(entry(0, 0), operands[0].shape.rank() > 0 ? entry(0, 1) : 0);
    return !Keyed || entry(2, 0) == 1 || entry(2, 0) == 3 ? nullptr : unknown_algorithm;
  }
};

enum class Variate : std::uint8_t { Uniform, Normal, Truncated, Bounded, AnyBits };

/// The kernel, whichever way the place was given. Any bounds are the last two operands.
template <Variate Kind, class T>
struct StatelessDraw {
  static constexpr auto per_block = static_cast<std::int64_t>(PhiloxWords::per_block<T>);

  FUSEFLOW_NOINLINE static Fault run(const Call& call, const PhiloxPlace& place) {
    if constexpr (Kind == Variate::Bounded) {
      if (*call.inputs.last(2)[0].as<T>() >= *call.inputs.back().as<T>())
        return "minval must be less than maxval";
    }
    const std::int64_t count = call.output.shape.num_elements();
    const std::int64_t first = call.first_line * count_of(call.output.shape, 1);
    constexpr double cycles_per_element = Kind == Variate::Uniform ? 2 : 6;
    const std::int64_t tasks = call.workers.tasks_for(cycles_per_element * static_cast<double>(count));
    const std::int64_t share = round_up<std::int64_t>(ceil_div(count, tasks), max_bundle_bytes);
    call.workers.parallel_for(ceil_div(count, share), [&](std::int64_t task) {
      fill(call, place, call.output.as<T>() + task * share, first + task * share,
           first + lesser((task + 1) * share, count));
    });
    return nullptr;
  }

  /// Stores the elements from position `first` up to `end`.
  static void fill([[maybe_unused]] const Call& call, const PhiloxPlace& place, T* out, std::int64_t first,
                   std::int64_t end) {
    if constexpr (Real<T> && Kind <= Variate::Normal) {
      FUSEFLOW_WIDEST(StatelessSequence < T, Kind == Variate::Normal > ::fill(place, out, first, end));
    } else {
      constexpr std::uint64_t spacing =
          Kind == Variate::Truncated ? per_block * PhiloxWords::stream_spacing / 4 : 1;
      for (std::int64_t at = first - first % per_block; at < end;) {
        for (const T value :
             group(call, PhiloxWords(place.after(static_cast<std::uint64_t>(at / per_block) * spacing)))) {
          if (at >= first && at < end) out[at - first] = value;
          ++at;
        }
      }
    }
  }

  static std::array<T, per_block> group([[maybe_unused]] const Call& call, PhiloxWords words) {
    std::array<T, per_block> values{};
    for (std::size_t count = 0; count < values.size();) {
      if constexpr (Kind == Variate::Uniform) {
        values[count++] = words.uniform<T>();
      } else if constexpr (Kind == Variate::AnyBits) {
        values[count++] = static_cast<T>(words.bits<T>());
      } else if constexpr (Kind == Variate::Bounded) {
        const auto low = *call.inputs.last(2)[0].as<std::make_unsigned_t<T>>();
        values[count++] =
            static_cast<T>(low + words.bits<T>() % (*call.inputs.back().as<std::make_unsigned_t<T>>() - low));
      } else {
        for (const Widened<T> value : words.normals<Widened<T>>()) {
          if (count < values.size() && (Kind == Variate::Normal || std::abs(value) < 2))
            values[count++] = static_cast<T>(value);
        }
      }
    }
    return values;
  }
};

template <Variate Kind, bool Keyed = false>
struct StatelessRandomOp : PlacedOp<Keyed> {
  static constexpr std::array<std::string_view, 5> names{
      "StatelessRandomUniformV2", "StatelessRandomNormalV2", "StatelessTruncatedNormalV2",
      "StatelessRandomUniformIntV2", "StatelessRandomUniformFullIntV2"};
  static constexpr std::string_view type =
      names[static_cast<int>(Kind)].substr(0, names[static_cast<int>(Kind)].size() - (Keyed ? 0 : 2));
  static constexpr std::string_view signature =
      Kind == Variate::Bounded
          ? (Keyed ? "#Tshape uint64 uint64 int32 dtype dtype -> dtype" : "#T #Tseed dtype dtype -> dtype")
      : Kind == Variate::AnyBits
          ? (Keyed ? "#Tshape uint64 uint64 int32 -> dtype=uint64" : "#T #Tseed -> dtype=uint64")
      : Keyed ? "#Tshape uint64 uint64 int32 -> dtype=float32"
              : "#T #Tseed -> dtype=float32";
  static constexpr std::array parameters{list_input("shape", 0)};
  static constexpr bool may_fail = Keyed || Kind == Variate::Bounded;

  static constexpr const char* fault = Keyed ? PlacedOp<Keyed>::unknown_algorithm : nullptr;
  static constexpr std::string_view device_code =
      Kind == Variate::Uniform
          ? (Keyed ? "return Place(x, y, z, fail).uniform<T>(i);" : "return Place(x).uniform<T>(i);")
      : Kind == Variate::Normal
          ? (Keyed ? "return Place(x, y, z, fail).normal<T>(i);" : "return Place(x).normal<T>(i);")
          : "";

  template <class T>
  static constexpr bool accepts = Kind <= Variate::Truncated ? Real<T> : Integer<T> && sizeof(T) >= 4;

  static constexpr Inferred shape(const OpArguments& args) {
    if (const char* problem = StatelessRandomOp::check_place(args.inputs)) return problem;
    for (const Dims& bound : args.inputs.subspan(StatelessRandomOp::place_operands)) {
      if (bound.rank() > 0) return "the bounds must be scalars";
    }
    return requested_shape(args.parameters[0]);
  }

  static Linewise linewise(const Call& /*call*/) { return {.applies = true}; }

  template <class T, class...>
  static Fault run(const Call& call) {
    PhiloxPlace place{};
    const Fault problem = StatelessRandomOp::find_place(call.inputs, place);
    return problem != nullptr ? problem : StatelessDraw<Kind, T>::run(call, place);
  }
};

/// For `record`, which takes an op's dtype from its first operand. Here that is the seed.
template <Variate Kind, class T>
struct SeededDrawOp : Giving<StatelessRandomOp<Kind>, T> {
  template <class Seed>
  static constexpr bool accepts = Integer<Seed>;
};

template <Variate Kind, class T, class Extents, class Seed, class... Bounds>
constexpr auto draw_stateless(OpOptions options, const Extents& shape, const Seed& seed,
                              const Bounds&... bounds) {
  check_dtype<StatelessRandomOp<Kind>, T>();
  return record<SeededDrawOp<Kind, T>>({options.name, {}}, std::tie(shape), seed,
                                       Seed::builder_type::symbolic(bounds, seed)...);
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Reals in [0, 1), with the bits that TensorFlow's `stateless_uniform` gives for a seed of two integers.
template <class T = float, detail::Integers Extents = Dims>
constexpr auto stateless_uniform(const Extents& shape, const detail::IndexTensor auto& seed,
                                 OpOptions options = {}) {
  return detail::draw_stateless<detail::Variate::Uniform, T>(options, shape, seed);
}

/// The same for integers from `low` to before `high`.
template <detail::Integer T, detail::Integers Extents = Dims>
constexpr auto stateless_uniform(const Extents& shape, const detail::IndexTensor auto& seed, T low, T high,
                                 OpOptions options = {}) {
  return detail::draw_stateless<detail::Variate::Bounded, T>(options, shape, seed, low, high);
}

/// The same from the standard normal distribution, which are TensorFlow's but for rounding.
template <class T = float, detail::Integers Extents = Dims>
constexpr auto stateless_normal(const Extents& shape, const detail::IndexTensor auto& seed,
                                OpOptions options = {}) {
  return detail::draw_stateless<detail::Variate::Normal, T>(options, shape, seed);
}

/// The same without the values of magnitude 2 or more.
template <class T = float, detail::Integers Extents = Dims>
constexpr auto stateless_truncated_normal(const Extents& shape, const detail::IndexTensor auto& seed,
                                          OpOptions options = {}) {
  return detail::draw_stateless<detail::Variate::Truncated, T>(options, shape, seed);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
