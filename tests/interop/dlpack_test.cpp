#include "fuseflow/interop/dlpack.hpp"

#include <doctest/doctest.h>

#include <cstdint>
#include <vector>

#include "support/allocations.hpp"

namespace {

namespace ff = fuseflow;
using ff::Dims;

}  // namespace

TEST_CASE("a DLTensor is a view, with or without strides") {
  std::int16_t elements[] = {0, 1, 2, 3, 4, 5, 6};
  std::int64_t shape[] = {2, 3};
  std::int64_t strides[] = {1, 2};
  DLTensor tensor{elements, {kDLCPU, 0}, 2, {kDLInt, 16, 1}, shape, nullptr, 2};
  CHECK(&ff::from_dlpack<std::int16_t, ff::Shape<ff::dyn, 3>>(tensor)(1, 0) == elements + 4);
  tensor.strides = strides;
  CHECK(ff::from_dlpack<const std::int16_t>(tensor)(1, 2) == 6);

  CHECK_THROWS_WITH(ff::from_dlpack<ff::Half>(tensor),
                    "from_dlpack expected float16, but the dtype has code 0, bits 16 and lanes 1");
  CHECK_THROWS_WITH((ff::from_dlpack<std::int16_t, ff::Shape<6>>(tensor)),
                    "expected shape (6,), but got (2, 3)");
  const auto is_refused = [&](auto change) {
    DLTensor changed = tensor;
    change(changed);
    CHECK_THROWS_AS(ff::from_dlpack<std::int16_t>(changed), ff::Error);
  };
  is_refused([](DLTensor& each) { each.device.device_type = kDLCUDA; });
  is_refused([](DLTensor& each) { each.byte_offset = 1; });
  is_refused([](DLTensor& each) { each.data = nullptr; });
  is_refused([](DLTensor& each) { each.ndim = 13; });
  is_refused([](DLTensor& each) { each.shape[0] = -2; });
}

TEST_CASE("an exported tensor shares a named container's elements, and owns a temporary's") {
  const std::int64_t before = support::live_bytes();
  ff::Array<float> array(Dims{4, 3});
  const float* const elements = array.data();
  DLManagedTensor* const column = ff::to_dlpack(array(ff::all, 1));
  CHECK(column->dl_tensor.data == elements + 1);
  CHECK(ff::from_dlpack<float>(*column).strides() == Dims{3});
  column->deleter(column);

  DLManagedTensor* const whole = ff::to_dlpack(std::move(array));
  CHECK(ff::from_dlpack<float>(*whole).data() == elements);
  CHECK(whole->dl_tensor.dtype.code == kDLFloat);
  whole->deleter(whole);
  CHECK(support::live_bytes() == before);
}

#if defined(DLPACK_MAJOR_VERSION)
TEST_CASE("a versioned tensor says whether it is read-only") {
  const std::vector<double> fixed{1, 2};
  auto* const tensor = ff::to_dlpack<DLManagedTensorVersioned>(fixed);
  CHECK(tensor->flags == DLPACK_FLAG_BITMASK_READ_ONLY);
  CHECK(ff::from_dlpack<const double>(*tensor)(1) == 2);
  CHECK_THROWS_AS(ff::from_dlpack<double>(*tensor), ff::Error);
  tensor->version.major = 2;
  CHECK_THROWS_AS(ff::from_dlpack<const double>(*tensor), ff::Error);
  tensor->deleter(tensor);
}
#endif
