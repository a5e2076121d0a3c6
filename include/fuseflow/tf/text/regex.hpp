// The ops that match regular expressions.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/tf/action.hpp"
#include "fuseflow/tf/text/regex_parser.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// Follows every way to match at once, by Thompson's method, so a search takes time in proportion to the text
/// and the pattern, and no deep stack. Of the matches that start first it finds the one that Perl would.
class Regex {
  using Kind = RegexStep::Kind;

 public:
  /// Where each of the groups that a replacement can name starts and ends.
  using Marks = std::array<std::uint32_t, 20>;

  Regex(const ActionCall& action, std::string_view pattern)
      : action_(action), program_(action.node, pattern), seen_(program_.steps.size() + 1) {}

  int groups() const { return program_.groups; }

  /// Looks for a match that starts at `from` or later, or else for one of the whole text.
  bool search(std::string_view subject, std::size_t from, bool whole, Marks& found) {
    if (subject.size() >> 32 != 0) action_.refuse("a string may have at most 4 GiB");
    subject_ = subject;
    bool has_match = false;
    ready_.clear();
    ++round_;
    for (std::size_t at = from, next = from;; at = next) {
      if (!has_match && (!whole || at == from)) advance({0, {}}, at);
      if (ready_.empty() && (has_match || whole)) break;
      std::string_view rest = subject.substr(at);
      const std::int32_t code = rest.empty() ? malformed : take_character(rest);
      next = code == malformed ? at + 1 : subject.size() - rest.size();
      current_.swap(ready_);
      ready_.clear();
      if (++round_ % 1024 == 0) action_.allow(0);
      for (const Thread& thread : current_) {
        if (thread.step < std::ssize(program_.steps)) {
          if (program_.sets[program_.steps[thread.step].number].has(code))
            advance({thread.step + 1, thread.marks}, next);
        } else if (!whole || at == subject.size()) {
          has_match = true;
          found = thread.marks;
          break;
        }
      }
      if (at == subject.size()) break;
    }
    return has_match;
  }

 private:
  struct Thread {
    int step;
    Marks marks;
  };

  /// Follows a thread's steps that take no character, and keeps each branch that no earlier one has reached.
  void advance(const Thread& start, std::size_t at) {
    for (pending_.push_back(start); !pending_.empty();) {
      Thread thread = pending_.back();
      pending_.pop_back();
      while (std::exchange(seen_[thread.step], round_) != round_) {
        if (thread.step == std::ssize(program_.steps) || program_.steps[thread.step].kind == Kind::Take) {
          ready_.push_back(thread);
          break;
        }
        const auto [kind, number] = program_.steps[thread.step];
        if (kind == Kind::Assert && !holds(number, at)) break;
        if (kind == Kind::Mark && number < std::ssize(thread.marks))
          thread.marks[number] = static_cast<std::uint32_t>(at);
        if (kind == Kind::Fork || kind == Kind::Leap)
          pending_.push_back({thread.step + (kind == Kind::Fork ? number : 1), thread.marks});
        thread.step += kind == Kind::Leap || kind == Kind::Jump ? number : 1;
      }
    }
  }

  bool holds(int assertion, std::size_t at) const {
    const bool is_first = at == 0;
    const bool is_last = at == subject_.size();
    if (assertion == 'A' || assertion == 'z') return assertion == 'A' ? is_first : is_last;
    if (assertion == '^') return is_first || subject_[at - 1] == '\n';
    if (assertion == '$') return is_last || subject_[at] == '\n';
    const bool is_edge = (!is_first && word_.has(subject_[at - 1])) != (!is_last && word_.has(subject_[at]));
    return is_edge == (assertion == 'b');
  }

  const ActionCall& action_;
  RegexParser program_;
  CharacterSet word_ = CharacterSet::of("09AZ__az");
  std::string_view subject_;
  std::vector<Thread> current_, ready_, pending_;
  std::vector<std::uint64_t> seen_;  ///< For each step, the last round that reached it.
  std::uint64_t round_ = 0;
};

/// The pattern is an attribute if the op is `Static`, and otherwise an input.
template <bool Static>
struct RegexFullMatchOp : ActingOnEachOp {
  static constexpr std::string_view type = Static ? "StaticRegexFullMatch" : "RegexFullMatch";
  static constexpr std::string_view signature = Static ? "string -> bool" : "string string -> bool";

