// Recipes for the initial values of `get_variable`. Each learns its dtype where it is used, so a program
// compiles only the distributions and dtypes that it has.
#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "fuseflow/graph/random.hpp"

namespace fuseflow {

struct GlorotOptions {
  std::string_view name = {};
  std::optional<std::int64_t> seed = {};
};

namespace detail {
inline namespace FUSEFLOW_ISA {

template <Scalar L>
struct FillRecipe {
  template <class T>
  Tensor<T> make(const Dims& shape) const {
    static_assert(Adopts<L, T> || std::is_same_v<L, bool>,
                  "fuseflow: a literal of this kind cannot adopt the tensor's dtype");
    return filled<T, AnyShape>(adopted<T>(value), shape, {{}, name});
  }

  L value;
  std::string_view name;
};

/// Options that outlive the call that they were given to.
template <class Options>
class KeptOptions {
 public:
  KeptOptions(const Options& options) : options_(options), name_(options.name) {}

  Options get() const {
    Options options = options_;
    options.name = name_;
    return options;
  }

 private:
  Options options_;
  std::string name_;
};

template <bool Truncated>
struct NormalRecipe {
  template <class T>
  Tensor<T> make(const Dims& shape) const {
    if constexpr (Truncated) {
      return truncated_normal<T>(shape, options.get());
    } else {
      return random_normal<T>(shape, options.get());
    }
  }

  KeptOptions<NormalOptions> options;
};

struct UniformRecipe {
  template <class T>
  Tensor<T> make(const Dims& shape) const {
    static_assert(Real<T>, "fuseflow: this initializer needs float or double");
    const auto [name, minval, maxval, seed] = options.get();
    return random_uniform<T>(shape, {name, static_cast<T>(minval), static_cast<T>(maxval.value_or(1)), seed});
  }

  KeptOptions<UniformOptions<double>> options;
};

/// The mean of a weight's fan-in and fan-out: its last two extents, each times all the others.
inline double mean_fan(const Dims& shape) {
  const int rank = shape.rank();
  if (rank < 2) return rank == 1 ? static_cast<double>(shape[0]) : 1;
  double fan = (static_cast<double>(shape[rank - 2]) + static_cast<double>(shape[rank - 1])) / 2;
  for (int axis = 0; axis < rank - 2; ++axis) fan *= static_cast<double>(shape[axis]);
  return fan;
}

struct GlorotRecipe {
  template <class T>
  Tensor<T> make(const Dims& shape) const {
    const double limit = std::sqrt(3 / greater_of(mean_fan(shape), 1.0));
    const auto [name, seed] = options.get();
    return UniformRecipe{UniformOptions<double>{name, -limit, limit, seed}}.make<T>(shape);
  }

  KeptOptions<GlorotOptions> options;
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Fills a variable with zeros.
inline auto zeros_initializer() { return detail::FillRecipe<bool>{false, "zeros"}; }

/// Fills a variable with ones.
inline auto ones_initializer() { return detail::FillRecipe<bool>{true, "ones"}; }

/// Fills a variable with one value.
template <detail::Scalar L>
auto constant_initializer(L value) {
  return detail::FillRecipe<L>{value, "Const"};
}

/// Draws a variable's elements as `random_normal` does.
inline auto random_normal_initializer(const NormalOptions& options = {}) {
  return detail::NormalRecipe<false>{options};
}

/// Draws them as `truncated_normal` does.
inline auto truncated_normal_initializer(const NormalOptions& options = {}) {
  return detail::NormalRecipe<true>{options};
}

/// Draws them as `random_uniform` does.
inline auto random_uniform_initializer(const UniformOptions<double>& options = {}) {
  return detail::UniformRecipe{options};
}

/// Uniform within ±sqrt(6 / (fan_in + fan_out)).
inline auto glorot_uniform_initializer(const GlorotOptions& options = {}) {
  return detail::GlorotRecipe{options};
}

}  // namespace FUSEFLOW_ISA

/// How a variable of T's gets its initial value: from one of the initializers above, from a function that
/// makes a tensor of a given shape, or from a tensor, which brings its own shape.
template <Element T>
class Initializer {
 public:
  /// Glorot uniform for reals, and zeros for the rest.
  template <class ForReals = detail::GlorotRecipe>
  Initializer() : Initializer(default_recipe<ForReals>()) {}

  template <class Recipe>
    requires requires { &Recipe::template make<T>; }
  Initializer(Recipe recipe)
      : make_([recipe = std::move(recipe)](const Dims& shape) { return recipe.template make<T>(shape); }) {}

  template <class Function>
    requires(!Symbolic<Function> && std::is_invocable_r_v<Tensor<T>, const Function&, const Dims&>)
  Initializer(Function function) : make_(std::move(function)) {}

  template <class S>
  Initializer(const Tensor<T, S>& value) : value_(value) {}

  /// Whether it is a tensor, and so ignores the shape that it is given.
  bool has_shape() const noexcept { return !make_; }

  Tensor<T> operator()(const Dims& shape) const { return has_shape() ? value_ : make_(shape); }

 private:
  template <class ForReals>
  static auto default_recipe() {
    if constexpr (detail::Real<T>) {
      return ForReals{GlorotOptions{}};
    } else {
      return zeros_initializer();
    }
  }

  std::function<Tensor<T>(const Dims&)> make_;
  Tensor<T> value_;
};

}  // namespace fuseflow
