// The cells of the sweep: each family of ops, for some dtypes, on many row lengths, layouts and sizes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <sstream>
#include <string>
#include <type_traits>
#include <vector>

#include "loops/race.hpp"

namespace bench {

// One cell's extents, and arrays that have them.
template <class T>
struct Cell {
  template <class Element = T>
  auto matrix(Index height, Index width) {
    return race.random<Element, dyn, dyn>(height, width + gap)(ff::all, ff::Slice{.stop = width});
  }

  template <class Element = T>
  auto matrix() {
    return matrix<Element>(rows, columns);
  }

  // The same elements as `matrix`, in planes of 8 rows.
  auto stack() {
    return race.random<T, dyn, dyn, dyn>(planes(), 8, columns + gap)(ff::ellipsis,
                                                                     ff::Slice{.stop = columns});
  }

  template <class Element = T>
  auto vector(Index length) {
    return race.random<Element, dyn>(length);
  }

  Index planes() const { return (rows + 7) / 8; }

  // The tolerance allows for the loops, whose sums are not pairwise.
  void run(auto loop, auto formula, auto output, auto... arguments) {
    race.run(std::is_integral_v<T> ? 0
             : sizeof(T) == 4      ? 2e-3
                                   : 1e-10,
             loop, ff::fuse(formula), output, arguments...);
  }

  Race& race;
  Index rows;
  Index columns;
  Index gap;  // The unused elements after each row.
};

// Calls `f(row, column)` for each element, in one loop if `are_dense` says that all the arrays are.
[[gnu::always_inline]] inline void for_each(auto matrix, auto f, bool are_dense = false) {
  const Index rows = are_dense ? 1 : matrix.extent(0);
  const Index columns = matrix.extent(1) * (are_dense ? matrix.extent(0) : 1);
  for (Index row = 0; row < rows; ++row) {
    for (Index column = 0; column < columns; ++column) f(row, column);
  }
}

bool is_dense(auto matrix) { return matrix.stride(0) == matrix.extent(1); }

// The rows are named sweep/FAMILY/DTYPE/LAYOUT/ELEMENTS/ROW_LENGTH.
template <class... Types>
Entries family(const std::string& name, auto race_on) {
  std::vector<Entry> entries;
  const auto add = [&]<class T>(T /*element*/) {
    const char kind = std::is_integral_v<T> ? std::is_signed_v<T> ? 'i' : 'u' : 'f';
    for (const Index gap : {0, 3}) {
      for (const Index elements : {2'000, 30'000, 500'000}) {
        for (const Index columns : {1, 2, 3, 5, 8, 12, 17, 31, 33, 64, 100, 257, 1000, 4097}) {
          if (columns > elements) continue;
          std::ostringstream row;
          row << "sweep/" << name << '/' << kind << 8 * sizeof(T) << (gap == 0 ? "/dense/" : "/gaps/")
              << elements << '/' << columns;
          entries.push_back(
              {row.str(), [=](Race& race) { race_on(Cell<T>{race, elements / columns, columns, gap}); }});
        }
      }
    }
  };
  (add(Types{}), ...);
  return Entries(entries);
}

}  // namespace bench
