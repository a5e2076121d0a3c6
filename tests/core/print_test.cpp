// The expected texts are NumPy 1.24's.
#include "fuseflow/core/print.hpp"

#include <doctest/doctest.h>

#include <cstdint>
#include <limits>
#include <sstream>
#include <string>

namespace {

using namespace fuseflow;

constexpr float inf = std::numeric_limits<float>::infinity();
constexpr float qnan = std::numeric_limits<float>::quiet_NaN();

std::string printed(const auto& array) {
  std::ostringstream out;
  out << array;
  return out.str();
}

/// 0, step, 2 step and so on.
template <class T>
Array<T> ramp(const Dims& shape, T step) {
  Array<T> array(shape);
  for (int i = 0; i < array.size(); ++i) array.data()[i] = static_cast<T>(i) * step;
  return array;
}

TEST_CASE("integers and bools print right-aligned") {
  CHECK(printed(Array<int>{1, -20, 300}) == "[  1 -20 300]");
  CHECK(printed(Array<std::uint8_t>{0, 65, 255}) == "[  0  65 255]");
  CHECK(printed(Array<std::int64_t>{-9223372036854775807, 1}) ==
        "[-9223372036854775807                    1]");
  CHECK(printed(Array<bool>{true, false}) == "[ True False]");
  CHECK(printed(Array<bool>{true, true}) == "[ True  True]");
}

TEST_CASE("reals print their shortest digits, up to 8 decimals, aligned at the point") {
  CHECK(printed(Array<float>{1, 2, 3}) == "[1. 2. 3.]");
  CHECK(printed(Array<float>{0.1, -22.25, 3}) == "[  0.1  -22.25   3.  ]");
  CHECK(printed(Array<float>{1. / 3, -0.0}) == "[ 0.33333334 -0.        ]");
  CHECK(printed(Array<double>{2. / 3, 0.100000001}) == "[0.66666667 0.1       ]");
  CHECK(printed(Array<float>{59005488}) == "[59005488.]");
}

TEST_CASE("very large, very small or very unequal reals print with exponents") {
  CHECK(printed(Array<double>{99999999}) == "[99999999.]");
  CHECK(printed(Array<double>{1e8}) == "[1.e+08]");
  CHECK(printed(Array<double>{1, 1000}) == "[   1. 1000.]");
  CHECK(printed(Array<double>{1, 1001}) == "[1.000e+00 1.001e+03]");
  CHECK(printed(Array<double>{0.0001}) == "[0.0001]");
  CHECK(printed(Array<double>{0, -0.00009}) == "[ 0.e+00 -9.e-05]");
  CHECK(printed(Array<double>{1e-100, 2. / 3}) == "[1.00000000e-100 6.66666667e-001]");
  CHECK(printed(Array<float>{1e-5, 1. / 3}) == "[9.9999997e-06 3.3333334e-01]");
}

TEST_CASE("NaN and infinities print as words") {
  CHECK(printed(Array<float>{qnan}) == "[nan]");
  CHECK(printed(Array<float>{qnan, -inf, 1}) == "[ nan -inf   1.]");
  CHECK(printed(Array<float>{inf, 0.03125}) == "[    inf 0.03125]");
  CHECK(printed(Array<float>{inf, 1e10}) == "[   inf 1.e+10]");
}

TEST_CASE("rank 0 prints as a scalar") {
  CHECK(printed(Array<int, Shape<>>{-7}) == "-7");
  CHECK(printed(Array<bool, Shape<>>{true}) == "True");
  CHECK(printed(Array<float, Shape<>>{900}) == "900.0");
  CHECK(printed(Array<float, Shape<>>{0.1}) == "0.1");
  CHECK(printed(Array<float, Shape<>>{1e11}) == "100000000000.0");
  CHECK(printed(Array<float, Shape<>>{-inf}) == "-inf");
  CHECK(printed(Array<double, Shape<>>{1. / 3}) == "0.3333333333333333");
  CHECK(printed(Array<double, Shape<>>{-0.0}) == "-0.0");
  CHECK(printed(Array<double, Shape<>>{1e16}) == "1e+16");
  CHECK(printed(Array<double, Shape<>>{1.5e-5}) == "1.5e-05");
}

TEST_CASE("axes nest, with blank lines between blocks") {
  CHECK(printed(ramp<int>({2, 0, 3}, 1)) == "[]");
  CHECK(printed(ramp<int>({2, 2, 3}, 1)) ==
        "[[[ 0  1  2]\n"
        "  [ 3  4  5]]\n"
        "\n"
        " [[ 6  7  8]\n"
        "  [ 9 10 11]]]");
  CHECK(printed(ramp<int>({2, 1, 1, 2}, 1)) ==
        "[[[[0 1]]]\n"
        "\n"
        "\n"
        " [[[2 3]]]]");
}

TEST_CASE("rows wrap at 75 columns") {
  CHECK(printed(ramp<int>({25}, 1)) ==
        "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n"
        " 24]");
  CHECK(printed(ramp<int>({1, 1, 25}, 1)) ==
        "[[[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22\n"
        "   23 24]]]");
  CHECK(printed(ramp<double>({16}, 0.25)) ==
        "[0.   0.25 0.5  0.75 1.   1.25 1.5  1.75 2.   2.25 2.5  2.75 3.   3.25\n"
        " 3.5  3.75]");
}

TEST_CASE("past 1000 elements, long axes show only their ends") {
  CHECK(printed(ramp<int>({1000}, 1)).find("...") == std::string::npos);
  CHECK(printed(ramp<int>({1001}, 1)) == "[   0    1    2 ...  998  999 1000]");
  CHECK(printed(ramp<double>({7, 200}, 0.5)) ==
        "[[0.000e+00 5.000e-01 1.000e+00 ... 9.850e+01 9.900e+01 9.950e+01]\n"
        " [1.000e+02 1.005e+02 1.010e+02 ... 1.985e+02 1.990e+02 1.995e+02]\n"
        " [2.000e+02 2.005e+02 2.010e+02 ... 2.985e+02 2.990e+02 2.995e+02]\n"
        " ...\n"
        " [4.000e+02 4.005e+02 4.010e+02 ... 4.985e+02 4.990e+02 4.995e+02]\n"
        " [5.000e+02 5.005e+02 5.010e+02 ... 5.985e+02 5.990e+02 5.995e+02]\n"
        " [6.000e+02 6.005e+02 6.010e+02 ... 6.985e+02 6.990e+02 6.995e+02]]");
  CHECK(printed(ramp<int>({2, 600}, 1)) ==
        "[[   0    1    2 ...  597  598  599]\n"
        " [ 600  601  602 ... 1197 1198 1199]]");
}

TEST_CASE("views print in the order of their indices") {
  const int data[] = {1, 2, 3, 4, 5, 6};
  CHECK(printed(View<const int>(data + 4, {2, 3}, {1, -2})) == "[[5 3 1]\n [6 4 2]]");
}

TEST_CASE("an AnyArray prints as the Array that it holds") {
  CHECK(printed(AnyArray(Array<float>{1.5, 2})) == "[1.5 2. ]");
  CHECK(printed(AnyArray()) == "None");
}

}  // namespace
