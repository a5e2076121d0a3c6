// Kernels of linear algebra and of small networks.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <tuple>

#include "fuseflow/catalog/shape.hpp"
#include "loops/race.hpp"

namespace bench {
namespace {

// The peer is Eigen, as nobody would write this product as a loop.
void covariance(Race& race) {
  static constexpr int samples = 600, variables = 200;
  const auto loop = [](auto out, auto x) {
    using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    static Matrix centred(samples, variables);
    const auto data = Matrix::Map(x.data, samples, variables);
    Eigen::RowVectorXf mean = Eigen::RowVectorXf::Zero(variables);
    for (int i = 0; i < samples; ++i) mean += data.row(i) / samples;
    centred = data.rowwise() - mean;
    Matrix::Map(out.data, variables, variables).noalias() =
        centred.transpose() * centred * (1.f / (samples - 1));
  };
  constexpr auto fused = ff::fuse([](auto x) {
    auto centred = x - reduce_mean(x, ff::axes<0>);
    return matmul(centred, centred, ff::transpose_a) / ff::cast<float>(ff::extent(x, ff::axes<0>) - 1);
  });
  race.run(1e-5, loop, fused, race.random<float, dyn, dyn>(variables, variables),
           race.random<float, dyn, dyn>(samples, variables));
}

// A rank-two update in place, and two products with the result.
void gemver(Race& race) {
  constexpr int size = 1000;
  const auto loop = [](auto a, auto x, auto w, auto /*a*/, auto u, auto v, auto y) {
    std::fill_n(x.data, size, 0.f);
    for (Index i = 0; i < size; ++i) {
      for (Index j = 0; j < size; ++j) x(j) += y(i) * (a(i, j) += u(0, i) * v(0, j) + u(1, i) * v(1, j));
    }
    for (Index i = 0; i < size; ++i) w(i) = dot(&a(i, 0), x.data, size);
  };
  constexpr auto fused = ff::fuse([](auto a, auto u, auto v, auto y) {
    auto updated = a + (u(0, ff::all, ff::newaxis) * v(0) + u(1, ff::all, ff::newaxis) * v(1));
    auto x = matmul(y, updated);
    return std::tuple{updated, x, matmul(updated, x)};
  });
  const auto a = race.random<float, dyn, dyn>(size, size);
  const auto line = [&] { return race.random<float, dyn>(size); };
  race.run(1e-4, loop, fused, std::tuple{a, line(), line()}, a, race.random<float, dyn, dyn>(2, size),
           race.random<float, dyn, dyn>(2, size), line());
}

// Blocks of 32 weights are bytes that share a scale.
void gemv_q8(Race& race) {
  constexpr int size = 2048, block = 32;
  const auto loop = [](auto y, auto weights, auto scales, auto x) {
    for (Index i = 0; i < size; ++i) {
      float partial[block] = {};
      for (Index b = 0; b < size / block; ++b) {
        for (int j = 0; j < block; ++j) partial[j] += scales(i, b) * (float(weights(i, b, j)) * x(b, j));
      }
      y(i) = 0;
      for (const float each : partial) y(i) += each;
    }
  };
  constexpr auto fused = ff::fuse([](auto weights, auto scales, auto x) {
    return reduce_sum(reduce_sum(ff::cast<float>(weights) * x, ff::axes<2>) * scales, ff::axes<1>);
  });
  race.run(1e-5, loop, fused, race.random<float, dyn>(size),
           race.random<std::int8_t, dyn, dyn, block>({-127, 127}, size, size / block),
           race.random<float, dyn, dyn>(size, size / block), race.random<float, dyn, block>(size / block));
}

void gemv_bf16(Race& race) {
  constexpr int size = 2048;
  const auto loop = [](auto y, auto weights, auto x) {
    for (Index i = 0; i < size; ++i) y(i) = dot(&weights(i, 0), x.data, size);
  };
  constexpr auto fused = ff::fuse([](auto weights, auto x) { return matmul(ff::cast<float>(weights), x); });
  race.run(1e-5, loop, fused, race.random<float, dyn>(size), race.random<ff::BFloat16, dyn, dyn>(size, size),
           race.random<float, dyn>(size));
}

void mat4_batch(Race& race) {
  const auto loop = [](auto c, auto a, auto b) {
    for (Index n = 0; n < c.extent(0); ++n) {
      for (int i = 0; i < 4; ++i) {
        for (int j = 0; j < 4; ++j)
          c(n, i, j) = a(n, i, 0) * b(n, 0, j) + a(n, i, 1) * b(n, 1, j) + a(n, i, 2) * b(n, 2, j) +
                       a(n, i, 3) * b(n, 3, j);
      }
    }
  };
  const auto matrices = [&] { return race.random<float, dyn, 4, 4>(4096); };
  race.run(1e-6, loop, ff::fuse([](auto a, auto b) { return matmul(a, b); }), matrices(), matrices(),
           matrices());
}

// One sample through an LSTM cell. The peer is Eigen's fixed-size code, which audio plug-ins use.
template <int Hidden>
void lstm(Race& race) {
  const auto loop = [](auto h, auto c, auto /*h*/, auto /*c*/, float x, auto recurrent, auto input,
                       auto bias) {
    using Gates = Eigen::Array<float, 4 * Hidden, 1>;
    using State = Eigen::Array<float, Hidden, 1>;
    Gates gates = Gates::Map(bias.data) + x * Gates::Map(input.data);
    for (int i = 0; i < Hidden; ++i) gates += h(0, i) * Gates::Map(&recurrent(i, 0));
    const auto gate = [&](int number) { return gates.template segment<Hidden>(number * Hidden); };
    State::Map(c.data) = gate(1).logistic() * State::Map(c.data) + gate(0).logistic() * gate(2).tanh();
    State::Map(h.data) = gate(3).logistic() * State::Map(c.data).tanh();
  };
  constexpr auto fused = ff::fuse([](auto h, auto c, auto x, auto recurrent, auto input, auto bias) {
    auto [enter, keep, candidate, leave] = ff::split<4>(matmul(h, recurrent) + x * input + bias, 1);
    auto next = sigmoid(keep) * c + sigmoid(enter) * tanh(candidate);
    return std::tuple{sigmoid(leave) * tanh(next), next};
  });
  const std::tuple state{race.random<float, 1, Hidden>(), race.random<float, 1, Hidden>()};
  race.run(1e-4, loop, fused, state, std::get<0>(state), std::get<1>(state), 0.5f,
           race.random<float, Hidden, 4 * Hidden>({-0.3, 0.3}), race.random<float, 4 * Hidden>(),
           race.random<float, 4 * Hidden>());
}

// One token through a transformer layer's attention over cached keys, and its gated feed-forward block.
void llama_decode(Race& race) {
  static constexpr int heads = 8, depth = 64, size = heads * depth, hidden = 1536, past = 512;
  const auto loop = [](auto out, auto query, auto keys, auto values, auto project, auto gate, auto up,
                       auto down) {
    float mixed[size] = {}, y[size], normal[size], gated[hidden], weights[past];
    for (int head = 0; head < heads; ++head) {
      for (int t = 0; t < past; ++t) weights[t] = dot(&keys(head, t, 0), &query(head, 0), depth) / 8;
      float top = weights[0], sum = 0;
      for (const float weight : weights) top = std::max(top, weight);
      for (float& weight : weights) sum += weight = std::exp(weight - top);
      for (int t = 0; t < past; ++t) {
        for (int i = 0; i < depth; ++i) mixed[head * depth + i] += weights[t] / sum * values(head, t, i);
      }
    }
    for (int i = 0; i < size; ++i) y[i] = dot(&project(i, 0), mixed, size);
    const float scale = 1 / std::sqrt(dot(y, y, size) / size + 1e-5f);
    for (int i = 0; i < size; ++i) normal[i] = y[i] * scale;
    for (int i = 0; i < hidden; ++i) {
      const float opening = dot(&gate(i, 0), normal, size);
      gated[i] = opening / (1 + std::exp(-opening)) * dot(&up(i, 0), normal, size);
    }
    for (int i = 0; i < size; ++i) out(i) = y[i] + dot(&down(i, 0), gated, hidden);
  };
  constexpr auto fused =
      ff::fuse([](auto query, auto keys, auto values, auto project, auto gate, auto up, auto down) {
        auto weights = softmax(reduce_sum(keys * query(ff::all, ff::newaxis), ff::axes<2>) / 8);
        auto mixed = reduce_sum(weights(ff::ellipsis, ff::newaxis) * values, ff::axes<1>);
        auto y = matmul(project, ff::reshape<ff::Shape<size>>(mixed));
        auto normal = y * rsqrt(reduce_mean(y * y) + 1e-5f);
        return y + matmul(down, silu(matmul(gate, normal)) * matmul(up, normal));
      });
  const auto matrix = [&](int rows, int columns) {
    return race.random<float, dyn, dyn>({-0.06, 0.06}, rows, columns);
  };
  const auto cache = [&] { return race.random<float, dyn, dyn, dyn>(heads, past, depth); };
  race.run(1e-4, loop, fused, race.random<float, dyn>(size), matrix(heads, depth), cache(), cache(),
           matrix(size, size), matrix(hidden, size), matrix(hidden, size), matrix(size, hidden));
}

const Entries entries{
    {"covariance", covariance}, {"gemver", gemver},   {"gemv_q8", gemv_q8}, {"gemv_bf16", gemv_bf16},
    {"mat4_batch", mat4_batch}, {"lstm16", lstm<16>}, {"lstm32", lstm<32>}, {"llama_decode", llama_decode}};

}  // namespace
}  // namespace bench
