#pragma once

#include <cstddef>
#include <ostream>
#include <string>
#include <vector>

#include "harness/buffer.hpp"

namespace bench {

// Uniform in [low, high), or else a matrix whose row r has a one in column r % columns.
struct Input {
  Extents extents;
  double low = -1;
  double high = 1;
  bool one_hot = false;
};

// One row of the results: a formula, and the data that it runs on.
struct Workload {
  std::string name;
  std::string formula;
  std::vector<Input> inputs;
  std::vector<Extents> outputs{};  // if none, the results overwrite the first `state` inputs
  std::size_t state = 0;
  Dtype dtype = Dtype::Float32;
  bool extra = false;  // shows that gains are general; stays out of the geometric means
};

const std::vector<Workload>& workloads();

// The same values on every machine, and in benchmarks/python.
Buffer make_input(const Workload& workload, std::size_t index);

// The workloads as JSON, from which the driver and the Python peers take theirs.
void describe_workloads(std::ostream& json, const std::vector<Workload>& all = workloads());

}  // namespace bench
