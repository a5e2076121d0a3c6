#include <fuseflow/fuseflow.hpp>

#include <array>
#include <tuple>
#include <vector>

namespace ff = fuseflow;

void misuse(ff::Session& session, const ff::Tensor<float, ff::Shape<3>>& x) {
  const auto callable = session.make_callable(x, std::tuple{x});
  const std::vector<float> data(3);
  callable(data);

#ifdef FETCH_OF_DATA
  // error: fuseflow: a fetch is a tensor, an operation or a name
  session.run(data);
#endif

#ifdef TOO_MANY_ARGUMENTS
  // error: fuseflow: a callable takes one argument for each feed
  callable(data, data);
#endif

#ifdef ARGUMENT_OF_ANOTHER_DTYPE
  // error: fuseflow: the data does not have the tensor's dtype
  callable(std::vector<double>(3));
#endif

#ifdef ARGUMENT_OF_ANOTHER_SHAPE
  // error: fuseflow: the data does not fit the tensor's shape
  callable(std::array<float, 2>{});
#endif

#ifdef TENSOR_AS_ARGUMENT
  // error: fuseflow: a callable takes data
  callable(x);
#endif

#ifdef CONST_OUTPUT
  // error: fuseflow: an output must be writable
  callable.into(data, data).check();
#endif
}
