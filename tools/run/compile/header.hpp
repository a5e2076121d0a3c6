// The text of a compiled model's header.
#pragma once

#include <fuseflow/compiled/machine.hpp>
#include <fuseflow/compiled/spelling.hpp>
#include <fuseflow/kernel/winograd.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <set>
#include <string>
#include <string_view>

#include "spell.hpp"
#include "tables.hpp"

namespace runner::compiler {

/// More than this go in a file beside the header, which the assembler copies much faster than numbers
/// compile.
inline constexpr std::size_t most_bytes_in_header = 256 << 10;

inline constexpr std::string_view header_form = R"($#pragma once
// NOLINTBEGIN
// clang-format off

#include <fuseflow/compiled.hpp>
$
static_assert(fuseflow::detail::listing_version == $,
              "fuseflow: compile this model again with this version's fuseflow-run");

$namespace $ {
namespace generated {
inline namespace FUSEFLOW_ISA {

using namespace ::fuseflow;
using namespace ::fuseflow::detail;
using namespace ::fuseflow::detail::listed;

// A step is its node's name, its op, the steps that it takes and its parameters. A last number is an
// input's slot, where a weight starts, or which of an op's results it is.

$}  // namespace FUSEFLOW_ISA

$inline namespace FUSEFLOW_ISA {

$}  // namespace FUSEFLOW_ISA
}  // namespace generated

using Model = ::fuseflow::CompiledModel<generated::Source>;

}  // namespace $
// NOLINTEND
)";

inline constexpr std::string_view source_form = R"(struct Source {
  using Outputs = std::tuple<$>;
  using Inputs = std::tuple<$>;
  using Short = $;
  static constexpr const Listing& listing = whole;
  static constexpr const void* weights = $;
  static constexpr std::size_t state_bytes = $;
  static constexpr std::size_t work_bytes = $;
  static constexpr bool has_lists = $;
};

)";

class HeaderWriter {
 public:
  HeaderWriter(const Tables& tables, std::string_view name_space, std::string_view source)
      : tables_(tables), listing_(tables.listing), name_space_(name_space), source_(source) {}

  bool has_file() const { return tables_.weights.bytes().size() > most_bytes_in_header; }

  std::string run() {
    std::string body;
    if (tables_.shortcut)
      body += text("// The whole model as straight-line code, with 1 for each free extent.\n",
                   straight("shortcut", *tables_.shortcut));
    for (std::size_t number = 0; number < listing_.blocks.size(); ++number) {
      body += steps(text("block_", number), listing_.blocks[number], false);
      if (tables_.straight_blocks.contains(number))
        body += straight(text("short_", number), tables_.straight_blocks.at(number));
    }
    body += blocks() + loops() + terminals();
    std::string includes;
    for (const std::string_view header : headers_) includes += text("#include <", header, ">\n");
    return filled(header_form,
                  {comment(), includes, text(listing_version), embedding(), std::string(name_space_), body,
                   weights(), source_struct(), std::string(name_space_)});
  }

 private:
  static std::string numbers(Span<const int> list) {
    return list.empty() ? "{}" : text("of<", listed_with(list, number_text), ">");
  }

  static std::string parameters(Span<const Dims> list) {
    const auto one = [](const Dims& values) {
      return values.has_rank() ? text("Ints<", listed_with(values, number_text), ">") : "Late";
    };
    return list.empty() ? "{}" : text("with<", listed_with(list, one), ">");
  }

  static bool may_suit_winograd(const BlockStep& filter) {
    if (filter.op->kind != OpKind::Constant) return filter.op->kind == OpKind::View;
    const Dims& shape = filter.parameters[0];
    return shape[1] > 1 && lesser(shape[2], shape[3]) >= winograd_channels;
  }

  std::string symbol() const {
    const std::string& bytes = tables_.weights.bytes();
    return text("fuseflow_weights_", bytes.size(), "_", std::hash<std::string>()(bytes));
  }

