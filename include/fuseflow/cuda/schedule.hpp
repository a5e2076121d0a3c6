// Runs a Job on GPUs and the host. Steps on one GPU that have run before at the same addresses are replayed
// as CUDA graphs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "fuseflow/cuda/translate.hpp"
#include "fuseflow/kernel/stretches.hpp"
#include "fuseflow/plan/devices.hpp"

namespace fuseflow::detail::gpu {

class GpuSchedule final : public DeviceSchedule {
 public:
  /// Runs on streams of its own. A run returns when its work is done.
  GpuSchedule(Driver& driver, KernelCache& kernels, bool allow_tf32)
      : driver_(driver), kernels_(kernels), settings_{allow_tf32} {}

  /// Runs on the caller's queue. A run waits only if some of its work is on the host.
  GpuSchedule(Driver& driver, KernelCache& kernels, bool allow_tf32, int gpu, std::shared_ptr<Queue> queue)
      : driver_(driver),
        kernels_(kernels),
        settings_{allow_tf32, true},
        queues_{{gpu, std::move(queue)}},
        is_lent_(true) {}

  ~GpuSchedule() override { drain(); }

  void prepare(const Job& job) override {
    drain();
    is_prepared_ = false;
    stretches_.clear();
    program_ = {};
    arena_.reset();
    job_ = job;
    locate_values();
    regions_ = Regions(job.values, arena_);
    Assembler assembler(program_, driver_, constants_, settings_);
    Translator(job_, homes_, regions_, assembler, arena_).run();
    form_stretches();
    slabs_.assign(program_, driver_, job.memory_limit);
    compile();
    is_prepared_ = true;
  }

  bool is_current() override {
    if (!is_prepared_) return false;
    for (Sighting& seen : sightings_) {
      const std::byte* const now = seen.value->data;
      if (now == seen.address) continue;
      const bool is_aligned_alike = distance(seen.address, now) % vector_bytes == 0;
      if (driver_.locate(now) != seen.device || (seen.device != on_host && !is_aligned_alike)) return false;
      seen.address = now;
    }
    return regions_.are_current();
  }

  Outcome run(Deadline deadline) override {
    for (const Program::Alarm& alarm : program_.alarms) flag_of(alarm) = 0;
    // Nothing may still be running when a failure returns memory to its owner.
    std::unique_ptr<GpuSchedule, void (*)(GpuSchedule*)> on_error(this,
                                                                  [](GpuSchedule* self) { self->drain(); });
    Outcome outcome;
    for (auto stretch = stretches_.begin(); stretch != stretches_.end() && outcome.fault == nullptr;
         ++stretch)
      outcome = stretch->queue == nullptr || deadline.is_set() || deadline.stopwatch != nullptr
                    ? run_slowly(*stretch, deadline)
                    : run_on_gpu(*stretch);
    std::ignore = on_error.release();
    return outcome;
  }

  /// Whether a run returns only when its work is done.
  bool waits() const { return waits_; }

  std::int64_t temporary_bytes() const override { return slabs_.bytes(); }
  int temporary_count() const override { return slabs_.count(); }

 private:
  /// Where one of the caller's values was stored in the last run.
  struct Sighting {
    const Value* value;
    const std::byte* address;
    int device;
  };

  struct Recording {
    std::vector<Word> addresses;     ///< Of the caller's values on GPUs.
    std::unique_ptr<Replay> replay;  ///< Null until they come a second time.
  };

  /// Neighbouring steps on one device.
  struct Stretch {
    Span<Step> steps;
    Queue* queue;                       ///< Null for the host.
    std::vector<Recording> recordings;  ///< The one that was used last comes first.
  };

  static constexpr std::size_t most_recordings = 8;

  static volatile int& flag_of(const Program::Alarm& alarm) {
    return *reinterpret_cast<volatile int*>(alarm.flag->data);
  }

  void drain() noexcept {
    for (const auto& [gpu, queue] : queues_) {
      if (is_prepared_) queue->drain();
    }
  }

  void locate_values() {
    homes_.assign(job_.values.size(), on_host);
    sightings_.clear();
    for (std::size_t i = 0; i < homes_.size(); ++i) {
      const Value& value = job_.values[i];
      if (value.role == Role::Temporary || value.lasts != Lasts::OneRun || value.shape.num_elements() == 0)
        continue;
      sightings_.push_back({&value, value.data, homes_[i] = driver_.locate(value.data)});
    }
  }

