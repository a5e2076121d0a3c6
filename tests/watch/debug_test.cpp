// Watching, dumping, checking and timing a run.
#include <fuseflow/debug.hpp>

#include <cmath>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using ff::dyn;
using ff::Shape;

namespace {

/// Its three ops fuse into one kernel.
struct Chain : support::NewGraph {
  std::string watched(const std::string& pattern, const ff::Fetch& fetch) {
    std::string seen;
    ff::debug::Watch watch(pattern, [&](const std::string& name, const ff::AnyArray& value) {
      seen += name + "=" + support::printed(value) + " ";
    });
    session.run(std::vector{fetch}, {{x, {2, 5}}}, {.observer = &watch});
    return seen;
  }

  ff::Tensor<float, Shape<dyn>> x = ff::placeholder<float, Shape<dyn>>({.name = "x"});
  ff::Tensor<float, Shape<dyn>> y = ff::divide(
      6, ff::sqrt(ff::subtract(x, 1, {.name = "layer/less"}), {.name = "layer/root"}), {.name = "y"});
  ff::Session session;
};

}  // namespace

TEST_CASE_FIXTURE(Chain, "a watch sees the tensors inside a fused kernel, and leaves later runs fused") {
  CHECK(watched("layer/????", y) == "layer/less:0=[1. 4.] layer/root:0=[1. 2.] ");
  CHECK(watched("*root:0", y) == "layer/root:0=[1. 2.] ");
  CHECK(watched("?", y) == "x:0=[2. 5.] y:0=[6. 3.] ");
  CHECK(watched("root", y) == "");
  CHECK(watched("p", ff::softmax(x * 0, {.name = "p"})) == "p:0=[0.5 0.5] ");
  CHECK(session.make_callable(y, std::tuple{x}).kernel_count() == 1);
}

TEST_CASE_FIXTURE(Chain, "a watch sees each iteration, and each write") {
  const auto [count] = ff::while_loop([](auto i) { return i < 3; },
                                      [](auto i) { return std::tuple{ff::add(i, 1, {.name = "next"})}; },
                                      std::tuple{ff::constant(0)});
  CHECK(watched("*/next", count) == "while/next:0=1 while/next:0=2 while/next:0=3 ");
  const auto v = ff::variable(5);
  const auto more = v.assign_add(2, {.name = "more"});
  session.run(v.initializer());
  CHECK(watched("more", more) == "more:0=7 ");
  ff::debug::Watch angry("more",
                         [](const std::string&, const ff::AnyArray&) { throw std::range_error("no"); });
  CHECK_THROWS_AS(session.run(more, {}, {.observer = &angry}), std::range_error);
  CHECK(session.run(v).item() == 7);
}

TEST_CASE_FIXTURE(Chain, "a dump numbers its files, and replaces none") {
  const support::Folder folder;
  for (const float value : {5.f, 10.f}) {
    ff::debug::Dump dump("*root", folder.path / "dump");
    session.run(y, {{x, {value}}}, {.observer = &dump});
  }
  CHECK(ff::read_npy(folder.path / "dump/000001-layer.root.0.npy").as<float>()(0) == doctest::Approx(2));
  CHECK(ff::read_npy(folder.path / "dump/000002-layer.root.0.npy").as<float>()(0) == doctest::Approx(3));
}

TEST_CASE_FIXTURE(Chain, "a check names the first op that is not finite, with its inputs") {
  ff::debug::NumericsCheck check;
  const auto run = [&](const ff::AnyTensor& fetch, float value) {
    return session.run(fetch, {{x, {2.f, value}}}, {.observer = &check});
  };
  CHECK(run(y, 5).as<float>()(1) == doctest::Approx(3));
  support::check_error(ff::Code::InvalidArgument,
                       {"'layer/root'", "made a NaN", "input 'layer/less:0'", "-1"}, [&] { run(y, 0); });
  support::check_error(ff::Code::InvalidArgument, {"'y'", "made an infinity", "input 'layer/root:0'"},
                       [&] { run(y, 1); });
  support::check_error(ff::Code::InvalidArgument, {"'x'", "has a NaN"}, [&] { run(y, NAN); });
  CHECK(run(softmax(x), -INFINITY).as<float>()(0) == 1);

  const auto v = ff::variable(1.f);
  session.run(v.initializer());
  CHECK_FAILS(InvalidArgument, "NaN", run(v.assign_add(reduce_sum(y)), 0));
  CHECK(session.run(v).item() == 1);
}

TEST_CASE_FIXTURE(Chain, "a profile has each kernel as it is fused") {
  const auto product = matmul(y(ff::all, ff::newaxis), y(ff::newaxis), {.name = "product"});
  ff::debug::Profile profile;
  for (int i = 0; i < 3; ++i) session.run(product, {{x, std::vector<float>(64, 2)}}, {.observer = &profile});
  const auto kernels = profile.kernels();
  REQUIRE(kernels.size() == 2);
  CHECK(kernels[0].seconds >= kernels[1].seconds);
  CHECK((kernels[0].calls == 3 && kernels[1].calls == 3));
  support::check_mentions(profile.table(), {"3  layer/less, layer/root, y\n", "3  product\n"});
  CHECK(support::occurrences(profile.chrome_trace(), R"("name": "product")") == 3);
}
