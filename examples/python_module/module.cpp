// A Python module that applies a fused function to arrays of float32, with any strides and without copying
// them. It is built with FUSEFLOW_DISPATCH and no -march, as a wheel must be.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <fuseflow/fuse.hpp>
#include <fuseflow/interop/dlpack.hpp>
#include <string>

namespace ff = fuseflow;
namespace py = pybind11;

namespace {

constexpr auto standardize = ff::fuse([](auto x) {
  auto centered = x - reduce_mean(x, ff::axes<-1>, ff::keepdims);
  return centered * rsqrt(reduce_mean(square(centered), ff::axes<-1>, ff::keepdims) + 1e-5);
});

// `array` is NumPy's, or that of any other library with DLPack. The capsule keeps its elements alive.
py::array_t<float> apply(const py::object& array) {
  const py::capsule capsule = array.attr("__dlpack__")();
  const auto input = ff::from_dlpack<const float>(*capsule.get_pointer<DLManagedTensor>());

  const ff::Dims shape = input.shape();
  py::array_t<float> result(py::array::ShapeContainer(shape.begin(), shape.end()));
  const ff::View<float> output(result.mutable_data(), shape);
  {
    const py::gil_scoped_release others_may_run;
    standardize.into(output, input).check();
  }
  return result;
}

}  // namespace

PYBIND11_MODULE(standardize, module) {
  py::register_exception<ff::Error>(module, "Error", PyExc_ValueError);
  module.def("apply", &apply, "Gives each row a mean of 0 and a variance of 1.");
  module.def("instruction_set", [] { return std::string(ff::instruction_set()); });
}
