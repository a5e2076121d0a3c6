// A run that runs out of memory, or whose user's kernel throws, leaves the session usable and its variables
// whole.
#include <fuseflow/catalog/custom.hpp>
#include <fuseflow/catalog/nn.hpp>
#include <fuseflow/flow/cond.hpp>

#include <atomic>
#include <functional>
#include <new>
#include <stdexcept>
#include <vector>

#include "support/allocations.hpp"
#include "support/catalog.hpp"

namespace ff = fuseflow;
using support::flat;
using support::NewGraph;

namespace {

constexpr std::int64_t count = 1 << 18;  // Enough for threads to share.
using Long = ff::Shape<count>;

/// Two variables that start as zeros, and a step that adds 1 to each, the second time by way of `ones`.
struct Pair : NewGraph {
  bool both_are(ff::Session& session, float wanted) const {
    const auto [a, b] = session.run(std::tuple{first, second});
    return std::ranges::count(a, wanted) == count && std::ranges::count(b, wanted) == count;
  }

  ff::Operation step(const ff::Tensor<float>& ones) const {
    const auto early = first.assign_add(ff::ones<float, Long>());
    return ff::group({early, second.assign_add(ff::ensure_shape<Long>(ones))});
  }

  ff::Variable<float, Long> first = ff::variable(ff::zeros<float, Long>());
  ff::Variable<float, Long> second = ff::variable(ff::zeros<float, Long>());
  ff::Operation start = ff::global_variables_initializer();
};

/// Whether `action` ends for lack of memory when its allocation of this number fails. Sets `reached` to
/// whether it made that many.
bool runs_out(std::int64_t number, bool& reached, const std::function<void()>& action) {
  ff::Code code = ff::Code::Ok;
  support::fail_allocation(number);
  try {
    action();
  } catch (const std::bad_alloc&) {
    code = ff::Code::ResourceExhausted;
  } catch (const ff::Error& error) {
    code = error.code();
  }
  reached = !support::fail_allocation(0);
  CHECK((code == ff::Code::Ok || (reached && code == ff::Code::ResourceExhausted)));
  return code != ff::Code::Ok;
}

std::function<void()> mischief;

struct Meddle : ff::CustomOp {
  static constexpr std::string_view type = "Meddle";
  static constexpr ff::ShapeResult shape(const ff::ShapeArguments& args) { return args.inputs[0]; }

  template <class T>
  static void compute(ff::KernelContext& context) {
    const auto output = context.output<T>();
    context.parallel_for(4, [&](std::int64_t part) {
      std::fill_n(output.data() + part * count / 4, count / 4, T(1));
      if (part == 2 && mischief) mischief();
    });
  }
};

std::atomic<std::int64_t> patience = 0;

struct Tire : ff::ElementwiseOp {
  static constexpr std::string_view type = "Tire";

  static auto apply(auto x) {
    if (patience.fetch_sub(1) == 1) throw std::runtime_error("enough");
    return x * 0 + 1;
  }
};

}  // namespace

TEST_CASE_FIXTURE(Pair,
                  "whichever allocation of a run fails, the variables are whole and the next run works") {
  // A tall window makes the convolution and the pool allocate on each of their threads.
  const auto pixels = ff::reshape<ff::Shape<1, 128, 64, 32>>(second * 0 + 1);
  const auto images = reduce_max(pixels, ff::axes<-1>, ff::keepdims);
  const auto filter = ff::ones<float, ff::Shape<40, 1, 1, 32>>();
  const auto blurred = minimum(ff::conv2d(images, filter, {.padding = ff::Padding::Same}), 1);
  const auto pooled = ff::max_pool(blurred, {40, 1}, {.strides = {1}, .padding = ff::Padding::Same});
  const ff::Operation add_one = step(ff::reshape<Long>(pooled));
  for (const int threads : {1, 3}) {
    int failures = 0;
    bool reached = true;
    for (std::int64_t number = 1; reached; ++number) {
      CAPTURE(number);
      ff::Session session({.threads = threads});
      session.run(start);
      const bool failed = runs_out(number, reached, [&] { session.run(add_one); });
      failures += failed ? 1 : 0;
      REQUIRE(both_are(session, failed ? 0 : 1));
      session.run(add_one);
      REQUIRE(both_are(session, failed ? 1 : 2));
    }
    CHECK(failures > 10);
  }
}

