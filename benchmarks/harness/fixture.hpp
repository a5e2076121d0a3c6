#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "harness/buffer.hpp"
#include "harness/trial.hpp"
#include "harness/workloads.hpp"

namespace bench {

// The buffers that all variants of a workload share, and the results that they must all give.
class Fixture {
 public:
  // Runs one step of `reference` for the expected results.
  Fixture(const Workload& workload, const Variant& reference);

  const Workload& workload() const { return *workload_; }

  // Restores the state and fills the outputs with NaN, so that no variant profits from an earlier one.
  void reset();

  Trial trial(decltype(Trial::run) run) { return {inputs_, results(), std::move(run)}; }

  // After a reset and one step: the first element that is not as expected, in words.
  std::optional<std::string> disagreement();

  // A position-weighted sum of the expected magnitudes, against which the Python peers are checked.
  double checksum() const { return checksum_; }

 private:
  std::span<Buffer> results() {
    return workload_->state > 0 ? std::span(inputs_).first(workload_->state) : outputs_;
  }

  const Workload* workload_;
  std::vector<Buffer> inputs_;
  std::vector<Buffer> outputs_;
  std::vector<Buffer> initial_state_;
  std::vector<Buffer> expected_;
  std::vector<double> tolerances_;  // absolute, one for each result
  double checksum_ = 0;
};

}  // namespace bench
