// Where the results of a max pool come from.
#pragma once

#include <cstdint>
#include <string_view>

#include "fuseflow/ops/pool.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// The row-major place of the first greatest element of each window: within its image, or within the batch.
struct PoolPlacesOp : OnNumbers<DenseOp> {
  static constexpr std::string_view type = "PoolPlaces";
  static constexpr std::string_view signature = "T -> #Targmax=int64";
  static constexpr auto parameters =
      with_more(PoolOp<2, true>::parameters, bool_attr("include_batch_in_index"));
  static constexpr bool differentiable = false;
  static constexpr Inferred shape(const OpArguments& args) { return PoolOp<2, true>::shape(args); }

  template <class, class T>
  static Fault run(const Call& call) {
    const WindowRule window = PoolOp<2, true>::window(call.parameters, call.inputs[0].shape);
    if (window.channels_first) return "the channels must be last";
    if (call.output.dtype == DType::Int32 && !fits<std::int32_t>(call.inputs[0].shape.num_elements()))
      return "the places do not fit int32";
    const T* const values = call.inputs[0].as<T>();
    window.for_each_pixel(
        0, window.batch * window.pixels_out(), [&](std::int64_t pixel, Span<const Window::Run> runs) {
          const std::int64_t start = call.parameters.back()[0] != 0
                                         ? 0
                                         : pixel / window.pixels_out() * window.pixels_in() * window.channels;
          for (std::int64_t channel = 0; channel < window.channels; ++channel) {
            std::int64_t best = -1;
            window.for_each_tap(runs, [&](std::int64_t source, std::int64_t /*tap*/) {
              const std::int64_t place = source * window.channels + channel;
              if (best < 0 || values[place] > values[best]) best = place;
            });
            set_integer(call.output, pixel * window.channels + channel, best - start);
          }
        });
    return nullptr;
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
