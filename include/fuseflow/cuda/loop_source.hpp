// Writes Loops as CUDA C++.
//
// A reduction needs a pass over its row, and one that uses another's result needs a later pass. A last pass
// stores the results. If blocks share rows, each pass is a kernel of its own, which leaves partial results
// for the next. The outermost extents are arguments, so that a new batch size seldom means a new kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "fuseflow/cuda/step_source.hpp"
#include "fuseflow/cuda/threads.hpp"

namespace fuseflow::detail::gpu {

/// Its arguments are the operands, the words, the partial results, the alarms and then `numbers`.
struct LoopKernel {
  std::string source;
  std::int64_t blocks;
  int threads;
  std::vector<std::int64_t> numbers;
};

class LoopWriter : SourceWriter {
  using Kind = Loops::Step::Kind;

 public:
  LoopWriter(const Loops& loops, int multiprocessors)
      : loops_(loops), domain_(loops), threads_(loops, domain_, multiprocessors), reduces_(loops.reduces()) {
    for (const Loops::Step& step : loops.steps) {
      Facts facts{step.kind == Kind::Load && domain_.elements.moves(step.number)};
      for (const int input : step.inputs) {
        facts.per_element |= step.kind == Kind::Map && facts_[input].per_element;
        facts.passes = greater_of(facts.passes, facts_[input].passes + (step.kind == Kind::Reduce ? 1 : 0));
      }
      passes_ = greater_of(passes_, facts.passes);
      facts_.push_back(facts);
    }
  }

  /// The kernels to run in turn. There are none if there is nothing to compute.
  std::vector<LoopKernel> kernels() {
    if (domain_.rows.count() == 0 || (!reduces_ && domain_.elements.count() == 0)) return {};
    std::vector<LoopKernel> all;
    for (int pass = is_split() ? 0 : passes_; pass <= passes_; ++pass) {
      const std::int64_t parts = pass < passes_ || !stored(true).empty() ? threads_.parts : 1;
      all.push_back({source(pass),
                     threads_.blocks_for_each_part() * parts,
                     threads_.per_block,
                     {threads_.groups(), domain_.elements.count(), parts, threads_.parts,
                      threads_.repeats > 1 ? domain_.rows.extents[0] : 0}});
    }
    return all;
  }

  /// For each reduction, the memory that its partial results need.
  std::vector<std::int64_t> partial_bytes() const {
    std::vector<std::int64_t> bytes;
    for (const Loops::Step& step : loops_.steps) {
      if (step.kind == Kind::Reduce && is_split())
        bytes.push_back(threads_.parts * domain_.rows.count() *
                        (searches(step) || !total_template(*step.def).empty() ? 24 : dtype_size(step.dtype)));
    }
    return bytes;
  }

 private:
  struct Facts {
    bool per_element = false;  ///< If not, it has one value for each row.
    int passes = 0;            ///< How many must have ended before it can be computed.
    bool is_held = false;      ///< Whether the kernel being written has it in registers by now.
  };

  static bool searches(const Loops::Step& step) { return step.def->device.kind == DeviceKind::Search; }

  bool is_split() const { return reduces_ && threads_.parts > 1; }
  int size() const { return static_cast<int>(loops_.steps.size()); }
  std::string_view type(int step) const { return type_name(loops_.steps[step].dtype); }

  /// The operands that are written for each element, or for each row.
  std::vector<std::size_t> stored(bool per_element) const {
    std::vector<std::size_t> found;
    for (std::size_t operand = 0; operand < loops_.operands.size(); ++operand) {
      const bool moves = !reduces_ || domain_.elements.moves(operand);
      if (loops_.operands[operand].stored >= 0 && moves == per_element) found.push_back(operand);
    }
    return found;
  }

  std::string address(std::size_t operand, std::string_view element) const {
    return text("(r", operand, offset(element, domain_.elements, operand), ")");
  }

  std::string value(int step) const {
    return text("v", step, facts_[step].per_element ? "[chunk].at[lane]" : "");
  }

