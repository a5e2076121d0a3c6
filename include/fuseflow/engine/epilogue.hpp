// Turns the loop nest after a contraction into that one's epilogue.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/engine/builder.hpp"

namespace fuseflow::detail {

#if FUSEFLOW_DEFINITIONS

/// All the axes of the contraction's result but the last count as its rows. The product is made where the
/// nest's last result belongs if it can be. Values that are not stored take turns there, or else are locals.
class EpiloguePlanner {
 public:
  /// For the first cluster after the current one that is not a view.
  EpiloguePlanner(ScheduleBuilder& out, const Piece& call)
      : out_(out), job_(out.job), call_(call), product_(call.outputs[0]), number_(out.now + 1) {}

  /// Whether the cluster can be an epilogue. It adds nothing to the schedule.
  bool plan() {
    if (!pass_views()) return false;
    const Cluster& cluster = out_.clusters[number_];
    if (cluster.kind != OpKind::Map || cluster.reductions > 0 || shape().rank() < 2 ||
        out_.is_output(call_.outputs[0]) || out_.lives.last_use(call_.outputs[0]) != number_)
      return false;
    members_ = out_.arena.make<Member>(cluster.pieces.size());
    for (std::size_t i = 0; i < members_.size(); ++i) members_[i].piece = &job_.pieces[cluster.pieces[i]];
    result_ = members_.back().piece->outputs[0];
    for (const Member& member : members_) {
      if (!suits(*member.piece)) return false;
    }
    put_finishes_first();
    return choose_homes();
  }

  int cluster() const { return number_; }

  /// The value that takes the product's place, if no other is stored.
  int lone_result() const {
    bool is_lone = size_of(result_) == size_of(product_);
    for (const Member& member : members_.first(members_.size() - 1))
      is_lone &= !is_stored(member.piece->outputs[0]);
    return is_lone ? result_ : Piece::unused;
  }

  /// Adds the views of other values that come before it.
  void add_views() {
    const int own = out_.now;
    while (++out_.now < number_) {
      if (out_.lives.root(job_.pieces[out_.clusters[out_.now].pieces[0]].inputs[0]) != call_.outputs[0])
        out_.add_view();
    }
    out_.now = own;
  }

  /// Makes the cluster the current one, places its values, and gives the launch its steps.
  void add(Launch& launch) {
    out_.now = number_;
    const Span<Place> places = out_.places;
    for (const Member& member : members_) out_.place(member.piece->outputs[0], Frame::Full);
    const bool shares = places[result_].last_old_reader < 0 && size_of(result_) == size_of(product_);
    places[product_] = shares ? places[result_] : out_.temporary(product_, product_, number_);
    places[call_.outputs[0]] = {.base = places[product_].base,
                                .offset = places[product_].offset,
                                .strides = row_major_strides(job_.values[call_.outputs[0]].shape),
                                .is_ring = places[product_].is_ring};

    std::size_t next = call_.inputs.size() + 1;
    launch.places = out_.arena.make<Place>(next + ScheduleBuilder::weight_of(job_, out_.clusters[number_]));
    Epilogue& epilogue = launch.epilogue = {out_.arena.make<Epilogue::Step>(members_.size()), finishes_};
    for (std::size_t number = 0; number < members_.size(); ++number) {
      const Piece& piece = *members_[number].piece;
      Epilogue::Step& step = epilogue.steps[number] = {
          piece.kernel, out_.arena.make<Epilogue::Operand>(piece.inputs.size() + 1), nullptr};
      for (std::size_t i = 0; i < step.operands.size(); ++i) {
        const int value = i < piece.inputs.size() ? piece.inputs[i] : piece.outputs[0];
        const Member* const maker = maker_of(value);
        const int home = maker != nullptr ? maker->home : own_place;
        launch.places[next++] = places[home == with_product ? product_ : value];
        step.operands[i] =
            home >= 0 ? Epilogue::Operand{{nullptr, 0, size_of(value)}, home}
                      : operand_at(value, launch.places[next - 1], (piece.kernel->uniform >> i & 1) != 0);
        step.operands[i].is_in_band = home < 0 && launch.places[next - 1].is_ring;
        if (maker == nullptr && value != product_) step.other = &step.operands[i];
        epilogue.part_elements = lesser(epilogue.part_elements, Epilogue::local_bytes / size_of(value));
      }
    }
  }

 private:
  // Where a value is, if not in a local.
  static constexpr int own_place = -1;
  static constexpr int with_product = -2;

  struct Member {
    const Piece* piece = nullptr;
    int home = own_place;
  };

  const Dims& shape() const { return job_.values[product_].shape; }
  std::int64_t size_of(int value) const { return dtype_size(job_.values[value].dtype); }
  bool is_stored(int value) const { return out_.is_output(value) || out_.lives.last_use(value) > number_; }
  bool is_one_value(int value) const { return job_.values[value].shape.num_elements() == 1; }

  bool is_one_row(int value) const {
    const Dims& extents = job_.values[value].shape;
    return extents.rank() > 0 && extents.num_elements() == extents[extents.rank() - 1];
  }

