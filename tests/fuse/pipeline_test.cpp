// Stencils, which slide over rings of lines.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <deque>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "fuseflow/fuse.hpp"
#include "fuseflow/ops/bincount.hpp"
#include "fuseflow/ops/pad.hpp"
#include "fuseflow/ops/segment.hpp"
#include "fuseflow/ops/sequence.hpp"
#include "support/allocations.hpp"
#include "support/scattered.hpp"

namespace {

namespace ff = fuseflow;
namespace engine = ff::detail;
using ff::Dims;
using ff::dyn;

/// A random job of slices, differences, sums, pads, joins, updates and totals, on arrays in one block of
/// memory.
class RandomStencil {
 public:
  explicit RandomStencil(unsigned seed) : random_(seed) {
    const Dims shapes[] = {{40'000},     {300, 90},       {60, 700}, {9000, 3}, {3, 90, 100},
                           {40, 30, 35}, {1, 150, 40, 4}, {900},     {30, 41}};
    const Dims shape = shapes[below(std::size(shapes))];
    smallest_ = shape;
    const std::int64_t room = 4 * shape.num_elements();
    initial_.resize(static_cast<std::size_t>(5 * room + 2));
    for (std::int32_t& element : initial_) element = below(1000);
    for (const std::int64_t first : {0L, room}) stages_.push_back(add_input(shape, first + room / 2));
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
  };

  /// All the memory after a run.
  std::vector<std::int32_t> run(bool fuses, engine::Workers workers, Spared& spared) {
    std::vector<std::int32_t> memory = initial_;
    for (const auto& [value, first] : firsts_)
      values_[value].data = reinterpret_cast<std::byte*>(&memory[first]);
    engine::Arena arena;
    engine::Schedule schedule;
    schedule
        .prepare({values_, pieces_, true, fuses, workers, engine::max_buffer_bytes, &engine::add_pipeline},
                 arena)
        .check();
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

/// Runs tasks from the last to the first, so that a strip finds what its neighbour has overwritten.
struct BackwardPool {
  static int threads() { return 3; }
  static void parallel_for(std::int64_t count, ff::Task task) {
    while (count > 0) task(--count);
  }
};

constexpr ff::Slice middle{.start = 1, .stop = -1}, lower{.stop = -2}, upper{.start = 2};

constexpr auto blur_twice = ff::fuse([](auto x) {
  const auto rows = x(lower) + x(middle) + x(upper);
  return rows(ff::all, lower) + rows(ff::all, middle) + rows(ff::all, upper);
});

}  // namespace

TEST_CASE("random stencils agree with the unfused schedule, in place and on threads too") {
  ff::ThreadPool pool(2);
  BackwardPool backward;
  RandomStencil::Spared spared;
  for (unsigned seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    RandomStencil stencil(seed);
    const auto expected = stencil.run(false, {}, spared);
    CHECK(stencil.run(true, {}, spared) == expected);
    CHECK(stencil.run(true, seed % 2 == 0 ? engine::Workers(pool) : engine::Workers(backward), spared) ==
          expected);
  }
  CHECK(spared.in_rings > 500);
  CHECK(spared.in_outputs > 100);
}

TEST_CASE("a stencil's workspace grows with the width alone, in place too") {
  const auto workspace = [](std::int64_t rows) {
    std::mt19937 random(1);
    support::Scattered<float> field({rows, 500}, random, support::Layout::Dense);
    const support::Scattered<float> old = field;
    const auto all = ff::view<dyn, dyn>(field.view().data(), rows, 500);
    const auto inner = ff::View<float, ff::Shape<dyn, dyn>>(all.data() + 501, {rows - 2, 498}, {500, 1});
    const std::string plan = blur_twice.bind(inner, all).explain();
    CHECK(support::allocations_during([&] { blur_twice.into(inner, all).check(); }) == 0);
    field.check([&](const Dims& at) {
      if (at[0] == 0 || at[1] == 0 || at[0] == rows - 1 || at[1] == 499) return old[at];
      double sum = 0;
      for (int tap = 0; tap < 9; ++tap) sum += old[{at[0] + tap / 3 - 1, at[1] + tap % 3 - 1}];
      return sum;
    });
    CHECK(plan.find("in a ring of") != std::string::npos);
    return plan.substr(plan.find("workspace"));
  };
  CHECK(workspace(100) == workspace(400));
}

TEST_CASE("a stencil that ends in a total, or takes every other line, stores nothing whole") {
  constexpr auto roughness = ff::fuse([](auto x) {
    const auto squares = x * x;
    const auto halved = squares(ff::Slice{.stop = -1, .step = 2}) + squares(ff::Slice{.start = 1, .step = 2});
    const auto steps = halved(upper) - halved(lower);
    return std::tuple{reduce_mean(abs(steps)), reduce_max(steps)};
  });
  std::mt19937 random(3);
  support::Scattered<float> field({2001, 400}, random, support::Layout::Dense);
  const auto x = ff::view<dyn, dyn>(field.view().data(), 2001, 400);
  const auto halved = [&](int row, int column) {
    return std::pow(x(2 * row, column), 2) + std::pow(x(2 * row + 1, column), 2);
  };
  double sum = 0;
  double most = 0;
  for (int at = 0; at < 998 * 400; ++at) {
    const double step = halved(at / 400 + 2, at % 400) - halved(at / 400, at % 400);
    sum += std::abs(step);
    most = std::max(most, step);
  }
  float mean = 0;
  float highest = 0;
  CHECK(roughness.bind(std::tie(mean, highest), x).explain().find("whole") == std::string::npos);
  CHECK(support::allocations_during([&] { roughness.into(std::tie(mean, highest), x).check(); }) == 0);
  CHECK(mean == doctest::Approx(sum / (998 * 400)).epsilon(1e-6));
  CHECK(highest == doctest::Approx(most).epsilon(1e-6));

  BackwardPool pool;
  CHECK(std::get<0>(roughness.on(pool)(x)).item() == mean);
}

TEST_CASE("running sums and weighted histograms take their terms a few at a time") {
  constexpr auto running = ff::fuse([](auto x) { return cumsum(x * x) / 2; });
  constexpr auto binned = ff::fuse([](auto x) {
    const auto bins = ff::cast<std::int32_t>(x);
    return std::tuple{unsorted_segment_sum(x * x, bins, 7), bincount(bins, 7, x * x)};
  });
  std::vector<float> x(300'000);
  std::vector<float> sums(x.size());
  std::vector<double> bins(7);
  double total = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    x[i] = static_cast<float>(i % 28) / 4;
    bins[i % 28 / 4] += x[i] * x[i];
    sums[i] = static_cast<float>(total += x[i] * x[i]) / 2;
  }
  std::vector<float> out(x.size());
  std::vector<float> segments(7);
  std::vector<float> counts(7);
  CHECK(support::allocations_during([&] {
          running.into(out, x).check();
          binned.into(std::tie(segments, counts), x).check();
        }) == 0);
  CHECK(out == sums);
  CHECK(segments == std::vector<float>(bins.begin(), bins.end()));
  CHECK(counts == segments);

  const auto [few_segments, few_counts] = binned(std::array{0.5F, 2.F, 2.5F, 6.F, 6.F, 6.F, 6.F});
  CHECK(few_segments(2) == 10.25F);
  CHECK(few_counts(6) == 144);
}

TEST_CASE("a bound function allocates only when the layout changes") {
  // The transposed value is stored whole, and is too large for the memory that a call borrows.
  constexpr auto symmetric = ff::fuse([](auto x, auto k) {
    const auto y = x * k + 1;
    return y + transpose(y);
  });
  std::mt19937 random(2);
  support::Scattered<float> a({300, 300}, random, support::Layout::Dense);
  support::Scattered<float> b = a;
  auto step = symmetric.bind(b.view(), a.view(), 2.F);
  CHECK(step.explain().find("stores float32 (300, 300) whole, for AddV2") != std::string::npos);
  const auto check = [&](const auto& out, const auto& in, double k) {
    out.check([&](const Dims& at) { return (in[at] + in[{at[1], at[0]}]) * k + 2; });
  };
  CHECK(support::allocations_during([&] { step.into(b.view(), a.view(), 2.F).check(); }) == 0);
  check(b, a, 2);
  CHECK(support::allocations_during([&] { step.into(a.view(), b.view(), 3.F).check(); }) == 0);
  check(a, b, 3);

  const support::Scattered<float> old = a;
  step.into(a.view(), a.view(), 1.F).check();
  check(a, old, 1);

  support::Scattered<float> tiny({5, 5}, random);
  CHECK_FALSE(step.into(tiny.view(), a.view(), 1.F));
  support::Scattered<float> tiny_result({5, 5}, random);
  step.into(tiny_result.view(), tiny.view(), 4.F).check();
  check(tiny_result, tiny, 4);
}

TEST_CASE("a long formula takes no heap, and its errors name the op at fault") {
  constexpr auto turns = ff::fuse([](auto a, auto b) {
    auto x = a;
    auto y = b;
    for (int turn = 0; turn < 45; ++turn) {
      const auto next = x * a - y * b;
      y = x * b + y * a;
      x = next;
    }
    return x + y;
  });
  const std::vector<std::int32_t> zeros(5000, 0);
  const std::vector<std::int32_t> ones(5000, 1);
  std::vector<std::int32_t> out(5000);
  CHECK(support::allocations_during([&] { turns.into(out, zeros, ones).check(); }) == 0);
  CHECK(out == std::vector<std::int32_t>(5000, -1));  // i to the power of 46.
  CHECK(turns.into(out, zeros, std::vector<std::int32_t>(3)).message() ==
        "Sub: the shapes do not broadcast: got (5000,) and (3,)");
}
