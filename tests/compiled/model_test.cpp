// Compiled models, all in one program. meson.build says how each is made.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "branches.hpp"
#include "dense.hpp"
#include "echo.hpp"
#include "fuseflow/fuse.hpp"
#include "fuseflow/interop/eigen.hpp"
#include "fuseflow/io/npy.hpp"
#include "keyword.hpp"
#include "lookup.hpp"
#include "recurrent.hpp"
#include "support/allocations.hpp"

namespace ff = fuseflow;
using ff::dyn;

const void* dense_weights_elsewhere();
const void* keyword_weights_elsewhere();

#include "manual/compiled-models/run_it.inc"

namespace {

using Floats = std::vector<float>;
using Frame = std::array<float, 4>;

/// Small whole numbers, so that the scores are exact.
Floats sounds(int batch) {
  Floats values(490UL * batch);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 11) - 5;
  return values;
}

Floats scores_by_hand(const Floats& sound) {
  Floats scores;
  for (std::size_t first = 0; first < sound.size(); first += 490) {
    float total = 0;
    for (int unit = 0; unit < 192; ++unit) {
      float sum = 0;
      for (int i = 0; i < 490; ++i) sum += sound[first + i] * static_cast<float>((192 * i + unit) % 7 - 3);
      total += std::max(sum, 0.f);
    }
    scores.insert(scores.end(), 12, total);
  }
  return scores;
}

Floats scores_of(keyword::Model& model, const Floats& sound) {
  const auto batch = std::ssize(sound) / 490;
  Floats scores(12 * batch);
  model.into(ff::view<dyn, 12>(scores.data(), batch), ff::view<dyn, 49, 10>(sound.data(), batch)).check();
  return scores;
}

bool says(const ff::Result& result, const char* words) {
  return !result && result.message().find(words) != std::string::npos;
}

TEST_CASE("the manual's program") {
  const Floats sound = sounds(2);
  Floats scores(24);
  classify(sound.data(), scores.data(), 2);
  CHECK(scores == scores_by_hand(sound));
}

TEST_CASE("a free batch axis takes any extent, in any order") {
  keyword::Model model;
  for (const int batch : {1, 7, 0, 40, 1})
    CHECK(scores_of(model, sounds(batch)) == scores_by_hand(sounds(batch)));
}

TEST_CASE("a pool gives the same scores") {
  ff::ThreadPool pool(3);
  keyword::Model model;
  const Floats sound = sounds(200), alone = scores_of(model, sound);
  CHECK(scores_of(model.on(pool), sound) == alone);
}

TEST_CASE("a wrong dynamic shape is a failure that names the tensor, after which the model works") {
  keyword::Model model;
  Floats sound = sounds(2), scores(24);
  const auto input = ff::view<dyn, 49, 10>(sound.data(), 2);
  CHECK(says(model.into(ff::view<dyn, 12>(scores.data(), 1), input), "output 'scores' should have shape"));
  CHECK(says(model.into(ff::view<2, 12>(scores.data()), ff::view<2, dyn, dyn>(sound.data(), 10, 49)),
             "input 'sound' should have shape"));
  CHECK(scores_of(model, sound) == scores_by_hand(sound));
  CHECK(says(echo::Model().into(scores, Frame{}), "output 'echo' should have shape"));
}

TEST_CASE("weights stand once in a program") {
  CHECK(dense_weights_elsewhere() == dense::generated::Source::weights);
  CHECK(keyword_weights_elsewhere() == keyword::generated::Source::weights);
}

TEST_CASE("in the caller's workspace even the first call takes no heap") {
  const Floats sound = sounds(1);
  Floats scores(12);
  std::vector<std::byte> memory(keyword::Model::workspace_bytes + 1);
  const std::span<std::byte> misaligned = std::span(memory).subspan(1);
  const auto run = [&] {
    keyword::Model(misaligned)
        .into(ff::view<1, 12>(scores.data()), ff::view<1, 49, 10>(sound.data()))
        .check();
  };
  CHECK(support::allocations_during(run) == 0);
  CHECK(scores == scores_by_hand(sound));
  CHECK_THROWS_AS(keyword::Model(misaligned.subspan(1)), ff::Error);
  static_assert(dense::Model::workspace_bytes == 0);
}

TEST_CASE("containers of any layout serve, and an output may be the input") {
  Eigen::Matrix<float, 3, 2> points{{1, 3}, {-1, -1}, {2, 0}}, by_columns;
  Eigen::Matrix<float, 3, 2, Eigen::RowMajor> by_rows = points;
  dense::Model model;
  model.into(by_columns, points).check();
  model.into(by_rows, by_rows).check();
  CHECK(by_rows == by_columns);
  const float likelier = 1 / (1 + std::exp(-2.f));
  CHECK(by_rows.col(1).isApprox(Eigen::Vector3f(likelier, 0.5f, 1 - likelier)));
  CHECK(model(points)(0, 1) == by_rows(0, 1));
}

TEST_CASE("each object has its own state, which a move keeps and reset forgets") {
  const auto next = [](echo::Model& model, Frame frame) { return model.into(frame, frame).check(), frame; };
  echo::Model first, second;
  CHECK(next(first, {8, 4, 0, -2}) == Frame{8, 4, 0, -2});
  CHECK(next(second, {1, 1, 1, 1}) == Frame{1, 1, 1, 1});
  CHECK(next(first, {0, 0, 1, 0}) == Frame{4, 2, 1, -1});
  second = std::move(first);
  CHECK(next(second, {}) == Frame{2, 1, 0.5, -0.5});
  second.reset();
  CHECK(next(second, {}) == Frame{});
}

TEST_CASE("a call that fails names its node, and leaves the state") {
  lookup::Model model;
  for (const std::size_t count : {1, 3}) {
    model.reset();
    int calls = 0;
    Floats picked(count);
    CHECK(says(model.into(ff::view(&calls), picked, std::vector(count, 3)), "'picked'"));
    model.into(ff::view(&calls), picked, std::vector(count, 2)).check();
    CHECK(calls == 101);
    CHECK(picked == Floats(count, 30));
  }
}

TEST_CASE("a conditional takes numbers, and a call returns outputs whose shapes depend on values") {
  branches::Model model;
  const Floats values{1, -2, 3};
  const auto [scaled, places] = model(10, false, values);
  CHECK(Floats(scaled.begin(), scaled.end()) == Floats{10, -20, 30});
  CHECK(places.shape() == ff::Dims{2, 1});
  CHECK(places(1, 0) == 2);

  Floats negated(3);
  ff::Array<std::int64_t, ff::Shape<2, 1>> found;
  model.into(std::tie(negated, found), 10, true, values).check();
  CHECK(negated == Floats{-1, 2, -3});
  CHECK(found(1, 0) == 2);
}

TEST_CASE("masked recurrent layers agree with Keras, and a warm call takes no heap") {
  const std::string folder = FUSEFLOW_TESTS_DIR "/train/saved_models/recurrent/";
  const auto ids = ff::read_npy(folder + "ids.npy").as<int>();
  const auto wanted = ff::read_npy(folder + "state.npy").as<float>();
  ff::Array<float> state(wanted.shape());
  recurrent::Model model;
  model.into(state, ids).check();
  CHECK(support::allocations_during([&] { model.into(state, ids).check(); }) == 0);
  CHECK(std::equal(state.begin(), state.end(), wanted.data(),
                   [](float a, float b) { return std::abs(a - b) < 1e-6f; }));
}

}  // namespace