  /// They must need no copy. One that only regroups the product's rows then stands for it.
  bool pass_views() {
    constexpr int most_views = 16;  // Keeps planning linear.
    for (; number_ < out_.cluster_count() && out_.clusters[number_].kind == OpKind::View; ++number_) {
      const Piece& view = job_.pieces[out_.clusters[number_].pieces[0]];
      const int input = view.inputs[0], output = view.outputs[0];
      Place place = input == product_ ? Place{nullptr, 0, row_major_strides(shape())} : out_.places[input];
      if (number_ > out_.now + most_views || out_.is_output(output) ||
          (input != product_ && place.base == nullptr) || !out_.restride(view, place))
        return false;
      if (input != product_) {
        out_.places[output] = place;
        continue;
      }
      const Dims& shown = job_.values[output].shape;
      if (shown.rank() < 2 || shown[shown.rank() - 1] != shape()[shape().rank() - 1] ||
          shown.num_elements() != shape().num_elements() || !is_row_major(shown, place.strides))
        return false;
      product_ = output;
    }
    return number_ < out_.cluster_count();
  }

  const Member* maker_of(int value) const {
    for (const Member& member : members_) {
      if (member.piece->outputs[0] == value) return &member;
    }
    return nullptr;
  }

  /// How many operands it is of the members from number `first` on.
  int reads_of(int value, std::size_t first) const {
    int reads = 0;
    for (const Member& member : members_.subspan(first)) {
      for (const int input : member.piece->inputs) reads += input == value ? 1 : 0;
    }
    return reads;
  }

  /// Whether a kernel can read a stored value where it is.
  bool has_rows(int value) const {
    const Place& place = out_.places[value];
    const Dims& extents = job_.values[value].shape;
    const int last = extents.rank() - 1;
    if (place.base == nullptr || is_one_value(value)) return place.base != nullptr;
    return extents[last] == shape()[shape().rank() - 1] && place.strides[last] == 1 &&
           (shape().rank() == 2 || is_one_row(value) ||
            (extents == shape() && is_row_major(extents, place.strides)));
  }

  bool suits(const Piece& piece) const {
    const int output = piece.outputs[0];
    if (piece.kernel->fallible || piece.outputs.size() != 1 || job_.values[output].shape != shape())
      return false;
    for (const int input : piece.inputs) {
      if (input == Piece::unused || !(input == product_ || maker_of(input) != nullptr || has_rows(input)))
        return false;
    }
    for (const int overwritten : out_.lives.overwritten_by(output)) {
      if (output != result_) return false;
      for (const int factor : call_.inputs) {
        if (out_.lives.root(factor) == overwritten) return false;
      }
    }
    return !out_.is_output(output) || is_row_major(shape(), job_.values[output].strides);
  }

  /// The chain of simple steps that starts at the product, each of which needs only the one before.
  void put_finishes_first() {
    for (int sum = product_; !is_stored(sum) && reads_of(sum, 0) == 1; ++finishes_) {
      std::size_t at = finishes_;
      while (reads_of(sum, at + 1) == 1) ++at;
      const Piece& piece = *members_[at].piece;
      const int other = piece.inputs[0] == sum ? piece.inputs.back() : piece.inputs[0];
      if (piece.kernel->finish == Finish::Other || (other != sum && maker_of(other) != nullptr) ||
          (piece.kernel->finish == Finish::Subtract && piece.inputs[0] != sum))
        return;
      sum = piece.outputs[0];
      if (is_stored(sum) && (sum != result_ || !out_.lives.overwritten_by(sum).empty())) return;
      for (; at > finishes_; --at) std::swap(members_[at], members_[at - 1]);
    }
  }

  /// Returns false if there are too few locals.
  bool choose_homes() {
    int holders[Epilogue::most_locals];
    for (int& holder : holders) holder = Piece::unused;
    int with_it = product_;
    for (std::size_t number = 0; number < members_.size(); ++number) {
      Member& member = members_[number];
      const int value = member.piece->outputs[0];
      if (is_stored(value)) continue;
      if (reads_of(with_it, number + 1) == 0 && size_of(value) == size_of(product_)) {
        member.home = with_product;
        with_it = value;
        continue;
      }
      // A result of another size must not overwrite an argument.
      const auto is_taken = [&](int holder) {
        return holder != Piece::unused &&
               reads_of(holder, number + (size_of(holder) == size_of(value) ? 1 : 0)) > 0;
      };
      for (member.home = 0; is_taken(holders[member.home]);) {
        if (++member.home == Epilogue::most_locals) return false;
      }
      holders[member.home] = value;
    }
    // The last result overwrites the product's place, so it must come last.
    return members_.back().piece->outputs[0] == result_;
  }

  Epilogue::Operand operand_at(int value, const Place& place, bool is_uniform) const {
    const Dims& extents = job_.values[value].shape;
    if (is_one_value(value) && value != product_ && maker_of(value) == nullptr) {
      if (is_uniform) return {{nullptr, 0, 0}};
      void* const copies = out_.arena.allocate(max_bundle_bytes, buffer_alignment);
      return {{static_cast<std::byte*>(copies), 0, 0}, -1, static_cast<int>(size_of(value))};
    }
    const std::int64_t row = is_one_row(value) || is_one_value(value) ? 0
                             : extents.rank() == 2                    ? place.strides[0]
                                                                      : extents[extents.rank() - 1];
    return {{nullptr, row * size_of(value), size_of(value)}};
  }

  ScheduleBuilder& out_;
  const Job& job_;
  const Piece& call_;
  int product_;
  int number_;  ///< The cluster's.
  int result_ = Piece::unused;
  Span<Member> members_;
  std::size_t finishes_ = 0;
};

#endif

}  // namespace fuseflow::detail
