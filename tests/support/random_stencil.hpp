// Random jobs of stencils, for the schedules of the CPU and of GPUs.
#pragma once

#include <doctest/doctest.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <random>
#include <utility>
#include <vector>

#include "fuseflow/fuse.hpp"
#include "fuseflow/ops/pad.hpp"
#include "fuseflow/ops/sequence.hpp"

namespace support {

namespace ff = fuseflow;
namespace engine = ff::detail;
using ff::Dims;

/// A random job of slices, differences, sums, pads, joins, updates and totals, on arrays in one block of
/// memory.
class RandomStencil {
 public:
  enum class Kind : std::uint8_t {
    Stages,   ///< Each reads earlier ones.
    Borders,  ///< One map reads large inputs through pads and rolls.
  };

  explicit RandomStencil(unsigned seed, Kind kind = Kind::Stages) : random_(seed) {
    const Dims shapes[] = {{40'000},     {300, 90},       {60, 700}, {9000, 3}, {3, 90, 100},
                           {40, 30, 35}, {1, 150, 40, 4}, {900},     {30, 41}};
    const Dims large[] = {{70'000}, {260, 300}, {5000, 16}, {24, 20, 270}, {1, 300, 90, 3}};
    const Dims shape =
        kind == Kind::Stages ? shapes[below(std::size(shapes))] : large[below(std::size(large))];
    smallest_ = shape;
    const std::int64_t room = 4 * shape.num_elements();
    initial_.resize(static_cast<std::size_t>(5 * room + 2));
    for (std::int32_t& element : initial_) element = below(1000);
    for (const std::int64_t first : {0L, room}) stages_.push_back(add_input(shape, first + room / 2));
    if (kind == Kind::Borders) {
      make_output(add_borders(), below(3), room);
      return;
    }
    for (int count = 1 + below(5); count > 0; --count) add_stage();

    std::int64_t number = 0;
    for (const int stage : engine::Span<const int>(stages_).subspan(2)) {
      if (number < 2 && (stage == stages_.back() || below(4) == 0)) make_output(stage, number++, room);
    }
    const int totals = below(2) * (1 + below(2));
    for (int total = 0; total < totals; ++total) add_total(5 * room + total);
    if (totals == 0 && values_[stages_.back()].role != engine::Role::Output)
      make_output(stages_.back(), 2, room);
    drop_unused_pieces();
  }

  /// How many temporaries were not stored whole.
  struct Spared {
    int in_rings = 0;
    int in_outputs = 0;
    int in_zones = 0;
  };

  const std::vector<std::int32_t>& initial() const { return initial_; }

  /// For a copy of the initial memory on some device.
  engine::Job job(std::int32_t* memory, int device) {
    for (const auto& [value, first] : firsts_)
      values_[value].data = reinterpret_cast<std::byte*>(memory + first);
    for (engine::Piece& piece : pieces_) piece.device = device;
    return {values_, pieces_, true, true, {}, engine::max_buffer_bytes, &engine::add_pipeline};
  }

  /// All the memory after a run on the CPU.
  std::vector<std::int32_t> run(bool fuses, engine::Workers workers, Spared& spared) {
    std::vector<std::int32_t> memory = initial_;
    engine::Job on_cpu = job(memory.data(), engine::on_host);
    on_cpu.fuses = fuses;
    on_cpu.workers = workers;
    engine::Arena arena;
    engine::Schedule schedule;
    schedule.prepare(on_cpu, arena).check();
    CHECK(schedule.run().fault == nullptr);
    for (std::size_t value = 0; value < values_.size(); ++value) {
      const engine::Place& place = schedule.places()[value];
      spared.in_rings += place.is_ring ? 1 : 0;
      for (const engine::Value& output : values_) {
        const bool is_spared =
            values_[value].role == engine::Role::Temporary && output.role == engine::Role::Output;
        spared.in_outputs += is_spared && place.base == &output.data ? 1 : 0;
      }
    }
    for (const engine::Piece& piece : pieces_)
      spared.in_zones +=
          piece.kind == engine::OpKind::Call && schedule.places()[piece.outputs[0]].base == nullptr ? 1 : 0;
    return memory;
  }

 private:
  using Int = std::int32_t;

  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }

  int add_value(const Dims& shape) {
    values_.push_back({ff::DType::Int32, engine::Role::Temporary, shape, nullptr, {}});
    return static_cast<int>(values_.size()) - 1;
  }

  int add_input(const Dims& shape, std::int64_t first) {
    const int value = add_value(shape);
    Dims strides = engine::row_major_strides(shape);
    if (below(5) == 0) {
      for (std::int64_t axis = 0, stride = 1; axis < shape.rank(); stride *= shape[static_cast<int>(axis++)])
        strides[static_cast<int>(axis)] = stride;
    } else if (below(8) == 0) {
      first += (shape[0] - 1) * strides[0];
      strides[0] = -strides[0];
    }
    values_[value].role = engine::Role::Input;
    values_[value].strides = strides;
    firsts_.emplace_back(value, first);
    return value;
  }

  template <class Op, class... Operands>
  int add(std::vector<int> inputs, engine::Span<const Dims> parameters = {}) {
    std::vector<Dims> shapes;
    shapes.reserve(inputs.size());
    for (const int input : inputs) shapes.push_back(values_[input].shape);
    const int output = add_value(Op::shape({shapes, parameters}).shape);
    const auto& kept = parameters_.emplace_back(parameters.begin(), parameters.end());
    pieces_.push_back({Op::kind, engine::kernel_of<engine::Signature<Op, Int, Operands...>>(),
                       lists_.emplace_back(std::move(inputs)), lists_.emplace_back(1, output),
                       &engine::op_def<Op>, kept});
    return output;
  }

  /// A box of `shape` somewhere in a value, which is sometimes mirrored, and has as long a step as fits.
  engine::SliceParameters random_box(int value, const Dims& shape) {
    engine::SliceParameters box;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const std::int64_t extent = values_[value].shape[axis];
      const std::int64_t step = shape[axis] > 0 ? extent / shape[axis] : 1;
      const std::int64_t reach = (shape[axis] - 1) * step + 1;
      const std::int64_t first = below(extent - reach + 1);
      below(24) == 0 ? box.add(ff::Slice{first + reach - 1, first - 1 - extent, -step})
                     : box.add(ff::Slice{first, first + reach, step});
    }
    return box;
  }

  int add_window(int value, const Dims& shape) {
    return add<engine::StridedSliceOp, Int>({value}, random_box(value, shape).values);
  }

  void add_stage() {
    Dims& shape = smallest_;
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] -= below(shape[axis] > 8 ? 4 : 1);
    if (const int axis = below(shape.rank()); shape[axis] > 30 && below(3) == 0) shape[axis] /= 2 + below(2);
    int total = add_window(stages_.back(), shape);
    for (int terms = 1 + below(3); terms > 0; --terms)
      total = add<engine::SubOp, Int, Int>({add_window(stages_[below(stages_.size())], shape), total});
    if (below(5) == 0) {
      const Dims parameters[] = {{below(shape.rank())}, {1}};
      total = add<engine::SubOp, Int, Int>({total, add<engine::SumOp, Int>({total}, parameters)});
    }
    if (below(6) == 0)
      total = add<engine::ScanOp<false>, Int>({total}, {Dims{below(shape.rank())}, Dims{0}, Dims{0}});
    if (below(2) == 0) total = add_boxes(total);
    while (below(4) == 0) total = add_edit(total);
    stages_.push_back(total);
  }

