// A user of small_stats.hpp, who need not know of fuseflow. It is built without exceptions or RTTI.
#include <algorithm>
#include <array>
#include <cmath>

#include "small_stats.hpp"

namespace {

template <class T>
bool works() {
  const auto is_near = [](T got, T wanted) { return std::abs(got - wanted) < static_cast<T>(1e-6); };
  std::array<T, 6> table{1, 3, 10, 30, 5, 5};
  const std::array<T, 2> a{3, 4}, b{4, 3};
  return small_stats::standardize_rows<T>(table, 2) &&
         std::ranges::equal(table, std::array<T, 6>{-1, 1, -1, 1, 0, 0}, is_near) &&
         !small_stats::standardize_rows<T>(table, 4) &&
         is_near(small_stats::cosine<T>(a, b).value_or(0), T(24) / 25) && !small_stats::cosine<T>(a, table);
}

}  // namespace

int main() { return works<float>() && works<double>() ? 0 : 1; }