  static void act(const ActionCall& action) {
    Regex regex(action, Static ? action.text_of("pattern") : action.strings(1, {})[0]);
    Regex::Marks marks;
    bool* next = action.make(0, action.shape(0)).as<bool>();
    for (const std::string_view subject : action.strings(0))
      *next++ = regex.search(subject, 0, /*whole=*/true, marks);
  }
};

class RegexReplacer {
 public:
  RegexReplacer(const ActionCall& action, std::string_view pattern, std::string_view rewrite)
      : action_(action), regex_(action, pattern), rewrite_(rewrite) {
    for (std::size_t at = rewrite.find('\\'); at < rewrite.size(); at = rewrite.find('\\', at + 2)) {
      const char mark = at + 1 < rewrite.size() ? rewrite[at + 1] : ' ';
      if (mark != '\\' && (mark < '0' || mark > '9'))
        action.refuse("in the rewrite, a backslash must come before a digit or another");
      lacks_group_ |= mark != '\\' && mark - '0' > regex_.groups();
    }
  }

  /// As in RE2, nothing changes if the rewrite names a group that the pattern lacks.
  std::string replaced(std::string_view subject, bool replaces_all) {
    std::string result;
    std::size_t done = 0;
    Regex::Marks marks;
    std::size_t last_end = subject.npos;
    for (std::size_t from = 0;
         !lacks_group_ && from <= subject.size() && regex_.search(subject, from, false, marks);) {
      // An empty match counts only where the last one did not end.
      if (marks[1] == last_end) {
        std::string_view rest = subject.substr(from);
        from = rest.empty() || take_character(rest) == malformed ? from + 1 : subject.size() - rest.size();
        continue;
      }
      append_rewrite(result += subject.substr(done, marks[0] - done), subject, marks);
      done = from = last_end = marks[1];
      if (!replaces_all) break;
    }
    bytes_ += std::ssize(result += subject.substr(done));
    return result;
  }

 private:
  void append_rewrite(std::string& to, std::string_view subject, const Regex::Marks& marks) const {
    for (std::size_t at = 0; at < rewrite_.size(); ++at) {
      const bool is_escaped = rewrite_[at] == '\\';
      at += is_escaped ? 1 : 0;
      if (!is_escaped || rewrite_[at] == '\\') {
        to += rewrite_[at];
        continue;
      }
      const auto start = 2 * static_cast<std::size_t>(rewrite_[at] - '0');
      to += subject.substr(marks[start], marks[start + 1] - marks[start]);
      action_.allow(bytes_ + std::ssize(to));
    }
    action_.allow(bytes_ + std::ssize(to));
  }

  const ActionCall& action_;
  Regex regex_;
  std::string_view rewrite_;
  bool lacks_group_ = false;
  std::int64_t bytes_ = 0;  ///< Of the results so far.
};

template <bool Static>
struct RegexReplaceOp : ActingOnEachOp {
  static constexpr std::string_view type = Static ? "StaticRegexReplace" : "RegexReplace";
  static constexpr std::string_view signature =
      Static ? "string -> string" : "string string string -> string";

  static void act(const ActionCall& action) {
    RegexReplacer replacer(action, Static ? action.text_of("pattern") : action.strings(1, {})[0],
                           Static ? action.text_of("rewrite") : action.strings(2, {})[0]);
    const bool replaces_all = action.flag("replace_global", true);
    action.yield_each([&](std::string_view subject) { return replacer.replaced(subject, replaces_all); });
  }
};

using RegexOps =
    OpList<RegexFullMatchOp<false>, RegexFullMatchOp<true>, RegexReplaceOp<false>, RegexReplaceOp<true>>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Whether all of each string matches a pattern in RE2's syntax.
template <class S>
Tensor<bool, S> regex_full_match(const Tensor<std::string_view, S>& x, const std::string& pattern,
                                 OpOptions options = {}) {
  return detail::typed<bool, S>(
      detail::wire<detail::RegexFullMatchOp<true>>({x}, {{"pattern", pattern}}, {options.name, {}}));
}

/// Replaces every match with `rewrite`, in which `\1` to `\9` are the pattern's groups and `\0` is the match.
template <class S>
Tensor<std::string_view, S> regex_replace(const Tensor<std::string_view, S>& x, const std::string& pattern,
                                          const std::string& rewrite, OpOptions options = {}) {
  return detail::typed<std::string_view, S>(detail::wire<detail::RegexReplaceOp<true>>(
      {x}, {{"pattern", pattern}, {"rewrite", rewrite}}, {options.name, {}}));
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
