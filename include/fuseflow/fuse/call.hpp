// Runs a traced function on views, by the cheapest way that its types and the data allow.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <utility>

#include "fuseflow/core/array.hpp"
#include "fuseflow/fuse/direct.hpp"
#include "fuseflow/fuse/fixed.hpp"
#include "fuseflow/fuse/invocation.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// There are two ways: straight-line code for small static shapes, and else a Job. A Job of one kernel takes
/// a short cut to it.
template <class Source>
class Caller {
  static constexpr std::size_t result_count = Source::result_count;
  using Numbers = std::make_index_sequence<result_count>;

  template <std::size_t Number>
  using ResultAt = std::tuple_element_t<Number, typename Source::Results>;

  /// Whether the function is one elementwise kernel on values of at most one axis.
  static constexpr bool fits_lines() {
    bool fits = Direct<Source>::plan.is_one_kernel && !Direct<Source>::plan.folds;
    for (const TapeStep& step : Source::recording.steps)
      fits &= step.shape->rank() == 0 || step.shape->rank() == 1;
    return fits;
  }

 public:
  static constexpr bool is_fixed = [] {
    // A kernel on dense arrays of more than a few registers gains nothing from being unrolled.
    if constexpr (Fixed<Source>::applies && Fixed<Source>::bytes > 1024) {
      constexpr const auto& plan = Direct<Source>::plan;
      bool is_dense = plan.applies && !plan.folds && plan.row_rank == 0;
      for (const TapeStep& step : Source::recording.steps)
        is_dense &= Unrolls<Source> || step.shape->rank() == 0 || *step.shape == shape_t<ResultAt<0>>::dims;
      return !is_dense;
    }
    return Fixed<Source>::applies;
  }();

  static constexpr bool is_fixed_if_dense =
      Fixed<Source>::applies_if_dense && !Fixed<Source>::applies && !Direct<Source>::plan.applies;

  /// Whether the call was made, as it is if it needs no schedule.
  template <class... Outputs, class... Inputs>
  FUSEFLOW_INLINE static bool try_direct(Workers workers, const std::tuple<Outputs...>& outputs,
                                         const Inputs&... inputs) {
    if constexpr (Direct<Source>::plan.applies) {
      return std::apply([&](const auto&... views) __attribute__((
                            always_inline)) { return Direct<Source>::try_run(workers, views..., inputs...); },
                        outputs);
    }
    return false;
  }

  template <class... Outputs, class... Inputs>
    requires is_fixed
  FUSEFLOW_INLINE static Result into(Workers /*workers*/, const std::tuple<Outputs...>& outputs,
                                     const Inputs&... inputs) {
    return Fixed<Source>::into(outputs, std::index_sequence_for<Outputs...>{}, inputs...);
  }

  template <class... Inputs>
    requires is_fixed
  static auto allocate(Workers workers, const Inputs&... inputs) {
    auto arrays =
        make_arrays([](std::size_t number) { return Fixed<Source>::result_shape(number); }, Numbers{});
    std::apply([&](auto&... each) { into(workers, std::tuple{each.view()...}, inputs...).check(); }, arrays);
    return returned(std::move(arrays));
  }

  template <class... Outputs, class... Inputs>
  FUSEFLOW_INLINE static Result into(Workers workers, const std::tuple<Outputs...>& outputs,
                                     const Inputs&... inputs) {
    if constexpr (is_fixed_if_dense) {
      if ((inputs.is_contiguous() && ...)) return Fixed<Source>::into(outputs, Numbers{}, inputs...);
    }
    if (try_direct(workers, outputs, inputs...)) return {};
    return std::apply([&](const auto&... views) { return schedule_into(workers, views..., inputs...); },
                      outputs);
  }

  template <class... Inputs>
  FUSEFLOW_NOINLINE static auto allocate(Workers workers, const Inputs&... inputs) {
    const typename Lowered<Source>::Memory memory(Lowered<Source>::working_bytes);
    Invocation call(Lowered<Source>::routine, memory.bytes());
    const RawView views[] = {inputs...};
    call.bind_inputs(views).check();
    auto arrays = make_arrays([&](std::size_t number) { return call.result_shape(number); }, Numbers{});
    std::apply(
        [&](auto&... each) {
          const RawView outputs[] = {each.view()...};
          run(call, outputs, workers).check();
        },
        arrays);
    return returned(std::move(arrays));
  }

 private:
  static Result run(Invocation& call, Span<const RawView> outputs, Workers workers) {
    if constexpr (fits_lines()) {
      return call.run_as_lines(outputs, workers);
    } else {
      return call.run(outputs, workers);
    }
  }

  /// The views are the outputs and then the inputs.
  template <class... Views>
  FUSEFLOW_NOINLINE static Result schedule_into(Workers workers, Views... typed) {
    const typename Lowered<Source>::Memory memory(Lowered<Source>::working_bytes);
    Invocation call(Lowered<Source>::routine, memory.bytes());
    const RawView views[] = {typed...};
    if (Result bound = call.bind_inputs({views + result_count, sizeof...(Views) - result_count}); !bound)
      return bound;
    return run(call, {views, result_count}, workers);
  }

  template <std::size_t... Number>
  static auto make_arrays(const auto& shape_of, std::index_sequence<Number...> /*numbers*/) {
    return std::tuple{
        Array<dtype_t<ResultAt<Number>>, shape_t<ResultAt<Number>>>(Uninitialized{}, shape_of(Number))...};
  }

  /// One array, unless the function returns a tuple.
  static auto returned(auto arrays) {
    if constexpr (TupleLike<typename Source::Returned>) {
      return arrays;
    } else {
      return std::get<0>(std::move(arrays));
    }
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
