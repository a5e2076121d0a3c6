// What an optimised plan does to a network: epilogues, bands, absorbed pads, idioms, Winograd's method and
// prepared weights. The unoptimised plan is the reference.
#include <fuseflow/catalog/blocks.hpp>
#include <fuseflow/catalog/conv.hpp>
#include <fuseflow/catalog/math.hpp>
#include <fuseflow/catalog/pad.hpp>
#include <fuseflow/io/graph_def.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using support::occurrences;

namespace {

using Layer = ff::Tensor<float>;
using Results = std::vector<ff::Array<float>>;

struct Network : support::NewGraph {
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random() % static_cast<unsigned>(high - low + 1));
  }

  /// Quarters from -1 to 1, whose sums of products are exact.
  ff::Array<float> numbers(const ff::Dims& shape) {
    ff::Array<float> values(shape);
    for (float& value : values) value = static_cast<float>(between(-4, 4)) / 4;
    return values;
  }

  /// A placeholder, which `run` feeds.
  Layer fed(ff::Array<float> value) {
    const Layer x = ff::placeholder<float>();
    x.set_shape(value.shape());
    feeds.emplace_back(x, std::move(value));
    return x;
  }

  Layer input(const ff::Dims& shape) { return fed(numbers(shape)); }

  Results run(const std::vector<Layer>& ends, const ff::SessionOptions& options = {}) const {
    return ff::Session(options).run(ends, feeds);
  }

  std::string explain(const std::vector<Layer>& ends) const {
    return ff::Session().make_callable(ends, ff::detail::Span<const ff::Fetch>(placeholders())).explain();
  }

  std::vector<ff::Fetch> placeholders() const {
    std::vector<ff::Fetch> all;
    for (const ff::Operation& op : graph.get_operations()) {
      if (op.type() == "Placeholder") all.emplace_back(op.outputs()[0]);
    }
    return all;
  }

  Layer contraction() {
    const std::int64_t channels = between(1, 40), outputs = between(1, 150), size = between(1, 5);
    const ff::ConvOptions options{
        .strides = {between(1, 3)}, .padding = ff::Padding::Same, .dilations = {between(1, 2)}};
    const ff::Dims images{between(1, 2), between(1, 9), between(1, 20), channels};
    switch (between(0, 3)) {
      case 0:
        return ff::matmul(input({between(1, 70), 10 * channels}), input({10 * channels, outputs}));
      case 1:
        return ff::matmul(input({3, between(1, 20), channels}), input({3, channels, outputs}));
      case 2:
        return ff::depthwise_conv2d(input(images), input({size, between(1, 3), channels, between(1, 3)}),
                                    options);
      default:
        return ff::conv2d(input(images), input({2, size, channels, outputs}), options);
    }
  }

  /// Another elementwise op on the last of the values, and perhaps on an earlier one or on a new input.
  Layer step_after(const std::vector<Layer>& values) {
    const Layer& last = values.back();
    const ff::Dims shapes[] = {{}, {last.shape()[last.shape().rank() - 1]}, last.shape()};
    const std::int64_t source = between(0, 3);
    const Layer other = source < 3 ? ff::squeeze(expand_dims(input(shapes[source]), ff::axes<0>), ff::axes<0>)
                                   : values[random() % values.size()];
    switch (between(0, 8)) {
      case 7:
        return expand_dims(last, ff::axes<0>);
      case 0:
        return other + last;
      case 1:
        return last - other;
      case 2:
        return other - last;
      case 3:
        return last * other;
      case 4:
        return relu(last);
      case 5:
        return relu6(last);
      case 6:
        return ff::cast<float>(support::erased(ff::cast<ff::BFloat16>(last)));
      default:
        return ff::where(support::erased(last > other), last, other);
    }
  }

  /// A convolution of any kind that leaves the images about as large, and perhaps an activation.
  Layer layer_after(const Layer& images) {
    const std::int64_t channels = images.shape()[3], size = between(1, 3);
    ff::ConvOptions options{.strides = {between(0, 3) == 0 ? 2 : 1, 1}, .dilations = {between(1, 2), 1}};
    options.padding = between(0, 2) == 0 ? ff::Padding::Valid : ff::Padding::Same;
    const std::int64_t kind = between(0, 4);
    Layer sums = kind < 2
                     ? Layer(ff::depthwise_conv2d(images, input({size, between(1, 3), channels, 1}), options))
                 : kind < 4 ? Layer(ff::conv2d(images, input({1, 1, channels, between(20, 40)})))
                            : Layer(ff::conv2d(images, input({size, 1, channels, between(20, 40)}), options));
    if (between(0, 3) == 0) return sums;
    const Layer clipped = relu6(support::erased(sums + input({sums.shape()[3]})));
    return floor(clipped);
  }

  std::mt19937 random{1};
  ff::Feeds feeds;
};

