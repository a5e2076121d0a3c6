// Runs any compiled model on files, for cases.py. A file is a rank, the extents, and then the elements.
#pragma once

#include <pthread.h>

#include <fuseflow/compiled.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "support/allocations.hpp"

namespace driver {

namespace ff = fuseflow;

/// An array of any type, so that little is compiled for each model.
struct Data {
  explicit Data(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    std::int64_t rank = 0, extent = 0;
    file.read(reinterpret_cast<char*>(&rank), sizeof rank);
    while (shape.rank() < rank && file.read(reinterpret_cast<char*>(&extent), sizeof extent))
      shape.push_back(extent);
    bytes.assign(std::istreambuf_iterator<char>(file), {});
  }

  void write(const std::string& path) const {
    std::ofstream(path, std::ios::binary).write(bytes.data(), std::ssize(bytes));
  }

  /// It says no more of the shape than its rank does, so that the model has to check it.
  template <class Wanted>
  auto view() {
    using T = typename Wanted::element_type;
    return ff::View<T>(reinterpret_cast<T*>(bytes.data()), shape);
  }

  ff::Dims shape;
  std::vector<char> bytes;
};

struct Subject {
  std::size_t inputs, outputs, workspace_bytes;
  void* (*make)(ff::detail::Span<std::byte> workspace);
  ff::Result (*call)(void* model, Data* outputs, Data* inputs);  ///< From the model's first state.
  void (*destroy)(void* model);
};

template <class Model>
constexpr Subject subject{std::tuple_size_v<typename Model::Inputs>,
                          std::tuple_size_v<typename Model::Outputs>,
                          Model::workspace_bytes,
                          [](ff::detail::Span<std::byte> workspace) -> void* { return new Model(workspace); },
                          [](void* erased, Data* outputs, [[maybe_unused]] Data* inputs) {
                            using Outputs = typename Model::Outputs;
                            using Inputs = typename Model::Inputs;
                            Model& model = *static_cast<Model*>(erased);
                            model.reset();
                            return [&]<std::size_t... Output, std::size_t... Input>(
                                       std::index_sequence<Output...>, std::index_sequence<Input...>) {
                              return model.into(
                                  outputs[Output].view<std::tuple_element_t<Output, Outputs>>()...,
                                  inputs[Input].view<std::tuple_element_t<Input, Inputs>>()...);
                            }(std::make_index_sequence<std::tuple_size_v<Outputs>>{},
                                   std::make_index_sequence<std::tuple_size_v<Inputs>>{});
                          },
                          [](void* model) { delete static_cast<Model*>(model); }};

inline void on_small_stack(auto action) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 64 << 10);
  pthread_t thread{};
  const auto start = [](void* erased) -> void* {
    return (*static_cast<decltype(action)*>(erased))(), nullptr;
  };
  if (pthread_create(&thread, &attributes, start, &action) != 0) std::abort();
  pthread_join(thread, nullptr);
}

/// Calls the model twice, each time on a new thread. It writes the second call's outputs, and then a report:
/// the allocations of each call, and any error.
inline void drive(const Subject& model, const std::string& folder) {
  std::vector<Data> inputs, outputs;
  for (std::size_t i = 0; i < model.inputs; ++i) inputs.emplace_back(folder + "/input_" + std::to_string(i));
  for (std::size_t i = 0; i < model.outputs; ++i)
    outputs.emplace_back(folder + "/output_" + std::to_string(i));
  std::vector<std::byte> workspace(model.workspace_bytes);
  void* const object = model.make(workspace);
  std::ofstream report(folder + "/report");
  ff::Result result;
  for (int call = 0; call < 2; ++call) {
    for (Data& output : outputs) output.bytes.assign(output.bytes.size(), '\1');
    on_small_stack([&] {
      report << support::allocations_during([&] {
        result = model.call(object, outputs.data(), inputs.data());
      }) << ' ';
    });
  }
  report << result.message();
  for (std::size_t i = 0; i < model.outputs; ++i) outputs[i].write(folder + "/result_" + std::to_string(i));
  model.destroy(object);
}

}  // namespace driver
