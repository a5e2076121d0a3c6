// Eigen comes after fuseflow, and is still the user's to set up.
#include <fuseflow/fuse.hpp>
#include <fuseflow/interop/eigen.hpp>

#if defined(EIGEN_USE_THREADS) || defined(EIGEN_NO_DEBUG) != defined(NDEBUG)
#error "fuseflow has changed a setting of Eigen's"
#endif

#include <Eigen/Dense>
#include <unsupported/Eigen/CXX11/Tensor>

int main() {
  Eigen::Tensor<float, 1> values(3);
  values.setValues({1, 2, 3});
  Eigen::Vector3f squares;
  if (!fuseflow::fuse([](auto x) { return x * x; }).into(squares, values)) return 1;
  const Eigen::Tensor<float, 0> total = values.square().sum();
  return total() == 14 && squares.sum() == 14 ? 0 : 2;
}
