// Compiles a regular expression in RE2's syntax, which is TensorFlow's, to the steps that regex.hpp runs.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/core/decimal.hpp"
#include "fuseflow/core/utf8.hpp"
#include "fuseflow/graph/node.hpp"
#include "fuseflow/simd/isa.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// Code points, as ranges that include both ends.
struct CharacterSet {
  /// From the first and the last letter of each range.
  static CharacterSet of(std::string_view ends) {
    CharacterSet set;
    for (std::size_t i = 0; i + 1 < ends.size(); i += 2) set.ranges.emplace_back(ends[i], ends[i + 1]);
    return set;
  }

  bool has(std::int32_t code) const {
    for (const auto& [first, last] : ranges) {
      if (code >= first && code <= last) return true;
    }
    return false;
  }

  CharacterSet others() const {
    auto sorted = ranges;
    std::sort(sorted.begin(), sorted.end());
    sorted.emplace_back(last_code_point + 1, last_code_point);
    CharacterSet gaps;
    for (std::int32_t next = 0; const auto& [first, last] : sorted) {
      if (first > next) gaps.ranges.emplace_back(next, first - 1);
      next = greater_of(next, last + 1);
    }
    return gaps;
  }

  std::vector<std::pair<std::int32_t, std::int32_t>> ranges;
};

struct RegexStep {
  enum class Kind : std::uint8_t {
    Take,    ///< A character of the set with this `number`.
    Fork,    ///< Goes on at the next step, and with less priority `number` steps from here.
    Leap,    ///< The same, with the priorities exchanged.
    Jump,    ///< `number` steps from here.
    Mark,    ///< Notes the position: as the start of group `number / 2`, or if that is odd as its end.
    Assert,  ///< That the position is as the letter `number` says: one of `^$AzbB`, where the first two are
             ///< for lines.
  };

  Kind kind;
  int number;
};

/// It refuses what would need Unicode's tables: `\p`, and letters past ASCII whose case is ignored.
// NOLINTBEGIN(misc-no-recursion)
class RegexParser {
  using Steps = std::vector<RegexStep>;
  using Kind = RegexStep::Kind;

 public:
  static constexpr int most_repeats = 1000;
  static constexpr int most_steps = 100'000;
  static constexpr int deepest_groups = 32;

  /// Errors name `user`.
  RegexParser(const Node& user, std::string_view pattern) : user_(user), pattern_(pattern), rest_(pattern) {
    steps = marked(alternatives(0), 0);
    if (!rest_.empty()) refuse("a ')' closes no group");
  }

  Steps steps;  ///< A match ends past the last.
  std::vector<CharacterSet> sets;
  int groups = 0;

 private:
  struct Flags {
    bool ignores_case = false;
    bool is_by_line = false;
    bool dot_takes_newline = false;
    bool is_lazy = false;
  };

  [[noreturn]] void refuse(const char* problem, Code code = Code::InvalidArgument) const {
    fail(code, user_, ": in the pattern '", pattern_.substr(0, 200), "', ", problem);
  }

  bool skip(std::string_view mark) {
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(mark.size());
    return true;
  }

  std::int32_t character() {
    const std::int32_t code = rest_.empty() ? malformed : take_character(rest_);
    if (code == malformed) refuse("a character is missing or is not UTF-8");
    return code;
  }

  void append(Steps& to, const Steps& more) const {
    if (to.size() + more.size() > most_steps) refuse("there are too many steps", Code::ResourceExhausted);
    to.insert(to.end(), more.begin(), more.end());
  }

  static int length(const Steps& part) { return static_cast<int>(part.size()); }

  static Steps marked(Steps part, int group) {
    part.insert(part.begin(), {Kind::Mark, 2 * group});
    part.push_back({Kind::Mark, 2 * group + 1});
    return part;
  }

  Steps alternatives(int depth) {
    if (depth > deepest_groups) refuse("groups nest more than 32 deep", Code::ResourceExhausted);
    Steps all;
    std::vector<int> ends;
    for (Steps one = sequence(depth);; one = sequence(depth)) {
      const bool is_last = !skip("|");
      if (!is_last) all.push_back({Kind::Fork, length(one) + 2});
      append(all, one);
      if (is_last) break;
      ends.push_back(length(all));
      all.push_back({Kind::Jump, 0});
    }
    for (const int end : ends) all[end].number = length(all) - end;
    return all;
  }

