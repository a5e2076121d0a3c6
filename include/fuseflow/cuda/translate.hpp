// Turns a Job into a Program, cluster by cluster, with copies where a value crosses to another device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "fuseflow/cuda/calls.hpp"
#include "fuseflow/cuda/recurrence.hpp"
#include "fuseflow/engine/lifetimes.hpp"
#include "fuseflow/engine/schedule.hpp"

namespace fuseflow::detail::gpu {

/// A cluster on the CPU, as a job of its own. Its arguments are the values that are in memory.
class HostJob {
 public:
  HostJob(const Job& whole, const Cluster& cluster) : whole_(whole), origins_(cluster.pieces) {
    for (const int origin : origins_) {
      Piece& piece = pieces_.emplace_back(whole.pieces[origin]);
      piece.inputs = renumbered(piece.inputs);
      piece.outputs = renumbered(piece.outputs);
    }
  }

  void place(int value, Role role, const Stored& tensor) {
    Value& own = values_[numbers_.at(value)];
    own.role = role;
    own.strides = tensor.strides;
    placed_.push_back(&own);
  }

  Outcome run(Span<const Word> addresses) {
    for (std::size_t i = 0; i < placed_.size(); ++i) placed_[i]->data = address_in(addresses[i]);
    for (std::size_t i = 0; i < pieces_.size(); ++i) pieces_[i].draw = whole_.pieces[origins_[i]].draw;
    if (!is_prepared_) {
      job_ = {values_, pieces_, false, whole_.fuses, whole_.workers, whole_.memory_limit};
      schedule_.prepare(job_, arena_).check();
      is_prepared_ = true;
    }
    const Outcome outcome = schedule_.run();
    return {outcome.fault, outcome.fault != nullptr ? origins_[outcome.piece] : 0};
  }

 private:
  Span<const int> renumbered(Span<const int> values) {
    const Span<int> own = arena_.copy(values);
    for (int& value : own) {
      if (value == Piece::unused) continue;
      const auto [number, is_new] = numbers_.try_emplace(value, static_cast<int>(values_.size()));
      if (is_new)
        values_.push_back(
            {whole_.values[value].dtype, Role::Temporary, whole_.values[value].shape, nullptr, {}});
      value = number->second;
    }
    return own;
  }

  Job whole_;
  Span<const int> origins_;
  Arena arena_;
  std::map<int, int> numbers_;
  std::vector<Value> values_;
  std::vector<Piece> pieces_;
  std::vector<Value*> placed_;
  Job job_;
  Schedule schedule_;
  bool is_prepared_ = false;
};

class Translator {
 public:
  /// `homes` gives the device of each Input and Output. The program needs `arena` and the job's spans.
  Translator(const Job& job, Span<const int> homes, const Regions& regions, Assembler& assembler,
             Arena& arena)
      : job_(job),
        homes_(homes),
        out_(assembler),
        clusters_(partition(job, arena)),
        lives_(job, clusters_, regions, arena),
        places_(job.values.size()) {
    lives_.validity().check();
  }

  void run() {
    for (int value = 0; value < size(); ++value) {
      if (job_.values[value].role == Role::Input)
        places_[value] = {out_.external(job_.values[value], homes_[value])};
    }
    for (const Cluster& cluster : clusters_) {
      out_.piece = cluster.pieces.back();
      if (cluster.kind == OpKind::View) {
        add_view(job_.pieces[out_.piece]);
      } else if (cluster.device == on_host) {
        add_host_job(cluster);
      } else {
        cluster.kind == OpKind::Map ? add_loops(cluster) : add_call(job_.pieces[out_.piece]);
      }
      ++now_;
    }
    out_.piece = Piece::unused;
    deliver_the_rest();
    out_.finish(job_.fuses);
  }

