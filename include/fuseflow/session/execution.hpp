// One run of a plan. While shapes and strides stay the same, it only puts new addresses into the last
// Schedule.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "fuseflow/graph/feed.hpp"
#include "fuseflow/plan/variables.hpp"
#include "fuseflow/session/executable.hpp"
#include "fuseflow/session/stage_runner.hpp"

namespace fuseflow::detail {

/// All that one run writes to, kept for the next. A run gives each feed, and then either gives each output
/// and calls `finish`, or calls `collect`.
class Execution {
 public:
  /// Exclusive use of an Execution, and of the variables as far as its plan needs.
  class Lease {
   public:
    explicit Lease(Executable& executable) : execution_(acquire(executable)) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { execution_.release(); }

    Execution& operator*() const noexcept { return execution_; }
    Execution* operator->() const noexcept { return &execution_; }

   private:
    Execution& execution_;
  };

  /// `data` is a View or a RawView, whose elements must stay where they are until the run ends.
  template <class Data>
  void feed(const Data& data) {
    if (fed_ < feeds_.size() && !update(feeds_[fed_].view, data)) measured_ = false;
    ++fed_;
  }

  void limit_time(Deadline deadline) { deadline_ = deadline; }
  void observe(Observer* observer) { deadline_.stopwatch = observer; }

  /// For a block of control flow: by the id of each Variable node, null or a value to read in place of its
  /// own.
  void read_from(Span<const NodeState* const> old_values) { old_values_ = old_values; }

  FUSEFLOW_LAZY void feed_number(const LooseNumber& number);
  FUSEFLOW_API void feed_item(const Feed& item);

  /// Where the next fetched tensor goes.
  template <class Data>
  void deliver(const Data& data) {
    if (delivered_ < fetched_ && !update(results_[delivered_], data)) scheduled_ = false;
    ++delivered_;
  }

  FUSEFLOW_API void finish();

  /// The two halves of `finish`, for a caller that needs the results' shapes before it can give outputs.
  FUSEFLOW_API void measure();
  FUSEFLOW_API void launch();
  const Dims& result_shape(std::size_t number) const { return binding_.shape(plan_.results[number]); }

  /// Runs into new arrays, one for each fetch. Those of operations stay empty.
  FUSEFLOW_API void collect(AnyArray* arrays);

  /// The size of the last run's feeds, variables and results.
  FUSEFLOW_API std::int64_t bytes_touched() const;

 private:
  friend Executable;

  struct FeedSlot {
    RawView view;
    AnyElement number;
  };

  FUSEFLOW_API explicit Execution(Executable& executable);

  /// Whether only the address changed.
  template <class T, class S>
  static bool update(RawView& held, const View<T, S>& view) {
    bool same = held.dtype == dtype_of<T> && held.shape.rank() == view.rank();
    for (int axis = 0; same && axis < view.rank(); ++axis) {
      same = held.shape[axis] == view.extent(axis) && held.strides[axis] == view.stride(axis);
    }
    if (!same) return update(held, RawView(view));
    held.data = reinterpret_cast<std::byte*>(const_cast<std::remove_const_t<T>*>(view.data()));
    return true;
  }

  /// Feeds the number that the next slot holds.
  void feed_own_number(DType dtype) {
    auto& [view, number] = feeds_[fed_];
    if (view.dtype != dtype || view.shape.rank() != 0) return feed(RawView(dtype, &number, {}, {}));
    view.data = number.bytes;
    ++fed_;
  }

  FUSEFLOW_API static bool update(RawView& held, const RawView& view);
  FUSEFLOW_API static Execution& acquire(Executable& executable);
  FUSEFLOW_API void release() noexcept;

  Observer* observer() const { return static_cast<Observer*>(deadline_.stopwatch); }
  bool is_watched() const { return observer() != nullptr && observer()->sees_values(); }

  void run_flow();
  FUSEFLOW_API void check_reachable(const Node& node, const RawView& memory) const;
  FUSEFLOW_API void place_input(int index, RawView& memory);
  FUSEFLOW_API void infer_shapes();
  FUSEFLOW_API void prepare();
  FUSEFLOW_API void check_outputs() const;
  FUSEFLOW_API Stage schedule(const Segment& segment, Span<const RawView> results, Arena& arena);

