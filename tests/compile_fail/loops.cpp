#include <fuseflow/catalog/loops.hpp>
#include <fuseflow/catalog/stateless.hpp>
#include <fuseflow/fuse.hpp>

#include <tuple>
#include <vector>

namespace ff = fuseflow;

inline constexpr auto above_one = [](auto v) { return v > 1; };
inline constexpr auto halved = [](auto v) { return v / 2; };

void misuse([[maybe_unused]] std::vector<float>& x) {
#ifdef WHILE_EACH_GRADIENT
  // error: fuseflow: this op has no gradient
  // names: WhileEachOp
  constexpr auto f =
      ff::fuse([](auto v) { return std::get<0>(ff::while_each(above_one, halved, std::tuple{v})); });
  ff::grad(f).into(x, x, x).check();
#endif
#ifdef STATE_DTYPE
  // error: fuseflow: a loop must keep the dtypes of its state
  constexpr auto f = ff::fuse([](auto v) {
    return std::get<0>(ff::while_each(above_one, [](auto u) { return ff::cast<int>(u); }, std::tuple{v}));
  });
  f.into(x, x).check();
#endif
}
