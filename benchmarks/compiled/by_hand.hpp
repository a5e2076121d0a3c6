// Small networks in Eigen's fixed-size matrices. Each reads its weights in the order in which Keras has them.
#pragma once

#include <Eigen/Core>

#include <istream>

namespace by_hand {

template <int Size>
using Vector = Eigen::Matrix<float, Size, 1>;

inline void read(std::istream& file, auto&... matrices) {
  (file.read(reinterpret_cast<char*>(matrices.data()), sizeof(float) * matrices.size()), ...);
}

template <int Inputs, int Outputs>
struct Layer {
  explicit Layer(std::istream& file) { read(file, weights, bias); }

  Vector<Outputs> operator()(const auto& x) const {
    Vector<Outputs> y = bias;
    y.noalias() += weights * x;
    return y;
  }

  Eigen::Matrix<float, Outputs, Inputs> weights;
  Vector<Outputs> bias;
};

template <int A, int B, int C, int D>
struct Dense {
  explicit Dense(std::istream& file) : first(file), second(file), third(file) {}

  void operator()(float* y, const float* x) const {
    const Vector<B> one = first(Eigen::Map<const Vector<A>>(x)).cwiseMax(0);
    const Vector<C> two = second(one).cwiseMax(0);
    Eigen::Map<Vector<D>>{y} = third(two);
  }

  Layer<A, B> first;
  Layer<B, C> second;
  Layer<C, D> third;
};

/// With one step it keeps its state from call to call.
template <int Inputs, int Units, int Steps>
struct Lstm {
  explicit Lstm(std::istream& file) { read(file, from_input, from_state, bias, to_output, output_bias); }

  void operator()(float* y, const float* x) {
    if (Steps > 1) state = memory = Vector<Units>::Zero();
    for (int step = 0; step < Steps; ++step, x += Inputs) {
      Vector<4 * Units> gates = bias;
      gates.noalias() += from_input * Eigen::Map<const Vector<Inputs>>(x);
      gates.noalias() += from_state * state;
      const auto gate = [&](int number) { return gates.template segment<Units>(number * Units).array(); };
      memory = gate(1).logistic() * memory.array() + gate(0).logistic() * gate(2).tanh();
      state = gate(3).logistic() * memory.array().tanh();
    }
    *y = to_output.dot(state) + output_bias[0];
  }

  Eigen::Matrix<float, 4 * Units, Inputs> from_input;
  Eigen::Matrix<float, 4 * Units, Units> from_state;
  Vector<4 * Units> bias;
  Vector<Units> to_output;
  Vector<1> output_bias;
  Vector<Units> state = Vector<Units>::Zero();
  Vector<Units> memory = Vector<Units>::Zero();
};

}  // namespace by_hand
