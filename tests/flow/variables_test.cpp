// The rules for variables, in runs with control flow.
#include <fuseflow/catalog/variables.hpp>
#include <fuseflow/flow/cond.hpp>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "support/allocations.hpp"
#include "support/graphs.hpp"

namespace rules {
namespace {

namespace ff = fuseflow;
using Int = ff::Tensor<int, ff::Shape<>>;

/// A value that no plan can fold.
Int given(int value) { return ff::placeholder_with_default(ff::constant(value)); }

Int repeat(int count, const Int& start, const auto& body) {
  return std::get<1>(ff::while_loop([&](Int i, Int) { return i < count; },
                                    [&](Int i, Int x) { return std::tuple<Int, Int>{i + 1, body(x)}; },
                                    std::tuple{given(0), start}));
}

Int only_if(bool is_taken, const auto& body) {
  return ff::cond(given(is_taken ? 1 : 0) > 0, [&] { return Int(body()); }, [] { return given(0); });
}

Int after(const ff::GraphElement& first, const auto& build) {
  const auto scope = ff::control_dependencies({first});
  return build();
}

struct Counter : support::NewGraph {
  /// From a start at 0.
  int value_of(const Int& y) {
    session.run(v.initializer());
    return session.run(y).item();
  }

  Int read() const { return v + 0; }