  std::string comment() const {
    std::string lines =
        text("// ", quoted(source_), ", compiled by fuseflow-run. Do not edit.\n//\n//   ", name_space_,
             "::Model model;\n//   model.into(outputs..., inputs...).check();\n");
    for (const auto& [title, list] : {std::pair("Outputs", listing_.outputs),
                                      {"Inputs", listing_.inputs},
                                      {"State", listing_.variables}}) {
      if (!list.empty()) lines += text("//\n// ", title, ":\n");
      for (const Terminal& each : list)
        lines += text("//   ", quoted(each.name), ": ", each.dtype, " ", *each.shape, "\n");
    }
    return text(lines, "//\n// Memory:\n//   weights: ", tables_.weights.bytes().size(), " bytes, ",
                has_file() ? "in the file beside this one that ends in .weights" : "below",
                "\n//   state: ", tables_.state_bytes,
                " bytes\n//   the rest of the workspace: ", tables_.work_bytes,
                " bytes, with 1 for each free extent\n");
  }

  std::string embedding() const {
    return has_file() ? text("FUSEFLOW_EMBED_WEIGHTS(", symbol(), ", __FILE__ \".weights\", ",
                             tables_.weights.bytes().size(), ");\n\n")
                      : "";
  }

  std::string weights() const {
    if (has_file()) return "";
    std::string bytes = tables_.weights.bytes();
    bytes.resize(bytes.size() / 4 * 4 + 4);
    std::string words = "alignas(64) inline constexpr std::uint32_t weights[] = {";
    for (std::size_t at = 0; at < bytes.size(); at += 4) {
      std::uint32_t word = 0;
      std::memcpy(&word, bytes.data() + at, sizeof word);
      std::array<char, 16> digits{};
      std::snprintf(digits.data(), digits.size(), "0x%08x,", word);
      words += text(at % 36 == 0 ? "\n    " : " ", digits.data());
    }
    return words + "\n};\n\n";
  }

  std::string operator_of(const BlockStep& step, const ModelBlock& block, bool is_straight) {
    const Operator& op = *step.op;
    const std::string result = type_name(op.dtype);
    if (op.def == nullptr)
      return text(op.kind == OpKind::Input     ? "input<"
                  : op.kind == OpKind::Forward ? "check<"
                  : op.key != 0                ? "literal<"
                                               : "weight<",
                  result, ">");
    OpName name = name_of(*op.def).value_or(OpName());
    if (op.def->type == "Conv2D" && !may_suit_winograd(block.steps[step.operands[1]]))
      name.type = "DirectConvOp";
    headers_.insert(name.headers.begin(), name.headers.end());
    std::vector<DType> types{op.dtype};
    if (op.kind == OpKind::Map || op.kind == OpKind::Reduce) {
      for (const int operand : step.arguments()) types.push_back(block.steps[operand].op->dtype);
    } else if (op.kernel != nullptr && !op.kernel->dtypes.empty()) {
      types.assign(op.kernel->dtypes.begin(), op.kernel->dtypes.end());
    }
    return text(is_straight                            ? "inlined<"
                : op.def->view.add_pipeline != nullptr ? "sliding<"
                : types[0] == op.dtype                 ? "op<"
                                                       : text("op_giving<", result, ", "),
                name.type, ", ", listed_with(types, type_name), ">");
  }

  std::string steps(const std::string& name, const ModelBlock& block, bool is_straight) {
    std::string lines = text("inline constexpr BlockStep ", name, "_steps[] = {\n");
    for (int number = 0; const BlockStep& step : block.steps) {
      // No message names a weight, so the program need not hold its name.
      const bool is_weight = step.op->kind == OpKind::Constant && step.op->dtype != DType::String;
      lines += text("    /* ", number++, " */ {", quoted(is_weight ? "" : step.name), ", &",
                    operator_of(step, block, is_straight), ", ", numbers(step.operands));
      if (!step.parameters.empty() || step.number != 0) lines += ", " + parameters(step.parameters);
      if (step.number != 0) lines += ", " + number_text(step.number);
      lines += is_weight ? text("},  // ", quoted(step.name), "\n") : "},\n";
    }
    return lines + "};\n\n";
  }

  std::string straight(const std::string& name, const ModelBlock& block) {
    headers_.insert("fuseflow/compiled/straight.hpp");
    return text(steps(name, block, true), "inline constexpr ModelBlock ", name, "{", name, "_steps, ",
                numbers(block.results), ", {}};\n\n");
  }

