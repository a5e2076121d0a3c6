// Times a fused function or a callable on the caller's own data.
#pragma once

// Some standard headers do not survive these macros of <windows.h>.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "fuseflow/fuse/raw_inputs.hpp"
#include "fuseflow/fuseflow.hpp"

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <iosfwd>
#include <tuple>
#include <vector>

#include "fuseflow/fuse/unfused.hpp"

#pragma pop_macro("max")
#pragma pop_macro("min")

namespace fuseflow {

/// Each time is that of one call, from the best of several interleaved batches.
struct Measurement {
  double gigabytes_per_second() const { return static_cast<double>(bytes) / seconds / 1e9; }
  double copy_gigabytes_per_second() const { return static_cast<double>(bytes) / copy_seconds / 1e9; }

  /// How many times as fast as running op by op.
  double gain() const { return op_by_op_seconds / seconds; }

  double seconds = 0;
  double op_by_op_seconds = 0;  ///< With each op a pass of its own, between buffers that already exist.
  double copy_seconds = 0;      ///< Of a memcpy, on one thread, that reads and writes `bytes` in all.
  std::int64_t bytes = 0;       ///< Of the arguments, the variables and the results.
};

/// `12.3 us, 64.1 GB/s (a copy: 70.2 GB/s), 2.5 times as fast as op by op`
template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const Measurement& m) {
  char line[160];
  std::snprintf(line, sizeof line, "%.4g us, %.3g GB/s (a copy: %.3g GB/s), %.3g times as fast as op by op",
                m.seconds * 1e6, m.gigabytes_per_second(), m.copy_gigabytes_per_second(), m.gain());
  return out << line;
}

namespace detail {

/// Keeps the best time of a step, over batches that are long enough for the clock.
class BatchTimer {
 public:
  void time_batch(const auto& step) {
    constexpr double batch_seconds = 0.004;
    for (;; calls_ *= 2) {
      const auto start = std::chrono::steady_clock::now();
      for (std::int64_t call = 0; call < calls_; ++call) {
        step();
        asm volatile("" ::: "memory");  // Each call must read and write memory anew.
      }
      const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
      if (time.count() < batch_seconds) continue;
      best = lesser(best, time.count() / static_cast<double>(calls_));
      return;
    }
  }

  double best = 1e300;

 private:
  std::int64_t calls_ = 1;
};

struct Measurer {
  static Measurement compare(std::int64_t bytes, const auto& fused, const auto& op_by_op) {
    constexpr int rounds = 7;
    const auto half = static_cast<std::size_t>(bytes / 2);
    const Buffer from(half), to(half);
    std::memset(from.data(), 1, half);
    asm volatile("" : : "r"(from.data()), "r"(to.data()) : "memory");

    BatchTimer watches[3];
    for (int round = 0; round < rounds; ++round) {
      watches[0].time_batch(fused);
      watches[1].time_batch(op_by_op);
      watches[2].time_batch([&] { std::memcpy(to.data(), from.data(), half); });
    }
    return {watches[0].best, watches[1].best, watches[2].best, bytes};
  }

  /// A scalar argument that was converted before the call counts only in its new dtype.
  static std::int64_t bytes_read(const Recording& tape, Span<const RawView> inputs) {
    std::vector<bool> is_read(tape.steps.size());
    for (int step = 0; step < tape.size(); ++step) {
      for (const int operand : tape.operands_of(step)) is_read[static_cast<std::size_t>(operand)] = true;
    }
    std::int64_t bytes = 0;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (is_read[i] || inputs[i].shape.rank() > 0) bytes += bytes_of(inputs.subspan(i, 1));
    }
    return bytes;
  }

  template <class Function, class... Arguments>
  static Measurement of(const Fused<Function>& function, const Arguments&... arguments) {
    auto results = function(arguments...);
    const auto raw = [](auto... views) { return std::vector<RawView>{views...}; };
    const std::vector<RawView> outputs = std::apply(raw, output_views(results));
    const std::tuple held{Held<Arguments, Arguments...>(arguments)...};
    using Source = typename Fused<Function>::template TraceFor<Arguments...>;
    const auto prologue = std::make_from_tuple<Prologue<Source>>(held);
    const auto inputs = std::apply([&](const auto&... each) { return raw_inputs(prologue, each...); }, held);

    Invocation call(Unfused<Source>::routine, {});
    Schedule schedule;
    call.bind_inputs(inputs).check();
    call.prepare(outputs, function.workers_, /*fuses=*/false, schedule).check();
    return compare(
        bytes_read(Source::recording, inputs) + bytes_of(outputs),
        [&] { function.into(results, arguments...).check(); }, [&] { schedule.run(); });
  }

  template <class Fetches, class FeedList, class... Arguments>
  static Measurement of(const Callable<Fetches, FeedList>& callable, const Arguments&... arguments) {
    std::vector<AnyArray> results(callable.count_);
    std::int64_t bytes = 0;
    {
      const Execution::Lease execution(*callable.executable_);
      callable.feed(*execution, arguments...);
      execution->collect(results.data());
      bytes = execution->bytes_touched();
    }
    std::erase_if(results, [](const AnyArray& result) { return !result.has_value(); });

    Callable<Fetches, FeedList> unoptimized = callable;
    unoptimized.executable_ = callable.executable_->unoptimized();
    return compare(
        bytes, [&] { callable.into(results, arguments...).check(); },
        [&] { unoptimized.into(results, arguments...).check(); });
  }
};

}  // namespace detail

/// Calls a fused function or a callable many times, for about 0.2 s or 30 calls, whichever is longer.
/// A callable's writes to variables and its random draws all take effect. Throws as a call would.
template <class Function, class... Arguments>
  requires requires(const Function& function, const Arguments&... arguments) {
    detail::Measurer::of(function, arguments...);
  }
Measurement measure(const Function& function, const Arguments&... arguments) {
  return detail::Measurer::of(function, arguments...);
}

}  // namespace fuseflow
