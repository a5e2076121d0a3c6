// Every gradient rule, and the gradient of what it builds, against finite differences on the recorded cases.
#include "support/differences.hpp"

#include <set>
#include <string>

TEST_CASE("first and second derivatives are finite differences, and only the ops named here lack them") {
  // One is an error, and the rest lead to variables, which no case can move: see gradients_test.cpp. RefEnter
  // has the rule of Enter.
  std::set<std::string> covered{"PreventGradient", "RefEnter",       "RefIdentity",
                                "RefSwitch",       "ResourceGather", "ResourceGatherNd"};
  // These pass straight through a staircase: see images_test.cpp.
  covered.insert({"FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel"});
  std::set<std::string> lack_first, lack_second;
  for (const auto& [name, def] : support::read_cases()) {
    const support::Derivatives found = support::check_derivatives(name, def, 2);
    const std::string subject = support::subject_of(name);
    if (found.refuses_first && support::differentiable().contains(subject)) lack_first.insert(subject);
    if (found.refuses_second) lack_second.insert(subject);
    if (!found.compared) continue;
    for (const fuseflow::NodeDef& node : def.node) covered.insert(node.op);
  }
  for (const std::string& type : support::differentiable())
    CHECK_MESSAGE(covered.contains(type), "no case checks the gradient of ", type);
  // These have a gradient, but refuse it for some input, such as Zeta's x, or while a shape is not known.
  CHECK(support::in_one_line(lack_first) ==
        "Betainc Igamma Igammac MaxPoolV2 Polygamma PreventGradient Qr SparseToDense Zeta");
  // These are while loops, or resample images. Their gradients have none of their own.
  CHECK(support::in_one_line(lack_second) ==
        "BlockLSTM BlockLSTMV2 CropAndResize "
        "ResizeArea ResizeBicubic ScaleAndTranslate mapping powers "
        "projecting scanning");
}
