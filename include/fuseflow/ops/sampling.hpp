// Random choices, and numbers that are drawn by rejection.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <string_view>
#include <utility>

#include "fuseflow/core/finite.hpp"
#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/kernel/special.hpp"
#include "fuseflow/ops/own_loops.hpp"
#include "fuseflow/ops/pixels.hpp"
#include "fuseflow/ops/random.hpp"
#include "fuseflow/ops/stateless.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// The key and the counter that two seeds stand for, and perhaps the algorithm.
template <bool WithAlgorithm>
struct GetKeyCounterOp : PlacedOp<false> {
  static constexpr std::string_view type =
      WithAlgorithm ? "StatelessRandomGetKeyCounterAlg" : "StatelessRandomGetKeyCounter";
  static constexpr std::string_view signature =
      WithAlgorithm ? "#Tseed -> key:uint64 counter:uint64 alg:int32" : "#Tseed -> key:uint64 counter:uint64";

  static constexpr Inferred shape(const OpArguments& args) {
    if (!args.inputs[0].is_compatible_with({2})) return "the seed must be two integers";
    return args.output < 2 ? Dims{args.output + 1} : Dims{};
  }

  static Fault run_any(const Call& call) {
    PhiloxPlace place{};
    find_place(call.inputs, place);
    if (call.output_number == 2) *call.output.as<std::int32_t>() = 1;
    if (call.output_number < 2)
      call.output.as<std::uint64_t>()[0] = call.output_number == 0 ? place.key : place.low;
    if (call.output_number == 1) call.output.as<std::uint64_t>()[1] = place.high;
    return nullptr;
  }
};

/// A generator's state, which starts with its counter and its key, once it has made so many numbers.
struct SkipAheadOp : DenseOp {
  static constexpr std::string_view type = "SkipAhead";
  static constexpr std::string_view signature = "int64 int32 uint64 -> int64";

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims state = ranked(args.inputs[0], 1);
    const bool fits = state.rank() == 1 && (state[0] == dyn || state[0] >= 3) && args.inputs[1].rank() <= 0 &&
                      args.inputs[2].rank() <= 0;
    return fits ? Inferred(state)
                : "the state needs three entries, and the algorithm and the count must be scalars";
  }

  static Fault run_any(const Call& call) {
    if (*call.inputs[1].as<std::int32_t>() != 1) return "the algorithm must be Philox, which is 1";
    copy_first_operand(call);
    auto* const state = call.output.as<std::uint64_t>();
    const PhiloxPlace next = PhiloxPlace{0, state[0], state[1]}.after(*call.inputs[2].as<std::uint64_t>() *
                                                                      PhiloxWords::stream_spacing);
    state[0] = next.low;
    state[1] = next.high;
    return nullptr;
  }
};

/// Makes a block's numbers at once and gives them from the last, as TensorFlow's samplers by rejection do.
template <class T, bool IsNormal>
class BlockOfNumbers {
 public:
  T next(PhiloxWords& words) {
    if (left_ == 0) {
      if constexpr (IsNormal) numbers_ = words.normals<T>();
      for (T& number : Span(numbers_.data(), IsNormal ? 0 : numbers_.size())) number = words.uniform<T>();
      left_ = numbers_.size();
    }
    return numbers_[--left_];
  }

 private:
  std::array<T, PhiloxWords::per_block<T>> numbers_ = {};
  std::size_t left_ = 0;
};

/// An op that draws for each of the parameters in its last operand, whose shape ends that of the result.
template <bool Keyed>
struct ParametricOp : PlacedOp<Keyed> {
  static constexpr std::array parameters{list_input("shape", 0)};

  static constexpr Inferred shape(const OpArguments& args) {
    if (const char* problem = ParametricOp::check_place(args.inputs)) return problem;
    const Dims& whole = args.parameters[0];
    const Dims& given = args.inputs.back();
    const bool fits = !whole.has_rank() || !given.has_rank() ||
                      (given.rank() <= whole.rank() &&
                       given.is_compatible_with(part_of(whole, whole.rank() - given.rank())));
    return fits ? requested_shape(whole) : "the shape must end with that of the distribution's parameter";
  }

