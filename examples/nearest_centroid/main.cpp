// Labels each Fashion-MNIST test image with the class whose mean training image is nearest.
#include <fuseflow/fuseflow.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <functional>
#include <numeric>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "idx/idx.hpp"
#include "peers.hpp"

namespace ff = fuseflow;
using ff::dyn;
using ff::Shape;
using idx::class_count;
using idx::pixels_per_image;

namespace {

using Labels = std::vector<std::int64_t>;

struct Timed {
  Labels labels;
  double milliseconds;
};

// The best of several runs.
Timed time_labelling(const std::function<Labels()>& label) {
  Timed best{{}, 1e300};
  for (int run = 0; run < 5; ++run) {
    const auto start = std::chrono::steady_clock::now();
    best.labels = label();
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    best.milliseconds = std::min(best.milliseconds, time.count());
  }
  return best;
}

std::int64_t count_right(const Labels& guesses, const std::vector<std::uint8_t>& truth) {
  return std::transform_reduce(guesses.begin(), guesses.end(), truth.begin(), std::int64_t{0}, std::plus{},
                               std::equal_to{});
}

int classify(const idx::Dataset& data) {
  auto pixels = ff::placeholder<std::uint8_t, Shape<dyn, pixels_per_image>>({.name = "pixels"});
  auto labels = ff::placeholder<std::uint8_t, Shape<dyn>>({.name = "labels"});
  const auto scale = [](auto bytes) { return ff::cast<float>(bytes) * (1.f / 255); };

  auto sums = ff::variable(ff::zeros<float, Shape<class_count, pixels_per_image>>(), {.name = "sums"});
  auto counts = ff::variable(ff::zeros<float, Shape<class_count>>(), {.name = "counts"});
  auto members = ff::one_hot<class_count>(labels);
  auto accumulate = ff::group({sums.assign_add(matmul(members, scale(pixels), ff::transpose_a)),
                               counts.assign_add(reduce_sum(members, ff::axes<0>))});

  // The difference has shape (images, classes, pixels), but is summed as it is computed.
  auto centroids = ff::divide(sums, counts(ff::all, ff::newaxis), {.name = "centroids"});
  auto x = scale(pixels(ff::all, ff::newaxis));
  auto nearest = argmin(reduce_sum(square(x - centroids), ff::axes<2>), ff::axes<1>, {.name = "nearest"});

  ff::Session session;
  session.run(ff::global_variables_initializer());
  constexpr std::int64_t batch = 1000;
  for (std::int64_t first = 0; first < data.train.count; first += batch) {
    const std::int64_t count = std::min(batch, data.train.count - first);
    session.run(
        accumulate,
        {{pixels, ff::view<dyn, pixels_per_image>(&data.train.pixels[first * pixels_per_image], count)},
         {labels, ff::view<dyn>(&data.train.labels[first], count)}});
  }

  auto predict = session.make_callable(nearest, std::tuple{pixels});
  const Timed ours = time_labelling([&] {
    Labels guesses(data.test.count);
    predict.into(guesses, ff::view<dyn, pixels_per_image>(data.test.pixels.data(), data.test.count)).check();
    return guesses;
  });
  const auto means = session.run(centroids);
  const std::span<const float> flat_means(means.begin(), means.end());
  const Timed eigen = time_labelling([&] { return peers::label_with_eigen(data.test.pixels, flat_means); });
  const Timed xtensor =
      time_labelling([&] { return peers::label_with_xtensor(data.test.pixels, flat_means); });

  std::printf("%s\nInstruction set: %s\n\n", predict.explain().c_str(),
              std::string(ff::instruction_set()).c_str());
  const auto report = [&](const char* name, const Timed& timed) {
    std::printf("%-14s %5lld of %lld right in %7.2f ms  (%.1fx)\n", name,
                static_cast<long long>(count_right(timed.labels, data.test.labels)),
                static_cast<long long>(data.test.count), timed.milliseconds,
                timed.milliseconds / ours.milliseconds);
  };
  report("fuseflow", ours);
  report("Eigen::Tensor", eigen);
  report("xtensor", xtensor);

  // Rounding may tip a near tie either way, but no more than that.
  const std::int64_t agreed =
      std::transform_reduce(ours.labels.begin(), ours.labels.end(), eigen.labels.begin(), std::int64_t{0},
                            std::plus{}, std::equal_to{});
  if (agreed >= data.test.count - data.test.count / 1000) return 0;
  std::fprintf(stderr, "fuseflow and Eigen agree on only %lld labels\n", static_cast<long long>(agreed));
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fprintf(stderr, "usage: %s FOLDER\nFOLDER holds Fashion-MNIST's four IDX files.\n", argv[0]);
    return 2;
  }
  try {
    return classify(idx::read_dataset(argv[1]));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
