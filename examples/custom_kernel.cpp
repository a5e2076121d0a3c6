// A kernel of our own for an existing op: Cumsum, for a program that only ever scans vectors forwards.
#include <fuseflow/catalog/custom.hpp>
#include <fuseflow/catalog/sequence.hpp>
#include <fuseflow/fuseflow.hpp>

#include <iostream>
#include <numeric>
#include <stdexcept>

namespace ff = fuseflow;

int main() {
  int calls = 0;
  ff::register_kernel<float>(ff::get_default_graph(), "Cumsum", [&](ff::KernelContext& context) {
    if (context.attr("exclusive")->as_bool() || context.attr("reverse")->as_bool())
      throw std::invalid_argument("only plain sums are supported");
    const auto x = context.input<float, ff::Shape<ff::dyn>>(0);
    std::inclusive_scan(x.data(), x.data() + x.size(), context.output<float>().data());
    ++calls;
  });

  const auto x = ff::placeholder<float, ff::Shape<ff::dyn>>({.name = "x"});
  const auto sums = ff::Session().run(cumsum(x), {{x, {1, 2, 3}}});
  std::cout << sums << '\n';
  return sums == ff::Array<float>{1, 3, 6} && calls == 1 ? 0 : 1;
}
