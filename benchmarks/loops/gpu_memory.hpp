// A race's arrays, copied to a GPU.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "fuseflow/cuda/fused.hpp"

namespace bench {

class GpuMemory {
  using Bytes = fuseflow::Array<std::uint8_t, fuseflow::Shape<fuseflow::dyn>>;

 public:
  explicit GpuMemory(std::vector<Bytes>& arrays) : arrays_(arrays) {
    for (const Bytes& array : arrays) copies_.emplace_back(stream, array);
  }

  // The same view of the copy of the array that it points into.
  template <class T, class S>
  fuseflow::View<T, S> copy_of(fuseflow::View<T, S> view) {
    const auto offset = [&](const Bytes& array) {
      return reinterpret_cast<const std::uint8_t*>(view.data()) - array.data();
    };
    std::size_t number = 0;
    while (offset(arrays_.at(number)) < 0 || offset(arrays_[number]) >= arrays_[number].size()) ++number;
    return {reinterpret_cast<T*>(copies_[number].data() + offset(arrays_[number])), view.shape(),
            view.strides()};
  }

  auto copy_of(auto number) { return number; }

  void copy_back() {
    for (std::size_t number = 0; number < copies_.size(); ++number)
      std::ranges::copy(copies_[number].to_host(), arrays_[number].begin());
  }

  const fuseflow::cuda::Stream stream;

 private:
  std::vector<Bytes>& arrays_;
  std::vector<fuseflow::cuda::Array<std::uint8_t, fuseflow::Shape<fuseflow::dyn>>> copies_;
};

}  // namespace bench
