// Times one compiled model, a Session's callable and perhaps hand-written code, in interleaved rounds.
#pragma once

#include <fuseflow/io/npy.hpp>
#include <fuseflow/train/saved_model.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <memory>
#include <type_traits>
#include <vector>

#include "all_ops.hpp"
#include "by_hand.hpp"

namespace race {

namespace ff = fuseflow;

/// Makes so many calls, and returns the microseconds of each.
std::function<double(int)> timer_for(auto call) {
  return [call](int calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int done = 0; done < calls; ++done) {
      call();
      asm volatile("" ::: "memory");
    }
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() /
           calls;
  };
}

/// Prints the best time of each, or returns 1 if one disagrees with Keras.
template <class Model, class ByHand>
int run(const std::filesystem::path& folder) {
  const auto x = ff::read_npy(folder / "x.npy").as<float>(),
             wanted = ff::read_npy(folder / "y.npy").as<float>();
  ff::Array<float> y(wanted.shape());
  const std::tuple_element_t<0, typename Model::Inputs> input(x.data(), x.shape());
  const std::tuple_element_t<0, typename Model::Outputs> output(y.data(), y.shape());
  Model model;
  ff::SavedModel saved(folder / "saved_model", runner::all_ops());
  const auto tensor = [&](const auto& keys) {
    return saved.graph().get_tensor_by_name(keys.begin()->second);
  };
  const auto callable = saved.session().make_callable(tensor(saved.signature().outputs),
                                                      std::tuple{tensor(saved.signature().inputs)});
  std::vector timers{timer_for([&] { model.into(output, input).check(); }),
                     timer_for([&] { callable.into(output, input).check(); })};
  if constexpr (!std::is_void_v<ByHand>) {
    std::ifstream weights(folder / "weights", std::ios::binary);
    timers.push_back(
        timer_for([&, own = std::make_shared<ByHand>(weights)] { (*own)(output.data(), input.data()); }));
  }
  for (const auto& timer : timers) {
    std::fill(y.begin(), y.end(), NAN);
    timer(1);
    if (!std::equal(y.begin(), y.end(), wanted.data(),
                    [](float a, float b) { return std::abs(a - b) < 1e-4F; }))
      return 1;
  }
  std::vector<double> best(timers.size(), 1e4);
  for (int round = 0; round < 100; ++round) {
    for (std::size_t i = 0; i < timers.size(); ++i)
      best[i] = std::min(best[i], timers[i](1 + static_cast<int>(5e3 / best[i])));
  }
  for (const double time : best) std::cout << time << ' ';
  return 0;
}

}  // namespace race
