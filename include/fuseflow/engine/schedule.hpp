// A job made ready to run: its clusters in order, with a place for every value that has to be stored.
#pragma once

#include <cstdint>

#include "fuseflow/engine/builder.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ENGINE {

class Schedule {
 public:
  /// Takes all its memory from `arena`, and keeps the job's spans.
  FUSEFLOW_API Result prepare(const Job& job, Arena& arena);

  /// Once only the values' `data` have changed: whether they still overlap as they did.
  bool is_current() { return regions_.are_current(); }

  /// Reads the values' `data` and the pieces' `draw` anew, and allocates nothing. One run at a time.
  Outcome run(Deadline deadline = {}) const {
    return waves_.empty() ? run_launches(first_, workers_, deadline) : run_waves(waves_, workers_, deadline);
  }

  Span<const Cluster> clusters() const { return clusters_; }
  Span<const Place> places() const { return places_; }
  std::int64_t temporary_bytes() const { return temporary_bytes_; }
  int temporary_count() const { return temporary_count_; }

 private:
  Workers workers_;
  Launch* first_ = nullptr;
  Span<const Wave> waves_;  ///< Empty unless launches may run at once.
  Regions regions_;
  Span<const Cluster> clusters_;
  Span<const Place> places_;
  std::int64_t temporary_bytes_ = 0;
  int temporary_count_ = 0;
};

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API Result Schedule::prepare(const Job& job, Arena& arena) {
  *this = {};
  workers_ = job.workers;
  regions_ = Regions(job.values, arena);
  ScheduleBuilder out(job, regions_, arena);
  if (Result apart = out.lives.validity(); !apart) return apart;

  bool communicates = false;  // If so, launches stay in order on the calling thread, as MPI needs.
  for (; out.now < out.cluster_count(); ++out.now) {
    const int first = out.now;
    const Cluster& cluster = out.clusters[first];
    const Piece& piece = job.pieces[cluster.pieces[0]];
    const auto adds = [&](bool (*add)(ScheduleBuilder&)) { return add != nullptr && add(out); };
    if (!job.fuses || cluster.kind == OpKind::View ||
        !(adds(piece.kernel->add_group) || adds(job.add_pipeline)))
      out.add_alone();
    communicates |= cluster.kind == OpKind::Call && piece.def->call.communicates;
    if (out.too_large != nullptr) break;
    out.release_from(first);
  }
  if (out.too_large == nullptr) out.allocate_waiting();
  if (out.too_large != nullptr) {
    return Result(Code::ResourceExhausted, "out of memory for a ", out.too_large->dtype, " array of shape ",
                  out.too_large->shape);
  }
  for (int value = 0; value < static_cast<int>(job.values.size()); ++value) {
    if (out.is_output(value) && out.places[value].base != &job.values[value].data) {
      out.open_launch(0).waits_for_all = true;
      out.add_copy(value, out.places[value], out.own_place(value));
    }
  }

  first_ = out.first_launch;
  clusters_ = out.clusters;
  places_ = out.places;
  temporary_bytes_ = out.temporary_bytes;
  temporary_count_ = out.temporary_count;
  // A long schedule wakes its threads once, and its data are then in the caches of them all.
  if (workers_.tasks_for(out.cycles / 4) > 1) workers_ = workers_.kept_awake();
  if (!communicates && workers_.tasks_for(out.cycles) > 1 && first_->next != nullptr)
    waves_ = form_waves(first_, workers_, arena);
  return {};
}

#endif

}  // namespace FUSEFLOW_ENGINE
}  // namespace fuseflow::detail