  ff::Variable<int, ff::Shape<>> v = ff::variable(0);
  Int step = v.assign_add(1);
  ff::Session session;
};

TEST_CASE_FIXTURE(Counter, "a read in a loop or a branch does not see a write that only its neighbours use") {
  CHECK(value_of(repeat(3, step, [&](Int x) { return x + v; })) == 1);
  CHECK(value_of(only_if(true, [&] { return step + v; })) == 1);
  CHECK(value_of(step * 10 + repeat(1, v, [&](Int x) { return x + step; })) == 11);

  const auto [sum, count] =
      ff::while_loop([&](Int, Int i) { return i + v < 2; },
                     [&](Int x, Int i) { return std::tuple{x + v, i + 1}; }, std::tuple{step, given(0)});
  CHECK(value_of(sum * 10 + count) == 12);
}

TEST_CASE_FIXTURE(Counter, "a read sees a write that a control input or a condition comes from") {
  CHECK(value_of(repeat(2, step, [&](Int x) { return x + after(x, [&] { return read(); }); })) == 3);
  CHECK(value_of(after(step, [&] { return repeat(2, given(0), [&](Int x) { return x + v; }); })) == 2);
  CHECK(value_of(ff::cond(step > 0, [&] { return read(); }, [] { return given(7); })) == 1);
  const Int copy = after(step, [&] { return identity(v); });
  CHECK(value_of(only_if(true, [&] { return copy + 0; })) == 1);

  // Here the edge leads round the loop, so the first iteration has none.
  const auto digits = [&](Int x) { return x * 10 + step + after(x, [&] { return read(); }); };
  CHECK(value_of(repeat(3, given(0), digits)) == 122);
}

TEST_CASE_FIXTURE(Counter, "a variable that is fetched beside a loop has its value from the start") {
  const Int last = repeat(3, given(0), [&](Int) { return v.assign_add(2); });
  session.run(v.initializer());
  const auto [written, start] = session.run(std::tuple{last, v});
  CHECK(written.item() == 6);
  CHECK(start.item() == 0);
  CHECK(session.run(last + v, {{v, 100}}).item() == 112);

  const auto table = ff::variable(ff::zeros<int, ff::Shape<2>>());
  session.run(table.initializer());
  const auto scattered = scatter_add(table, only_if(true, [] { return given(1); }), 5);
  CHECK(std::get<1>(session.run(std::tuple{scattered.op(), table}))(1) == 0);
  CHECK(session.run(table)(1) == 5);
}

TEST_CASE_FIXTURE(Counter, "writes apply in creation order across branches and loops") {
  const Int replaced = only_if(true, [&] { return v.assign(10); });
  const Int last = repeat(2, given(0), [&](Int) { return v.assign_add(100); });
  const Int latest = v.assign_add(1000);
  CHECK(value_of(only_if(true, [&] { return latest + 0; }) + last * 0 + replaced * 0 + step * 0) == 1210);
}

TEST_CASE_FIXTURE(support::NewGraph, "an initial value with control flow sees those of other variables") {
  const auto a = ff::variable(repeat(2, given(1), [](Int x) { return x * 2; }));
  const auto b =
      ff::variable(ff::cond(is_variable_initialized(a), [&] { return a * 3; }, [] { return given(-1); }));
  const auto c = ff::variable(repeat(2, b, [&](Int x) { return x + a; }));
  ff::Session session;
  session.run(ff::global_variables_initializer());
  CHECK(session.run(c).item() == 20);
}

TEST_CASE_FIXTURE(Counter, "whether a variable is initialized follows the rules of a read") {
  const Int written = only_if(true, [&] { return v.assign(1); });
  const Int later = after(written, [&] { return ff::cast<int>(is_variable_initialized(v)); });
  CHECK(session.run(later * 10 + ff::cast<int>(is_variable_initialized(v))).item() == 10);
}

TEST_CASE_FIXTURE(Counter, "a run that fails anywhere changes no variable") {
  const Int first = only_if(true, [&] { return v.assign(5); });
  CHECK_FAILS(InvalidArgument, "division by zero", session.run(floordiv(1, first - 5)));
  CHECK_FAILS(FailedPrecondition, "before it is initialized", session.run(v));
  session.run(v.initializer());

  const Int endless =
      ff::while_loop([](Int x) { return x >= 0; }, [&](Int) { return v.assign_add(1) % 2; }, given(0));
  CHECK_FAILS(DeadlineExceeded, "time limit",
              session.run(endless, {}, {.timeout = std::chrono::milliseconds(20)}));
  Int untaken;
  const Int chosen = only_if(false, [&] { return untaken = step + 1; });
  CHECK_FAILS(InvalidArgument, "not taken", session.run(std::tuple{untaken, v.assign_add(chosen)}));
  std::vector<int> too_long(2);
  for (const Int& y : {first, Int(v.assign_add(first))})
    CHECK(session.make_callable(y).into(too_long).code() == ff::Code::InvalidArgument);
  CHECK(session.run(v).item() == 0);
}

TEST_CASE_FIXTURE(Counter, "old values are kept without copies, and only where they are needed") {
  const auto address = [&] {
    return session_state(session).state_of(*ff::detail::port_of(v).node).value.data();
  };
  const auto body = [&](Int x) {
    const Int old_value = v.read_value();
    return x + old_value + only_if(true, [&] { return v.assign_add(1); });
  };
  // A second buffer for each write would bring the value back to its first after one of these.
  for (const int count : {2, 3}) {
    const auto run = session.make_callable(repeat(count, given(0), body));
    session.run(v.initializer());
    int out = 0;
    const std::byte* const before = address();
    run.into(out).check();
    CHECK(out == count * count);
    CHECK(address() != before);
    run.into(out).check();
    CHECK(support::allocations_during([&] { run.into(out).check(); }) == 0);
  }

  const std::byte* const before = address();
  session.run(v.assign_add(repeat(2, given(0), [&](Int x) { return x + v; })) + v);
  CHECK(address() == before);
}

TEST_CASE_FIXTURE(support::NewGraph,
                  "scatters in branches and loops are undone without a copy of the variable") {
  constexpr int rows = 64;
  const auto table = ff::variable(ff::zeros<int, ff::Shape<rows>>());
  const Int count = given(0), divisor = given(1);
  const auto add_one = [&](Int i) { return after(scatter_add(table, i % rows, 1), [&] { return i + 1; }); };
  const Int last = ff::while_loop([&](Int i) { return i < count; }, add_one,
                                  only_if(true, [&] { return add_one(given(0)); }));
  const Int y = floordiv(last, divisor);
  ff::Session session;
  session.run(table.initializer());
  const ff::detail::NodeState& state = session_state(session).state_of(*ff::detail::port_of(table).node);
  for (const int scatters : {3, 3 * rows}) {
    const auto before = session.run(table);
    CHECK_FAILS(InvalidArgument, "division by zero", session.run(y, {{count, scatters}, {divisor, 0}}));
    CHECK(session.run(table) == before);
    CHECK(session.run(y, {{count, scatters}}).item() == scatters);
    if (scatters < rows) CHECK(state.spare.data() == nullptr);
  }
  CHECK(session.run(reduce_sum(table)).item() == 3 + 3 * rows);
  CHECK(session.run(after(last, [&] { return reduce_sum(table); }) - reduce_sum(table) + last * 0).item() ==
        1);
}

TEST_CASE_FIXTURE(support::NewGraph, "a loop's gradient reads the value of a variable that the loop did") {
  using Real = ff::Tensor<float, ff::Shape<>>;
  const auto v = ff::variable(2.F);
  const Real x = ff::placeholder_with_default(ff::constant(1.F));
  const auto [y, count] = ff::while_loop([](Real, Int i) { return i < 2; },
                                         [&](Real p, Int i) { return std::tuple{p * p * v, i + 1}; },
                                         std::tuple{x * v.assign_add(1), given(0)});
  ff::Session session;
  session.run(v.initializer());
  // y = (3 x)^4 v^3, with v at 2.
  CHECK(session.run(ff::gradients(y, std::vector{x})[0]->as<float>()).item() == 4 * 81 * 8);
}

/// A random program on two variables. Each statement gives a number, and may wait for an earlier one.
struct Statement {
  enum Kind : std::uint8_t { Read, Add, Assign, Branch, Loop };