 private:
  int size() const { return static_cast<int>(places_.size()); }
  bool is_output(int value) const { return job_.values[value].role == Role::Output; }
  bool is_stored(int value) const {
    return value != Piece::unused && (is_output(value) || lives_.last_use(value) > now_);
  }

  Stored on(int device, int value) {
    std::vector<Stored>& places = places_[value];
    for (const Stored& place : places) {
      if (place.device() == device) return place;
    }
    const int piece = std::exchange(out_.piece, Piece::unused);
    places.push_back(out_.moved(places[0], device));
    out_.piece = piece;
    return places.back();
  }

  /// For a kernel that can take a scalar as its argument.
  Stored within_reach(int device, int value) {
    return out_.is_immediate(places_[value][0]) ? places_[value][0] : on(device, value);
  }

  /// Whether the current cluster reads an output's elements, through a value, only in the thread that writes
  /// them.
  bool lines_up(int read, int output) const {
    const Value& written = job_.values[output];
    const Stored& tensor = places_[read][0];
    const Value seen{tensor.dtype, Role::Input, tensor.shape, address_in(tensor.argument().word()),
                     tensor.strides};
    return !shares_elements(seen, written) ||
           (written.shape == clusters_[now_].domain && coincide(seen, written));
  }

  /// Where the current cluster writes a value: in the caller's memory if that is safe and on this GPU.
  Stored target(int value, int device, bool must_be_dense = false) {
    const Value& wanted = job_.values[value];
    bool is_direct = is_output(value) && device != on_host && homes_[value] == device &&
                     (!must_be_dense || is_row_major(wanted.shape, wanted.strides));
    is_direct &= lives_.may_write_in_place(
        value, now_, [&](int read, std::size_t /*member*/) { return lines_up(read, value); });
    places_[value] = {is_direct ? out_.external(wanted, device)
                                : out_.temporary(device, wanted.dtype, wanted.shape)};
    return places_[value][0];
  }

  void add_view(const Piece& piece) {
    const int input = piece.inputs[0];
    const int output = piece.outputs[0];
    Stored view = places_[input][0];
    if (piece.kind == OpKind::View) {
      if (!Assembler::is_host_scalar(view)) view = on(piece.device, input);
      const OpArguments arguments{{&job_.values[input].shape, 1}, piece.parameters, piece.output};
      Layout layout{0, view.strides};
      if (!piece.def->view.restride(arguments, layout)) {
        view = out_.copy(view, out_.temporary(piece.device, view.dtype, view.shape));
        piece.def->view.restride(arguments, layout = {0, view.strides});
      }
      const Value& value = job_.values[output];
      view = {view.block, view.offset + layout.offset * dtype_size(value.dtype), value.dtype, value.shape,
              layout.strides};
    }
    places_[output] = {view};
    // A view of the caller's memory must be copied before an output overwrites it.
    if (!is_output(output) || view.block->external == nullptr) return;
    const int device = Assembler::is_host_scalar(view) ? homes_[output] : view.device();
    if (device != on_host || homes_[output] == on_host) out_.copy(view, target(output, device));
  }

  void add_host_job(const Cluster& cluster) {
    const auto job = std::make_shared<HostJob>(job_, cluster);
    Step step{on_host, out_.piece, {}};
    std::map<int, bool> seen;
    for (const int index : cluster.pieces) {
      for (const int input : job_.pieces[index].inputs) {
        if (input == Piece::unused || std::exchange(seen[input], true)) continue;
        const Stored tensor = on(on_host, input);
        job->place(input, Role::Input, tensor);
        step.arguments.push_back(tensor.argument());
      }
      for (const int output : job_.pieces[index].outputs) {
        seen[output] = true;
        if (!is_stored(output)) continue;
        const Stored tensor = target(output, on_host);
        job->place(output, Role::Output, tensor);
        step.arguments.push_back(tensor.argument());
      }
    }
    step.on_host = [job](Span<const Word> words) { return job->run(words); };
    out_.add(std::move(step));
  }

