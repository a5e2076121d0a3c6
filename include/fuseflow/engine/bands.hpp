// Runs a chain of convolutions depth first. Each makes a band of its result just before the next reads it, so
// the large values between them stay in the cache and are never stored whole.
//
// The rows of a contraction's result are its pixels, counted through the batch. A band holds a run of those,
// and kernels are given the address that the whole value would need for that run to be there.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "fuseflow/engine/calls.hpp"
#include "fuseflow/kernel/banding.hpp"

namespace fuseflow::detail {

/// Adds the current call and some later ones, if they can run in bands together.
FUSEFLOW_API bool add_calls_in_bands(ScheduleBuilder& out);

#if FUSEFLOW_DEFINITIONS

struct BandChain {
  static constexpr int max_links = 8;

  /// Links make whole multiples of this many rows where they can, which fill their register tiles.
  static constexpr std::int64_t granule = 12;

  struct Link {
    Launch launch;
    Banding banding;
    std::int64_t rows = 0;       ///< Of its result.
    std::int64_t row_bytes = 0;  ///< Likewise.
    std::int64_t step = 0;       ///< The most rows that it makes at a time.
    std::int64_t capacity = 0;   ///< How many rows its band holds. The last link has none.
    std::int64_t offset = 0;     ///< Of that band, in the memory of a task.
  };

  Span<Link> links;
  std::int64_t tasks = 1;
  std::int64_t task_bytes = 0;
  std::byte* memory = nullptr;  ///< It is also the base of the places that are in bands.
};

/// One task's share of a chain. It computes the rows at its edges again, as its neighbours do.
class BandRun {
  using Link = BandChain::Link;
  using Clock = Deadline::Clock;

 public:
  BandRun(const BandChain& chain, std::int64_t task, Deadline deadline)
      : links_(chain.links), memory_(chain.memory + task * chain.task_bytes), deadline_(deadline) {}

  static Outcome run_all(const Launch& whole, Workers workers, Deadline deadline) {
    const auto& chain = *static_cast<const BandChain*>(whole.group);
    for (const Link& link : chain.links) locate_operands(link.launch);
    const std::int64_t rows = chain.links.back().rows;
    const std::int64_t share = round_up(ceil_div(rows, chain.tasks), BandChain::granule);
    SharedOutcome outcome;
    workers.parallel_for(ceil_div(rows, share), [&](std::int64_t task) {
      BandRun run(chain, task, deadline);
      run.make(chain.links.size() - 1, {task * share, lesser(rows, (task + 1) * share)});
      outcome.report(run.outcome_);
      if (task == 0 && deadline.stopwatch != nullptr) run.report_times();
    });
    return outcome.get();
  }

 private:
  /// Has a link make these rows, after those that it needs of the one before.
  void make(std::size_t number, RowRange wanted) {
    const Link& link = links_[number];
    for (std::int64_t first = wanted.first; first < wanted.last && outcome_.fault == nullptr;
         first += link.step) {
      const RowRange rows{first, lesser(first + link.step, wanted.last)};
      if (number > 0) hold(number - 1, link.banding.needed_for(rows));
      if (outcome_.fault == nullptr) compute(number, rows);
    }
  }

  /// Makes a link's band hold these rows. Neither end is before that of the last request.
  void hold(std::size_t number, RowRange wanted) {
    const Link& link = links_[number];
    RowRange& held = held_[number];
    if (wanted.first >= held.last) held = {wanted.first, wanted.first};
    if (wanted.last <= held.last) return;
    const RowRange fresh{
        held.last, lesser(link.rows, held.last + round_up(wanted.last - held.last, BandChain::granule))};
    if (fresh.last - held.first > link.capacity) {
      std::byte* const band = memory_ + link.offset;
      std::memmove(band, band + (wanted.first - held.first) * link.row_bytes,
                   static_cast<std::size_t>((held.last - wanted.first) * link.row_bytes));
      held.first = wanted.first;
    }
    held.last = fresh.last;
    make(number, fresh);
  }