  std::string blocks() const {
    std::string lines;
    for (std::size_t number = 0; const ModelBlock& block : listing_.blocks) {
      lines += text("    {block_", number, "_steps, ", numbers(block.results), ", ", numbers(block.targets),
                    ", ", block.bytes,
                    tables_.straight_blocks.contains(number) ? text(", &straight<short_", number, ">") : "",
                    "},\n");
      ++number;
    }
    return lines.empty() ? ""
                         : text(
                               "// Each block's steps, its results, their slots, and the bytes that it "
                               "needs.\ninline constexpr ModelBlock blocks[] = {\n",
                               lines, "};\n\n");
  }

  std::string loops() const {
    static constexpr const char* verbs[] = {
        "Nothing", "RunBlock", "Loop",    "Switch",   "Merge", "Copy",   "Exit",    "Reserve", "FromTensor",
        "Length",  "GetItem",  "SetItem", "PushBack", "Stack", "Gather", "Scatter", "Split",   "Concat"};
    static_assert(std::size(verbs) == static_cast<std::size_t>(Does::Concat) + 1);
    std::string controls, lines;
    for (int number = 0; const ControlLoop& loop : listing_.loops) {
      if (!loop.controls.empty()) controls += text("inline constexpr Control loop_", number, "[] = {\n");
      for (const Control& each : loop.controls) {
        controls += text("    {", quoted(each.name), ", Does::", verbs[static_cast<int>(each.does)], ", ",
                         each.flag, ", ", numbers(each.needs), ", ", numbers(each.inputs), ", ", each.output,
                         ", ", each.number, "},\n");
      }
      if (!loop.controls.empty()) controls += "};\n\n";
      lines += text("    {", loop.controls.empty() ? "{}" : text("loop_", number), ", ",
                    numbers(loop.entries), ", ", numbers(loop.nexts), ", ", numbers(loop.exits), "},\n");
      ++number;
    }
    return lines.empty() ? ""
                         : text(
                               "// A control is its name, what it does, its flag, the flags that it needs, "
                               "and its slots in and out.\n",
                               controls, "inline constexpr ControlLoop loops[] = {\n", lines, "};\n\n");
  }

  std::string terminals() const {
    std::string arrays, names;
    for (const auto& [name, list] : {std::pair("inputs", listing_.inputs),
                                     {"outputs", listing_.outputs},
                                     {"variables", listing_.variables},
                                     {"constants", listing_.constants}}) {
      names += list.empty() ? "{}, " : text("model_", name, ", ");
      if (list.empty()) continue;
      arrays += text("inline constexpr Terminal model_", name, "[] = {\n");
      for (const Terminal& each : list)
        arrays += text("    {", quoted(each.name), ", dtype_of<", type_name(each.dtype), ">, &",
                       shape_type(*each.shape), "::dims, ", each.slot, ", ", each.offset, "},\n");
      arrays += "};\n\n";
    }
    return text(arrays, "inline constexpr Listing whole{", names,
                listing_.blocks.empty() ? "{}, " : "blocks, ", listing_.loops.empty() ? "{}, " : "loops, ",
                numbers(listing_.needs), ", ", listing_.slot_count, ", ", listing_.flag_count, "};\n\n");
  }

  std::string source_struct() const {
    const auto views = [](Span<const Terminal> list, const char* qualifier) {
      return listed_with(list, [&](const Terminal& each) {
        return text("View<", qualifier, type_name(each.dtype), ", ", shape_type(*each.shape), ">");
      });
    };
    bool has_lists = false;
    for (const ControlLoop& loop : listing_.loops) {
      for (const Control& control : loop.controls) has_lists |= control.does >= Does::Reserve;
    }
    return filled(source_form,
                  {views(listing_.outputs, ""), views(listing_.inputs, "const "),
                   tables_.shortcut ? "Straight<shortcut>" : "void",
                   has_file() ? text("::", symbol()) : "generated::weights", text(tables_.state_bytes),
                   text(tables_.work_bytes), has_lists ? "true" : "false"});
  }

  const Tables& tables_;
  const Listing& listing_;
  std::string_view name_space_;
  std::string_view source_;
  std::set<std::string_view> headers_;
};

}  // namespace runner::compiler
