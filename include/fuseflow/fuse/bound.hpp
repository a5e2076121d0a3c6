// A fused function that keeps its schedule and its workspace from call to call.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/core/unique_ptr.hpp"
#include "fuseflow/fuse/arguments.hpp"
#include "fuseflow/fuse/call.hpp"
#include "fuseflow/fuse/checks.hpp"
#include "fuseflow/fuse/explain.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ENGINE {

/// The schedule of one call, which serves later ones as long as only the addresses change.
class KeptCall {
 public:
  explicit KeptCall(const Routine& routine) : routine_(routine), call_(routine, {}) {}

  /// The views are the outputs and then the inputs, here and below.
  Result prepare(Span<const RawView> views, Workers workers) {
    const std::size_t outputs = routine_.results.size();
    if (Result bound = call_.bind_inputs(views.subspan(outputs)); !bound) return bound;
    if (Result made = call_.prepare(views.first(outputs), workers, true, schedule_); !made) return made;
    views_ = arena_.copy(views);
    return {};
  }

  /// False if these need another schedule.
  FUSEFLOW_INLINE bool move_to(const auto&... views) {
    RawView* kept = views_.data();
    bool has_moved = false;
    if (!(follow(*kept++, views, has_moved) && ...)) return false;
    if (has_moved) call_.move_to(views_);
    return !has_moved || schedule_.is_current();
  }

  Result run() const { return call_.result_of(schedule_.run()); }
  std::string explain() const { return explain_call(routine_, call_.job(), schedule_); }

 private:
  /// Gives `kept` the address of a view, and says whether they have one layout.
  FUSEFLOW_INLINE static bool follow(RawView& kept, const auto& view, bool& has_moved) {
    auto* const data = static_cast<std::byte*>(const_cast<void*>(static_cast<const void*>(view.data())));
    has_moved |= std::exchange(kept.data, data) != data;
    bool same = view.rank() == kept.shape.rank();
    for (int axis = 0; same && axis < view.rank(); ++axis)
      same = view.extent(axis) == kept.shape[axis] && view.stride(axis) == kept.strides[axis];
    return same;
  }

  const Routine& routine_;
  Invocation call_;
  Schedule schedule_;
  Arena arena_;
  Span<RawView> views_;
};

}  // namespace FUSEFLOW_ENGINE
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// What `bind` returns. One thread at a time may use it.
template <class Function, class Source>
class [[nodiscard]] Bound {
  using Caller = detail::Caller<Source>;

 public:
  /// Plans a call, and changes no output. A mismatch is left for `into` to report.
  template <class Outputs, class... Arguments>
  Bound(detail::Workers workers, Outputs& outputs, const Arguments&... arguments) : workers_(workers) {
    if constexpr (!Caller::is_fixed)
      (void)with_views(
          outputs, [&](const auto& views, const auto&... inputs) { return plan(raw(views, inputs...)); },
          detail::Held<Arguments, Arguments...>(arguments)...);
  }

  /// As `into` of the function itself. With the shapes, strides and overlaps of the last call, it neither
  /// plans nor allocates.
  template <class Outputs, class... Arguments>
  FUSEFLOW_INLINE Result into(Outputs&& outputs, const Arguments&... arguments) {
    if constexpr (detail::check_into<Function, Outputs, Arguments...>()) {
      static_assert(
          std::is_same_v<Source,
                         detail::TraceFor<Function, decltype(detail::output_views(outputs)), Arguments...>>,
          "fuseflow: a bound function takes the dtypes and static shapes that bind was given");
      return with_views(
          outputs, [&](const auto& views, const auto&... inputs) { return run(views, inputs...); },
          detail::Held<Arguments, Arguments...>(arguments)...);
    } else {
      return {};
    }
  }

  /// Describes the loops of the last plan, what they store, and the size of the workspace.
  std::string explain() const {
    if (Caller::is_fixed) return "straight-line code, on the stack\nworkspace: 0 bytes\n";
    return call_ != nullptr ? call_->explain() : "no plan, as the arguments do not suit the function\n";
  }

 private:
  FUSEFLOW_INLINE static Result with_views(auto& outputs, const auto& use, const auto&... held) {
    const detail::Prologue<Source> prologue(held...);
    if (prologue.failed()) return prologue.result();
    return [&]<std::size_t... Number>(std::index_sequence<Number...>) {
      return use(detail::output_views(outputs), held.view()..., prologue.template view<Number>()...);
    }(typename detail::Prologue<Source>::Numbers{});
  }

  static auto raw(const auto& outputs, const auto&... inputs) {
    return std::apply(
        [&](const auto&... each) { return std::array{detail::RawView(each)..., detail::RawView(inputs)...}; },
        outputs);
  }

  Result plan(detail::Span<const detail::RawView> views) {
    call_ = detail::UniquePtr<detail::KeptCall>(new detail::KeptCall(detail::Rewritten<Source>::routine));
    Result prepared = call_->prepare(views, workers_);
    if (!prepared) call_ = nullptr;
    return prepared;
  }

  FUSEFLOW_INLINE Result run(const auto& outputs, const auto&... inputs) {
    if constexpr (Caller::is_fixed) {
      return Caller::into(workers_, outputs, inputs...);
    } else {
      if constexpr (Caller::is_fixed_if_dense) {
        if ((inputs.is_contiguous() && ...)) return Caller::into(workers_, outputs, inputs...);
      }
      if (Caller::try_direct(workers_, outputs, inputs...)) return {};
      const auto fits = [&](const auto&... views) { return call_->move_to(views..., inputs...); };
      if (call_ == nullptr || !std::apply(fits, outputs)) [[unlikely]] {
        if (Result planned = plan(raw(outputs, inputs...)); !planned) return planned;
      }
      return call_->run();
    }
  }

  detail::Workers workers_;
  detail::UniquePtr<detail::KeptCall> call_;
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
