// What a variant, one library's way to compute a formula, sees of the harness.
#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "harness/buffer.hpp"

namespace bench {

// A variant prepares whatever a user would prepare once, then passes `run` the step that is timed.
struct Trial {
  std::span<Buffer> inputs;
  std::span<Buffer> outputs;  // the leading inputs themselves, if the workload updates state
  std::function<void(const std::function<void()>& step)> run;
};

struct Variant {
  std::string_view name;
  std::string_view formula;
  void (*compute)(const Trial&);
  int threads = 1;
};

inline std::vector<Variant>& variants() {
  static std::vector<Variant> all;
  return all;
}

// At namespace scope, adds variants to the program.
struct Registration {
  Registration(std::initializer_list<Variant> added) { variants().insert(variants().end(), added); }
};

}  // namespace bench
