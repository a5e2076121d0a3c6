// The steps of a schedule, and which of them may run at the same time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "fuseflow/engine/locals.hpp"
#include "fuseflow/engine/nest.hpp"
#include "fuseflow/kernel/epilogue.hpp"

namespace fuseflow::detail {

struct Strand;

/// A loop nest, a group of clusters with code of its own, a call, or else a copy.
struct Launch {
  Nest nest;
  const void* group;  ///< A Pipeline or a BandChain.
  Outcome (*run_group)(const Launch&, Workers, Deadline);
  bool is_timed_inside;  ///< Whether a group tells the Stopwatch of it.
  const Piece* call;
  int piece;            ///< The number of `call`, or of a nest's last piece.
  Span<RawView> views;  ///< The last is the one that is written.
  std::byte* carried;
  Epilogue epilogue;
  Span<Place> places;  ///< Those of the views, then those of the epilogue's operands.
  double cycles;
  Launch* next;

  // Only where launches may run at once.
  Span<Launch*> sources;  ///< Those that write what it reads, each once.
  bool waits_for_all;     ///< Whether it must follow every earlier launch.
  int readers;
  Strand* strand;
};

/// Launches that each need only the one before, and so are best run by one thread.
struct Strand {
  Launch* first;
  Launch* last;
  int wave;
  double cycles;
  double divisible_cycles;  ///< Of the launches that can use several threads themselves.
};

/// Strands that do not depend on each other. The first `shared` are run side by side, and the rest in turn.
struct Wave {
  Span<Strand*> strands;
  std::size_t shared;
};

inline namespace FUSEFLOW_ENGINE {

/// Runs a list of launches in turn, and stops at a fault. Past the deadline, it reports one of no piece.
FUSEFLOW_API Outcome run_launches(const Launch* first, Workers workers, Deadline deadline);

/// Relinks a list of launches into strands.
FUSEFLOW_API Span<const Wave> form_waves(Launch* first, Workers workers, Arena& arena);

FUSEFLOW_API Outcome run_waves(Span<const Wave> waves, Workers workers, Deadline deadline);

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_NOINLINE inline void copy_in_parallel(const RawView& from, const RawView& to, std::int64_t tasks,
                                               Workers workers) {
  if (tasks == 1) return copy_elements(from, to);
  int axis = 0;
  while (axis < from.shape.rank() - 1 && from.shape[axis] < workers.threads()) ++axis;
  workers.parallel_for(tasks, [&](std::int64_t task) {
    const std::int64_t first = from.shape[axis] * task / tasks;
    RawView parts[] = {from, to};
    for (RawView& part : parts) {
      part.data += first * part.strides[axis] * dtype_size(part.dtype);
      part.shape[axis] = from.shape[axis] * (task + 1) / tasks - first;
    }
    copy_elements(parts[0], parts[1]);
  });
}

/// Gives the views and the epilogue of a call or a copy their addresses for this run.
inline void locate_operands(const Launch& launch) {
  const Place* place = launch.places.data();
  for (RawView& view : launch.views) view.data = place++->address();
  for (const Epilogue::Step& step : launch.epilogue.steps) {
    for (Epilogue::Operand& operand : step.operands) {
      const Place& own = *place++;
      if (operand.local < 0 && operand.repeated_bytes == 0) operand.data = own.address();
      if (operand.repeated_bytes == 0) continue;
      const auto size = static_cast<std::size_t>(operand.repeated_bytes);
      std::memcpy(operand.data, own.address(), size);
      for (std::size_t done = size; done < max_bundle_bytes; done *= 2)
        std::memcpy(operand.data + done, operand.data, done);
    }
  }
}

FUSEFLOW_INLINE Call call_of(const Launch& launch, Workers workers) {
  const Piece& piece = *launch.call;
  return {launch.views.first(launch.views.size() - 1),
          launch.views.back(),
          piece.parameters,
          piece.draw,
          workers,
          launch.epilogue.steps.empty() ? nullptr : &launch.epilogue,
          piece.remark,
          piece.output,
          piece.has_weights,
          launch.carried};
}

inline Outcome run_launch(const Launch& launch, Workers workers, Deadline deadline) {
  if (launch.run_group != nullptr) return launch.run_group(launch, workers, deadline);
  if (launch.views.empty())
    return launch.nest.tiles > 0 ? run_nest(launch.nest, workers, deadline) : Outcome{};
  locate_operands(launch);
  if (launch.call == nullptr) {
    copy_in_parallel(launch.views[0], launch.views[1], workers.tasks_for(launch.cycles), workers);
    return {};
  }
  const Fault fault = launch.call->kernel->call(call_of(launch, workers.until(deadline)));
  return deadline.has_passed() ? Outcome{Deadline::fault, Piece::unused} : Outcome{fault, launch.piece};
}

FUSEFLOW_API Outcome run_launches(const Launch* first, Workers workers, Deadline deadline) {
  Outcome outcome;
  for (; first != nullptr && outcome.fault == nullptr; first = first->next) {
    if (deadline.has_passed()) return {Deadline::fault, Piece::unused};
    const Stopwatch::Time start = deadline.stopwatch != nullptr ? Deadline::Clock::now() : Stopwatch::Time();
    outcome = run_launch(*first, workers, deadline);
    if (deadline.stopwatch == nullptr || first->is_timed_inside) continue;
    const bool is_copy = first->call == nullptr && !first->views.empty();
    deadline.stopwatch->timed(is_copy ? Piece::unused : first->piece, start, Deadline::Clock::now());
  }
  return outcome;
}

[[gnu::cold]] FUSEFLOW_API Span<const Wave> form_waves(Launch* first, Workers workers, Arena& arena) {
  std::size_t count = 0;
  for (const Launch* launch = first; launch != nullptr; launch = launch->next, ++count) {
    for (Launch* source : launch->sources) ++source->readers;
  }

  const Span<Strand> strands = arena.make<Strand>(count);
  const Span<Wave> waves = arena.make<Wave>(count);
  int wave_count = 0;
  for (count = 0; first != nullptr;) {
    Launch& launch = *std::exchange(first, first->next);
    launch.next = nullptr;
    if (!launch.waits_for_all && launch.sources.size() == 1 && launch.sources[0]->readers == 1) {
      launch.strand = launch.sources[0]->strand;
      std::exchange(launch.strand->last, &launch)->next = &launch;
    } else {
      int wave = launch.waits_for_all ? wave_count : 0;
      for (const Launch* source : launch.sources) wave = greater_of(wave, source->strand->wave + 1);
      wave_count = greater_of(wave_count, wave + 1);
      ++waves[wave].shared;
      launch.strand = &(strands[count++] = {&launch, &launch, wave, 0, 0});
    }
    launch.strand->cycles += launch.cycles;
    if (workers.tasks_for(launch.cycles) > 1) launch.strand->divisible_cycles += launch.cycles;
  }

  for (Wave& wave : waves.first(wave_count)) wave = {arena.make<Strand*>(wave.shared), 0};
  const Span<std::size_t> in_turn = arena.make<std::size_t>(wave_count);
  const Span<double> shared_cycles = arena.make<double>(wave_count);
  for (Strand& strand : strands.first(count)) {
    Wave& wave = waves[strand.wave];
    const bool shares = strand.divisible_cycles <= strand.cycles / 2;
    wave.strands[shares ? wave.shared++ : wave.strands.size() - ++in_turn[strand.wave]] = &strand;
    shared_cycles[strand.wave] += shares ? strand.cycles : 0;
  }
  for (int wave = 0; wave < wave_count; ++wave) {
    if (waves[wave].shared == 1 || workers.tasks_for(shared_cycles[wave]) == 1) waves[wave].shared = 0;
  }
  return waves.first(wave_count);
}

FUSEFLOW_API Outcome run_waves(Span<const Wave> waves, Workers workers, Deadline deadline) {
  SharedOutcome outcome;
  for (const Wave& wave : waves) {
    workers.parallel_for(static_cast<std::int64_t>(wave.shared), [&](std::int64_t strand) {
      outcome.report(run_launches(wave.strands[strand]->first, {}, deadline));
    });
    for (const Strand* strand : wave.strands.subspan(wave.shared))
      outcome.report(run_launches(strand->first, workers, deadline));
    if (outcome.get().fault != nullptr) break;
  }
  return outcome.get();
}

#endif

}  // namespace FUSEFLOW_ENGINE
}  // namespace fuseflow::detail
