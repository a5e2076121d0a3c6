// TensorFlow's names of devices, such as "/cpu:0" or "/job:worker/task:1/device:GPU:0".
#pragma once

#include <string_view>

#include "fuseflow/core/config.hpp"

namespace fuseflow::detail {

/// Either part may be empty.
struct DeviceName {
  std::string_view task;   ///< Which process: "/job:worker/task:1".
  std::string_view local;  ///< Which of its devices: "/device:GPU:0".
};

FUSEFLOW_COLD inline DeviceName split_device_name(std::string_view name) {
  const std::size_t slash = name.rfind('/');
  const std::string_view last = name.substr(slash + 1);
  if (last.starts_with("job:") || last.starts_with("replica:") || last.starts_with("task:"))
    return {name, {}};
  return slash == name.npos ? DeviceName{{}, name} : DeviceName{name.substr(0, slash), name.substr(slash)};
}

/// The kind and the index, such as "GPU:0", or nothing if the name leaves them open.
FUSEFLOW_COLD inline std::string_view local_device(std::string_view name) {
  name = split_device_name(name).local;
  if (name.starts_with('/')) name.remove_prefix(1);
  return name.starts_with("device:") ? name.substr(sizeof "device") : name;
}

FUSEFLOW_COLD inline bool names_cpu(std::string_view name) {
  name = local_device(name);
  name = name.substr(0, name.find(':'));
  return name == "cpu" || name == "CPU";
}

}  // namespace fuseflow::detail