  Kind kind;
  std::size_t variable;
  int number;  ///< Picks an operand, a form of read, a side or a count.
  std::optional<std::size_t> control = {};
  std::vector<Statement> inside = {};
};

using Statements = std::vector<Statement>;

Statements random_statements(std::mt19937& random, int depth, std::size_t earlier) {
  Statements all;
  for (std::size_t count = 2 + random() % 3; all.size() < count; ++earlier) {
    Statement& added =
        all.emplace_back(Statement{static_cast<Statement::Kind>(random() % (depth > 0 ? 5 : 3)),
                                   random() % 4 / 3, static_cast<int>(random() % 12)});
    if (earlier > 0 && random() % 2 == 0) added.control = random() % earlier;
    if (added.kind >= Statement::Branch) added.inside = random_statements(random, depth - 1, earlier);
  }
  return all;
}

template <class X>
X mixed(const X& so_far, const X& next) {
  return (so_far * 7 + next) % 10007;
}

struct Builder {
  Int build(const Statements& statements, std::vector<Int> results) const {
    Int total = ff::constant(0);
    for (const Statement& each : statements) {
      const auto alone = [&] { return build(each, results); };
      results.push_back(each.control ? after(results[*each.control], alone) : alone());
      total = mixed(total, results.back());
    }
    return total;
  }

  Int build(const Statement& each, const std::vector<Int>& results) const {
    const auto& v = variables[each.variable];
    const auto inside = [&] { return build(each.inside, results); };
    switch (each.kind) {
      case Statement::Read:
        if (each.number % 3 == 0) return only_if(true, [&] { return v; });
        return each.number % 3 == 1 ? Int(v.read_value()) : Int(v + 0);
      case Statement::Add:
        return v.assign_add(each.number + 1);
      case Statement::Assign:
        return v.assign(mixed<Int>(variables[0], given(each.number)));
      case Statement::Branch:
        return only_if(each.number % 2 == 0, inside);
      default:
        return repeat(each.number % 4, v, [&](Int x) { return mixed(x, inside()); });
    }
  }

