// Random graphs against xtensor. float32 graphs hold small integers, so their results must be exact.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <numeric>
#include <random>
#include <sstream>
#include <tuple>
#include <type_traits>
#include <vector>

#if __has_include(<xtensor/containers/xarray.hpp>)
#include <xtensor/containers/xarray.hpp>
#include <xtensor/core/xmath.hpp>
#include <xtensor/misc/xmanipulation.hpp>
#include <xtensor/views/xstrided_view.hpp>
#else
#include <xtensor/xarray.hpp>
#include <xtensor/xmanipulation.hpp>
#include <xtensor/xmath.hpp>
#include <xtensor/xstrided_view.hpp>
#endif

#include "fuseflow/fuseflow.hpp"
#include "support/runs.hpp"

namespace {

namespace ff = fuseflow;
using ff::Dims;
using Reference = xt::xarray<double>;
using Extents = std::vector<std::size_t>;

Dims dims_of(const Reference& values) { return values.shape(); }

/// An empty axis counts as 1, since a reduction may remove it.
bool is_small(const Dims& shape) {
  double count = 1;
  for (const std::int64_t extent : shape) count *= static_cast<double>(std::max<std::int64_t>(extent, 1));
  return count <= 60'000;
}

double largest(const Reference& values) {
  double bound = 0;
  for (const double value : values.storage()) bound = std::max(bound, std::abs(value));
  return bound;
}

/// One xtensor expression serves every elementwise op, as each takes long to compile.
Reference combined(const Reference& a, const Reference& b, double (*op)(double, double)) {
  return xt::make_lambda_xfunction([op](double x, double y) { return op(x, y); }, a, b);
}

Reference reshaped(Reference values, const Dims& shape) {
  values.reshape(Extents(shape.begin(), shape.end()));
  return values;
}

Reference folded(const Reference& values, const Extents& axes, double first, double (*op)(double, double)) {
  Extents shape(values.shape().begin(), values.shape().end());
  for (const std::size_t axis : axes) shape[axis] = 1;
  if (values.size() == 0) return Reference(shape, first);
  return reshaped(xt::reduce(xt::make_xreducer_functor(op, xt::const_value<double>(first)), values, axes),
                  shape);
}

double plus(double x, double y) { return x + y; }
double minus(double x, double y) { return x - y; }
double times(double x, double y) { return x * y; }
double greater(double x, double y) { return std::max(x, y); }

template <class T>
class RandomGraph : support::NewGraph {
 public:
  explicit RandomGraph(unsigned seed) : random_(seed) {
    const int rank = 1 + below(4);
    do {
      domain_ = {};
      for (int axis = 0; axis < rank; ++axis) domain_.push_back(any_extent());
    } while (!is_small(domain_));
    add_leaf(domain_);
    for (int steps = 2 + below(12); steps > 0; --steps) add_step();
    fetched_ = {values_.size() - 1};
    for (int more = below(4); more > 0; --more) fetched_.push_back(below(values_.size()));
  }

  void check() {
    INFO(log_.str());
    std::vector<Tensor> tensors;
    tensors.reserve(fetched_.size());
    for (const std::size_t index : fetched_) tensors.push_back(values_[index].tensor);
    const auto plain = ff::Session({.optimize = false}).run(tensors, feeds_);
    const auto tiled = ff::Session().run(tensors, feeds_);
    const auto threaded = ff::Session({.threads = 2}).run(tensors, feeds_);
    const auto typed = std::get<0>(ff::Session().run(std::tuple{tensors, Hints{}}, feeds_));
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      CAPTURE(fetched_[i]);
      REQUIRE(mismatches(plain[i], values_[fetched_[i]]) == 0);
      REQUIRE(mismatches(tiled[i], values_[fetched_[i]]) == 0);
      REQUIRE(mismatches(typed[i], values_[fetched_[i]]) == 0);
      REQUIRE((threaded[i] == tiled[i]));
    }
    if (ff::detail::installed_devices() == nullptr) return;  // The tests of GPUs have this file too.
    const auto on_gpu = ff::Session({.device = "/gpu:0"}).run(tensors, feeds_);
    for (std::size_t i = 0; i < tensors.size(); ++i)
      REQUIRE(mismatches(on_gpu[i], values_[fetched_[i]]) == 0);
  }

 private:
  using Tensor = ff::Tensor<T>;
  static constexpr bool exact = std::is_same_v<T, float>;

  /// An empty list of expressions: it fetches nothing, but its type offers their patterns.
  static inline const Tensor any;
  using Hints = std::vector<std::tuple<decltype(any * any + any), decltype(ff::maximum(any - any, any)),
                                       decltype(ff::reduce_sum(any * any)), decltype(any * 2 - any)>>;

  struct Value {
    Tensor tensor;
    Reference expected;
    double error = 0;  ///< A bound on the difference that rounding can make to any element.
  };