  /// A value padded or rolled along some axes, and maybe again.
  int add_border(int value) {
    const Dims shape = values_[value].shape;
    Dims parameters[] = {shape, shape, {below(4)}};
    for (int axis = 0; axis < shape.rank(); ++axis) {
      for (Dims& side : engine::Span(parameters, 2)) side[axis] = shape[axis] > 8 ? below(2) * below(3) : 0;
    }
    const int how = below(3);
    const int result =
        how == 0   ? add<engine::MirrorPadOp, Int>({value}, parameters)
        : how == 1 ? add<engine::PadOp, Int>({value}, {parameters, 2})
                   : add<engine::RollOp, Int>({value}, {Dims{below(2) == 0 ? below(5) - 2 : below(999)},
                                                        Dims{below(shape.rank())}});
    return below(4) == 0 ? add_border(below(2) == 0 ? result : add_window(result, smallest_)) : result;
  }

  int add_borders() {
    if (const int axis = below(smallest_.rank()); smallest_[axis] > 8 && below(4) == 0) smallest_[axis] /= 2;
    std::vector<int> windows{add_window(stages_[below(2)], smallest_)};
    for (int borders = 1 + below(2); borders > 0; --borders) {
      const int bordered = add_border(stages_[below(2)]);
      for (int taps = 1 + below(3); taps > 0; --taps) windows.push_back(add_window(bordered, smallest_));
    }
    int total = windows[0];
    for (const int window : engine::Span<const int>(windows).subspan(1))
      total = add<engine::SubOp, Int, Int>({window, total});
    return total;
  }

