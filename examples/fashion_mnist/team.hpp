// The processes that train together: this one alone, or those that mpirun started.
#pragma once

#include <fuseflow/fuseflow.hpp>
#include <fuseflow/train.hpp>

#if defined(FUSEFLOW_WITH_MPI)
#include <fuseflow/dist.hpp>
#endif

#include <optional>
#include <stdexcept>

namespace fashion {

namespace ff = fuseflow;

struct Training {
  ff::Operation step;
  ff::Operation initializer;
};

class Team {
 public:
  explicit Team(bool is_distributed = false) {
    if (!is_distributed) return;
#if defined(FUSEFLOW_WITH_MPI)
    rank = world_.emplace().rank();
    size = world_->size();
    session_options.communicator = *world_;
#else
    throw std::invalid_argument("--distributed needs a build with -Dmpi=enabled");
#endif
  }

  Training minimize(ff::train::AdamOptimizer optimizer, const ff::Tensor<float, ff::Shape<>>& loss,
                    const ff::train::MinimizeOptions& options) const {
#if defined(FUSEFLOW_WITH_MPI)
    if (world_) {
      ff::dist::DataParallel parallel(optimizer, *world_);
      return {parallel.minimize(loss, options), parallel.initializer()};
    }
#endif
    return {optimizer.minimize(loss, options), ff::global_variables_initializer()};
  }

  int rank = 0;
  int size = 1;
  ff::SessionOptions session_options;

 private:
#if defined(FUSEFLOW_WITH_MPI)
  std::optional<ff::dist::Communicator> world_;
#endif
};

}  // namespace fashion