  /// `sample(parameter, words)` gives a double.
  static Fault draw_each(const Call& call, const auto& sample) {
    PhiloxPlace place{};
    if (const Fault fault = ParametricOp::find_place(call.inputs, place)) return fault;
    const RawView& given = call.inputs.back();
    const std::int64_t kinds = given.shape.num_elements(), each = call.output.shape.num_elements() / kinds;
    for (std::int64_t kind = 0; kind < kinds; ++kind) {
      const double parameter = load(given, kind);
      if (!(parameter >= 0 && parameter < 0x1p62))
        return "the distribution's parameter must be finite and at least 0";
      for (std::int64_t i = 0; i < each; ++i) {
        PhiloxWords words(
            place.after(static_cast<std::uint64_t>(kind * each + i) * PhiloxWords::stream_spacing));
        store(sample(parameter, words), call.output, i * kinds + kind);
      }
    }
    return nullptr;
  }

  static double load(const RawView& numbers, std::int64_t index) {
    const RawView one(numbers.dtype, numbers.data + index * dtype_size(numbers.dtype), {}, {});
    return is_integer(one.dtype)         ? static_cast<double>(integer_at(one, 0))
           : one.dtype == DType::Float64 ? *one.as<double>()
                                         : static_cast<double>(*Floats(one).data());
  }

  static void store(double value, const RawView& result, std::int64_t index) {
    if (result.dtype == DType::Float64) return void(result.as<double>()[index] = value);
    if (result.dtype == DType::Int32 || result.dtype == DType::Int64)
      return set_integer(result, index,
                         static_cast<std::int64_t>(lesser(
                             value >= 0 ? value : 0, result.dtype == DType::Int32 ? 0x1p31 - 1 : 0x1.8p62)));
    const auto single = static_cast<float>(value);
    Floats::store({&single, 1}, result, index);
  }
};

/// By the method of Marsaglia and Tsang, for a shape of at least 1, to which a smaller one is raised.
inline double gamma_variate(double alpha, PhiloxWords& words) {
  BlockOfNumbers<double, true> normal;
  BlockOfNumbers<double, false> uniform;
  if (std::abs(alpha - 1) <= std::numeric_limits<double>::epsilon())
    return -std::log(1 - uniform.next(words));
  const double d = alpha + (alpha < 1 ? 2. : -1.) / 3;
  for (;;) {
    const double x = normal.next(words);
    const double root = 1 + 1. / 3 / std::sqrt(d) * x;
    if (root <= 0) continue;
    const double v = root * root * root, u = uniform.next(words);
    if (u < 1 - 0.0331 * x * x * x * x || std::log(u) < x * x / 2 + d * (1 - v + std::log(v)))
      return d * v * (alpha < 1 ? std::pow(uniform.next(words), 1 / alpha) : 1);
  }
}

/// By Knuth's product for a small rate, and otherwise by Hoermann's transformed rejection.
inline double poisson_variate(double rate, PhiloxWords& words) {
  BlockOfNumbers<double, false> uniform;
  if (rate < 10) {
    double product = 1;
    for (int count = 0;; ++count) {
      product *= uniform.next(words);
      if (product <= std::exp(-rate)) return count;
    }
  }
  const double b = 0.931 + 2.53 * std::sqrt(rate), a = 0.02483 * b - 0.059,
               scale = 1.1239 + 1.1328 / (b - 3.4);
  for (;;) {
    const double u = uniform.next(words) - 0.5, v = uniform.next(words), margin = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return k;
    if (k < 0 || (margin < 0.013 && v > margin)) continue;
    if (std::log(v * scale / (a / (margin * margin) + b)) <=
        k * std::log(rate) - rate - special::lgamma(k + 1))
      return k;
  }
}

template <bool Keyed>
struct StatelessGammaOp : ParametricOp<Keyed> {
  static constexpr std::string_view type = Keyed ? "StatelessRandomGammaV3" : "StatelessRandomGammaV2";
  static constexpr std::string_view signature =
      Keyed ? "#shape_dtype uint64 uint64 int32 dtype -> dtype" : "#T #Tseed dtype -> dtype";
  static Fault run_any(const Call& call) { return StatelessGammaOp::draw_each(call, gamma_variate); }
};

struct StatelessPoissonOp : ParametricOp<false> {
  static constexpr std::string_view type = "StatelessRandomPoisson";
  static constexpr std::string_view signature = "#T #Tseed Rtype -> dtype";
  static Fault run_any(const Call& call) { return draw_each(call, poisson_variate); }
};

/// Its last operands are the numbers of trials and their chances, which broadcast.
struct StatelessBinomialOp : ParametricOp<false> {
  static constexpr std::string_view type = "StatelessRandomBinomial";
  static constexpr std::string_view signature = "#S #Tseed T T -> dtype";

