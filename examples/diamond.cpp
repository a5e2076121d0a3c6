// Two inputs feed a product and a sum, which feed another sum: 5 * 3 + (5 + 3) = 23.
#include <fuseflow/fuseflow.hpp>

#include <iostream>

namespace ff = fuseflow;

int main() {
  const auto a = ff::constant(5, {.name = "input_a"});
  const auto b = ff::constant(3, {.name = "input_b"});
  const auto c = ff::multiply(a, b, {.name = "mul_c"});
  const auto d = ff::add(a, b, {.name = "add_d"});
  const auto e = ff::add(c, d, {.name = "add_e"});

  ff::Session session;
  const int result = session.run(e).item();
  const int with_feed = session.run(e, {{a, 10}}).item();  // Any tensor can be fed.
  std::cout << e << " = " << result << ", or " << with_feed << " if a is 10\n";
  return result == 23 && with_feed == 43 ? 0 : 1;
}
