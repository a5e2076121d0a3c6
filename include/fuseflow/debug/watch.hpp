// Observers that see the values of a run. Under one, each op runs alone and as written.
#pragma once

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "fuseflow/core/finite.hpp"
#include "fuseflow/graph/proto_writer.hpp"
#include "fuseflow/io/npy.hpp"
#include "fuseflow/session/session.hpp"

namespace fuseflow {
namespace detail {

/// `*` stands for any text, and `?` for any one character.
inline bool matches_pattern(std::string_view pattern, std::string_view name) {
  std::size_t at = 0;
  std::size_t star = pattern.npos;
  std::size_t resume = 0;
  for (std::size_t next = 0; next < name.size();) {
    if (at < pattern.size() && pattern[at] == '*') {
      star = at++;
      resume = next;
    } else if (at < pattern.size() && (pattern[at] == '?' || pattern[at] == name[next])) {
      ++at, ++next;
    } else if (star != pattern.npos) {
      at = star + 1;
      next = ++resume;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', at) == pattern.npos;
}

/// How many of a tensor's elements are not finite.
struct Census {
  explicit Census(const RawView& tensor) {
    visit_dtype(tensor.dtype, [&]<class T>(std::type_identity<T>) {
      if constexpr (Real<Widened<T>> || ComplexNumber<T>) {
        for_each_offset(tensor.shape, tensor.strides, [&](std::int64_t at) {
          const std::complex value(static_cast<Widened<T>>(tensor.as<T>()[at]));
          const bool is_nan = is_not_a_number(value.real()) || is_not_a_number(value.imag());
          nans += is_nan ? 1 : 0;
          infinities +=
              !is_nan && (is_infinite_number(value.real()) || is_infinite_number(value.imag())) ? 1 : 0;
        });
      }
    });
  }

  std::int64_t nans = 0;
  std::int64_t infinities = 0;
};

}  // namespace detail

namespace debug {

/// Calls a function with each tensor of a run whose name, or whose op's, fits a pattern with `*` and `?`. In
/// a loop, it is called in each iteration. The function must not use the session; if it throws, the run
/// fails.
class Watch : public Observer {
 public:
  using Callback = std::function<void(const std::string& name, const AnyArray& value)>;

  Watch(std::string pattern, Callback callback)
      : pattern_(std::move(pattern)), callback_(std::move(callback)) {}

 private:
  bool sees_values() const override { return true; }

  void saw(const detail::Plan& plan, const detail::Binding& binding, int index) override {
    const detail::Instruction& instruction = plan[index];
    const detail::Node& node = *instruction.node;
    if (node.hidden || node.is_borrowed || instruction.dtype == DType::Resource) return;
    // A write is first the check of its operand, and then the new value.
    if (node.is(detail::OpKind::Assign) && index + 1 < plan.size() && plan[index + 1].node == &node) return;
    const std::string name = detail::text(node.name, ":", instruction.output);
    if (detail::matches_pattern(pattern_, name) || detail::matches_pattern(pattern_, node.name))
      callback_(name, detail::copy_of(binding.elements(index)));
  }

  std::string pattern_;
  Callback callback_;
};

/// A Watch that writes each tensor to a folder, as `000001-layer.sum.0.npy`. The numbers count on from run to
/// run, past any file that is there. It leaves out bfloat16, which NumPy lacks.
class Dump final : public Watch {
 public:
  Dump(std::string pattern, const std::filesystem::path& folder) : Watch(std::move(pattern), Writer{folder}) {
    detail::make_folder(folder);
  }

 private:
  struct Writer {
    void operator()(std::string name, const AnyArray& value) {
      if (value.dtype() == DType::BFloat16) return;
      for (char& letter : name)
        letter = letter == '/' || letter == ':' || letter == '\\' || letter == '>' ? '.' : letter;
      name.erase(0, name.size() - detail::lesser<std::size_t>(name.size(), 200));
      std::filesystem::path path;
      do {
        const std::string number = detail::text(++count);
        path = folder / detail::text(std::string(6 - detail::lesser<std::size_t>(number.size(), 6), '0'),
                                     number, "-", name, ".npy");
      } while (exists(path));
      write_npy(value, path);
    }

    std::filesystem::path folder;
    std::int64_t count = 0;
  };
};

/// Fails a run at the first op that makes a NaN or an infinity which its inputs did not have, and at a feed
/// or a variable that has a NaN.
class NumericsCheck final : public Observer {
  bool sees_values() const override { return true; }

  void saw(const detail::Plan& plan, const detail::Binding& binding, int index) override {
    using namespace detail;
    const Instruction& instruction = plan[index];
    if (instruction.kind == OpKind::Constant || instruction.kind == OpKind::Forward ||
        instruction.node->is_borrowed)
      return;
    const Census own(binding.elements(index));
    bool makes_nan = own.nans > 0;
    bool makes_infinity = own.infinities > 0 && instruction.is_computed();
    if (!makes_nan && !makes_infinity) return;
    std::string inputs;
    for (const int input : instruction.operands()) {
      const Census given(binding.elements(input));
      makes_nan &= given.nans == 0;
      makes_infinity &= given.infinities == 0;
      inputs += text("\n  input '", plan[input].node->name, ":", plan[input].output,
                     "': ", describe(binding.elements(input)));
    }
    if (!makes_nan && !makes_infinity) return;
    fail(Code::InvalidArgument, *instruction.node, instruction.is_computed() ? " made " : " has ",
         makes_nan ? "a NaN" : "an infinity", ": ", describe(binding.elements(index)), inputs);
  }

  static std::string describe(const detail::RawView& tensor) {
    using namespace detail;
    const Census census(tensor);
    std::string words = text(tensor.dtype, " ", tensor.shape, " with ", census.nans, " NaN and ",
                             census.infinities, " infinite, [");
    const AnyArray dense = copy_of(tensor);
    for (std::int64_t i = 0; i < lesser<std::int64_t>(dense.size(), 6); ++i)
      words += text(i > 0 ? " " : "",
                    ElementText{tensor.dtype, raw_view(dense).data + i * dtype_size(tensor.dtype)});
    return words + (dense.size() > 6 ? " ...]" : "]");
  }
};

}  // namespace debug
}  // namespace fuseflow
