// Einstein sums in any order of axes, which decides what is read in place and what is copied.
#include <fuseflow/catalog/linalg.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <string>

#include "support/catalog.hpp"

namespace ff = fuseflow;

TEST_CASE("a random Einstein sum gives what its loops do") {
  constexpr std::size_t labels = 5;
  for (unsigned seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    const support::NewGraph scope;
    std::mt19937 random(seed);
    std::array<std::int64_t, labels> extents{};
    std::string terms[3];
    ff::Dims domain;
    for (std::size_t label = 0; label < labels; ++label) {
      domain.push_back(extents[label] = std::array{1, 2, 3, 9}[random() % 4]);
      const auto users = std::array{0b011U, 0b101U, 0b110U, 0b111U, 0b001U}[random() % 5];
      for (unsigned term = 0; term < 3; ++term) {
        if ((users >> term & 1) != 0) terms[term] += static_cast<char>('a' + label);
      }
    }
    ff::Array<float> tensors[3];
    for (std::size_t term = 0; term < 3; ++term) {
      std::shuffle(terms[term].begin(), terms[term].end(), random);
      ff::Dims shape;
      for (const char letter : terms[term]) shape.push_back(extents[letter - 'a']);
      tensors[term] = ff::Array<float>(shape);
      for (float& value : tensors[term]) value = term < 2 ? static_cast<float>(random() % 7) : 0;
    }
    for (std::int64_t point = 0; point < domain.num_elements(); ++point) {
      std::array<std::int64_t, labels> at{};
      for (std::int64_t rest = point, label = 0; rest > 0; rest /= extents[label++])
        at[label] = rest % extents[label];
      const auto element = [&](std::size_t term) -> float& {
        std::int64_t offset = 0;
        for (const char letter : terms[term]) offset = offset * extents[letter - 'a'] + at[letter - 'a'];
        return tensors[term].data()[offset];
      };
      element(2) += element(0) * element(1);
    }
    const std::string equation = terms[0] + "," + terms[1] + "->" + terms[2];
    CAPTURE(equation);
    CHECK(ff::Session().run(ff::einsum(equation, ff::constant(tensors[0]), ff::constant(tensors[1]))) ==
          tensors[2]);
  }
}
