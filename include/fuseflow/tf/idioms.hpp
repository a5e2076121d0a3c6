// Formulas that Keras and Hugging Face write out op by op. An imported graph gets one kernel for each.
#pragma once

#include <string_view>
#include <type_traits>

#include "fuseflow/graph/builder.hpp"
#include "fuseflow/ops/activation.hpp"
#include "fuseflow/ops/reduce.hpp"
#include "fuseflow/tf/dilation.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// An idiom takes a tensor and four scalars, and matches a graph's ops whatever those are.
namespace idioms {

struct Swish {
  constexpr auto operator()(auto x, auto... /*unused*/) const { return x * sigmoid(x); }
};

struct ScaledSwish {
  constexpr auto operator()(auto x, auto beta, auto... /*unused*/) const { return x * sigmoid(beta * x); }
};

struct HardSwish {
  constexpr auto operator()(auto x, auto shift, auto range, auto... /*unused*/) const {
    return x * (relu6(x + shift) / range);
  }
};

struct HardSwishByProduct {
  constexpr auto operator()(auto x, auto shift, auto slope, auto... /*unused*/) const {
    return x * (relu6(x + shift) * slope);
  }
};

struct GeluByErfc {
  constexpr auto operator()(auto x, auto half, auto scale, auto... /*unused*/) const {
    return half * x * erfc(-x * scale);
  }
};

struct GeluByErf {
  constexpr auto operator()(auto x, auto half, auto root, auto one, auto /*unused*/) const {
    return half * x * (one + erf(x / root));
  }
};

struct GeluByTanh {
  constexpr auto operator()(auto x, auto half, auto one, auto scale, auto weight) const {
    return half * x * (one + tanh(scale * (x + weight * pow(x, 3))));
  }
};

/// Keras's PReLU, with the negatives of its slopes.
struct SlopedRelu {
  constexpr auto operator()(auto x, auto slopes) const { return relu(x) + slopes * relu(-x); }
};

/// The second half of `moments`, as in a layer normalisation.
struct Variance {
  constexpr auto operator()(auto x, auto mean) const { return reduce_mean(squared_difference(x, mean)); }
};

/// What stands between two ops of a 16-bit network.
template <class T>
struct Rounding {
  constexpr auto operator()(auto x) const { return fuseflow::cast<float>(fuseflow::cast<T>(x)); }
};

}  // namespace idioms

/// The member of a family that brings those kernels.
struct NetworkIdioms : OpBase {
  static constexpr std::string_view type = "NetworkIdioms";
  static constexpr OpKind kind = OpKind::Composite;
};

template <class... Ts>
struct EntriesOf<NetworkIdioms, Ts...> {
  template <class Filter = EveryOp>
  static void add([[maybe_unused]] OpSet& set) {
    if constexpr (std::is_same_v<Filter, EveryOp>) (add_for<Ts>(set), ...);
  }

 private:
  using Floats = Traced<float, AnyShape>;
  using Float = Traced<float, Shape<>>;

  template <class... Idioms>
  static void add_activations(OpSet& set) {
    (set.add(PatternsOf<Trace<Idioms, Floats, Float, Float, Float, Float>>::patterns), ...);
  }

  template <class T>
  static void add_for([[maybe_unused]] OpSet& set) {
    using namespace idioms;
    if constexpr (std::is_same_v<T, float>) {
      add_activations<Swish, ScaledSwish, HardSwish, HardSwishByProduct, GeluByErfc, GeluByErf, GeluByTanh>(
          set);
      set.add(PatternsOf<Trace<SlopedRelu, Floats, Floats>>::patterns);
      set.add(PatternsOf<Trace<Variance, Floats, Floats>>::patterns);
      set.add({&dilation_pattern, 1});
    } else if constexpr (Narrow<T>) {
      set.add(PatternsOf<Trace<Rounding<T>, Floats>>::patterns);
    }
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
