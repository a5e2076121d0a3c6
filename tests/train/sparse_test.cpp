// Sparse gradients and updates: TensorFlow's values, at a cost that does not depend on the table.
#include <fuseflow/train.hpp>

#include <cmath>
#include <cstdint>
#include <functional>
#include <tuple>
#include <vector>

#include "support/allocations.hpp"
#include "support/catalog.hpp"

namespace ff = fuseflow;
using support::check_tensor;
using support::NewGraph;

namespace {

using Floats = ff::Tensor<float>;
using Ids = ff::Tensor<int>;
using Table = ff::Variable<float>;
using Loss = std::function<Floats(const Table&)>;

Floats sum_of_rows(const Floats& table, const Ids& ids) {
  return reduce_sum(ff::embedding_lookup(table, ids));
}
Ids picks(const std::vector<int>& ids) { return ff::constant(ids); }

/// Two steps on three rows of ones. The gradients are 2, 1 and none, and then 1, none and none.
void check_rows(auto optimizer, const std::vector<double>& wanted) {
  const NewGraph graph;
  const Table table = ff::variable(ff::ones<float>({3, 1}));
  const ff::Operation first = optimizer.minimize(sum_of_rows(table, picks({0, 1, 0})));
  const ff::Operation second = optimizer.minimize(sum_of_rows(table, picks({0})));
  check_tensor(table, {3, 1}, wanted, {ff::global_variables_initializer(), first, second});
}

/// A dense step on ones, after which a velocity of 1 moves each row that the next step counts as touched.
void check_touched(const Loss& loss, const std::vector<double>& gradient, const std::vector<bool>& touched) {
  const NewGraph graph;
  const Table table = ff::variable(ff::ones<float>({4, 1}));
  ff::train::MomentumOptimizer optimizer({.learning_rate = 1, .momentum = 0.5});
  const ff::Operation dense = optimizer.minimize(Floats(reduce_sum(table)));
  const ff::Operation step = optimizer.minimize(loss(table));
  std::vector<double> wanted(4);
  for (std::size_t row = 0; row < 4; ++row) wanted[row] = touched[row] ? -0.5 - gradient[row] : 0;
  check_tensor(table, {4, 1}, wanted, {ff::global_variables_initializer(), dense, step});
}

/// The memory that a warm step holds besides the variables, for a table of 4 MiB.
std::int64_t bytes_held(const std::function<ff::Operation(const Table&)>& build) {
  const NewGraph graph;
  const ff::Operation step = build(ff::variable(ff::ones<float>({1 << 16, 16})));
  ff::Session session;
  session.run(ff::global_variables_initializer());
  const std::int64_t before = support::live_bytes();
  session.run(step);
  session.run(step);
  return support::live_bytes() - before;
}

constexpr std::int64_t far_below_the_table = 1 << 19;

}  // namespace

TEST_CASE("each optimizer sums repeated rows, and only Adam moves the others") {
  using namespace ff::train;
  using std::sqrt;
  check_rows(GradientDescentOptimizer({.learning_rate = 0.1}), {0.7, 0.9, 1});
  check_rows(MomentumOptimizer({.learning_rate = 0.1, .momentum = 0.5}), {1 - 0.2 - 0.2, 0.9, 1});
  check_rows(MomentumOptimizer({.learning_rate = 0.1, .momentum = 0.5, .use_nesterov = true}),
             {1 - 0.3 - 0.2, 0.85, 1});
  check_rows(AdagradOptimizer({.learning_rate = 0.1}),
             {1 - 0.2 / sqrt(4.1) - 0.1 / sqrt(5.1), 1 - 0.1 / sqrt(1.1), 1});
  check_rows(RMSPropOptimizer({.learning_rate = 0.1, .momentum = 0.5}),
             {1 - 1.5 * 0.2 / sqrt(1.3) - 0.1 / sqrt(1.27), 0.9, 1});
  const double second_rate = 0.1 * sqrt(1 - 0.999 * 0.999) / 0.19;
  check_rows(AdamOptimizer({.learning_rate = 0.1}),
             {0.9 - second_rate * 0.28 / sqrt(0.004996), 0.9 - second_rate * 0.09 / sqrt(0.000999), 1});
}

TEST_CASE("a gradient is sparse as long as only gathers use the table") {
  const auto twice = [](const Table& table) -> Floats {
    return sum_of_rows(table, ff::constant({{0, 2}, {2, 2}})) +
           2 * sum_of_rows(identity(table), ff::constant(0)) +
           reduce_sum(gather(table.read_value(), ff::constant(std::vector<std::int64_t>{3})));
  };
  check_touched(twice, {3, 0, 3, 1}, {true, false, true, true});
  check_touched([&](const Table& table) -> Floats { return twice(table) + reduce_sum(table(1)); },
                {3, 1, 3, 1}, {true, true, true, true});
  check_touched([](const Table& table) { return sum_of_rows(table, picks({})); }, {0, 0, 0, 0},
                {false, false, false, false});
}

TEST_CASE("a gradient stays sparse through a conditional and a loop") {
  for (const bool is_taken : {false, true}) {
    const auto loss = [&](const Table& table) {
      return ff::cond(
          ff::constant(is_taken), [&] { return sum_of_rows(table, picks({1, 1})); },
          [&]() -> Floats { return ff::constant(0.F); });
    };
    check_touched(loss, {0, 2, 0, 0}, {false, is_taken, false, false});
  }
  for (const int turns : {0, 2}) {
    const auto loss = [&](const Table& table) {
      const auto body = [&](const Ids& i, const Floats& sum) {
        return std::tuple<Ids, Floats>(i + 1, sum + sum_of_rows(table, i) + sum_of_rows(table, picks({0})));
      };
      return std::get<1>(ff::while_loop([&](const Ids& i, const Floats&) { return i < turns; }, body,
                                        std::tuple<Ids, Floats>(ff::constant(0), ff::constant(0.F))));
    };
    check_touched(loss, {3, 1, 0, 0}, {turns > 0, turns > 0, false, false});
  }
}

