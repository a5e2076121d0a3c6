// Attention, which an optimised plan runs a block of scores at a time. The unoptimised plan is the reference.
#include <fuseflow/catalog/linalg.hpp>
#include <fuseflow/io/graph_def.hpp>

#include <cstdint>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using support::erased;

namespace {

using Layer = ff::Tensor<float>;

struct Attention : support::NewGraph {
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random() % static_cast<unsigned>(high - low + 1));
  }

  Layer fed(ff::Array<float> value) {
    const Layer x = ff::placeholder<float>();
    x.set_shape(value.shape());
    names.push_back(x.name());
    values.emplace_back(std::move(value));
    return x;
  }

  Layer input(const ff::Dims& shape) {
    ff::Array<float> numbers(shape);
    for (float& number : numbers) number = static_cast<float>(between(-8, 8)) / 8;
    return fed(std::move(numbers));
  }

  /// Minus infinity for some scores of each row but the first.
  Layer mask(const ff::Dims& shape) {
    ff::Array<float> numbers(shape);
    for (std::int64_t i = 0; i < numbers.size(); ++i) {
      const bool hides = i % shape[shape.rank() - 1] > 0 && between(0, 3) == 0;
      numbers.data()[i] = hides ? -std::numeric_limits<float>::infinity() : 0;
    }
    return fed(std::move(numbers));
  }

  struct Run {
    std::vector<ff::AnyArray> results;
    std::int64_t temporary_bytes;
  };

  /// As an imported graph.
  Run run(const std::vector<Layer>& ends, const ff::SessionOptions& options = {}) const {
    const ff::Graph copy;
    ff::import_graph_def(copy, ff::as_graph_def(graph), support::all_ops());
    std::vector<std::string> fetches;
    fetches.reserve(ends.size());
    for (const Layer& end : ends) fetches.push_back(end.name());
    ff::Session session(copy, options);
    const auto call = session.make_callable(fetches, names);
    std::vector<ff::AnyArray> results = call(values);
    const std::string text = call.explain();
    return {std::move(results), std::stoll(text.substr(text.rfind(", in ") + 5))};
  }

  /// Checks the results, and returns the bytes of the optimised plan's temporaries.
  std::int64_t check(const std::vector<Layer>& ends) const {
    const Run got = run(ends), wanted = run(ends, {.optimize = false}), shared = run(ends, {.threads = 3});
    for (std::size_t i = 0; i < ends.size(); ++i) {
      CHECK(support::difference(got.results[i], wanted.results[i]) == "");
      CHECK(ff::Array<float>(got.results[i].as<float>()) == ff::Array<float>(shared.results[i].as<float>()));
    }
    return got.temporary_bytes;
  }

  std::mt19937 random{1};
  std::vector<std::string> names;
  std::vector<ff::AnyArray> values;
};

constexpr std::int64_t score_bytes(std::int64_t count) { return count * std::int64_t{sizeof(float)}; }

}  // namespace

TEST_CASE("attention by matmul or by einsum stores only a block of its scores, for any shapes") {
  for (unsigned seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    Attention net;
    net.random.seed(seed);
    const std::int64_t queries = seed % 3 == 0 ? net.between(20, 90) : net.between(400, 700);
    const std::int64_t keys = net.between(100, 200), heads = net.between(1, 3), depth = net.between(1, 4);
    const std::int64_t batch = (1 << 19) / (heads * queries * keys) + 1;
    const ff::Dims masks[] = {{batch, 1, 1, keys}, {queries, keys}, {heads, 1, keys}};
    const auto shares_of = [&](const Layer& scores) {
      return Layer(softmax(erased(erased(scores * 0.5) + net.mask(masks[seed / 4]))));
    };
    const std::int64_t key_heads = seed % 4 == 0 ? 1 : heads;
    const auto by_matmul = [&] {
      const Layer q = transpose(net.input({batch, queries, heads, depth}), {0, 2, 1, 3});
      const Layer shares = shares_of(matmul(q, net.input({batch, key_heads, keys, depth}), ff::transpose_b));
      return Layer(matmul(shares, Layer(matmul(net.input({batch, key_heads, keys, 2}), net.input({2, 3})))));
    };
    const auto by_einsum = [&] {
      const Layer x = net.input({batch, keys, heads, depth});
      const Layer shares =
          shares_of(ff::einsum("aecd,abcd->acbe", x, net.input({batch, queries, heads, depth})));
      return Layer(ff::einsum("acbe,aecd->abcd", shares, x));
    };
    CHECK(net.check({seed % 2 == 0 ? by_matmul() : by_einsum()}) < score_bytes(1 << 19) / 2);
  }
}

TEST_CASE_FIXTURE(Attention, "scores are stored whole where a block of their rows would not do") {
  const Layer x = input({2, 520, 2});
  const Layer scores = matmul(x, x, ff::transpose_b), shares = softmax(scores);
  constexpr std::int64_t whole = score_bytes(std::int64_t{2} * 520 * 520);
  CHECK(check({matmul(shares, x)}) < whole / 2);
  CHECK(check({matmul(shares, x), reduce_max(scores, ff::axes<0>)}) >= whole);
  CHECK(check({matmul(erased(softmax(scores, ff::axes<1>)), x)}) >= whole);
  CHECK(check({matmul(shares, x, ff::transpose_a)}) >= whole);
  CHECK(check({ff::einsum("abc,acd->bd", shares, x)}) >= whole);
}

TEST_CASE_FIXTURE(Attention, "the values may have a batch that the scores lack") {
  const Layer x = input({1, 800, 2});
  const Layer shares = softmax(erased(matmul(x, x, ff::transpose_b)));
  CHECK(check({matmul(shares, input({3, 800, 2}))}) < score_bytes(std::int64_t{800} * 800));
}
