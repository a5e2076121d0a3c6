// Keeps a running total and average in variables, and writes them for TensorBoard:
//   summaries FOLDER && tensorboard --logdir FOLDER
#include <fuseflow/fuseflow.hpp>
#include <fuseflow/summary.hpp>

#include <exception>
#include <filesystem>
#include <iostream>
#include <string_view>
#include <tuple>
#include <vector>

namespace ff = fuseflow;

namespace {

auto in_scope(std::string_view name, const auto& build) {
  const auto scope = ff::name_scope(name);
  return build();
}

bool run(const std::filesystem::path& folder) {
  const auto counter = [](auto zero, std::string_view name) {
    return in_scope("variables/", [&] { return ff::variable(zero, {.name = name, .trainable = false}); });
  };
  const auto global_step = counter(0, "global_step");
  const auto total_output = counter(0.f, "total_output");

  const auto a = in_scope("transformation/input", [] {
    return ff::placeholder<float, ff::Shape<ff::dyn>>({.name = "input_placeholder_a"});
  });
  const auto parts = in_scope("transformation/intermediate_layer", [&] {
    return std::tuple{reduce_prod(a, {.name = "product_b"}), reduce_sum(a, {.name = "sum_c"})};
  });
  const auto output = in_scope("transformation/output", [&] {
    return ff::add(std::get<0>(parts), std::get<1>(parts), {.name = "output"});
  });

  const auto total = in_scope("update/", [&] { return total_output.assign_add(output); });
  const auto step = in_scope("update/", [&] { return global_step.assign_add(1); });

  const auto average =
      in_scope("summaries/", [&] { return ff::divide(total, ff::cast<float>(step), {.name = "average"}); });
  in_scope("summaries/", [&] {
    ff::summary::scalar("output_summary", output);
    ff::summary::scalar("total_summary", total);
    ff::summary::scalar("average_summary", average);
  });

  const auto init = in_scope("global_ops/", [] { return ff::global_variables_initializer(); });
  const auto summaries = in_scope("global_ops/", [] { return ff::summary::merge_all(); });
  for (const ff::Operation& op : ff::get_default_graph().get_operations())
    std::cout << op.name() << ':' << op.type() << '\n';

  ff::Session session;
  ff::summary::FileWriter writer(folder, session.graph());
  session.run(init);
  const std::vector<std::vector<float>> inputs{{2, 8}, {3, 1, 3, 3}, {8},    {1, 2, 3}, {11, 4},
                                               {4, 1}, {7, 3, 1},    {6, 3}, {0, 2},    {4, 5, 6}};
  std::cout << "\nstep\toutput\ttotal\taverage\n";
  for (const std::vector<float>& input : inputs) {
    const auto [count, value, sum, mean, summary] =
        session.run(std::tuple{step, output, total, average, summaries}, {{a, input}});
    writer.add_summary(summary, count.item());
    std::cout << count.item() << '\t' << value.item() << '\t' << sum.item() << '\t' << mean.item() << '\n';
  }
  return session.run(total_output).item() == 355;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc > 1 ? argv[1] : "summaries_log") ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