  Steps sequence(int depth) {
    Steps all;
    while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
      if (int least = 0, most = 0; take_counts(least, most)) refuse("there is nothing to repeat");
      Steps last = skip("\\Q") ? quoted(all) : atom(depth);
      append(all, repeated(std::move(last)));
    }
    return all;
  }

  /// Appends the characters before `\E` but for the last, which it returns, as only that repeats.
  Steps quoted(Steps& all) {
    Steps last;
    while (!rest_.empty() && !skip("\\E")) append(all, std::exchange(last, literal(character())));
    return last;
  }

  /// Reads `*`, `+`, `?` or a form in braces. `most` is -1 for no limit.
  bool take_counts(int& least, int& most) {
    if (const char mark = rest_.empty() ? ' ' : rest_[0]; take_any_of(rest_, "*+?")) {
      least = mark == '+' ? 1 : 0;
      most = mark == '?' ? 1 : -1;
      return true;
    }
    std::string_view ahead = rest_;
    const std::string_view first = take_any_of(ahead, "{") ? take_digits(ahead) : "";
    const std::string_view second = take_any_of(ahead, ",") ? take_digits(ahead) : first;
    if (first.empty() || !take_any_of(ahead, "}")) return false;
    rest_ = ahead;
    least = parse_number<int>(first).value_or(most_repeats + 1);
    most = second.empty() ? -1 : parse_number<int>(second).value_or(most_repeats + 1);
    if (greater_of(least, most) > most_repeats || (most >= 0 && most < least))
      refuse("counts must be in order, and at most 1000");
    return true;
  }

  Steps repeated(Steps part) {
    int least = 0, most = 0;
    if (!take_counts(least, most)) return part;
    const bool is_lazy = skip("?") != flags_.is_lazy;
    const bool loops = most < 0;
    const int copies = loops ? greater_of(least, 1) : most;
    const int total = copies * length(part) + (copies - least) + (loops ? 1 : 0);
    Steps all;
    for (int copy = 0; copy < copies; ++copy) {
      if (copy >= least) all.push_back({is_lazy ? Kind::Leap : Kind::Fork, total - length(all)});
      append(all, part);
    }
    if (loops) all.push_back({is_lazy ? Kind::Fork : Kind::Leap, -length(part)});
    return all;
  }

  Steps atom(int depth) {
    if (skip("(")) return group(depth);
    if (skip("[")) return taking(bracketed());
    if (skip(".")) return taking(CharacterSet::of(flags_.dot_takes_newline ? "" : "\n\n").others());
    if (skip("^")) return {{Kind::Assert, flags_.is_by_line ? '^' : 'A'}};
    if (skip("$")) return {{Kind::Assert, flags_.is_by_line ? '$' : 'z'}};
    for (const std::string_view place : {"\\A", "\\z", "\\b", "\\B"}) {
      if (skip(place)) return {{Kind::Assert, place[1]}};
    }
    CharacterSet named;
    return take_named_set(named) ? taking(std::move(named)) : literal(member());
  }

  Steps group(int depth) {
    const Flags outer = flags_;
    bool captures = true;
    if (skip("?P<") || skip("?<")) {
      const std::size_t end = rest_.find_first_of(">=!");
      if (end == 0 || end == rest_.npos || rest_[end] != '>') refuse("a group's name is malformed");
      rest_.remove_prefix(end + 1);
    } else if (skip("?")) {
      if (read_flags()) return {};
      captures = false;
    }
    const int number = captures ? ++groups : 0;
    Steps inside = alternatives(depth + 1);
    if (!skip(")")) refuse("a group is not closed");
    flags_ = outer;
    return captures ? marked(std::move(inside), number) : inside;
  }

  /// Returns whether they stand alone, and so hold for the rest of the group around them.
  bool read_flags() {
    for (bool turns_on = true; !skip(":");) {
      if (skip(")")) return true;
      if (skip("-")) turns_on = false;
      bool* const flag = skip("i")   ? &flags_.ignores_case
                         : skip("m") ? &flags_.is_by_line
                         : skip("s") ? &flags_.dot_takes_newline
                         : skip("U") ? &flags_.is_lazy
                                     : nullptr;
      if (flag == nullptr) refuse("a '(?' is followed by no flag; RE2's syntax has no lookaround");
      *flag = turns_on;
    }
    return false;
  }

  CharacterSet bracketed() {
    const bool is_negated = skip("^");
    CharacterSet all;
    for (bool is_first = true; is_first || !skip("]"); is_first = false) {
      if (rest_.empty()) refuse("a '[' is not closed");
      CharacterSet part;
      if (!take_posix_set(part) && !take_named_set(part)) {
        const std::int32_t first = member();
        const std::int32_t last = !rest_.starts_with("-]") && skip("-") ? member() : first;
        if (last < first) refuse("a range is backwards");
        part = in_either_case({{{first, last}}});
      }
      all.ranges.insert(all.ranges.end(), part.ranges.begin(), part.ranges.end());
    }
    return is_negated ? all.others() : all;
  }

  bool take_named_set(CharacterSet& set) {
    if (rest_.starts_with("\\p") || rest_.starts_with("\\P"))
      refuse("Unicode's classes are not supported", Code::Unimplemented);
    const std::size_t which =
        rest_.size() > 1 && rest_[0] == '\\' ? std::string_view("dswDSW").find(rest_[1]) : rest_.npos;
    if (which == rest_.npos) return false;
    rest_.remove_prefix(2);
    set = in_either_case(CharacterSet::of(which % 3 == 0   ? "09"
                                          : which % 3 == 1 ? "\t\n\f\r  "
                                                           : "09AZ__az"));
    if (which >= 3) set = set.others();
    return true;
  }

  bool take_posix_set(CharacterSet& set) {
    using namespace std::string_view_literals;
    static constexpr std::pair<std::string_view, std::string_view> known[] = {{"alnum", "09AZaz"},
                                                                              {"alpha", "AZaz"},
                                                                              {"ascii", "\0\x7f"sv},
                                                                              {"blank", "\t\t  "},
                                                                              {"cntrl", "\0\x1f\x7f\x7f"sv},
                                                                              {"digit", "09"},
                                                                              {"graph", "!~"},
                                                                              {"lower", "az"},
                                                                              {"print", " ~"},
                                                                              {"punct", "!/:@[`{~"},
                                                                              {"space", "\t\r  "},
                                                                              {"upper", "AZ"},
                                                                              {"word", "09AZ__az"},
                                                                              {"xdigit", "09AFaf"}};
    if (!rest_.starts_with("[:") || rest_.substr(0, 12).find(":]", 2) == rest_.npos) return false;
    skip("[:");
    const bool is_negated = skip("^");
    for (const auto& [name, ends] : known) {
      if (!skip(text(name, ":]"))) continue;
      set = in_either_case(CharacterSet::of(ends));
      if (is_negated) set = set.others();
      return true;
    }
    refuse("no class has that name");
  }

  /// One character, which may be escaped.
  std::int32_t member() {
    if (!skip("\\")) return character();
    const bool is_octal =
        rest_.starts_with('0') || (rest_.size() > 1 && rest_.find_first_not_of("01234567") > 1);
    if (is_octal)
      return number(
          lesser<std::size_t>(rest_.find_first_not_of("01234567"), lesser<std::size_t>(rest_.size(), 3)), 8);
    if (skip("x{")) {
      const std::int32_t code = number(rest_.find('}'), 16);
      skip("}");
      return code;
    }
    if (skip("x")) return number(2, 16);
    const std::int32_t code = character();
    const std::size_t control =
        code < 0x80 ? std::string_view("afnrtv").find(static_cast<char>(code)) : rest_.npos;
    if (control != rest_.npos) return "\a\f\n\r\t\v"[control];
    if (code >= 0x80 || CharacterSet::of("09AZaz").has(code))
      refuse("an escape is unknown; RE2's syntax has no backreferences");
    return code;
  }

  std::int32_t number(std::size_t digits, int base) {
    std::uint32_t code = 0;
    const std::string_view given = rest_.substr(0, digits);
    const auto [stop, error] = std::from_chars(given.data(), given.data() + given.size(), code, base);
    if (digits > rest_.size() || error != std::errc() || stop != given.data() + given.size() ||
        code > last_code_point)
      refuse("a character's number is malformed");
    rest_.remove_prefix(digits);
    return static_cast<std::int32_t>(code);
  }

  CharacterSet in_either_case(CharacterSet set) const {
    if (!flags_.ignores_case) return set;
    if (set.ranges.back().second >= 0x80)
      refuse("case can be ignored only within ASCII", Code::Unimplemented);
    const auto add = [&](std::int32_t code) { set.ranges.emplace_back(code, code); };
    for (std::int32_t letter = 'a'; letter <= 'z'; ++letter) {
      if (set.has(letter) != set.has(letter ^ ' ')) add(set.has(letter) ? letter ^ ' ' : letter);
    }
    if (set.has('k')) add(0x212A);  // The kelvin sign.
    if (set.has('s')) add(0x17F);   // The long s.
    return set;
  }

  Steps literal(std::int32_t code) { return taking(in_either_case({{{code, code}}})); }

  Steps taking(CharacterSet set) {
    sets.push_back(std::move(set));
    return {{Kind::Take, static_cast<int>(sets.size()) - 1}};
  }

  const Node& user_;
  std::string_view pattern_;
  std::string_view rest_;
  Flags flags_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