  /// Where the first row of a link's result would be.
  std::byte* origin(std::size_t number) const {
    const auto band = reinterpret_cast<std::uintptr_t>(memory_ + links_[number].offset);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<std::byte*>(
        band - static_cast<std::uintptr_t>(held_[number].first * links_[number].row_bytes));
  }

  void compute(std::size_t number, RowRange rows) {
    const Launch& launch = links_[number].launch;
    const Stopwatch::Time start = deadline_.stopwatch != nullptr ? Clock::now() : Stopwatch::Time();
    RawView inputs[] = {launch.views[0], launch.views[1]};
    Epilogue epilogue = launch.epilogue;
    Call call = call_of(launch, Workers().until(deadline_));
    call.inputs = inputs;
    call.epilogue = &epilogue;
    call.rows = rows;
    if (number > 0) inputs[0].data = origin(number - 1);
    if (number + 1 < links_.size()) epilogue.in_band = call.output.data = origin(number);
    outcome_ = {launch.call->kernel->call(call), launch.piece};
    if (deadline_.has_passed()) outcome_ = {Deadline::fault, Piece::unused};
    if (deadline_.stopwatch != nullptr) times_[number] += Clock::now() - start;
  }

  /// As if the links had run one after the other.
  void report_times() const {
    Stopwatch::Time time = Clock::now();
    for (const Clock::duration each : times_) time -= each;
    for (std::size_t number = 0; number < links_.size(); time += times_[number++])
      deadline_.stopwatch->timed(links_[number].launch.piece, time, time + times_[number]);
  }

  Span<const Link> links_;
  std::byte* memory_;
  Deadline deadline_;
  Outcome outcome_;
  RowRange held_[BandChain::max_links] = {};
  Clock::duration times_[BandChain::max_links] = {};
};

class BandPlanner {
  using Link = BandChain::Link;

 public:
  explicit BandPlanner(ScheduleBuilder& out) : out_(out), job_(out.job) {}

  bool add() {
    int next = !out_.lives.overwrites_inputs() ? reader_in_bands() : -1;
    if (next < 0) return false;
    chain_ = out_.arena.make<BandChain>(1).data();
    const Span<Link> links = out_.arena.make<Link>(BandChain::max_links);
    for (std::size_t count = 1; add_link(links[count - 1], next >= 0); ++count) {
      chain_->links = links.first(count);
      if (next < 0) {
        finish();
        break;
      }
      while (++out_.now < next) out_.add_view();
      next = count + 1 < links.size() ? reader_in_bands() : -1;
    }
    return true;
  }

 private:
  /// A smaller value stays in the second-level cache anyway.
  static constexpr std::int64_t large_bytes = 512 << 10;

  /// How much a link reads or writes at a time.
  static constexpr std::int64_t step_bytes = 256 << 10;

  const Piece& piece_at(int cluster) const { return job_.pieces[out_.clusters[cluster].pieces[0]]; }

  Banding banding_of(const Piece& call) const {
    if (call.kind != OpKind::Call || call.kernel->banding == nullptr) return {};
    const auto view = [&](int index) {
      return RawView{job_.values[index].dtype, nullptr, job_.values[index].shape, {}};
    };
    const RawView inputs[] = {view(call.inputs[0]), view(call.inputs[1])};
    if (bytes_of(inputs) == 0 || job_.values[call.outputs[0]].shape.num_elements() <= 0) return {};
    Call whole{inputs, view(call.outputs[0]), call.parameters, 0, {}};
    whole.has_weights = call.has_weights;
    return call.kernel->banding(whole);
  }

