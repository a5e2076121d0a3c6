// The GPUs of a Driver, as sessions and streams find them.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string_view>

#include "fuseflow/cuda/placement.hpp"
#include "fuseflow/cuda/schedule.hpp"

namespace fuseflow::detail::gpu {

class Backend final : public Devices {
 public:
  /// Makes a driver that of the whole program, unless there already is one. It starts only when it is needed.
  static bool install(Driver& driver) {
    if (installed_devices() == nullptr) installed_devices() = new Backend(driver);
    return true;
  }

  static Backend& installed() {
    if (installed_devices() == nullptr) fail(Code::FailedPrecondition, without_devices);
    return static_cast<Backend&>(*installed_devices());
  }

  void check(std::string_view device) override {
    if (const Result present = check_device(driver, device); !present)
      fail(present.code(), "cannot use the device '", device, "': ", present.message());
    is_used_ = true;
  }

  std::shared_ptr<Queue> open(int gpu, CUstream_st* const* stream) {
    check_gpu(driver, gpu).check();
    is_used_ = true;
    return driver.open(gpu, stream);
  }

  void place(Plan& plan, const Placement& placement) override {
    Placer(driver, placement).run(plan);
    if (plan.uses_gpu) is_used_ = true;
  }

  Heap* heap_of(const Node& variable, const Placement& placement) override {
    const int device = Placer(driver, placement).home_of(variable);
    return device != on_host ? &driver.heap(device) : nullptr;
  }

  int locate(const RawView& view) override {
    return is_used_ && view.shape.num_elements() > 0 ? driver.locate(view.data) : on_host;
  }

  RawView to_host(const RawView& view, Arena& copies) override {
    const int device = locate(view);
    if (device == on_host) return view;
    const ByteRange range(Value{view.dtype, Role::Input, view.shape, view.data, view.strides});
    const auto bytes = static_cast<std::size_t>(range.high - range.low);
    auto* const copy = static_cast<std::byte*>(copies.allocate(bytes, buffer_alignment));
    driver.heap(device).copy(copy, view.data + range.low, bytes);
    return {view.dtype, copy - range.low, view.shape, view.strides};
  }

  UniquePtr<DeviceSchedule> new_schedule(bool allow_tf32) override {
    return UniquePtr<DeviceSchedule>(new GpuSchedule(driver, kernels, allow_tf32));
  }

  Driver& driver;
  KernelCache kernels{driver};

 private:
  explicit Backend(Driver& chosen) : driver(chosen) {}

  std::atomic<bool> is_used_ = false;  ///< Until then, asking where an address points would start the driver.
};

}  // namespace fuseflow::detail::gpu
