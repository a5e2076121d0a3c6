#include "variants/eigen.hpp"

namespace bench::eigen {
namespace {

using Eigen::Dynamic;

template <int Rows, int Columns>
using Matrix = Eigen::Matrix<float, Rows, Columns, Eigen::RowMajor>;

template <int Rows = Dynamic, int Columns = Dynamic>
auto map_matrix(Buffer& buffer) {
  const Index columns = buffer.extents().back();
  return Eigen::Map<Matrix<Rows, Columns>, Eigen::Aligned64>(buffer.data<float>(), buffer.size() / columns,
                                                             columns);
}

// Runs on each block of a contraction while that is still in cache. Eigen computes a row-major product as
// its column-major transpose, so a block's columns are our rows.
struct BiasRelu {
  const float* bias;

  void operator()(const auto& block, const Eigen::TensorContractionParams&, Index first, Index, Index length,
                  Index rows) const {
    const Eigen::Map<const Eigen::ArrayXf> offsets(bias + first, length);
    for (Index row = 0; row < rows; ++row) {
      Eigen::Map<Eigen::ArrayXf> values(&block(0, row), length);
      values = (values + offsets).max(0.f);
    }
  }
};

void dense(const Trial& trial) {
  auto x = map<2>(trial.inputs[0]), w = map<2>(trial.inputs[1]), y = map<2>(trial.outputs[0]);
  const BiasRelu bias_relu{trial.inputs[2].data<float>()};
  const Eigen::array<Eigen::IndexPair<Index>, 1> inner_axes{Eigen::IndexPair<Index>(1, 0)};
  trial.run([&] { y = x.contract(w, inner_axes, bias_relu); });
}

// A row-major image's patches have Eigen's "columns" as their outer axis.
void conv(const Trial& trial) {
  auto x = map<4>(trial.inputs[0]), w = map<4>(trial.inputs[1]), y = map<4>(trial.outputs[0]);
  const BiasRelu bias_relu{trial.inputs[2].data<float>()};
  const Eigen::array<Eigen::IndexPair<Index>, 1> inner_axes{Eigen::IndexPair<Index>(1, 0)};
  const Index outputs = w.dimension(3), depth = w.size() / outputs, pixels = y.size() / outputs;
  using Size = Eigen::DSizes<Index, 2>;
  trial.run([&] {
    y.reshape(Size(pixels, outputs)) = x.extract_image_patches(w.dimension(1), w.dimension(0))
                                           .reshape(Size(pixels, depth))
                                           .contract(w.reshape(Size(depth, outputs)), inner_axes, bias_relu);
  });
}

void tiny_mlp(const Trial& trial) {
  auto x = map_matrix<1, 16>(trial.inputs[0]);
  auto w1 = map_matrix<16, 32>(trial.inputs[1]);
  auto w2 = map_matrix<32, 32>(trial.inputs[3]);
  auto w3 = map_matrix<32, 4>(trial.inputs[5]);
  auto b1 = map_matrix<1, 32>(trial.inputs[2]), b2 = map_matrix<1, 32>(trial.inputs[4]);
  auto b3 = map_matrix<1, 4>(trial.inputs[6]), y = map_matrix<1, 4>(trial.outputs[0]);
  trial.run([&] {
    const Matrix<1, 32> h1 = (x.lazyProduct(w1) + b1).array().tanh();
    const Matrix<1, 32> h2 = (h1.lazyProduct(w2) + b2).array().tanh();
    y = h2.lazyProduct(w3) + b3;
  });
}

// Matrix products, unlike contractions, can scale and accumulate straight into the weights.
void mlp_train_step(const Trial& trial) {
  auto w1 = map_matrix(trial.inputs[0]), w2 = map_matrix(trial.inputs[2]);
  auto b1 = map_matrix<1>(trial.inputs[1]), b2 = map_matrix<1>(trial.inputs[3]);
  auto x = map_matrix(trial.inputs[4]), labels = map_matrix(trial.inputs[5]);
  Matrix<Dynamic, Dynamic> h(x.rows(), w1.cols()), dh(x.rows(), w1.cols()), dz(x.rows(), w2.cols());
  Eigen::VectorXf per_row(x.rows());
  trial.run([&] {
    h.noalias() = x * w1;
    h = (h.rowwise() + b1).cwiseMax(0.f);
    dz.noalias() = h * w2;
    dz.rowwise() += b2;
    per_row = dz.rowwise().maxCoeff();
    dz.colwise() -= per_row;
    dz = dz.array().exp();
    per_row = dz.rowwise().sum().cwiseInverse();
    dz = (per_row.asDiagonal() * dz - labels) * (1.f / 128);
    dh.noalias() = dz * w2.transpose();
    dh = (h.array() > 0.f).select(dh, 0.f);
    w1.noalias() -= 0.01f * (x.transpose() * dh);
    b1 -= 0.01f * dh.colwise().sum();
    w2.noalias() -= 0.01f * (h.transpose() * dz);
    b2 -= 0.01f * dz.colwise().sum();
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