  /// With those of the earlier segments.
  Temporaries temporaries() const {
    const Temporaries last = runner_.temporaries();
    return {earlier_temporaries_.count + last.count, earlier_temporaries_.bytes + last.bytes};
  }

  Executable& executable_;
  const Plan& plan_;
  std::atomic<bool> busy_ = true;
  std::atomic<Execution*> next_ = nullptr;

  Arena fixed_;
  Span<FeedSlot> feeds_;
  Span<RawView> results_;  ///< The caller's outputs, then the writes.
  Span<Stage> stages_;
  LeanVector<AnyArray> literals_;  ///< For each feed, the numbers that it gave in braces.
  StageRunner runner_;
  UniquePtr<StageRunner> preparer_;  ///< If the plan has a preparation.
  Stage preparation_;
  std::uint64_t writes_seen_ = 0;
  UniquePtr<VariableRun> variables_;
  Span<const NodeState* const> old_values_;
  UniquePtr<FlowRun> flow_;
  Arena flow_feeds_;  ///< The host's copies of feeds in a GPU's memory.
  Deadline deadline_;
  std::size_t fetched_;
  std::size_t fed_ = 0;
  std::size_t delivered_ = 0;

  // Valid while `measured_`: until a feed's or a variable's layout changes.
  bool measured_ = false;
  Arena shapes_;
  Binding binding_;
  Temporaries earlier_temporaries_;