  int below(std::size_t count) { return static_cast<int>(random_() % count); }

  std::int64_t any_extent() {
    constexpr std::int64_t extents[] = {1,  1,  2,  2,  3,  3,   4,   5,    7,    8,     10,
                                        16, 17, 33, 64, 67, 130, 257, 1031, 4099, 20'011};
    return below(40) == 0 ? 0 : extents[below(std::size(extents))];
  }

  /// Recent values more often, so that graphs are deep.
  Value any_value() { return values_[below(2) == 0 ? values_.size() - 1 : below(values_.size())]; }

  /// A value that broadcasts with `shape`: an old one, or else a new leaf.
  Value partner_for(const Dims& shape) {
    for (int attempt = 0; attempt < 3; ++attempt) {
      Value old = values_[below(values_.size())];
      Dims both = shape;
      if (ff::detail::broadcast_into(both, dims_of(old.expected)) && is_small(both)) return old;
    }
    Dims part;
    for (int axis = below(2) * below(shape.rank() + 1); axis < shape.rank(); ++axis) {
      part.push_back(below(3) == 0 ? 1 : shape[axis]);
    }
    return add_leaf(part);
  }

  Value add_leaf(const Dims& shape) {
    Reference expected(Extents(shape.begin(), shape.end()), 0.0);
    ff::Array<T> data(shape);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      expected.data()[i] = data.data()[i] = static_cast<T>(below(9) - 4) / (exact ? 1 : 3);
    }
    const bool fed = below(4) != 0;
    const Tensor leaf = fed ? ff::placeholder<T>() : Tensor(ff::constant(data));
    if (fed) feeds_.emplace_back(leaf, std::move(data));
    return add(leaf, expected, 0);
  }

  /// `error` is what the operands' errors and a sum's own roundings can add up to.
  Value add(const Tensor& tensor, const Reference& expected, double error) {
    log_ << "\n" << values_.size() << ": " << tensor.name() << " " << dims_of(expected) << " of";
    for (const ff::AnyTensor& input : tensor.op().inputs()) log_ << " " << input.name();
    values_.push_back({tensor, expected, exact ? 0 : error + rounding * largest(expected)});

    // Clamping keeps every product, and every sum of them, within float32's integers.
    constexpr double limit = 16;
    if (largest(expected) <= limit) return values_.back();
    const Reference clamped =
        combined(expected, limit, [](double x, double y) { return std::clamp(x, -y, y); });
    return add(ff::minimum(ff::maximum(tensor, -limit), limit), clamped, values_.back().error);
  }

  void add_step() {
    const Value a = any_value();
    const int choice = below(12);
    if (choice < 5) return add_elementwise(a, partner_for(dims_of(a.expected)));
    if (a.expected.dimension() == 0) return add_elementwise(a, partner_for(domain_));
    if (choice < 8) return add_reduction(a);
    if (choice == 8) return add_transpose(a);
    if (choice == 9) return add_slice(a);
    if (choice == 10) return add_reshape(a);
    add_matmul(a);
  }

  void add_elementwise(const Value& a, const Value& b) {
    const auto& [x, xs, x_error] = a;
    const auto& [y, ys, y_error] = b;
    const double error = x_error + y_error;
    const double product_error = (largest(xs) + largest(ys) + 1) * (error + 16 * rounding);
    switch (below(exact ? 7 : 8)) {
      case 0:
        add(x + y, combined(xs, ys, plus), error);
        break;
      case 1:
        add(y - x, combined(ys, xs, minus), error);
        break;
      case 2:
        add(x * y, combined(xs, ys, times), product_error);
        break;
      case 3:
        add(x * y + x, combined(combined(xs, ys, times), xs, plus), product_error);
        break;
      case 4:
        add(ff::maximum(x - y, y), combined(combined(xs, ys, minus), ys, greater), error);
        break;
      case 5:
        add(ff::where(x > y, x, y), combined(xs, ys, greater), error);
        break;
      case 6:
        add(x * 2 - y, combined(combined(xs, xs, plus), ys, minus), 2 * error);
        break;
      default:
        add(tanh(x) * y, combined(xs, ys, [](double p, double q) { return std::tanh(p) * q; }),
            product_error);
    }
  }

