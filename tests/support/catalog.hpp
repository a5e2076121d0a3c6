// What the tests of the catalogue, of control flow and of files share.
#pragma once

#include <doctest/doctest.h>

#include <fuseflow/fuseflow.hpp>
#include <fuseflow/io/graph_def.hpp>

#include <string>
#include <vector>

#include "support/files.hpp"
#include "support/graphs.hpp"

namespace support {

const fuseflow::OpSet& all_ops();

/// Runs a recorded case, and checks that it gives TensorFlow's results or fails as TensorFlow did.
void check_case(const fuseflow::GraphDef& def, const fuseflow::SessionOptions& options);

/// Empty if the two have one dtype and shape, and values that are equal to within that dtype's rounding.
std::string difference(const fuseflow::AnyArray& got, const fuseflow::AnyArray& wanted);

/// Runs `steps` and then `tensors` in a new Session, and checks that the graph gives the same unoptimized,
/// and after a trip through each format. With FUSEFLOW_EXPORT_DIR, it leaves the graph there for TensorFlow
/// to run too.
std::vector<fuseflow::AnyArray> run_everywhere(const std::vector<fuseflow::AnyTensor>& tensors,
                                               const std::vector<fuseflow::Operation>& steps = {});

/// Checks a tensor's shape and its elements in row-major order, by `run_everywhere`.
void check_tensor(const fuseflow::AnyTensor& tensor, const fuseflow::Dims& shape,
                  const std::vector<double>& values, const std::vector<fuseflow::Operation>& steps = {});

}  // namespace support

/// Checks that the type of `tensor` has this shape, which is in parentheses: `CHECK_SHAPE(x, (dyn, 3))`.
#define CHECK_LIST(...) __VA_ARGS__
#define CHECK_SHAPE(tensor, extents) \
  static_assert(std::is_same_v<fuseflow::shape_t<decltype(tensor)>, fuseflow::Shape<CHECK_LIST extents>>)
