// Two ops of our own: an elementwise one, which fuses, and one with its own shape rule and loops.
#include <fuseflow/catalog/custom.hpp>
#include <fuseflow/fuseflow.hpp>

#include <iostream>

namespace ff = fuseflow;

struct Swish : ff::ElementwiseOp {
  static constexpr std::string_view type = "Swish";

  template <class T>
  static constexpr bool accepts = std::is_floating_point_v<T>;

  static auto apply(auto x) { return x / (1 + ff::simd::exp(-x)); }
};

/// The differences between a vector's neighbours.
struct Diff : ff::CustomOp {
  static constexpr std::string_view type = "Diff";

  static constexpr ff::ShapeResult shape(const ff::ShapeArguments& args) {
    const ff::Dims& input = args.inputs[0];
    if (!input.is_compatible_with({ff::dyn}) || input == ff::Dims{0})
      return "the input must be a vector, and not empty";
    return ff::Dims{input.is_fully_defined() ? input[0] - 1 : ff::dyn};
  }

  template <class T>
  static void compute(ff::KernelContext& context) {
    const auto x = context.input<T, ff::Shape<ff::dyn>>(0);
    const auto y = context.output<T, ff::Shape<ff::dyn>>();
    for (std::int64_t i = 0; i < y.size(); ++i) y(i) = x(i + 1) - x(i);
  }
};

int main() {
  const auto x = ff::placeholder<float, ff::Shape<3>>({.name = "x"});
  const auto y = ff::custom_op<Swish>(ff::custom_op<Diff>(x) * 100) + 1;
  static_assert(std::is_same_v<ff::shape_t<decltype(y)>, ff::Shape<2>>);

  const auto callable = ff::Session().make_callable(y, std::tuple{x});
  const auto result = callable(std::array{5.f, 5.f, 6.f});
  std::cout << result << '\n' << callable.explain();
  return result == ff::Array<float>{1, 101} && callable.kernel_count() == 2 ? 0 : 1;
}