bool have_same_bits(const ff::Array<float>& a, const ff::Array<float>& b) {
  return a.shape() == b.shape() &&
         std::memcmp(a.data(), b.data(), sizeof(float) * static_cast<std::size_t>(a.size())) == 0;
}

}  // namespace

TEST_CASE("any elementwise work on a contraction gives what its ops give alone, on any number of threads") {
  for (unsigned seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    Network net;
    net.random.seed(seed);
    std::vector<Layer> values{net.contraction()};
    for (std::int64_t left = net.between(1, 8); left > 0; --left) values.push_back(net.step_after(values));
    std::vector<Layer> ends{values.back()};
    if (seed % 3 == 0) ends.push_back(values[net.random() % values.size()]);
    const Results wanted = net.run(ends, {.optimize = false});
    CHECK(net.run(ends) == wanted);
    CHECK(net.run(ends, {.threads = 3}) == wanted);
  }
}

TEST_CASE_FIXTURE(Network, "an activation that reads its operand twice stores nothing but its result") {
  const Layer x = input({50, 20}), w = input({20, 30}), bias = input({30});
  const Layer sum = matmul(x, w) + bias;
  const Layer y = sum * support::erased(relu6(support::erased(sum + 3)));
  ff::Session session;
  const auto call = session.make_callable(y, std::tuple{x, w, bias});
  call(numbers({50, 20}), numbers({20, 30}), numbers({30}));
  CHECK(occurrences(call.explain(), "temporaries: 0") == 1);
}

TEST_CASE_FIXTURE(Network, "a convolution takes over a pad of zeros around its pixels, and no other") {
  const Layer x = input({2, 7, 6, 3});
  ff::Array<float> weights = numbers({3, 3, 3, 2});
  weights(0, 0, 0, 0) = std::numeric_limits<float>::infinity();
  const Layer filter = fed(weights);
  const ff::Paddings around{{0, 0}, {1, 2}, {3, 0}, {0, 0}}, more_images{{1, 0}, {1, 1}, {1, 1}, {0, 0}};
  const std::pair<Layer, int> cases[] = {
      {ff::conv2d(ff::pad(x, around), filter, {.strides = {2}}), 0},
      {ff::depthwise_conv2d(ff::pad(x, around), filter), 0},
      {ff::conv2d(ff::pad(x, around), filter, {.padding = ff::Padding::Same}), 1},
      {ff::conv2d(ff::pad(x, around, 1), filter), 1},
      {ff::conv2d(ff::pad(x, more_images), filter), 1}};
  for (const auto& [y, pads] : cases) {
    CHECK(occurrences(explain({y}), "(Pad") == pads);
    CHECK(support::difference(run({y})[0], run({y}, {.optimize = false})[0]) == "");
  }
}

