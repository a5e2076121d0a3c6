// What each fuzz target defines. main.cpp drives it, with libFuzzer or without.
#pragma once

#include <fuseflow/core/error.hpp>

#include <cstdlib>
#include <iostream>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace fuzz {

/// Sound inputs to start from.
std::vector<std::string> seeds();

/// Uses the input as a program would. It may throw a fuseflow::Error, and nothing else.
void consume(std::string_view input);

/// Changes the input in a way that knows its format, or returns false to leave that to chance.
bool mutate(std::string& input, std::mt19937& random);

inline void expect(bool holds, std::string_view promise) {
  if (holds) return;
  std::cerr << "broken: " << promise << '\n';
  std::abort();
}

/// Whether `action` ends without an Error.
bool succeeds(const auto& action) {
  try {
    action();
    return true;
  } catch (const fuseflow::Error&) {
    return false;
  }
}

}  // namespace fuzz
