// Eigen::GpuDevice has neither output kernels nor matrix classes, so these differ from the CPU's.
#include "variants/eigen.hpp"

namespace bench::eigen {
namespace {

using Axes = Eigen::array<Eigen::IndexPair<Index>, 1>;

Axes summing(Index first, Index second) { return {Eigen::IndexPair<Index>(first, second)}; }

void dense(const Trial& trial) {
  auto x = map<2>(trial.inputs[0]), w = map<2>(trial.inputs[1]), bias = map<2>(trial.inputs[2]),
       y = map<2>(trial.outputs[0]);
  trial.run([&] {
    into(y) = x.contract(w, summing(1, 0));
    into(y) = (y + bias.broadcast(by_one(y.dimension(0)))).cwiseMax(0.f);
  });
}

void conv(const Trial& trial) {
  auto x = map<4>(trial.inputs[0]);
  const Extents& sizes = trial.inputs[1].extents();
  const Index outputs = sizes[3], depth = trial.inputs[1].size() / outputs,
              pixels = trial.outputs[0].size() / outputs;
  Map<2> w(trial.inputs[1].data<float>(), depth, outputs), y(trial.outputs[0].data<float>(), pixels, outputs);
  auto bias = map<2>(trial.inputs[2]);
  trial.run([&] {
    into(y) = x.extract_image_patches(sizes[1], sizes[0])
                  .reshape(Eigen::DSizes<Index, 2>(pixels, depth))
                  .contract(w, summing(1, 0));
    into(y) = (y + bias.broadcast(by_one(pixels))).cwiseMax(0.f);
  });
}

void tiny_mlp(const Trial& trial) {
  const auto input = [&](int number) { return map<2>(trial.inputs[number]); };
  auto x = input(0), w1 = input(1), b1 = input(2), w2 = input(3), b2 = input(4), w3 = input(5), b3 = input(6),
       y = map<2>(trial.outputs[0]);
  auto h1 = temporary<2>(1, w1.dimension(1)), h2 = temporary<2>(1, w2.dimension(1));
  trial.run([&] {
    into(h1) = x.contract(w1, summing(1, 0));
    into(h1) = (h1 + b1).tanh();
    into(h2) = h1.contract(w2, summing(1, 0));
    into(h2) = (h2 + b2).tanh();
    into(y) = h2.contract(w3, summing(1, 0));
    into(y) = y + b3;
  });
}

void mlp_train_step(const Trial& trial) {
  auto w1 = map<2>(trial.inputs[0]), w2 = map<2>(trial.inputs[2]), x = map<2>(trial.inputs[4]),
       labels = map<2>(trial.inputs[5]);
  auto b1 = map<1>(trial.inputs[1]), b2 = map<1>(trial.inputs[3]);
  const Index rows = x.dimension(0), hidden = w1.dimension(1), classes = w2.dimension(1);
  auto h = temporary<2>(rows, hidden), dh = temporary<2>(rows, hidden), dz = temporary<2>(rows, classes);
  auto dw1 = temporary<2>(w1.dimension(0), hidden), dw2 = temporary<2>(hidden, classes);
  auto per_row = temporary<1>(rows), db1 = temporary<1>(hidden), db2 = temporary<1>(classes);
  trial.run([&] {
    into(h) = x.contract(w1, summing(1, 0));
    into(h) = (h + down_columns(b1, h)).cwiseMax(0.f);
    into(dz) = h.contract(w2, summing(1, 0));
    into(dz) += down_columns(b2, dz);
    into(per_row) = dz.maximum(axis<1>);
    into(dz) = (dz - along_rows(per_row, dz)).exp();
    into(per_row) = dz.sum(axis<1>);
    into(dz) = (dz / along_rows(per_row, dz) - labels) * (1.f / 128);
    into(dh) = dz.contract(w2, summing(1, 1));
    into(dh) = (h > 0.f).select(dh, dh.constant(0.f));
    into(dw1) = x.contract(dh, summing(0, 0));
    into(dw2) = h.contract(dz, summing(0, 0));
    into(db1) = dh.sum(axis<0>);
    into(db2) = dz.sum(axis<0>);
    into(w1) -= 0.01f * dw1;
    into(b1) -= 0.01f * db1;
    into(w2) -= 0.01f * dw2;
    into(b2) -= 0.01f * db2;
  });
}

const Registration registration{
    {"eigen", "dense", dense},
    {"eigen", "conv", conv},
    {"eigen", "tiny_mlp", tiny_mlp},
    {"eigen", "mlp_train_step", mlp_train_step},
};

}  // namespace
}  // namespace bench::eigen
