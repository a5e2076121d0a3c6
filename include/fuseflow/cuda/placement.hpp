// The pass that gives each instruction of a plan its device.
#pragma once

#include <charconv>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

#include "fuseflow/cuda/driver.hpp"
#include "fuseflow/cuda/prelude.hpp"
#include "fuseflow/plan/prune.hpp"
#include "fuseflow/plan/segment.hpp"

namespace fuseflow::detail::gpu {

/// The index in a name such as "/gpu:1" or "/job:localhost/device:GPU:1". Without one it is 0.
inline std::optional<int> gpu_named(std::string_view device) {
  device = local_device(device);
  if (!device.starts_with("gpu") && !device.starts_with("GPU")) return {};
  device.remove_prefix(3);
  if (device.empty() || device == ":*") return 0;
  int index = -1;
  const char* const end = device.data() + device.size();
  if (device[0] != ':' || std::from_chars(device.data() + 1, end, index).ptr != end || index < 0) return {};
  return index;
}

/// A failure unless there is a GPU with this index.
inline Result check_gpu(Driver& driver, int index) {
  std::string problem;
  const int count = driver.count(problem);
  if (!problem.empty()) return Result(Code::Unavailable, problem);
  if (index >= 0 && index < count) return {};
  return Result(Code::InvalidArgument, "there is no GPU ", index, ": this machine has ", count);
}

inline Result check_device(Driver& driver, std::string_view name) {
  const std::optional<int> index = gpu_named(name);
  return index ? check_gpu(driver, *index)
               : Result(Code::InvalidArgument, "a device is \"/cpu:0\", \"/gpu:0\", \"/gpu:1\" and so on");
}

class Placer {
 public:
  Placer(Driver& driver, const Placement& placement) : driver_(driver), placement_(placement) {}

  /// The device that a node asks for, as far as the machine has it.
  int wish_of(const Node& node) {
    const std::string_view name = local_device(node.device).empty() ? placement_.device : node.device;
    if (name.empty() || names_cpu(name)) return on_host;
    if (name == last_name_) return last_device_;
    const Result present = check_device(driver_, name);
    if (!present && !placement_.is_soft)
      fail(present.code(), node, " is placed on '", name, "', but ", present.message(),
           "; see allow_soft_placement");
    last_name_ = name;
    return last_device_ = present ? *gpu_named(name) : on_host;
  }

  int home_of(const Node& variable) {
    return type_name(variable.outputs[0].dtype).empty() ? on_host : wish_of(variable);
  }

  void run(Plan& plan) {
    for (const Node* variable : plan.written) plan.uses_gpu |= home_of(*variable) != on_host;
    for (Instruction& instruction : plan.instructions) {
      instruction.device = wish_of(asker(instruction));
      plan.uses_gpu |= instruction.device != on_host;
    }
    if (plan.uses_gpu) keep_shapes_on_host(plan);
    std::string log;
    for (Instruction& instruction : plan.instructions) {
      if (!instruction.is_computed() || instruction.kind == OpKind::Forward) continue;
      if (instruction.settled || instruction.def->call.communicates) instruction.device = on_host;
      const bool falls_back = instruction.device != on_host && !adapt(instruction, plan);
      if (!placement_.logs) continue;
      log +=
          text(instruction.node->name, " (", instruction.def->type, ", ", instruction.dtype,
               "): ", instruction.device != on_host ? text("GPU:", instruction.device) : "CPU:0",
               falls_back ? text(", for lack of a GPU kernel for ", deciding_dtype(instruction, plan), "\n")
               : instruction.settled ? ", once for these shapes\n"
                                     : "\n");
    }
    std::fwrite(log.data(), 1, log.size(), stderr);
  }

 private:
  /// A write that names no device stays with its variable.
  static const Node& asker(const Instruction& instruction) {
    const Node& node = *instruction.node;
    return node.device.empty() && node.is(OpKind::Assign) ? *node.inputs[0].node : node;
  }

  /// Small values that follow from shapes, such as a mean's count, are then computed once and not in each
  /// run.
  static void keep_shapes_on_host(Plan& plan) {
    Arena scratch;
    settle(plan, scratch);
    for (Instruction& instruction : plan.instructions) {
      for (const int input : instruction.late_inputs()) plan[input].read_by_host = true;
      const std::int64_t count = instruction.shape->num_elements();
      bool follows = (is_integer(instruction.dtype) || (count >= 0 && count <= max_rank)) &&
                     (instruction.def == nullptr || !instruction.def->stateful);
      bool has_shape = false;
      for (const int input : instruction.inputs) {
        follows &= plan[input].settled || plan[input].kind == OpKind::Constant;
        has_shape |= plan[input].settled;
      }
      instruction.settled |= follows && has_shape;
    }
  }

  /// That of an operand which GPUs do not handle, or else that of the result.
  static DType deciding_dtype(const Instruction& instruction, const Plan& plan) {
    for (const int operand : instruction.operands()) {
      if (type_name(plan[operand].dtype).empty()) return plan[operand].dtype;
    }
    return instruction.dtype;
  }

  /// Makes an instruction one for a GPU, or else for the host. Throws if it may not go there.
  bool adapt(Instruction& instruction, const Plan& plan) const {
    const Node& node = *instruction.node;
    const OpDef& def = node.is(OpKind::Assign) ? *node.implementation.def : *instruction.def;
    const DType dtype = deciding_dtype(instruction, plan);
    if (has_device_kernel(def, dtype)) {
      instruction.def = &def;
      instruction.kind = def.kind == OpKind::Assign ? OpKind::Map : def.kind;  // Even on 16-bit reals.
      return true;
    }
    if (!local_device(node.device).empty() && !placement_.is_soft) {
      fail(Code::InvalidArgument, node, " is placed on '", node.device, "', but there is no GPU kernel of ",
           def.type, " for ", dtype, "; see allow_soft_placement");
    }
    instruction.device = on_host;
    return false;
  }

  Driver& driver_;
  const Placement& placement_;
  std::string_view last_name_;
  int last_device_ = on_host;
};

}  // namespace fuseflow::detail::gpu