  static Dims strides_in(const Cluster& cluster, const Stored& tensor, Frame frame) {
    return cluster.spread(spread_strides(tensor.shape, tensor.strides, tensor.shape.rank()), frame, 0);
  }

  void add_loops(const Cluster& cluster) {
    BoundLoops loops;
    loops.extents = cluster.domain;
    loops.reduced = cluster.reduced;
    std::map<std::pair<int, Frame>, int> steps;
    for (std::size_t member = 0; member < cluster.pieces.size(); ++member) {
      const Piece& piece = job_.pieces[out_.piece = cluster.pieces[member]];
      const int output = piece.outputs[0];
      Loops::Step step{piece.kind == OpKind::Map ? Loops::Step::Kind::Map : Loops::Step::Kind::Reduce,
                       job_.values[output].dtype, 0, piece.def};
      const Frame frame = Cluster::input_frame(piece, cluster.frames[member]);
      for (const int input : piece.inputs) {
        const auto [found, is_new] = steps.try_emplace({input, frame});
        if (is_new) {
          const Stored tensor = within_reach(cluster.device, input);
          found->second = out_.read(loops, tensor, strides_in(cluster, tensor, frame), cluster.device);
        }
        step.inputs.push_back(found->second);
      }
      if (piece.def->device.fault != nullptr && piece.kernel->fallible && is_integer(step.dtype)) {
        step.alarm = loops.alarms++;
        loops.flags.push_back(out_.alarm(piece.def->device.fault));
      }
      steps[{output, Frame::Full}] = steps[{output, Frame::Kept}] = loops.add(std::move(step));
    }
    for (std::size_t member = 0; member < cluster.pieces.size(); ++member) {
      const int output = job_.pieces[cluster.pieces[member]].outputs[0];
      if (!is_stored(output)) continue;
      const Stored tensor = target(output, cluster.device);
      Assembler::write(loops, steps[{output, Frame::Full}], tensor,
                       strides_in(cluster, tensor, cluster.frames[member]));
      loops.is_in_place |= tensor.block->external != nullptr && !lives_.overwritten_by(output).empty();
    }
    out_.add_loops(loops, cluster.device);
  }

  void add_recurrence(const Piece& piece) {
    std::vector<Stored> inputs, outputs;
    for (const int input : piece.inputs) inputs.push_back(within_reach(piece.device, input));
    for (const int output : piece.outputs) outputs.push_back(target(output, piece.device));
    RecurrenceWriter(out_, piece, std::move(inputs), std::move(outputs)).add();
  }

  void add_call(const Piece& piece) {
    if (has_body(*piece.def)) return add_recurrence(piece);
    const Stored result = target(piece.outputs[0], piece.device, true);
    if (result.bytes() == 0) return;
    std::vector<Stored> inputs(piece.inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = on(piece.device, piece.inputs[i]);
    places_[piece.outputs[0]] = {CallAssembler(out_, piece, std::move(inputs), result).add()};
  }

  /// Every output reaches its device first, so that the host waits for a GPU only once.
  void deliver_the_rest() {
    std::vector<int> rest;
    for (int value = 0; value < size(); ++value) {
      if (is_output(value) && places_[value][0].block->external != &job_.values[value]) rest.push_back(value);
    }
    for (const int value : rest) on(homes_[value], value);
    for (const bool to_host : {false, true}) {
      for (const int value : rest) {
        if ((homes_[value] == on_host) == to_host)
          out_.copy(on(homes_[value], value), out_.external(job_.values[value], homes_[value]));
      }
    }
  }

  const Job& job_;
  Span<const int> homes_;
  Assembler& out_;
  Span<const Cluster> clusters_;
  Lifetimes lives_;
  std::vector<std::vector<Stored>>
      places_;  ///< Where each value was made, and then its copies on other devices.
  int now_ = 0;
};

}  // namespace fuseflow::detail::gpu
