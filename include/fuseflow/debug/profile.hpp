// An observer that times each kernel of a run, fused as it would be without one.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iomanip>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "fuseflow/engine/partition.hpp"
#include "fuseflow/session/session.hpp"

namespace fuseflow::debug {

/// An observer that adds up the time of each kernel. The runs that it observes must not overlap.
class Profile final : public Observer {
 public:
  struct Kernel {
    std::vector<std::string> nodes = {};  ///< None for the copies that other kernels need.
    std::int64_t calls = 0;
    double seconds = 0;
    std::vector<std::string> types = {};  ///< Those of its nodes, each once.
  };

  /// Returns the kernels, slowest first. Elementwise work that runs on the blocks of a product counts as part
  /// of that.
  std::vector<Kernel> kernels() const {
    std::vector<Kernel> all(numbers_.size());
    for (const auto& [kernel, number] : numbers_)
      all[number] = {.nodes = kernel.first, .types = kernel.second};
    for (const Span& span : spans_) {
      ++all[span.kernel].calls;
      all[span.kernel].seconds += std::chrono::duration<double>(span.end - span.start).count();
    }
    return slowest_first(std::move(all));
  }

  std::string table() const { return table_of(kernels(), "nodes", &Kernel::nodes); }

  /// The same with one row for all the kernels that fuse the same types of op.
  std::string table_by_type() const {
    std::map<Names, Kernel> totals;
    for (const Kernel& kernel : kernels()) {
      Kernel& total = totals.try_emplace(kernel.types, Kernel{.types = kernel.types}).first->second;
      total.calls += kernel.calls;
      total.seconds += kernel.seconds;
    }
    std::vector<Kernel> all;
    all.reserve(totals.size());
    for (const auto& [types, total] : totals) all.push_back(total);
    return table_of(slowest_first(std::move(all)), "op types", &Kernel::types);
  }

  /// Returns JSON for chrome://tracing and Perfetto, with a row for each thread.
  std::string chrome_trace() const {
    std::vector<std::string> titles(numbers_.size());
    for (const auto& [kernel, number] : numbers_) titles[number] = title(kernel.first);
    std::map<std::thread::id, std::size_t> threads;
    const auto microseconds = [](auto time) {
      return std::chrono::duration<double, std::micro>(time).count();
    };
    std::ostringstream out = plain_stream();
    out << R"({"traceEvents": [)" << std::setprecision(3);
    for (const Span& span : spans_) {
      // A node's name has no character that JSON must escape but a backslash.
      out << (&span == spans_.data() ? "\n" : ",\n") << R"({"ph": "X", "pid": 0, "tid": )"
          << threads.try_emplace(span.thread, threads.size()).first->second << R"(, "ts": )"
          << microseconds(span.start - created_) << R"(, "dur": )" << microseconds(span.end - span.start)
          << R"(, "name": )" << std::quoted(titles[span.kernel]) << '}';
    }
    return out.str() + "\n]}\n";
  }

 private:
  using Names = std::vector<std::string>;
  using Label = std::pair<Names, Names>;  ///< A kernel's nodes, and their types.

  struct Span {
    int piece;
    Time start;
    Time end;
    std::thread::id thread;
    std::size_t kernel = 0;
  };

  static std::ostringstream plain_stream() {
    std::ostringstream out;
    out.imbue(std::locale::classic());
    out << std::fixed;
    return out;
  }

  static std::vector<Kernel> slowest_first(std::vector<Kernel> all) {
    std::sort(all.begin(), all.end(), [](const Kernel& a, const Kernel& b) {
      return a.seconds != b.seconds ? a.seconds > b.seconds : a.nodes < b.nodes;
    });
    return all;
  }

  static std::string table_of(const std::vector<Kernel>& all, const char* heading, Names Kernel::* names) {
    double total = 0;
    for (const Kernel& kernel : all) total += kernel.seconds;
    std::ostringstream out = plain_stream();
    out << "   time (us)   share    calls  " << heading << '\n' << std::setprecision(1);
    for (const Kernel& kernel : all) {
      out << std::setw(12) << kernel.seconds * 1e6 << std::setw(7)
          << (total > 0 ? 100 * kernel.seconds / total : 0) << '%' << std::setw(9) << kernel.calls << "  "
          << title(kernel.*names) << '\n';
    }
    return out.str();
  }

  static std::string title(const std::vector<std::string>& nodes) {
    std::string joined;
    for (const std::string& node : nodes) joined += (joined.empty() ? "" : ", ") + node;
    return nodes.empty() ? "(copies)" : joined;
  }

  bool sees_values() const override { return false; }

  void timed(int piece, Time start, Time end) override {
    const std::lock_guard alone(mutex_);
    unnamed_.push_back({piece, start, end, std::this_thread::get_id()});
  }

  void acted(const detail::Node& node, Time start, Time end) override {
    const std::lock_guard alone(mutex_);
    spans_.push_back({0, start, end, std::this_thread::get_id(),
                      number_of({{std::string(node.name)}, {std::string(node.type)}})});
  }

  std::size_t number_of(const Label& label) {
    return numbers_.try_emplace(label, numbers_.size()).first->second;
  }

  void ran(const detail::Plan& plan, const detail::Stage& stage) override {
    std::vector<bool> was_timed(stage.pieces.size());
    for (const Span& span : unnamed_) {
      if (span.piece >= 0 && std::cmp_less(span.piece, was_timed.size())) was_timed[span.piece] = true;
    }
    std::map<int, Label> nodes;
    detail::Arena arena;
    int owner = detail::Piece::unused;
    for (const detail::Cluster& cluster : partition(stage.job, arena)) {
      if (cluster.kind == detail::OpKind::View) continue;
      const bool is_epilogue = cluster.kind == detail::OpKind::Map && !was_timed[cluster.pieces.back()];
      owner = is_epilogue ? owner : cluster.pieces.back();
      for (const int piece : cluster.pieces) add_nodes(plan, stage.origins[piece], nodes[owner]);
    }
    nodes.erase(detail::Piece::unused);
    for (Span& span : unnamed_) {
      span.kernel = number_of(nodes[span.piece]);
      spans_.push_back(span);
    }
    unnamed_.clear();
  }

  static void add_nodes(const detail::Plan& plan, const int& origin, Label& label) {
    auto& [nodes, types] = label;
    for (const int index :
         plan[origin].match != nullptr ? plan[origin].match->covered : detail::Span(&origin, 1)) {
      const detail::Node& node = *plan[index].node;
      if (nodes.empty() || nodes.back() != node.name) nodes.emplace_back(node.name);
      if (std::ranges::find(types, node.type) == types.end()) types.emplace_back(node.type);
    }
  }

  Time created_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
  std::vector<Span> unnamed_;  ///< Those of the stage that is running.
  std::vector<Span> spans_;
  std::map<Label, std::size_t> numbers_;
};

}  // namespace fuseflow::debug