  // For the last segment, and valid while `scheduled_`: until that, or an output's layout or overlaps do.
  bool scheduled_ = false;
  Arena last_job_;
};

#if FUSEFLOW_DEFINITIONS

[[gnu::cold]] FUSEFLOW_API Executable::~Executable() {
  for (Execution* next = executions_; next != nullptr;) {
    // One can be busy only in a child of fork, where its thread has left it half changed.
    const Execution* const execution = std::exchange(next, next->next_.load());
    if (!execution->busy_) delete execution;
  }
}

[[gnu::cold]] FUSEFLOW_API Explanation Executable::explain() {
  if (flow_ != nullptr) return flow_->explain();
  const Execution::Lease last(*this);
  if (!last->measured_ || !last->scheduled_) return explain_statically(plan_);
  const Temporaries temporaries = last->temporaries();
  return explain_stages(plan_, last->binding_, last->stages_, &temporaries);
}

[[gnu::cold]] FUSEFLOW_API Execution::Execution(Executable& executable)
    : executable_(executable),
      plan_(executable.plan_),
      feeds_(fixed_.make<FeedSlot>(plan_.feed_count)),
      results_(fixed_.make<RawView>(plan_.results.size())),
      stages_(fixed_.make<Stage>(plan_.segments.size())),
      runner_(plan_, *executable.session_),
      fetched_(plan_.results.size() - plan_.written.size()) {
  literals_.grow(feeds_.size());
  if (!plan_.preparation.steps.empty())
    preparer_ = UniquePtr<StageRunner>(new StageRunner(plan_, *executable.session_));
  if (executable.flow_ != nullptr) flow_ = executable.flow_->new_run();
  if (plan_.variables != nullptr)
    variables_ = plan_.variables->new_run(plan_, *executable.session_, results_.subspan(fetched_));
}

[[gnu::cold]] FUSEFLOW_API std::int64_t Execution::bytes_touched() const {
  std::int64_t bytes = bytes_of(results_);
  for (const FeedSlot& feed : feeds_) bytes += bytes_of({&feed.view, 1});
  if (variables_ == nullptr) return bytes;
  for (const VariableRun::Read& read : variables_->reads) bytes += bytes_of({&read.value, 1});
  return bytes;
}

FUSEFLOW_API bool Execution::update(RawView& held, const RawView& view) {
  held.data = view.data;
  if (held.dtype == view.dtype && held.shape == view.shape && held.strides == view.strides) return true;
  held = view;
  return false;
}

FUSEFLOW_API Execution& Execution::acquire(Executable& executable) {
  std::atomic<Execution*>* link = &executable.executions_;
  Execution* found = link->load(std::memory_order_acquire);
  while (found != nullptr && found->busy_.exchange(true, std::memory_order_acquire)) {
    link = &found->next_;
    found = link->load(std::memory_order_acquire);
  }
  if (found == nullptr) {
    found = new Execution(executable);
    for (Execution* last = nullptr; !link->compare_exchange_strong(last, found); last = nullptr)
      link = &last->next_;
  }

  if (executable.access_ == VariableUse::Writes) executable.session_->variables_mutex().lock();
  if (executable.access_ == VariableUse::Reads) executable.session_->variables_mutex().lock_shared();
  found->deadline_ = Deadline::after(executable.session_->options().timeout);
  found->fed_ = found->delivered_ = 0;
  return *found;
}

FUSEFLOW_API void Execution::release() noexcept {
  if (flow_ != nullptr) flow_->end();
  if (executable_.access_ == VariableUse::Writes) executable_.session_->variables_mutex().unlock();
  if (executable_.access_ == VariableUse::Reads) executable_.session_->variables_mutex().unlock_shared();
  busy_.store(false, std::memory_order_release);
}

FUSEFLOW_LAZY void Execution::feed_number(const LooseNumber& number) {
  if (fed_ >= feeds_.size()) return feed(RawView());
  const Instruction& input = plan_[static_cast<int>(fed_)];
  number.write(input.dtype, &feeds_[fed_].number, input.node->name);
  feed_own_number(input.dtype);
}

FUSEFLOW_API void Execution::feed_item(const Feed& item) {
  const DType dtype = plan_[static_cast<int>(fed_)].dtype;
  if (const RawView* data = item.data(dtype)) return feed(*data);
  AnyArray& literal = literals_[fed_];
  item.adopt(dtype, feeds_[fed_].number, literal) ? feed_own_number(dtype) : feed(raw_view(literal));
}

FUSEFLOW_API void Execution::finish() {
  if (delivered_ != fetched_) {
    fail(Code::InvalidArgument, "expected ", fetched_, " outputs, but got ", delivered_);
  }
  measure();
  launch();
}

FUSEFLOW_API void Execution::collect(AnyArray* arrays) {
  measure();
  AnyArray* next = arrays;
  for (const Port fetch : executable_.fetches_) {
    AnyArray& array = *next++;
    if (fetch.index == Port::no_output) continue;
    const int result = plan_.results[delivered_];
    executable_.session_->check_size(*fetch.node, plan_[result].dtype, binding_.shape(result));
    array = AnyArray(Uninitialized{}, plan_[result].dtype, binding_.shape(result));
    deliver(raw_view(array));
  }
  launch();
  for (; arrays != next; ++arrays) arrays->own_text();
}

/// Learns the shapes of the results. That takes running every segment but the last.
FUSEFLOW_API void Execution::measure() {
  executable_.session_->check_open();
  if (const std::size_t wanted = executable_.feeds_.size(); fed_ != wanted)
    fail(Code::InvalidArgument, "expected ", wanted, " feeds, but got ", fed_);
  if (const Agenda& agenda = executable_.agenda_; !agenda.words.empty())
    executable_.ranks()->meet(agenda.hash, {agenda.words});
  if (flow_ != nullptr) run_flow();
  if (variables_ != nullptr) {
    // A read that throws may have changed the layouts before it.
    const bool was_measured = std::exchange(measured_, false);
    measured_ = variables_->read(old_values_) && was_measured;
  }
  if (preparer_ != nullptr && !executable_.session_->variables_mutex().is_unchanged(writes_seen_) &&
      measured_ && !executable_.varies_) {
    // It is not measured until the preparation has succeeded.
    measured_ = false;
    if (preparer_->relink(preparation_)) {
      preparer_->run(preparation_, deadline_);
      measured_ = true;
    }
  }
  if (!measured_ || executable_.varies_ || is_watched()) infer_shapes();
}

FUSEFLOW_NOINLINE FUSEFLOW_API void Execution::run_flow() {
  Devices* const devices = installed_devices();
  if (devices != nullptr) flow_feeds_.reset();
  for (std::size_t i = 0; i < fed_; ++i)
    flow_->feed(i, devices != nullptr ? devices->to_host(feeds_[i].view, flow_feeds_) : feeds_[i].view);
  for (const RawView& result : flow_->run(deadline_)) feed(result);
}

[[gnu::cold]] FUSEFLOW_API void Execution::check_reachable(const Node& node, const RawView& memory) const {
  if (!plan_.uses_gpu && installed_devices() != nullptr && installed_devices()->locate(memory) != on_host)
    fail(Code::InvalidArgument, node, " is given a GPU's memory, but nothing in this run is placed on one");
}

[[gnu::cold]] FUSEFLOW_API void Execution::place_input(int index, RawView& memory) {
  if (plan_.uses_gpu && (plan_[index].read_by_host || is_watched()))
    memory = installed_devices()->to_host(memory, shapes_);
  check_reachable(*plan_[index].node, memory);
  binding_.place(index, memory);
}

[[gnu::cold]] FUSEFLOW_API void Execution::infer_shapes() {
  measured_ = scheduled_ = false;
  shapes_.reset();
  earlier_temporaries_ = {};
  binding_ = Binding(plan_, Binding::Mode::Real, shapes_);
  binding_.memory_limit = executable_.session_->options().memory_limit;
  for (int index = 0; index < plan_.feed_count; ++index) place_input(index, feeds_[index].view);
  if (variables_ != nullptr) {
    for (VariableRun::Read& read : variables_->reads) place_input(read.index, read.value);
  }

  if (preparer_ != nullptr) prepare();

  int index = 0;
  for (std::size_t segment = 0; segment < stages_.size(); ++segment) {
    for (; index < plan_.segments[segment].end; ++index) {
      binding_.infer(index).check();
      const bool runs_alone = is_watched() ? plan_[index].is_computed() : plan_[index].settled;
      if (runs_alone && plan_[index].kind != OpKind::Shape)
        runner_.run(schedule({index + 1, {&index, 1}, {&index, 1}}, {}, shapes_), deadline_);
      if (is_watched() && flow_ == nullptr) observer()->saw(plan_, binding_, index);
    }
    if (segment + 1 == stages_.size() || is_watched()) continue;
    runner_.run(stages_[segment] = schedule(plan_.segments[segment], {}, shapes_), deadline_);
    earlier_temporaries_ = temporaries();
  }
  measured_ = true;
}

[[gnu::cold]] FUSEFLOW_API void Execution::prepare() {
  for (int index = 0; index < plan_.size(); ++index) {
    if (plan_[index].is_prepared || !plan_[index].is_computed()) binding_.infer(index).check();
  }
  preparation_ = binding_.stage(plan_.preparation, {}, shapes_, shapes_);
  preparer_->prepare(plan_.preparation, preparation_, shapes_);
  preparer_->run(preparation_, deadline_);
}

/// Runs the last segment, and commits the writes.
FUSEFLOW_API void Execution::launch() {
  const bool writes = !plan_.written.empty();
  if (writes) variables_->aim_writes(binding_, !scheduled_, deadline_.is_set());
  if (scheduled_) scheduled_ = runner_.relink(stages_.back());
  if (!scheduled_) {
    check_outputs();
    last_job_.reset();
    if (writes) variables_->aim_patches(binding_, last_job_);
    stages_.back() =
        schedule(is_watched() ? Segment{plan_.size(), {}, {}} : plan_.segments.back(), results_, last_job_);
    scheduled_ = true;
  }
  if (flow_ != nullptr) flow_->complete();
  runner_.run(stages_.back(), deadline_);
  if (!plan_.patches.empty()) variables_->check_patches();
  if (executable_.ranks() != nullptr && !executable_.is_block_) executable_.ranks()->finish();
  if (flow_ != nullptr) flow_->commit();
  if (writes) variables_->commit();
}

[[gnu::cold]] FUSEFLOW_API void Execution::check_outputs() const {
  for (std::size_t i = 0; const Port fetch : executable_.fetches_) {
    if (fetch.index == Port::no_output) continue;
    const DType dtype = plan_[plan_.results[i]].dtype;
    const Dims& shape = binding_.shape(plan_.results[i]);
    const RawView& output = results_[i++];
    check_reachable(*fetch.node, output);
    if (output.dtype != dtype || output.shape != shape) {
      fail(Code::InvalidArgument, *fetch.node, " needs an output of ", dtype, " and shape ", shape,
           ", but got ", output.dtype, " and shape ", output.shape);
    }
  }
}

[[gnu::cold]] FUSEFLOW_API Stage Execution::schedule(const Segment& segment, Span<const RawView> results,
                                                     Arena& arena) {
  Stage stage = binding_.stage(segment, results, arena, arena);
  runner_.prepare(segment, stage, arena);
  return stage;
}

#endif

}  // namespace fuseflow::detail