TEST_CASE_FIXTURE(NewGraph, "whichever allocation fails in a loop or a callable, the next call is right") {
  const auto x = ff::placeholder<float, ff::Shape<ff::dyn>>();
  const auto [steps, power] = ff::while_loop([](auto i, auto) { return i < 3; },
                                             [&](auto i, auto y) { return std::tuple{i + 1, y * x}; },
                                             std::tuple{ff::constant(0), ones_like(x)});
  const auto y = power - reduce_sum(x);
  const std::vector<float> in{2, 3};
  bool reached = true;
  for (std::int64_t number = 1; reached; ++number) {
    CAPTURE(number);
    std::vector<float> out(2);
    bool reached_in_plan = false;
    ff::Session session;
    runs_out(number, reached_in_plan, [&] { session.make_callable(y, std::tuple{x}); });
    const auto callable = session.make_callable(y, std::tuple{x});
    support::fail_allocation(number);
    const ff::Result result = callable.into(out, in);
    reached = !support::fail_allocation(0) || reached_in_plan;
    CHECK((result || result.code() == ff::Code::ResourceExhausted));
    REQUIRE(callable.into(out, in));
    REQUIRE(out == std::vector<float>{3, 22});
  }
}

TEST_CASE("whichever allocation fails while a session starts or a graph grows, both can go on") {
  bool reached = true;
  for (std::int64_t number = 1; reached; ++number) {
    CAPTURE(number);
    const NewGraph scope;
    const auto x = ff::constant({1.f, 2.f});
    const auto build = [&] {
      const auto inner = ff::name_scope("layer");
      const auto w = ff::variable({3.f, 4.f});
      const auto [slope] = ff::gradients(reduce_sum(square(w * x)), std::tuple{w});
      ff::Session session({.threads = 3});
      session.run(w.initializer());
      return flat(session.run(slope));
    };
    runs_out(number, reached, build);
    REQUIRE(ff::get_name_scope().empty());
    REQUIRE(build() == std::vector<float>{6, 32});
    const ff::Graph copy;
    ff::import_graph_def(copy, ff::as_graph_def(scope.graph), support::all_ops());
    REQUIRE(copy.get_operations().size() == scope.graph.get_operations().size());
  }
}

TEST_CASE_FIXTURE(Pair, "whatever a custom kernel throws, on whatever thread, names its node") {
  const ff::Operation add_one = step(ff::custom_op<Meddle>(second, {.name = "mine"}));
  for (const int threads : {1, 3}) {
    ff::Session session({.threads = threads});
    session.run(start);
    mischief = [] { throw std::domain_error("no luck"); };
    support::check_error(ff::Code::InvalidArgument, {"'mine'", "no luck"}, [&] { session.run(add_one); });
    mischief = [] { throw 42; };
    CHECK_FAILS(InvalidArgument, "'mine'", session.run(add_one));
    mischief = [] { throw std::bad_alloc(); };
    CHECK_FAILS(ResourceExhausted, "'mine'", session.run(add_one));
    CHECK(both_are(session, 0));
    mischief = nullptr;
    session.run(add_one);
    CHECK(both_are(session, 1));
  }
}

TEST_CASE_FIXTURE(Pair, "an elementwise op that throws half way through an update changes no variable") {
  const ff::Operation add_one = step(ff::custom_op<Tire>(second));
  for (const int threads : {1, 3}) {
    ff::Session session({.threads = threads});
    session.run(start);
    patience = 1000;
    CHECK_THROWS_WITH(session.run(add_one), "enough");
    CHECK(both_are(session, 0));
    session.run(add_one);
    CHECK(both_are(session, 1));
  }
}