  /// What a reduction folds, and what it carries from element to element.
  std::string folded_type(const Loops::Step& step) const { return text(type(step.inputs[0])); }
  std::string total_type(const Loops::Step& step) const {
    const std::string_view name = searches(step) ? "Best" : total_template(*step.def);
    return name.empty() ? folded_type(step) : text(name, "<", folded_type(step), ">");
  }

  /// The total of one element, unless the reduction searches.
  std::string total_of(const Loops::Step& step, const std::string& element) const {
    return total_template(*step.def).empty() ? element : text(total_type(step), "::of(", element, ")");
  }

  std::string source(int last_pass) {
    out_.clear();
    write_heading();
    for (int step = 0; step < size(); ++step) write_op(step);
    write_rows();
    for (int pass = 0; pass <= last_pass; ++pass) {
      write_row_values(pass);
      pass < passes_ ? write_reductions(pass, last_pass) : write_stores();
    }
    line("}\n}");
    return out_;
  }

  void write_heading() {
    out_ = kernel_heading(threads_.per_block);
    for (std::size_t number = 0; number < loops_.operands.size(); ++number) {
      line(pointer_type(loops_.operands[number]), loops_.is_in_place ? " m" : " __restrict__ m", number, ",");
    }
    for (int word = 0; word < loops_.words; ++word) line("u64 word", word, ",");
    for (int step = 0; step < size(); ++step) {
      if (loops_.steps[step].kind == Kind::Reduce && is_split())
        line(total_type(loops_.steps[step]), "* partial", step, ",");
    }
    for (int alarm = 0; alarm < loops_.alarms; ++alarm) line("int* alarm", alarm, ",");
    line("u64 group_count, u64 row_length, u64 part_count, u64 partial_count, u64 first_extent) {");
    write_index_types(loops_.reaches_far() || domain_.elements.count() >= long_count ||
                      domain_.rows.count() * threads_.parts >= long_count);
    line("constexpr int lanes = ", threads_.lanes, ", members = ", threads_.members,
         ", threads = ", threads_.per_block, ", member_stride = ", threads_.member_stride(),
         ", chunks = ", greater_of(threads_.chunks, 1), ";");
    line("const U groups = group_count, length = ",
         reduces_ && threads_.chunks > 0 ? text(domain_.elements.count()) : "row_length",
         ", parts = ", is_split() ? "part_count" : "1", ";");
  }

  /// An op's code, as a function.
  void write_op(int number) {
    const Loops::Step& step = loops_.steps[number];
    facts_[number].is_held = false;
    if (step.kind == Kind::Map) {
      line("const auto op", number, " = ", map_function(*step.def, step.dtype, step.inputs.size()), ";");
    } else if (step.kind == Kind::Reduce) {
      const std::string joined = searches(step) ? folded_type(step) : total_type(step);
      const std::string function = text("[](", joined, " x, ", joined, " y) { using T = decltype(x); return ",
                                        searches(step) ? "bool(" : "T(", step.def->device.code, "); }");
      line("const auto op", number, " = ",
           searches(step) ? text("[](auto a, auto b) { return better(a, b, ", function, "); }") : function,
           ";");
    }
  }

  std::string applied(int number, std::string_view is_live) const {
    const Loops::Step& step = loops_.steps[number];
    std::string call = text("op", number, "({",
                            step.alarm < 0 ? "" : text(is_live, " ? alarm", step.alarm, " : nullptr"), "}");
    for (const int input : step.inputs) call += text(", ", value(input));
    return call + ")";
  }