  static Fault run_any(const Call& call) {
    PhiloxPlace place{};
    if (const Fault fault = find_place(call.inputs, place)) return fault;
    const RawView &counts = call.inputs[1], &chances = call.inputs[2];
    const Dims& whole = call.output.shape;
    Dims both = counts.shape;
    if (!broadcast_into(both, chances.shape) || both.rank() > whole.rank() ||
        both != part_of(whole, whole.rank() - both.rank()))
      return "the shape must end with that of the counts and the probabilities together";
    const std::int64_t kinds = both.num_elements(), each = whole.num_elements() / kinds;
    const Dims strides[] = {broadcast_strides(counts, both.rank()), broadcast_strides(chances, both.rank())};
    std::int64_t kind = 0;
    for_each_offsets(both, strides, [&](const std::int64_t* at) {
      for (std::int64_t i = 0; i < each; ++i) {
        const auto stream = static_cast<std::uint64_t>(kind * each + i);
        store(draw(load(counts, at[0]), load(chances, at[1]), place, stream), call.output, i * kinds + kind);
      }
      ++kind;
    });
    return nullptr;
  }

  static constexpr Inferred shape(const OpArguments& args) {
    const char* const problem = check_place(args.inputs);
    return problem != nullptr ? problem : requested_shape(args.parameters[0]);
  }

  static double draw(double count, double chance, const PhiloxPlace& place, std::uint64_t stream) {
    if (count <= 0 || chance <= 0) return 0;
    if (chance >= 1) return count;
    if (!is_finite_number(count) || !is_finite_number(chance))
      return std::numeric_limits<double>::quiet_NaN();
    const double rarer = lesser(chance, 1 - chance);
    const double found =
        count * rarer < 10
            ? by_waiting(count, rarer, PhiloxWords(place.after(42 * stream)))
            : by_rejection(count, rarer, PhiloxWords(place.after(PhiloxWords::stream_spacing * stream)));
    return chance > 0.5 ? count - found : found;
  }

  /// Adds up the geometric waits between successes.
  static double by_waiting(double count, double chance, PhiloxWords words) {
    BlockOfNumbers<double, false> uniform;
    int successes = 0;
    for (double trials = 0;
         (trials += std::ceil(std::log(uniform.next(words)) / std::log1p(-chance))) <= count;)
      ++successes;
    return successes;
  }

  /// Hoermann's transformed rejection.
  static double by_rejection(double count, double chance, PhiloxWords words) {
    const double spread = std::sqrt(count * chance * (1 - chance)), mode = std::floor((count + 1) * chance);
    const double b = 1.15 + 2.53 * spread, a = 0.0248 * b + 0.01 * chance - 0.0873;
    const auto log_mass = [&](double k) {
      return k * std::log(chance / (1 - chance)) - special::lgamma(k + 1) - special::lgamma(count - k + 1);
    };
    for (BlockOfNumbers<double, false> uniform;;) {
      const double u = uniform.next(words) - 0.5, v = uniform.next(words), margin = 0.5 - std::abs(u);
      const double k = std::floor((2 * a / margin + b) * u + count * chance + 0.5);
      if (margin >= 0.07 && v <= 0.92 - 4.2 / b) return k;
      const double height = v * (2.83 + 5.1 / b) * spread / (a / (margin * margin) + b);
      if (k >= 0 && k <= count && std::log(height) <= log_mass(k) - log_mass(mode)) return k;
    }
  }
};

struct StatelessShuffleOp : PlacedOp<true> {
  static constexpr std::string_view type = "StatelessShuffle";
  static constexpr std::string_view signature = "T uint64 uint64 int32 -> T";

  static constexpr Inferred shape(const OpArguments& args) {
    const char* const problem = check_place(args.inputs.subspan(1));
    return problem != nullptr ? problem : Inferred(args.inputs[0]);
  }

  static Fault run_any(const Call& call) {
    PhiloxPlace place{};
    if (const Fault fault = find_place(call.inputs.subspan(1), place)) return fault;
    PhiloxWords words(place);
    ScratchVector<std::int64_t> rows(static_cast<std::size_t>(count_of(call.output.shape, 0, 1)));
    std::iota(rows.begin(), rows.end(), 0);
    const std::int64_t bytes = bytes_from(call.output, 1);
    for (std::size_t row = 0; row < rows.size(); ++row) {
      std::swap(rows[row], rows[row + words.word() % (rows.size() - row)]);
      move_bytes(call.output.data + static_cast<std::int64_t>(row) * bytes,
                 call.inputs[0].data + rows[row] * bytes, bytes);
    }
    return nullptr;
  }
};