  void form_stretches() {
    waits_ = !is_lent_ || !program_.alarms.empty();
    for (Step& step : program_.steps) {
      if (!stretches_.empty() && stretches_.back().steps[0].device == step.device) {
        stretches_.back().steps = {stretches_.back().steps.data(), stretches_.back().steps.size() + 1};
        continue;
      }
      if (step.device != on_host && !queues_.contains(step.device))
        queues_[step.device] = driver_.open(step.device, nullptr);
      stretches_.push_back({{&step, 1}, step.device != on_host ? queues_[step.device].get() : nullptr, {}});
    }
    waits_ |= stretches_.size() > 1;
  }

  void compile() {
    for (const auto& [gpu, queue] : queues_) {
      std::vector<Step*> steps;
      std::vector<std::string> sources;
      for (Step& step : program_.steps) {
        if (step.device != gpu || step.source.empty()) continue;
        steps.push_back(&step);
        sources.push_back(std::move(step.source));
      }
      for (std::size_t i = 0; const Function kernel : kernels_.find(gpu, sources))
        steps[i++]->kernel = kernel;
    }
  }

  Outcome start(const Step& step, Queue* queue) {
    words_.resize(step.arguments.size());
    for (std::size_t i = 0; i < words_.size(); ++i) words_[i] = step.arguments[i].word();
    if (queue == nullptr) return step.on_host(words_);
    step.kernel != nullptr ? queue->launch(step.kernel, step.blocks, step.threads, words_)
                           : step.on_gpu(*queue, words_);
    return {};
  }

  Outcome wait(Queue& queue) {
    queue.wait();
    for (const Program::Alarm& alarm : program_.alarms) {
      if (flag_of(alarm) != 0) return {alarm.fault, alarm.piece};
    }
    return {};
  }

  /// Each step ends before the next begins, so that it can be timed or be the last.
  Outcome run_slowly(const Stretch& stretch, Deadline deadline) {
    for (const Step& step : stretch.steps) {
      if (deadline.has_passed()) return {Deadline::fault, Piece::unused};
      const Stopwatch::Time begin =
          deadline.stopwatch != nullptr ? Deadline::Clock::now() : Stopwatch::Time();
      Outcome outcome = start(step, stretch.queue);
      if (stretch.queue != nullptr) outcome = wait(*stretch.queue);
      if (deadline.stopwatch != nullptr) deadline.stopwatch->timed(step.piece, begin, Deadline::Clock::now());
      if (outcome.fault != nullptr) return outcome;
    }
    return {};
  }

  Outcome run_on_gpu(Stretch& stretch) {
    const auto enqueue = [&] {
      for (const Step& step : stretch.steps) start(step, stretch.queue);
    };
    Recording* const known = is_lent_ || stretch.steps.size() == 1 ? nullptr : recall(stretch.recordings);
    if (known != nullptr && known->replay == nullptr) known->replay = stretch.queue->record(enqueue);
    known != nullptr ? known->replay->run() : enqueue();
    return waits_ ? wait(*stretch.queue) : Outcome{};
  }

  /// The recording for the addresses that the values have now. If they are new, it only notes them.
  Recording* recall(std::vector<Recording>& recordings) {
    addresses_.clear();
    for (const Sighting& seen : sightings_) {
      if (seen.device != on_host) addresses_.push_back(word_of(seen.value->data));
    }
    auto found = std::ranges::find(recordings, addresses_, &Recording::addresses);
    const bool is_known = found != recordings.end();
    if (!is_known) {
      if (recordings.size() < most_recordings) recordings.emplace_back();
      found = recordings.end() - 1;
      found->addresses = addresses_;
      found->replay = nullptr;
    }
    std::rotate(recordings.begin(), found, found + 1);
    return is_known ? recordings.data() : nullptr;
  }

  Driver& driver_;
  KernelCache& kernels_;
  Settings settings_;
  std::map<int, std::shared_ptr<Queue>> queues_;
  bool is_lent_ = false;
  Constants constants_;
  Slabs slabs_;

  // These are made anew for each job.
  bool is_prepared_ = false;
  bool waits_ = true;
  Job job_;
  Arena arena_;
  Regions regions_;
  std::vector<int> homes_;
  std::vector<Sighting> sightings_;
  Program program_;
  std::vector<Stretch> stretches_;

  // These are members so that their memory is reused.
  std::vector<Word> words_;
  std::vector<Word> addresses_;
};

}  // namespace fuseflow::detail::gpu
