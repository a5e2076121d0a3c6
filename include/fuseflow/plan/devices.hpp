// All that planning and sessions know of GPUs. The rest is in cuda/, so a program that does not include it
// compiles none of that.
#pragma once

#include <cstdint>
#include <string_view>

#include "fuseflow/core/unique_ptr.hpp"
#include "fuseflow/engine/job.hpp"
#include "fuseflow/engine/launch.hpp"
#include "fuseflow/graph/node.hpp"

namespace fuseflow::detail {

struct Plan;

/// A session's say in where its nodes run.
struct Placement {
  std::string_view device;  ///< Of the nodes that name none.
  bool is_soft = false;
  bool logs = false;
  const Ranks* ranks = nullptr;
};

/// As a Schedule, for a Job whose pieces and values may be on GPUs.
class DeviceSchedule {
 public:
  virtual ~DeviceSchedule() = default;
  virtual void prepare(const Job& job) = 0;
  virtual bool is_current() = 0;

  /// Returns once the outputs are written.
  virtual Outcome run(Deadline deadline) = 0;

  virtual std::int64_t temporary_bytes() const = 0;
  virtual int temporary_count() const = 0;
};

class Devices {
 public:
  /// Throws unless there is such a device.
  virtual void check(std::string_view device) = 0;

  /// Gives each instruction its device, and sets `uses_gpu`.
  virtual void place(Plan& plan, const Placement& placement) = 0;

  /// Where a variable's value is kept. Null for the host.
  virtual Heap* heap_of(const Node& variable, const Placement& placement) = 0;

  /// The GPU whose memory it is in, or `on_host`.
  virtual int locate(const RawView& view) = 0;

  /// The same elements in the host's memory: in place, or else in a copy.
  virtual RawView to_host(const RawView& view, Arena& copies) = 0;

  virtual UniquePtr<DeviceSchedule> new_schedule(bool allow_tf32) = 0;

 protected:
  ~Devices() = default;
};

/// Null unless the program includes cuda.hpp.
FUSEFLOW_SHARED inline Devices*& installed_devices() {
  static Devices* devices = nullptr;
  return devices;
}

inline constexpr const char* without_devices = "this program does not include <fuseflow/cuda.hpp>";

}  // namespace fuseflow::detail
