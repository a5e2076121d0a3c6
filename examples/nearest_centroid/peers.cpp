#include "peers.hpp"

// g++ gives false warnings from its AVX-512 intrinsics and xtensor's argmin, wherever they are inlined.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

#include <unsupported/Eigen/CXX11/Tensor>

#if __has_include(<xtensor/containers/xadapt.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/misc/xsort.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xsort.hpp>
#endif

#include "idx/idx.hpp"

namespace peers {

using idx::class_count;
using idx::pixels_per_image;

std::vector<std::int64_t> label_with_eigen(std::span<const std::uint8_t> pixels,
                                           std::span<const float> centroids) {
  using Eigen::IndexList, Eigen::RowMajor, Eigen::Tensor, Eigen::TensorMap, Eigen::type2index;
  const Eigen::Index count = std::ssize(pixels) / pixels_per_image;
  const TensorMap<const Tensor<std::uint8_t, 3, RowMajor>> images(pixels.data(), count, 1, pixels_per_image);
  const TensorMap<const Tensor<float, 3, RowMajor>> means(centroids.data(), 1, class_count, pixels_per_image);

  // Axes and factors known at compile time let Eigen vectorise the broadcasts and the sum.
  const IndexList<type2index<1>, type2index<class_count>, type2index<1>> for_each_class;
  IndexList<Eigen::Index, type2index<1>, type2index<1>> for_each_image;
  for_each_image.set(0, count);
  const IndexList<type2index<2>> over_pixels;

  const Tensor<float, 3, RowMajor> x = images.cast<float>() * (1.f / 255);
  const Tensor<float, 2, RowMajor> distances =
      (x.broadcast(for_each_class) - means.broadcast(for_each_image)).square().sum(over_pixels);

  std::vector<std::int64_t> labels(count);
  TensorMap<Tensor<std::int64_t, 1, RowMajor>>(labels.data(), count) =
      distances.argmin(1).cast<std::int64_t>();
  return labels;
}

std::vector<std::int64_t> label_with_xtensor(std::span<const std::uint8_t> pixels,
                                             std::span<const float> centroids) {
  using Shape = std::array<std::size_t, 3>;
  const std::size_t count = pixels.size() / pixels_per_image;
  const auto images =
      xt::adapt(pixels.data(), pixels.size(), xt::no_ownership(), Shape{count, 1, pixels_per_image});
  const auto means = xt::adapt(centroids.data(), centroids.size(), xt::no_ownership(),
                               Shape{1, class_count, pixels_per_image});

  // The sum stays lazy: xtensor's immediate strategy would first store its whole operand.
  const xt::xtensor<float, 3> x = xt::cast<float>(images) * (1.f / 255);
  const xt::xtensor<float, 2> distances = xt::sum<float>(xt::square(x - means), {2});

  const auto labels = xt::argmin(distances, 1);
  return {labels.begin(), labels.end()};
}

}  // namespace peers