  /// Finds the thread's row. A thread past the end uses the last row, so that it reaches every barrier.
  void write_rows() {
    line("const U member = threadIdx.x / member_stride % members, part = ",
         reduces_ ? "blockIdx.x % parts;" : "blockIdx.x;");
    line("const U group = ", reduces_ ? "blockIdx.x / parts * U(threads / members) + threadIdx.x / "
                                        "(member_stride > 1 ? 1 : members) % (threads / members);"
                                      : "0;");
    line("#pragma unroll\nfor (int repeat = 0; repeat < ", threads_.repeats, "; ++repeat) {");
    line("bool is_live = ", reduces_ ? "group < groups;" : "true;");
    line("U row = is_live ? group : groups - 1;");
    const bool repeats = threads_.repeats > 1;
    if (repeats) {
      const std::int64_t others = domain_.rows.count() / domain_.rows.extents[0];
      line("const U wanted = row / ", others, " * ", threads_.repeats,
           " + repeat, first = minimum<U>(wanted, first_extent - 1);");
      line("is_live &= wanted == first;\nrow %= ", others, ";");
    }
    for (std::size_t operand = 0; operand < loops_.operands.size(); ++operand) {
      line("const auto r", operand, " = m", operand,
           repeats ? text(" + I(first) * ", domain_.rows.strides[operand][0]) : "",
           offset("row", domain_.rows, operand, repeats ? 1 : 0), ";");
    }
    for (int step = 0; step < size(); ++step) {
      if (facts_[step].per_element) line("Lanes<", type(step), ", lanes> v", step, "[chunks];");
    }
  }

  void write_row_values(int pass) {
    for (int number = 0; number < size(); ++number) {
      const Loops::Step& step = loops_.steps[number];
      if (facts_[number].per_element || facts_[number].passes != pass) continue;
      line("const ", type(number), " v", number, " = ", row_value(number, step), ";");
    }
  }

  std::string row_value(int number, const Loops::Step& step) const {
    if (step.kind == Kind::Load) return text("*r", step.number);
    if (step.kind == Kind::Literal) return literal(step.dtype, step.number);
    if (step.kind == Kind::Passed) return passed(step.dtype, text("word", step.number));
    if (step.kind == Kind::Map) return applied(number, "is_live");
    if (searches(step)) return text("total", number, ".position");
    return text("total", number, total_template(*step.def).empty() ? "" : ".result(length)");
  }

  /// Opens a loop over the thread's chunks. A chunk past the end has `count` 0, and reads the row's first
  /// chunk.
  void open_chunks() {
    const bool has_tail = domain_.elements.count() % threads_.lanes != 0;
    const std::string_view whole = has_tail ? "minimum<U>(lanes, length - at)" : "lanes";
    if (threads_.chunks == 0) {
      line("#pragma unroll ", threads_.lanes == 1 ? 8 : 4,
           "\nfor (U at = (part * members + member) * lanes; at < length; at += parts * "
           "members * lanes) {");
      return line("constexpr int chunk = 0;\nconst int present = ", whole,
                  ", count = is_live ? present : 0;");
    }
    line("#pragma unroll\nfor (int chunk = 0; chunk < chunks; ++chunk) {");
    if (const int across = threads_.tile_members; across != 0) {
      const std::int64_t width = domain_.elements.inner_extent();
      const auto tiles = ceil_div<std::int64_t>(width, across * threads_.lanes);
      line("const U column = (part % ", tiles, " * ", across, " + member % ", across, ") * lanes;");
      line("const U line = (part / ", tiles, " * chunks + chunk) * (members / ", across, ") + member / ",
           across, ";");
      line("const U place = column < ", width, " && line < length / ", width, " ? line * ", width,
           " + column : length;");
    } else {
      line("const U place = ((part * chunks + chunk) * members + member) * lanes;");
    }
    line("const U at = place < length ? place : 0;\nconst int present = ", whole,
         ", count = is_live && place < length ? present : 0;");
  }

  void open_lanes() { line("#pragma unroll\nfor (int lane = 0; lane < lanes; ++lane) {"); }