TEST_CASE_FIXTURE(NewGraph,
                  "clipping takes the norm of the summed rows, and a sparse gradient has its dense value") {
  const Table table = ff::variable(ff::zeros<float>({3, 1}));
  const auto bias = ff::variable(0.F);
  ff::train::GradientDescentOptimizer optimizer({.learning_rate = 1});
  const auto pairs = optimizer.compute_gradients(Floats(sum_of_rows(table, picks({2, 2, 2})) + 4 * bias));
  const auto [clipped, norm] = ff::clip_by_global_norm(pairs, 1);
  const ff::Operation start = ff::global_variables_initializer();
  check_tensor(*pairs[0].gradient, {3, 1}, {0, 0, 3}, {start});
  check_tensor(norm, {}, {5}, {start});
  check_tensor(*clipped[0].gradient, {3, 1}, {0, 0, 0.6}, {start});
  check_tensor(table, {3, 1}, {0, 0, -0.6}, {start, optimizer.apply_gradients(clipped)});
}

TEST_CASE_FIXTURE(NewGraph, "two sparse steps in one run both count") {
  const Table table = ff::variable(ff::zeros<float>({2, 1}));
  ff::train::MomentumOptimizer optimizer({.learning_rate = 1, .momentum = 0.5});
  const Floats loss = sum_of_rows(table, picks({1}));
  const ff::Operation both = ff::group({optimizer.minimize(loss), optimizer.minimize(loss)});
  check_tensor(table, {2, 1}, {0, -2.5}, {ff::global_variables_initializer(), both});
}

TEST_CASE("a sparse step holds no copy of the table") {
  const auto step_of = [](auto optimizer) {
    return bytes_held([&](const Table& table) {
      const Floats loss =
          square(sum_of_rows(table, picks({7, 9, 7}))) + sum_of_rows(table, ff::constant({{1}}));
      return optimizer.apply_gradients(
          std::get<0>(ff::clip_by_global_norm(optimizer.compute_gradients(loss), 1)));
    });
  };
  CHECK(step_of(ff::train::GradientDescentOptimizer()) < far_below_the_table);
  CHECK(step_of(ff::train::MomentumOptimizer()) < far_below_the_table);
  CHECK(step_of(ff::train::AdagradOptimizer()) < far_below_the_table);
  CHECK(step_of(ff::train::RMSPropOptimizer()) < far_below_the_table);
  // Adam moves every row, in place, and holds only the dense gradient.
  CHECK(bytes_held([](const Table& table) {
          return ff::train::AdamOptimizer().minimize(square(sum_of_rows(table, picks({7}))));
        }) < (4 << 20) + far_below_the_table);
  CHECK(bytes_held([](const Table& table) {
          return ff::group({scatter_add(table, picks({1, 1}), 2), scatter_update(table, picks({5}), 0),
                            scatter_nd_sub(table, ff::constant({{3, 4}}), ff::constant({1.F}))});
        }) < far_below_the_table);
}

TEST_CASE_FIXTURE(NewGraph, "scatters apply in order, after every read, and not at all if one fails") {
  const Table a = ff::variable({1.F, 2.F, 3.F}), b = ff::variable({1.F, 2.F, 3.F}), c = ff::variable(0.F);
  const auto ids = ff::placeholder<int>();
  const ff::Operation step =
      ff::group({c.assign_add(1), scatter_add(a, picks({0, 0, 1}), b), scatter_mul(a, picks({0}), 10),
                 scatter_update(b, ids, a(ff::Slice{0, 2}))});
  ff::Session session;
  CHECK_FAILS(FailedPrecondition, "before it is initialized",
              session.run(scatter_add(a, picks({0}), 1).op()));
  session.run(ff::global_variables_initializer());
  CHECK_FAILS(InvalidArgument, "3 is not in [0, 3)", session.run(step, {{ids, {0, 3}}}));
  CHECK_FAILS(InvalidArgument, "a row for each index", session.run(step, {{ids, {0}}}));
  CHECK(support::flat(std::get<0>(session.run(std::tuple{a, step}, {{ids, {2, 1}}}))) ==
        std::vector<float>{1, 2, 3});
  CHECK(support::flat(session.run(a)) == std::vector<float>{40, 5, 3});
  CHECK(support::flat(session.run(b)) == std::vector<float>{1, 2, 1});
  CHECK(session.run(c).item() == 1);
}

TEST_CASE("building and planning take memory in proportion to the number of variables") {
  const auto bytes_for = [](int count) {
    const std::int64_t before = support::bytes_allocated();
    const NewGraph graph;
    std::vector<Table> weights;
    std::vector<Floats> terms(static_cast<std::size_t>(count));
    for (Floats& term : terms) term = square(weights.emplace_back(ff::variable(1.F)));
    Floats loss = add_n(terms);
    const auto same = [&] { return loss; };
    std::vector<ff::GraphElement> steps{ff::train::GradientDescentOptimizer().minimize(loss)};
    {
      const auto after_step = ff::control_dependencies(steps);
      for (const Table& weight : weights) steps.emplace_back(Table(ff::variable(0.F)).assign(weight));
    }
    ff::Session session;
    session.run(ff::global_variables_initializer());
    session.run(ff::group(steps));
    ff::train::GradientDescentOptimizer().minimize(ff::cond(loss > 0, same, same));
    return support::bytes_allocated() - before;
  };
  CHECK(bytes_for(2000) < 10 * bytes_for(250));
}
