#pragma once

#include <fuseflow/dist.hpp>

#include <string>

#include "support/graphs.hpp"

namespace support {

/// A new graph, and a session of it on at least two ranks.
struct World : NewGraph {
  /// Builds ops on one rank.
  static auto on(int task, const auto& build) {
    const auto scope = fuseflow::device("/job:worker/task:" + std::to_string(task));
    return build();
  }

  fuseflow::dist::Communicator world;
  int rank = world.rank();
  int size = world.size();
  int last = size - 1;
  fuseflow::Session session{{.communicator = world}};
};

}  // namespace support