  /// Within a loop over chunks: computes these steps, and all that they need.
  void write_element_values(const std::vector<int>& wanted) {
    std::vector<bool> needed(loops_.steps.size());
    for (const int step : wanted) needed[step] = true;
    for (int step = size() - 1; step >= 0; --step) {
      needed[step] = needed[step] && facts_[step].per_element && !facts_[step].is_held;
      for (const int input : loops_.steps[step].inputs) needed[input] = needed[input] || needed[step];
    }
    for (int number = 0; number < size(); ++number) {
      if (!needed[number]) continue;
      facts_[number].is_held = threads_.chunks > 0;
      const Loops::Step& step = loops_.steps[number];
      const Access access = step.kind == Kind::Load ? threads_.access(step.number) : Access::Each;
      if (access == Access::Vector) {
        line("load(v", number, "[chunk], ", address(step.number, "at"), ", present);");
        continue;
      }
      open_lanes();
      const std::string_view element = access == Access::Same ? "at" : "(at + (lane < present ? lane : 0))";
      line(value(number), " = ",
           step.kind == Kind::Load ? text("*", address(step.number, element))
                                   : applied(number, "lane < count"),
           ";\n}");
    }
  }

  void write_reductions(int pass, int last_pass) {
    std::vector<int> reductions, inputs;
    for (int number = 0; number < size(); ++number) {
      const Loops::Step& step = loops_.steps[number];
      if (step.kind != Kind::Reduce || facts_[number].passes != pass + 1) continue;
      reductions.push_back(number);
      inputs.push_back(step.inputs[0]);
      line(total_type(step), " total", number, "{[] { using T = ", folded_type(step), "; return ",
           total_of(step, text("T(", step.def->device.start, ")")), "; }()};");
    }
    if (is_split() && pass < last_pass) {
      line("for (U other = member; other < partial_count; other += members) {");
      for (const int step : reductions)
        line("total", step, " = op", step, "(total", step, ", partial", step, "[other * groups + row]);");
    } else {
      open_chunks();
      write_element_values(inputs);
      open_lanes();
      for (const int number : reductions) {
        const Loops::Step& step = loops_.steps[number];
        const std::string term = searches(step)
                                     ? text(total_type(step), "{", value(step.inputs[0]), ", i64(at + lane)}")
                                     : total_of(step, value(step.inputs[0]));
        line("if (lane < count) total", number, " = op", number, "(total", number, ", ", term, ");");
      }
      line("}");
    }
    line("}");
    for (const int step : reductions) {
      line("total", step, " = join_threads<members, member_stride, threads>(total", step, ", op", step, ");");
      if (pass == last_pass)
        line("if (is_live && member == 0) partial", step, "[part * groups + row] = total", step, ";");
    }
  }

  void write_stores() {
    for (const std::size_t operand : stored(false))
      line("if (is_live && member == 0 && part == 0) *r", operand, " = ",
           value(loops_.operands[operand].stored), ";");
    const std::vector<std::size_t> operands = stored(true);
    if (operands.empty()) return;
    std::vector<int> steps(operands.size());
    for (std::size_t i = 0; i < steps.size(); ++i) steps[i] = loops_.operands[operands[i]].stored;
    open_chunks();
    write_element_values(steps);
    if (threads_.chunks > 1) {  // So that no load has to wait for a store that might overlap it.
      line("}");
      open_chunks();
    }
    for (const std::size_t operand : operands) {
      const int step = loops_.operands[operand].stored;
      const bool is_vector = threads_.access(operand) == Access::Vector;
      if (is_vector) line("Lanes<", type(step), ", lanes> stored", operand, ";");
      open_lanes();
      line(is_vector ? text("stored", operand, ".at[lane]")
                     : text("if (lane < count) *", address(operand, "(at + lane)")),
           " = ", value(step), ";\n}");
      if (is_vector)
        line("if (count > 0) store(stored", operand, ", ", address(operand, "at"), ", present);");
    }
    line("}");
  }

  const Loops& loops_;
  Domain domain_;
  Threads threads_;
  bool reduces_;
  int passes_ = 0;
  std::vector<Facts> facts_;
};

}  // namespace fuseflow::detail::gpu