  void add_reduction(const Value& a) {
    const Dims shape = dims_of(a.expected);
    Extents axes;
    while (axes.empty()) {
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if (below(2) == 0) axes.push_back(axis);
      }
    }
    const bool keeps = below(3) != 0;
    Dims result;
    double count = 1;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const bool reduced = std::count(axes.begin(), axes.end(), axis) != 0;
      if (reduced) count *= static_cast<double>(shape[axis]);
      if (!reduced || keeps) result.push_back(reduced ? 1 : shape[axis]);
    }

    const double sum_error = 32 * count * (a.error + 16 * count * rounding);
    const int choice = below(count > 0 ? 3 : 2);
    const Reference terms = choice == 1 ? combined(a.expected, a.expected, times) : a.expected;
    const Reference expected =
        choice == 2 ? folded(terms, axes, -HUGE_VAL, greater) : folded(terms, axes, 0, plus);
    const Tensor operand = choice == 1 ? Tensor(a.tensor * a.tensor) : a.tensor;
    const Value total = add(choice == 2 ? Tensor(ff::reduce_max(operand, axes, keeps))
                                        : Tensor(ff::reduce_sum(operand, axes, keeps)),
                            reshaped(expected, result), choice == 2 ? a.error : sum_error);
    if (keeps && below(2) == 0) add_elementwise(a, total);
  }

  void add_transpose(const Value& a) {
    Extents order(a.expected.dimension());
    std::iota(order.begin(), order.end(), 0);
    for (std::size_t i = order.size(); i > 1; --i) std::swap(order[i - 1], order[below(i)]);
    add(ff::transpose(a.tensor, order), xt::transpose(a.expected, order), a.error);
  }

  void add_slice(const Value& a) {
    const bool last = below(2) == 0;
    const std::size_t axis = last ? a.expected.dimension() - 1 : 0;
    const auto extent = static_cast<std::ptrdiff_t>(a.expected.shape()[axis]);
    if (extent == 0) return;
    const std::ptrdiff_t low = below(extent) / 2;
    const std::ptrdiff_t high = extent - 1 - below(extent) / 2;
    const std::ptrdiff_t step = below(4) == 0 ? -1 : 1 + below(2) * below(3);
    const ff::Slice slice{step > 0 ? low : high, step > 0 ? high + 1 : low, step};
    xt::xstrided_slice_vector slices(a.expected.dimension(), xt::all());
    slices[axis] = xt::range(*slice.start, *slice.stop, step);
    Extents shape(a.expected.shape().begin(), a.expected.shape().end());
    shape[axis] = step > 0 ? (high - low) / step + 1 : high - low;
    // xtensor offsets a null pointer when it slices an empty array.
    add(last ? Tensor(a.tensor(ff::ellipsis, slice)) : Tensor(a.tensor(slice)),
        a.expected.size() == 0 ? Reference(shape, 0.0) : Reference(xt::strided_view(a.expected, slices)),
        a.error);
  }

  /// Merges two neighbouring axes, or splits one.
  void add_reshape(const Value& a) {
    const Dims from = dims_of(a.expected);
    const int changed = below(from.rank());
    Dims to;
    for (int axis = 0; axis < from.rank(); ++axis) {
      if (axis != changed) {
        to.push_back(from[axis]);
      } else if (axis + 1 < from.rank() && below(3) != 0) {
        to.push_back(from[axis] * from[axis + 1]);
        ++axis;
      } else {
        const std::int64_t factor = std::gcd<std::int64_t>(from[axis], 1 + below(6));
        if (from.rank() < 6) to.push_back(factor);
        to.push_back(from.rank() < 6 ? from[axis] / factor : from[axis]);
      }
    }
    add(ff::reshape(a.tensor, to), reshaped(a.expected, to), a.error);
  }

  void add_matmul(const Value& a) {
    const Dims shape = dims_of(a.expected);
    const std::int64_t columns = any_extent();
    if (shape.rank() != 2 || !is_small({shape[0], shape[1], columns})) return;
    const Value b = add_leaf({shape[1], columns});
    const Reference products = combined(reshaped(a.expected, {shape[0], shape[1], 1}), b.expected, times);
    const auto count = static_cast<double>(shape[1]);
    add(ff::matmul(a.tensor, b.tensor), reshaped(folded(products, {1}, 0, plus), {shape[0], columns}),
        2 * count * (a.error + 16 * count * rounding));
  }

  static std::int64_t mismatches(const ff::Array<T>& actual, const Value& value) {
    REQUIRE(actual.shape() == dims_of(value.expected));
    std::int64_t count = 0;
    for (std::int64_t i = 0; i < actual.size(); ++i) {
      count += std::abs(actual.data()[i] - value.expected.data()[i]) <= value.error ? 0 : 1;
    }
    return count;
  }

  static constexpr double rounding = 0x1p-51;

  std::mt19937 random_;
  Dims domain_;
  std::vector<Value> values_;
  std::vector<std::size_t> fetched_;
  ff::Feeds feeds_;
  std::ostringstream log_;
};

TEST_CASE_TEMPLATE("random graphs agree with xtensor", T, float, double) {
  const char* wanted = std::getenv("FUSEFLOW_RANDOM_GRAPHS");  // For a longer search.
  const auto count = wanted != nullptr ? std::stoul(wanted) : 1000;
  for (unsigned seed = 0; seed < count; ++seed) {
    CAPTURE(seed);
    RandomGraph<T>(seed).check();
  }
}

}  // namespace
