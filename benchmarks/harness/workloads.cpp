#include "harness/workloads.hpp"

#include <cstdint>
#include <utility>

namespace bench {
namespace {

constexpr std::int64_t kibi = 1024;
constexpr std::int64_t mebi = kibi * kibi;

Input uniform(Extents extents, double low = -1, double high = 1) { return {std::move(extents), low, high}; }

// A workload whose one result has the shape of its first input.
Workload like_input(std::string name, std::string formula, std::vector<Input> inputs) {
  Extents extents = inputs.front().extents;
  return {std::move(name), std::move(formula), std::move(inputs), {std::move(extents)}};
}

Workload extra(Workload workload, Dtype dtype = Dtype::Float32) {
  workload.extra = true;
  workload.dtype = dtype;
  return workload;
}

std::vector<Workload> make_workloads() {
  const Input square = uniform({2048, 2048});
  const Input price = uniform({64 * kibi}, 50, 150);
  const Input one_hot_labels{.extents = {128, 10}, .one_hot = true};
  const auto weights = [](Extents extents) { return uniform(std::move(extents), -0.05, 0.05); };

  // clang-format off
  return {
      like_input("diamond_1k", "diamond", {uniform({kibi}), uniform({kibi})}),
      like_input("diamond_64k", "diamond", {uniform({64 * kibi}), uniform({64 * kibi})}),
      like_input("diamond_16m", "diamond", {uniform({16 * mebi}), uniform({16 * mebi})}),
      like_input("gelu", "gelu", {uniform({64 * kibi}, -3, 3)}),
      {.name = "adam", .formula = "adam",
       .inputs = {uniform({mebi}), uniform({mebi}), uniform({mebi}, 0.1, 1), uniform({mebi})}, .state = 3},
      {"black_scholes", "black_scholes", {price, price, uniform({64 * kibi}, 0.25, 2)},
       {price.extents, price.extents}},
      like_input("bias_relu", "bias_relu", {uniform({4096, 1024}), uniform({1024})}),
      like_input("narrow_broadcast", "scale_shift", {uniform({256 * kibi, 3}), uniform({3}), uniform({3})}),
      like_input("row_scale", "row_scale", {uniform({4096, 1024}), uniform({4096, 1})}),
      {"squared_distance", "squared_distance", {uniform({64 * kibi}), uniform({64 * kibi})}, {Extents{}}},
      like_input("softmax_wide", "softmax", {uniform({4096, 1024}, -3, 3)}),
      like_input("softmax_narrow", "softmax", {uniform({64 * kibi, 10}, -3, 3)}),
      like_input("layer_norm", "layer_norm", {uniform({4096, 768}), uniform({768}), uniform({768})}),
      {"column_variance", "column_variance", {uniform({64 * kibi, 64})}, {Extents{64}}},
      {"pairwise_distance", "pairwise_distance", {uniform({1024, 1, 16}), uniform({1, 1024, 16})},
       {Extents{1024, 1024}}},
      like_input("transpose_add", "transpose_add", {square, square}),
      {"stencil", "stencil", {square}, {Extents{2046, 2046}}},
      {"dense", "dense", {uniform({256, 784}), uniform({784, 512}), uniform({512})}, {Extents{256, 512}}},
      {"tiny_mlp", "tiny_mlp",
       {uniform({1, 16}), uniform({16, 32}), uniform({32}), uniform({32, 32}), uniform({32}),
        uniform({32, 4}), uniform({4})},
       {Extents{1, 4}}},
      {.name = "mlp_train_step", .formula = "mlp_train_step",
       .inputs = {weights({784, 256}), weights({256}), weights({256, 10}), weights({10}),
                  uniform({128, 784}), one_hot_labels},
       .state = 4},
      like_input("conv", "conv", {uniform({8, 56, 56, 64}), uniform({3, 3, 64, 64}), uniform({64})}),
      like_input("scalar_diamond", "scalar_diamond", {uniform({}), uniform({})}),

      extra(like_input("gelu_odd", "gelu", {uniform({50021}, -3, 3)})),
      extra(like_input("narrow_broadcast_odd", "scale_shift",
                       {uniform({100003, 7}), uniform({7}), uniform({7})})),
      extra(like_input("softmax_odd", "softmax", {uniform({20011, 37}, -3, 3)})),
      extra(like_input("softmax_small_batch", "softmax", {uniform({512, 1024}, -3, 3)})),
      extra({"pairwise_distance_odd", "pairwise_distance", {uniform({701, 1, 23}), uniform({1, 997, 23})},
             {Extents{701, 997}}}),
      extra(like_input("transpose_add_odd", "transpose_add", {uniform({1531, 1531}), uniform({1531, 1531})})),
      extra({"dense_odd", "dense", {uniform({131, 517}), uniform({517, 301}), uniform({301})},
             {Extents{131, 301}}}),
      extra({"conv_odd", "conv", {uniform({3, 29, 31, 21}), uniform({5, 5, 21, 43}), uniform({43})},
             {Extents{3, 29, 31, 43}}}),
      extra(like_input("conv_deep", "conv", {uniform({1, 14, 14, 256}), uniform({3, 3, 256, 256}), uniform({256})})),
      extra(like_input("softmax_f64", "softmax_f64", {uniform({2048, 1000}, -3, 3)}), Dtype::Float64),
      extra({"column_variance_f64", "column_variance_f64", {uniform({32 * kibi, 50})}, {Extents{50}}},
            Dtype::Float64),
      extra({"cosine_similarity", "cosine_similarity", {uniform({8192, 300}), uniform({8192, 300})},
             {Extents{8192}}}),
      extra(like_input("elu", "elu", {uniform({64 * kibi}, -3, 3)})),
  };
  // clang-format on
}

// In [0, 1).
double hash_to_unit(std::uint32_t index, std::uint32_t seed) {
  std::uint32_t hash = index * 2654435761U + seed * 40503U;
  hash = (hash ^ hash >> 15) * 2246822519U;
  hash ^= hash >> 13;
  return (hash >> 8) * 0x1p-24;
}

void write_list(std::ostream& json, const auto& items, auto write_item) {
  json << '[';
  for (const auto& item : items) {
    if (&item != items.data()) json << ", ";
    write_item(item);
  }
  json << ']';
}

}  // namespace

const std::vector<Workload>& workloads() {
  static const std::vector<Workload> all = make_workloads();
  return all;
}

Buffer make_input(const Workload& workload, std::size_t index) {
  const Input& input = workload.inputs[index];
  Buffer buffer(workload.dtype, input.extents);
  if (input.one_hot) {
    const std::size_t columns = input.extents.back();
    buffer.fill([&](std::size_t i) { return i / columns % columns == i % columns; });
  } else {
    buffer.fill(
        [&](std::size_t i) { return input.low + (input.high - input.low) * hash_to_unit(i, index + 1); });
  }
  return buffer;
}

void describe_workloads(std::ostream& json, const std::vector<Workload>& all) {
  json << std::boolalpha;
  write_list(json, all, [&](const Workload& workload) {
    json << R"({"name": ")" << workload.name << R"(", "formula": ")" << workload.formula << R"(", "state": )"
         << workload.state << R"(, "extra": )" << workload.extra << R"(, "inputs": )";
    write_list(json, workload.inputs, [&](const Input& input) {
      json << R"({"low": )" << input.low << R"(, "high": )" << input.high << R"(, "one_hot": )"
           << input.one_hot << R"(, "extents": )";
      write_list(json, input.extents, [&](std::int64_t extent) { json << extent; });
      json << '}';
    });
    json << '}';
  });
  json << '\n';
}

}  // namespace bench
