// Ops that are defined by other ops, and ops with several results.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/ops/axes.hpp"

namespace fuseflow::detail {

/// An op with a shape rule and `static constexpr auto compose(const Settings& op, auto... operands)`, which
/// applies other ops and returns a tensor, or a std::tuple with one for each output. A tape inlines it. In a
/// graph it is one node, whose hidden parts fuse like any other ops.
///
/// - Its parameters are attributes. Only a graph can give it a list, `T*N`, which comes as a std::vector.
/// - Its shape rule is applied again when the shapes are known, so `compose` need not check that the operands
///   agree. An op with one operand leaves that to its parts, as does one whose `parts_check_shapes`.
/// - In a graph an operand that is marked `#` has the type of int64's whatever its dtype, so it may only be
///   given to such an operand of a part.
/// - `grad` differentiates its parts. A graph does too unless the op has a gradient rule, which it needs for
///   its gradient to be exported.
struct ComposedOp : OpBase {
  static constexpr OpKind kind = OpKind::Composite;

  /// Whether a graph compiles its parts as `fuse` would, for a Session to use. It must have no parameters.
  static constexpr bool offers_kernels = false;
  static constexpr bool parts_check_shapes = false;
};

/// The values of a composition's parameters, by name.
class Settings {
 public:
  constexpr Settings() = default;
  constexpr Settings(Span<const Parameter> declared, Span<const Dims> values)
      : declared_(declared), values_(values) {}

  constexpr Span<const Dims> all() const { return values_; }

  constexpr const Dims& list(std::string_view name) const {
    std::size_t place = 0;
    while (declared_[place].name != name) ++place;
    return values_[place];
  }

  /// For a choice, its place among the choices.
  constexpr std::int64_t integer(std::string_view name) const { return list(name)[0]; }
  constexpr bool flag(std::string_view name) const { return integer(name) != 0; }
  constexpr float real(std::string_view name) const { return real_value(integer(name)); }

 private:
  Span<const Parameter> declared_;
  Span<const Dims> values_;
};

/// `x`, with a type that says S of its shape and nothing of its expression. The shape must be sure to fit.
/// It gives the branches of a composition one type.
template <class S = AnyShape, Symbolic X>
constexpr auto assume(const X& x) {
  return X::builder_type::template assume<S>(x);
}

}  // namespace fuseflow::detail