TEST_CASE("convolutions that run in bands give what they give whole, on any number of threads") {
  for (unsigned seed = 0; seed < 16; ++seed) {
    CAPTURE(seed);
    Network net;
    net.random.seed(seed);
    const std::int64_t height = net.between(40, 150), width = net.between(20, 90);
    std::vector<Layer> values{net.input({12'000 / height / width + 1, height, width, net.between(20, 30)})};
    for (std::int64_t left = net.between(2, 4); left > 0; --left)
      values.push_back(net.layer_after(values.back()));
    std::vector<Layer> ends{values.back()};
    if (seed % 4 == 0) ends.push_back(values[1 + net.random() % (values.size() - 2)]);
    const Results wanted = net.run(ends, {.optimize = false});
    CHECK(net.run(ends) == wanted);
    CHECK(net.run(ends, {.threads = 3}) == wanted);
  }
}

TEST_CASE_FIXTURE(Network, "a value between convolutions is stored whole only if something else needs it") {
  const Layer x = input({1, 128, 128, 4});
  const Layer wide = relu(ff::conv2d(x, ff::constant(numbers({1, 1, 4, 48}))));
  const Layer y =
      ff::depthwise_conv2d(wide, ff::constant(numbers({3, 3, 48, 1})), {.padding = ff::Padding::Same});
  ff::Session session;
  const auto temporary_bytes = [&](const Layer& end) {
    const auto call = session.make_callable(end, std::tuple{x});
    call(numbers(x.shape()));
    const std::string text = call.explain();
    return std::stoll(text.substr(text.rfind(", in ") + 5));
  };
  constexpr std::int64_t whole = 128 * 128 * 48 * sizeof(float);
  CHECK(temporary_bytes(y) < whole / 4);
  CHECK(temporary_bytes(y + wide) >= whole);
}

TEST_CASE_FIXTURE(
    Network,
    "an imported activation is one kernel whatever its scalars, unless a costly part is fetched too") {
  const Layer x = ff::placeholder<float>({.name = "x"});
  const Layer gate = sigmoid(support::erased(1.5F * x), {.name = "gate"});
  (void)identity(support::erased(x * gate), {.name = "swish"});
  (void)identity(support::erased(x * support::erased(support::erased(relu6(support::erased(x + 2))) / 5)),
                 {.name = "hard"});
  const Layer below = ff::constant(numbers({37})) * support::erased(relu(support::erased(-x)));
  (void)identity(support::erased(support::erased(relu(x)) + below), {.name = "sloped"});
  const ff::Graph copy;
  ff::import_graph_def(copy, ff::as_graph_def(graph), support::all_ops());
  const ff::Array<float> values = numbers({5, 37});
  const auto loops_for = [&](const std::vector<std::string>& names) {
    const ff::Feeds given{{"x:0", values}};
    ff::Session session(copy), as_written(copy, {.optimize = false});
    for (const std::string& name : names)
      CHECK(support::difference(session.run(name, given), as_written.run(name, given)) == "");
    return occurrences(session.make_callable(names, std::vector<std::string>{"x:0"}).explain(),
                       "one compiled loop");
  };
  CHECK(loops_for({"swish:0"}) == 1);
  CHECK(loops_for({"hard:0"}) == 1);
  CHECK(loops_for({"sloped:0"}) == 1);
  CHECK(loops_for({"swish:0", "gate:0"}) == 0);
}

TEST_CASE(
    "an imported convolution between the grids of a dilation runs without them, if nothing else needs them") {
  for (unsigned seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    Network net;
    net.random.seed(seed);
    const bool is_sequence = seed % 2 == 0, is_strided = seed % 10 == 3, crops_more = seed % 10 == 4;
    const std::int64_t channels = net.between(1, 7), size = net.between(1, 3);
    ff::Dims image{net.between(1, 2)}, block;
    ff::Paddings paddings, crops;
    for (int axis = 0; axis < (is_sequence ? 1 : 2); ++axis) {
      block.push_back(net.between(2, 4));
      paddings.before.push_back(net.between(0, 2));
      paddings.after.push_back(net.between(0, 3));
      crops.before.push_back(crops_more ? paddings.before[axis] + 1 : net.between(0, paddings.before[axis]));
      crops.after.push_back(net.between(0, paddings.after[axis]));
      image.push_back(block[axis] * net.between(7, 9) - paddings.before[axis] - paddings.after[axis]);
    }
    image.push_back(channels);
    const Layer x = ff::constant(net.numbers(image)) * ff::placeholder<float, ff::Shape<>>({.name = "scale"});
    const Layer filter = ff::constant(net.numbers({is_sequence ? 1 : size, size, channels, 2}));
    Layer y = ff::space_to_batch_nd(x, block, paddings, {.name = "grids"});
    if (is_sequence) {
      y = ff::squeeze(ff::conv2d(ff::expand_dims(y, ff::axes<-3>), filter), ff::axes<-3>);
    } else {
      y = ff::depthwise_conv2d(y, filter, {.strides = {is_strided ? 2 : 1}});
    }
    (void)relu(ff::batch_to_space_nd(y, block, crops), {.name = "y"});

    const ff::Graph copy;
    ff::import_graph_def(copy, ff::as_graph_def(net.graph), support::all_ops());
    const ff::Feeds given{{"scale:0", 2.F}};
    const std::vector<std::string> fed{"scale:0"};
    ff::Session session(copy), as_written(copy, {.optimize = false});
    CHECK(support::difference(session.run("y:0", given), as_written.run("y:0", given)) == "");
    const auto copies = [&](const std::vector<std::string>& names) {
      return occurrences(session.make_callable(names, fed).explain(), "(BatchToSpaceND)");
    };
    CHECK(copies({"y:0"}) == (is_strided || crops_more ? 1 : 0));
    CHECK(copies({"y:0", "grids:0"}) == 1);
  }
}

TEST_CASE("groups of one channel give what a depthwise filter of the same weights does") {
  for (unsigned seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    Network net;
    net.random.seed(seed);
    const std::int64_t channels = net.between(10, 40), multiplier = seed % 2 == 0 ? 1 : net.between(2, 9),
                       size = net.between(1, 7), side = seed < 2 ? 120 : net.between(1, 20);
    const Layer x = ff::conv2d(net.input({1, side, side, 2}), ff::constant(net.numbers({1, 1, 2, channels})));
    const Layer filter = net.input({size, size, channels, multiplier});
    const Layer grouped = ff::reshape(filter, ff::Dims{size, size, 1, channels * multiplier});
    const ff::ConvOptions options{.strides = {net.between(1, 2)}, .padding = ff::Padding::Same};
    CHECK(net.run({ff::conv2d(x, grouped, options)}) == net.run({ff::depthwise_conv2d(x, filter, options)}));
  }
}

TEST_CASE("Winograd's method is close to the sums as they are defined, and exact where they are not finite") {
  for (unsigned seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    Network net;
    net.random.seed(seed);
    const std::int64_t channels = net.between(16, 80), outputs = net.between(32, 96);
    const ff::Dims filter{2 * net.between(0, 2) + 1, seed % 5 == 0 ? 5 : 3, channels, outputs};
    ff::Array<float> images =
        net.numbers({net.between(1, 2), net.between(17, 30), net.between(30, 45), channels});
    if (seed % 2 == 0) images(0, 5, 6, 1) = images(0, 0, 11, 2) = std::numeric_limits<float>::infinity();
    if (seed % 4 == 0) images(0, 9, 0, 3) = std::numeric_limits<float>::quiet_NaN();
    const ff::ConvOptions options{.padding = seed % 3 == 0 ? ff::Padding::Valid : ff::Padding::Same,
                                  .dilations = {1, seed % 3 == 1 ? net.between(2, 4) : 1}};
    Layer sums = ff::conv2d(net.fed(images), ff::constant(net.numbers(filter)), options);
    const Layer y = -support::erased(support::erased(sums * 0.125) +
                                     net.input(seed < 12 ? ff::Dims{outputs} : sums.shape()));
    const ff::Array<float> got = net.run({y})[0], wanted = net.run({y}, {.optimize = false})[0];
    CHECK(!have_same_bits(got, wanted));
    CHECK(support::difference(got, wanted) == "");
    CHECK(have_same_bits(net.run({y}, {.threads = 3})[0], got));
  }
}

TEST_CASE_FIXTURE(Network, "what follows from variables alone is computed again only after a write") {
  const Layer x = input({2, 3});
  const auto w = ff::variable(numbers({3, 4}));
  const auto variance = ff::variable({1.F, 4.F, 16.F, 64.F});
  const Layer scale = ff::rsqrt(variance, {.name = "scale"});
  const std::vector<Layer> ends{matmul(x, w * 2) * scale};
  const ff::Operation change = ff::group({variance.assign(variance * 4), w.assign_add(ff::ones_like(w))});
  ff::Session session, plain({.optimize = false});
  const auto call = session.make_callable(ends, std::tuple{x});
  for (ff::Session* each : {&session, &plain}) each->run(ff::global_variables_initializer());
  const ff::Array<float> value = numbers({2, 3});
  for (int round = 0; round < 6; ++round) {
    CHECK(call(value) == plain.run(ends, {{x, value}}));
    CHECK(session.run(std::vector{ends[0], scale}, {{x, value}}) ==
          plain.run(std::vector{ends[0], scale}, {{x, value}}));
    if (round % 3 == 0) continue;
    for (ff::Session* each : {&session, &plain}) each->run(change);
  }
  support::check_mentions(call.explain(), {"prepared scale: float32 (4"});
  CHECK(occurrences(call.explain(), "(Rsqrt)") == 0);
  CHECK(occurrences(session.make_callable(std::tuple{ends[0], change}, std::tuple{x}).explain(),
                    "prepared") == 0);
}

TEST_CASE_FIXTURE(Network, "a loop that writes its weights sees each new value") {
  const auto w = ff::variable({{1.F}});
  const auto [count, product] = ff::while_loop(
      [](auto i, auto) { return i < 3; },
      [&](auto i, auto y) {
        const auto next = ff::cond(i >= 0, [&] { return matmul(y, w * 2); }, [&] { return y; });
        const auto after = ff::control_dependencies({next});
        const auto done = ff::control_dependencies({w.assign_add(ff::ones_like(w))});
        return std::tuple{i + 1, ff::identity(next)};
      },
      std::tuple{ff::constant(0), ff::constant({{1.F}})});
  support::check_tensor(product, {1, 1}, {2 * 4 * 6}, {w.initializer()});
}
