#include "support/catalog.hpp"

#include <cmath>
#include <complex>
#include <cstdlib>
#include <regex>
#include <sstream>

#if !defined(FUSEFLOW_ONE_FAMILY)
#include "all_ops.hpp"
#endif

namespace support {

namespace ff = fuseflow;

#if !defined(FUSEFLOW_ONE_FAMILY)
const ff::OpSet& all_ops() {
  static const ff::OpSet ops = runner::all_ops();
  return ops;
}
#endif

void check_case(const ff::GraphDef& def, const ff::SessionOptions& options) {
  const ff::Graph graph;
  const auto run = [&](const std::vector<const ff::NodeDef*>& marks) {
    ff::import_graph_def(graph, def, all_ops());
    ff::Session session(graph, options);
    if (const ff::AttrValue* steps = marks[0]->attr.find("_steps")) {
      for (const ff::AttrValue& step : steps->as_list()) session.run(step.as_string());
    }
    std::vector<std::string> names(marks.size());
    for (std::size_t i = 0; i < marks.size(); ++i) names[i] = marks[i]->attr.find("_of")->as_string();
    return session.run(names);
  };
  std::vector<const ff::NodeDef*> marks;
  for (const ff::NodeDef& node : def.node) {
    if (node.attr.find("_of") != nullptr) marks.push_back(&node);
  }
  REQUIRE(!marks.empty());
  if (marks[0]->op == "NoOp") return CHECK_FAILS(InvalidArgument, "node '", run(marks));
  try {
    const std::vector<ff::AnyArray> results = run(marks);
    for (std::size_t i = 0; i < marks.size(); ++i)
      CHECK(difference(results[i], marks[i]->attr.find("value")->as_tensor()) == "");
  } catch (const ff::Error& error) {
    // In a sweep of the dtypes, an op needs a kernel only for the main four.
    static const std::regex other_dtype(R"(\.(?!(float|int)(32|64)\.)\w+\.\d+/)");
    const bool may_lack =
        error.code() == ff::Code::Unimplemented && std::regex_search(marks[0]->name, other_dtype);
    CHECK_MESSAGE(may_lack, std::string(error.what()));
  }
}

namespace {

template <class T>
bool is_close(T got, T wanted) {
  if constexpr (ff::detail::ComplexNumber<T>) {
    return (is_close(got.real(), wanted.real()) && is_close(got.imag(), wanted.imag())) ||
           is_close(std::abs(wanted) + std::abs(got - wanted), std::abs(wanted));
  } else if constexpr (ff::detail::Real<ff::detail::Widened<T>>) {
    // Several roundings' worth, as TensorFlow rounds after each step of a sum of 16-bit reals.
    const double tolerance = sizeof(T) == 8                ? 1e-11
                             : sizeof(T) == 4              ? 2e-5
                             : std::is_same_v<T, ff::Half> ? 1e-2
                                                           : 6e-2;
    const double a = got;
    const double b = wanted;
    return a == b || (std::isnan(a) && std::isnan(b)) ||
           (std::isfinite(b) && std::abs(a - b) <= tolerance * (1 + std::abs(b)));
  } else {
    return got == wanted;
  }
}

/// As tools/tf_check reads it: each result is a constant that names its tensor.
void leave_for_tensorflow(const std::filesystem::path& folder, ff::GraphDef def,
                          const std::vector<std::string>& names, const std::vector<ff::AnyArray>& results,
                          const std::vector<std::string>& steps) {
  static int count = 0;
  for (std::size_t i = 0; i < names.size(); ++i) {
    def.node.push_back({.name = "want_" + std::to_string(i),
                        .op = "Const",
                        .attr = {{"dtype", results[i].dtype()},
                                 {"value", results[i]},
                                 {"_of", names[i]},
                                 {"_steps", ff::AttrValue::list({steps.begin(), steps.end()})}}});
  }
  std::string name = doctest::getContextOptions()->currentTest->m_name;
  std::erase(name, '/');
  ++count;
  ff::write_graph_def(def,
                      folder / (name + " " + std::to_string(count) + (count % 2 == 0 ? ".pb" : ".pbtxt")));
}

}  // namespace

std::string difference(const ff::AnyArray& got, const ff::AnyArray& wanted) {
  bool same = got.dtype() == wanted.dtype() && got.shape() == wanted.shape();
  ff::detail::visit_dtype(got.dtype(), [&]<class T>(std::type_identity<T>) {
    for (std::int64_t i = 0; same && i < got.size(); ++i)
      same = is_close(got.as<T>().data()[i], wanted.as<T>().data()[i]);
  });
  if (same) return {};
  return (std::ostringstream() << "got " << got.dtype() << got.shape() << "\n"
                               << got << "\nbut expected " << wanted.dtype() << wanted.shape() << "\n"
                               << wanted)
      .str();
}

std::vector<ff::AnyArray> run_everywhere(const std::vector<ff::AnyTensor>& tensors,
                                         const std::vector<ff::Operation>& steps) {
  std::vector<std::string> names(tensors.size());
  std::vector<std::string> step_names(steps.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) names[i] = tensors[i].name();
  for (std::size_t i = 0; i < steps.size(); ++i) step_names[i] = steps[i].name();
  const auto run = [&](const ff::Graph& graph, bool optimize) {
    ff::Session session(graph, {.optimize = optimize});
    for (const std::string& step : step_names) session.run(step);
    return session.run(names);
  };
  std::vector<ff::AnyArray> results = run(tensors[0].graph(), true);
  const auto check = [&](const std::vector<ff::AnyArray>& others) {
    for (std::size_t i = 0; i < results.size(); ++i) CHECK(difference(others[i], results[i]) == "");
  };
  check(run(tensors[0].graph(), false));
  const ff::GraphDef def = ff::as_graph_def(tensors[0].graph());
  for (const auto format : {ff::GraphDefFormat::Binary, ff::GraphDefFormat::Text}) {
    const ff::Graph copy;
    ff::import_graph_def(copy, ff::parse_graph_def(ff::serialize_graph_def(def, format)), all_ops());
    check(run(copy, true));
  }
  if (const char* folder = std::getenv("FUSEFLOW_EXPORT_DIR"))
    leave_for_tensorflow(folder, def, names, results, step_names);
  return results;
}

void check_tensor(const ff::AnyTensor& tensor, const ff::Dims& shape, const std::vector<double>& values,
                  const std::vector<ff::Operation>& steps) {
  ff::AnyArray wanted(tensor.dtype(), shape);
  REQUIRE(wanted.size() == std::ssize(values));
  ff::detail::visit_dtype(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
    if constexpr (!ff::detail::Text<T>)
      std::transform(values.begin(), values.end(), wanted.as<T>().data(),
                     [](double value) { return static_cast<T>(value); });
  });
  INFO(tensor.name());
  CHECK(tensor.shape().is_compatible_with(shape));
  CHECK(difference(run_everywhere({tensor}, steps)[0], wanted) == "");
}

}  // namespace support