  std::array<ff::Variable<int, ff::Shape<>>, 2> variables{ff::variable(1), ff::variable(2)};
};

/// Runs the statements in turn, remembers every write, and follows the manual to pick what each read sees.
struct Model {
  using Writes = std::set<const Statement*>;

  struct Value {
    int number = 0;
    Writes after = {};
  };

  struct Written {
    const Statement* statement;
    int value;
    bool is_of_earlier_iteration = false;
  };

  Value run(const Statements& statements, std::vector<Value> results, const Writes& around, bool is_live) {
    Value total{0, around};
    for (const Statement& each : statements) {
      Value result{0, around};
      if (each.control) result.after.merge(Writes(results[*each.control].after));
      run(each, results, result, is_live);
      total.number = mixed(total.number, result.number);
      total.after.merge(Writes(results.emplace_back(std::move(result)).after));
    }
    return total;
  }

  void run(const Statement& each, const std::vector<Value>& results, Value& result, bool is_live) {
    std::vector<Written>& history = histories[each.variable];
    if (each.kind == Statement::Read) {
      result.number = read(each.variable, result.after);
    } else if (each.kind == Statement::Branch) {
      result = run(each.inside, results, result.after, is_live && each.number % 2 == 0);
      if (each.number % 2 != 0) result.number = 0;
    } else if (each.kind == Statement::Loop) {
      run_loop(each, results, result, is_live);
    } else {
      result.number = each.kind == Statement::Add ? history.back().value + each.number + 1
                                                  : mixed(read(0, result.after), each.number);
      result.after.insert(&each);
      if (is_live) history.push_back({&each, result.number});
    }
  }

  void run_loop(const Statement& loop, const std::vector<Value>& results, Value& result, bool is_live) {
    const std::array starts{histories[0].size(), histories[1].size()};
    const auto mark = [&](bool is_earlier) {
      for (const std::size_t variable : {0, 1}) {
        for (std::size_t i = starts[variable]; i < histories[variable].size(); ++i)
          histories[variable][i].is_of_earlier_iteration = is_earlier;
      }
    };
    result.number = read(loop.variable, result.after);
    for (int i = 0; i < loop.number % 4; ++i) {
      result.number = mixed(result.number, run(loop.inside, results, result.after, is_live).number);
      mark(true);
    }
    mark(false);
    result.after = run(loop.inside, results, result.after, false).after;
  }

  int read(std::size_t variable, const Writes& after) const {
    auto seen = histories[variable].rbegin();
    while (seen->statement != nullptr && !seen->is_of_earlier_iteration && !after.contains(seen->statement))
      ++seen;
    return seen->value;
  }

  std::array<std::vector<Written>, 2> histories{{{{nullptr, 1}}, {{nullptr, 2}}}};
};

TEST_CASE(
    "random programs of reads, writes, branches and loops follow the rules, or fail and change nothing") {
  for (unsigned seed = 0; seed < 90; ++seed) {
    const support::NewGraph fresh;
    CAPTURE(seed);
    std::mt19937 random(seed);
    const Statements program = random_statements(random, 1 + static_cast<int>(seed % 3), 0);
    Model model;
    const int wanted = model.run(program, {}, {}, true).number;

    const Builder builder;
    const Int divisor = ff::placeholder<int, ff::Shape<>>();
    const Int y = floordiv(builder.build(program, {}), divisor);
    ff::Session session({.optimize = seed % 2 == 0});
    session.run(ff::global_variables_initializer());
    CHECK_FAILS(InvalidArgument, "division by zero", session.run(y, {{divisor, 0}}));
    CHECK(session.run(y, {{divisor, 1}}).item() == wanted);
    for (const std::size_t i : {0, 1})
      CHECK(session.run(builder.variables[i]).item() == model.histories[i].back().value);
  }
}

}  // namespace
}  // namespace rules