  /// Assigns to a slice of a value, thin or not, another slice of it or something computed from one.
  int add_edit(int value) {
    Dims part = values_[value].shape;
    const int axis = below(part.rank());
    part[axis] = below(2) == 0 ? 1 : part[axis] - below(part[axis] / 2 + 1);
    int source = add_window(value, part);
    if (below(2) == 0) source = add<engine::SubOp, Int, Int>({source, add_window(value, part)});
    return add<engine::PlaceSliceOp<false>, Int, Int>({value, source}, random_box(value, part).values);
  }

  /// An output that is the sum of a window, less the total before it or else one element of an input.
  void add_total(std::int64_t first) {
    Dims axes;
    for (int axis = 0; axis < smallest_.rank(); ++axis) axes.push_back(axis);
    const int window = add_window(below(2) == 0 ? stages_.back() : stages_[below(stages_.size())], smallest_);
    const int sum = add<engine::SumOp, Int>({window}, {axes, Dims{1}});
    const int other = last_total_ >= 0 ? last_total_ : add_window(stages_[0], Dims::filled(axes.rank(), 1));
    last_total_ = add<engine::SubOp, Int, Int>({sum, other});
    values_[last_total_].role = engine::Role::Output;
    values_[last_total_].strides = values_[last_total_].shape;
    firsts_.emplace_back(last_total_, first);
  }

  int add_boxes(int value) {
    const Dims shape = values_[value].shape;
    Dims parameters[] = {shape, shape, {below(4)}};
    Dims inner = shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      for (Dims& side : engine::Span(parameters, 2))
        inner[axis] -= side[axis] = below(shape[axis] > 8 ? 3 : 1);
    }
    const int axis = below(shape.rank());
    const auto part_of = [&](int whole, const Dims& part) {
      const int window = add_window(whole, part);
      return below(2) == 0 ? window : add<engine::SubOp, Int, Int>({window, add_window(whole, part)});
    };
    switch (below(5)) {
      case 0:
        return add<engine::MirrorPadOp, Int>({part_of(value, inner)}, parameters);
      case 1:
        return add<engine::PadOp, Int>({part_of(value, inner)}, {parameters, 2});
      case 2:
        return add<engine::RollOp, Int>({value}, {Dims{below(5) - 2}, Dims{axis}});
      case 3: {
        Dims front = shape;
        Dims back = shape;
        back[axis] -= front[axis] = below(shape[axis] + 1);
        return add<engine::ConcatV2Op, Int>({part_of(value, front), part_of(stages_[0], back)}, {Dims{axis}});
      }
      default: {
        const int whole = stages_[below(stages_.size())];
        return add<engine::PlaceSliceOp<false>, Int, Int>({whole, value}, random_box(whole, shape).values);
      }
    }
  }

  /// Outputs 0 and 1 often lie over the input of their number, a few elements or lines further on or back.
  void make_output(int stage, std::int64_t number, std::int64_t room) {
    engine::Value& value = values_[stage];
    value.role = engine::Role::Output;
    if (number == 2 || below(2) == 0) {
      value.strides = below(4) == 0 ? values_[0].strides : engine::row_major_strides(value.shape);
      if (value.strides[0] < 0) value.strides[0] = -value.strides[0];
      firsts_.emplace_back(stage, (2 + number) * room);
      return;
    }
    value.strides = values_[number].strides;
    std::int64_t first = firsts_[number].second;
    for (int axis = below(2) * value.shape.rank(); axis < value.shape.rank(); ++axis)
      first += value.shape[axis] > 8 ? (below(5) - 2) * value.strides[axis] : 0;
    firsts_.emplace_back(stage, first);
  }

  void drop_unused_pieces() {
    std::vector<bool> is_used(values_.size());
    for (std::size_t number = pieces_.size(); number-- > 0;) {
      const int output = pieces_[number].outputs[0];
      if (!is_used[output] && values_[output].role != engine::Role::Output) {
        pieces_.erase(pieces_.begin() + static_cast<std::ptrdiff_t>(number));
        continue;
      }
      for (const int input : pieces_[number].inputs) is_used[input] = true;
    }
  }

  std::mt19937 random_;
  Dims smallest_;  ///< A shape that fits in every stage.
  int last_total_ = -1;
  std::vector<Int> initial_;
  std::vector<engine::Value> values_;
  std::vector<engine::Piece> pieces_;
  std::vector<int> stages_;
  std::vector<std::pair<int, std::int64_t>> firsts_;  ///< Each input and output, with its first element.
  std::deque<std::vector<int>> lists_;
  std::deque<std::vector<Dims>> parameters_;
};

}  // namespace support