  /// The cluster that can take the result of the current call and its epilogue in bands, or -1.
  int reader_in_bands() {
    constexpr int most_views = 16;  // Keeps planning linear.
    const Piece& call = piece_at(out_.now);
    const Value& product = job_.values[call.outputs[0]];
    if (dense_bytes(product.dtype, product.shape) < large_bytes || !banding_of(call).applies) return -1;
    EpiloguePlanner epilogue(out_, call);
    const bool has_epilogue = epilogue.plan();
    result_ = has_epilogue ? epilogue.lone_result() : call.outputs[0];
    if (result_ == Piece::unused || out_.is_output(result_) || job_.values[result_].shape != product.shape)
      return -1;
    const int own = has_epilogue ? epilogue.cluster() : out_.now, reader = out_.lives.last_use(result_);
    if (reader <= own || reader > own + most_views) return -1;
    for (int between = own + 1; between < reader; ++between) {
      if (out_.clusters[between].kind != OpKind::View ||
          out_.lives.root(piece_at(between).inputs[0]) == result_)
        return -1;
    }
    const Piece& next = piece_at(reader);
    return banding_of(next).applies && next.inputs[0] == result_ && next.inputs[1] != result_ ? reader : -1;
  }

  /// Adds the current call, and takes the work out of its launch, which then only keeps its place among the
  /// others. False if there was no memory.
  bool add_link(Link& link, bool has_band) {
    const Piece& call = piece_at(out_.now);
    const Value& product = job_.values[call.outputs[0]];
    if (has_band)
      out_.places[result_] = {
          .base = &chain_->memory, .strides = row_major_strides(product.shape), .is_ring = true};
    add_call(out_);
    link = {*out_.launch, banding_of(call)};
    link.row_bytes = product.shape[product.shape.rank() - 1] * dtype_size(product.dtype);
    link.rows = dense_bytes(product.dtype, product.shape) / link.row_bytes;
    out_.launch->views = {};
    out_.launch->cycles = 0;
    out_.launch->is_timed_inside = true;
    return out_.too_large == nullptr;
  }

  /// Each step reads a link's weights again, so it takes enough rows to repay that.
  static std::int64_t step_of(const Link& link, std::int64_t input_row_bytes) {
    const Banding& banding = link.banding;
    const std::int64_t read = input_row_bytes * ceil_div(banding.stride * banding.input_width, banding.width);
    const std::int64_t for_weights =
        lesser<std::int64_t>(bytes_of(link.launch.views.subspan(1, 1)) / 512, 240);
    const std::int64_t rows = greater_of(step_bytes / greater_of(read, link.row_bytes), for_weights);
    return round_up(greater_of(rows, banding.width), BandChain::granule);
  }

  void finish() {
    const Span<Link> links = chain_->links;
    double cycles = 0;
    for (std::size_t number = 0; number < links.size(); ++number) {
      Link& link = links[number];
      cycles += link.launch.cycles;
      link.step =
          number > 0 ? step_of(link, links[number - 1].row_bytes) : round_up(link.rows, BandChain::granule);
      if (number == 0) continue;
      Link& maker = links[number - 1];
      maker.capacity = lesser(maker.rows, link.banding.most_needed_for(link.step) + BandChain::granule);
      maker.offset = chain_->task_bytes;
      chain_->task_bytes += round_up<std::int64_t>(maker.capacity * maker.row_bytes, buffer_alignment);
    }
    chain_->tasks = lesser<std::int64_t>(job_.workers.tasks_for(cycles), job_.workers.threads());
    chain_->memory = out_.scratch(chain_->tasks * chain_->task_bytes, result_);
    out_.launch->cycles = cycles;
    out_.launch->group = chain_;
    out_.launch->run_group = &BandRun::run_all;
  }

  ScheduleBuilder& out_;
  const Job& job_;
  BandChain* chain_ = nullptr;
  int result_ = Piece::unused;  ///< The value that the current link would pass on.
};

FUSEFLOW_API bool add_calls_in_bands(ScheduleBuilder& out) { return BandPlanner(out).add(); }

#endif

}  // namespace fuseflow::detail
