// `./dev headers` compiles this with strict warnings, under hostile macros. It uses most of the templates.
#include <Eigen/Dense>
#include <unsupported/Eigen/CXX11/Tensor>
#include <unsupported/Eigen/FFT>
#if __has_include(<xtensor/views/xview.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xfixed.hpp>
#include <xtensor/views/xview.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xfixed.hpp>
#include <xtensor/xview.hpp>
#endif

#include "hostile.hpp"

// clang-format off
#include "everything.hpp"
// clang-format on

namespace ff = fuseflow;

int main() {
  constexpr auto layer = ff::fuse([](auto x, auto w) { return softmax(tanh(matmul(x, w)) + 1); });
  const ff::Array<float, ff::Shape<2, 2>> fixed{{1, 2}, {3, 4}};
  const ff::Array<double> any(ff::Dims{2, 2});
  ff::measure(layer, fixed, fixed);
  [[maybe_unused]] const auto slopes =
      ff::grad<0>(ff::fuse([](auto x) { return reduce_sum(exp(x)); }))(any, 1);

  const auto w = ff::variable(fixed);
  const auto loss = reduce_mean(layer(w, w));
  const ff::Operation step = ff::train::AdamOptimizer().minimize(loss);
  ff::summary::histogram("w", w);
  ff::Session session;
  session.run(ff::global_variables_initializer());
  session.make_callable(std::tuple{loss, step})();
  return ff::op_set<ff::AllOps, float, int>().summary().empty() ? 1 : 0;
}