struct ChoosingOp : DenseOp {
  static constexpr bool stateful = true;
  static constexpr std::array parameters{graph_seed_attr, op_seed_attr};

  /// Number `position` of this run's draws from [0, 1).
  static double uniform(const Call& call, std::int64_t position) {
    const RandomStream stream(static_cast<std::uint64_t>(call.parameters[0][0]),
                              static_cast<std::uint64_t>(call.parameters[1][0]), call.draw);
    return UniformReal<double>::value(stream.block(static_cast<std::uint64_t>(position), 0), 0);
  }
};

struct RandomShuffleOp : ChoosingOp {
  static constexpr std::string_view type = "RandomShuffle";
  static constexpr std::string_view signature = "T -> T";
  static constexpr Inferred shape(const OpArguments& args) { return args.inputs[0]; }

  static Fault run_any(const Call& call) {
    const std::int64_t row = bytes_from(call.output, 1);
    for (std::int64_t i = 0; i < count_of(call.output.shape, 0, 1); ++i) {
      const auto place = static_cast<std::int64_t>(uniform(call, i) * static_cast<double>(i + 1));
      if (place != i) move_bytes(call.output.data + i * row, call.output.data + place * row, row);
      move_bytes(call.output.data + place * row, call.inputs[0].data + i * row, row);
    }
    return nullptr;
  }

  static constexpr bool differentiable = false;
};

struct MultinomialOp : OnReals<ChoosingOp> {
  static constexpr std::string_view type = "Multinomial";
  static constexpr std::string_view signature = "T int32 -> #output_dtype=int64";
  static constexpr std::array parameters{ChoosingOp::parameters[0], ChoosingOp::parameters[1],
                                         scalar_input("num_samples")};

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims logits = ranked(args.inputs[0], 2);
    if (logits.rank() != 2 || logits[1] == 0) return "the logits must be a matrix with at least one class";
    if (args.parameters[2].has_rank() && args.parameters[2][0] < 0)
      return "the number of samples is negative";
    return Dims{logits[0], value_or_dyn(args.parameters[2])};
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    return choose_classes<T>(call, [&](std::int64_t position) { return uniform(call, position); });
  }

  /// `draw(position)` gives the numbers from [0, 1) in turn. A class whose logit is not finite is never
  /// drawn.
  template <class T>
  static Fault choose_classes(const Call& call, const auto& draw) {
    ScratchVector<double> totals(static_cast<std::size_t>(call.inputs[0].shape[1]));
    for (std::int64_t row = 0, next = 0; row < call.output.shape[0]; ++row) {
      const Span<const T> logits(call.inputs[0].as<T>() + row * std::ssize(totals), totals.size());
      double largest = -HUGE_VAL;
      for (const T logit : logits)
        largest = is_finite_number(logit) ? greater_of(largest, static_cast<double>(logit)) : largest;
      double total = 0;
      for (std::size_t i = 0; i < totals.size(); ++i)
        totals[i] = total +=
            is_finite_number(logits[i]) ? std::exp(static_cast<double>(logits[i]) - largest) : 0;
      if (total == 0) return "a row has no finite logit";
      for (std::int64_t i = 0; i < call.output.shape[1]; ++i, ++next) {
        set_integer(call.output, next,
                    std::upper_bound(totals.begin(), totals.end() - 1, draw(next) * total) - totals.begin());
      }
    }
    return nullptr;
  }
};

struct StatelessMultinomialOp : OnReals<PlacedOp<false>> {
  static constexpr std::string_view type = "StatelessMultinomial";
  static constexpr std::string_view signature = "T int32 #Tseed -> #output_dtype=int64";
  static constexpr std::array parameters{scalar_input("num_samples", 1)};
  static constexpr bool widens = true;

  static constexpr Inferred shape(const OpArguments& args) {
    if (const char* problem = check_place(args.inputs.last(1))) return problem;
    const Dims seeded[] = {{}, {}, args.parameters[0]};
    return MultinomialOp::shape({args.inputs, seeded});
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    PhiloxPlace place{};
    find_place(call.inputs.last(1), place);
    PhiloxWords words(place);
    return MultinomialOp::choose_classes<T>(
        call, [&](std::int64_t /*position*/) { return words.uniform<double>(); });
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
