// The ops that draw random numbers. They have state, so only graphs can hold them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "fuseflow/kernel/kernel.hpp"
#include "fuseflow/kernel/random.hpp"
#include "fuseflow/ops/axes.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

struct RandomOp : OpBase {
  static constexpr OpKind kind = OpKind::Call;
  static constexpr std::string_view signature = "#T -> dtype";
  static constexpr bool stateful = true;
  static constexpr DeviceKind device_kind = DeviceKind::Draw;
  static constexpr std::array parameters{Parameter{"shape", Parameter::Form::ListInput, 0}, graph_seed_attr,
                                         op_seed_attr};

  static constexpr Inferred shape(const OpArguments& args) {
    for (const Dims& input : args.inputs) {
      if (input.rank() > 0) return "the bounds must be scalars";
    }
    return requested_shape(args.parameters[0]);
  }

  template <class T, class Distribution>
  static Fault sample(const Call& call, const Distribution& distribution) {
    const RandomStream stream(static_cast<std::uint64_t>(call.parameters[1][0]),
                              static_cast<std::uint64_t>(call.parameters[2][0]), call.draw);
    fill_random(call.output.as<T>(), call.output.shape.num_elements(), distribution, stream, call.workers);
    return nullptr;
  }
};

template <template <class> class Distribution>
struct RandomRealOp : RandomOp {
  template <class T>
  static constexpr bool accepts = Real<T>;

  template <class T, class...>
  static Fault run(const Call& call) {
    return sample<T>(call, Distribution<T>{});
  }
};

struct RandomStandardNormalOp : RandomRealOp<StandardNormal> {
  static constexpr std::string_view type = "RandomStandardNormal";
  static constexpr std::string_view device_code = "return normal<T>(key, i, top<T>());";
};

struct TruncatedNormalOp : RandomRealOp<TruncatedStandardNormal> {
  static constexpr std::string_view type = "TruncatedNormal";
  static constexpr std::string_view device_code = "return normal<T>(key, i, 2);";
};

struct RandomUniformOp : RandomRealOp<UniformReal> {
  static constexpr std::string_view type = "RandomUniform";
  static constexpr std::string_view device_code = "return uniform<T>(key, i);";
};

/// Its operands are minval and maxval.
struct RandomUniformIntOp : RandomOp {
  static constexpr std::string_view type = "RandomUniformInt";
  static constexpr const char* fault = "minval must be less than maxval";
  static constexpr std::string_view device_code =
      "return x[0] < y[0] ? uniform_integer(key, i, x[0], y[0]) : T(fail());";
  static constexpr std::string_view signature = "#T Tout Tout -> Tout";

  template <class T>
  static constexpr bool accepts = Integer<T>;

  template <class T, class...>
  static Fault run(const Call& call) {
    const T low = *call.inputs[0].as<T>();
    const T high = *call.inputs[1].as<T>();
    if (low >= high) return fault;
    return sample<T>(call, UniformInteger<T>(low, high));
  }
};

using DrawingOps = OpList<RandomStandardNormalOp, TruncatedNormalOp, RandomUniformOp, RandomUniformIntOp>;

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
