#include <unsupported/Eigen/CXX11/Tensor>

int main(int argc, char**) {
  Eigen::Tensor<float, 1> a(argc), b(argc);
  a.setConstant(5);
  b.setConstant(3);
  const Eigen::Tensor<float, 1> y = a * b + (a + b);
  return y(0) == 23 ? 0 : 1;
}
