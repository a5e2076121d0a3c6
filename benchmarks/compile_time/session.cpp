#include <fuseflow/fuseflow.hpp>

#include <vector>

namespace ff = fuseflow;

int main(int argc, char**) {
  const std::vector<float> fives(argc, 5), threes(argc, 3);
  auto a = ff::placeholder<float, ff::Shape<ff::dyn>>();
  auto b = ff::placeholder<float, ff::Shape<ff::dyn>>();
  ff::Session session;
  const auto y = session.run(a * b + (a + b), {{a, fives}, {b, threes}});
  return y(0) == 23 ? 0 : 1;
}
