#include "harness/fixture.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <limits>
#include <sstream>

namespace bench {
namespace {

// Libraries differ in their order of summation and in how they approximate tanh, erf and exp.
double relative_tolerance(Dtype dtype) { return dtype == Dtype::Float32 ? 2e-4 : 1e-11; }

double epsilon(Dtype dtype) {
  return dtype == Dtype::Float32 ? std::numeric_limits<float>::epsilon()
                                 : std::numeric_limits<double>::epsilon();
}

}  // namespace

Fixture::Fixture(const Workload& workload, const Variant& reference) : workload_(&workload) {
  for (std::size_t i = 0; i < workload.inputs.size(); ++i) inputs_.push_back(make_input(workload, i));
  for (const Extents& extents : workload.outputs) outputs_.emplace_back(workload.dtype, extents);
  for (std::size_t i = 0; i < workload.state; ++i) initial_state_.push_back(inputs_[i]);

  reset();
  reference.compute(trial([](const auto& step) { step(); }));
  expected_.assign(results().begin(), results().end());

  // State is judged by how far a step moves it: beside its whole value, a wrong update would go unseen.
  for (std::size_t r = 0; r < expected_.size(); ++r) {
    const std::int64_t size = expected_[r].size();
    double squares = 0;
    for (std::int64_t i = 0; i < size; ++i) {
      const double change = expected_[r][i] - (workload.state > 0 ? initial_state_[r][i] : 0);
      squares += change * change;
      checksum_ += std::abs(change) * static_cast<double>(1 + i % 7);
    }
    tolerances_.push_back(relative_tolerance(workload.dtype) *
                          std::sqrt(squares / static_cast<double>(size)));
  }
}

void Fixture::reset() {
  std::ranges::copy(initial_state_, inputs_.begin());
  for (Buffer& output : outputs_) output.fill([](std::size_t) { return NAN; });
}

std::optional<std::string> Fixture::disagreement() {
  const double rounding = 4 * epsilon(workload_->dtype);
  for (std::size_t r = 0; r < expected_.size(); ++r) {
    const Buffer& result = results()[r];
    for (std::int64_t i = 0, size = result.size(); i < size; ++i) {
      const double expected = expected_[r][i];
      if (std::abs(result[i] - expected) <= tolerances_[r] + rounding * std::abs(expected)) continue;
      std::ostringstream words;
      words << std::setprecision(12) << "element " << i << " of result " << r << " is " << result[i]
            << ", but the reference gives " << expected;
      return words.str();
    }
  }
  return std::nullopt;
}

}  // namespace bench
