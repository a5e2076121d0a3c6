// Actions: ops that run once, between plans, on whole values. They suit the ops that a kernel cannot be, as
// the shapes of their results depend on values, or they make text, or use a list or a table.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "fuseflow/core/decimal.hpp"
#include "fuseflow/flow/call.hpp"
#include "fuseflow/flow/op.hpp"
#include "fuseflow/ops/own_loops.hpp"
#include "fuseflow/tf/parts.hpp"

namespace fuseflow::detail {

using Int64s = std::vector<std::int64_t>;
using Strings = std::vector<std::string>;

inline namespace FUSEFLOW_ISA {

/// An op with `static void act(const ActionCall&)`, which checks its inputs and gives every output. One copy
/// of it serves all dtypes. Its shape rule only says what a graph may know before a run.
struct ActingOp : FlowOpBase<FlowRole::Action> {
  static constexpr bool differentiable = false;
};

/// An action whose result has the shape of its first input.
struct ActingOnEachOp : ActingOp {
  static constexpr Inferred shape(const OpArguments& args) { return args.inputs[0]; }
};

/// Sets an element of a dense array to a word, or to the number that it spells. False if it spells none.
inline bool parse_element(std::string_view word, const RawView& array, std::int64_t index) {
  return visit_dtype(array.dtype, [&]<class T>(std::type_identity<T>) {
    std::optional<T> value;
    if constexpr (Text<T>) value = word;
    if constexpr (Number<T> && sizeof(T) >= 4) value = parse_number<T>(word);
    if (value) array.as<T>()[index] = *value;
    return value.has_value();
  });
}

/// One run of such an op. What it returns of the inputs lasts as long as it does.
class ActionCall {
 public:
  ActionCall(FlowCall<void>& flow_call) : node(flow_call.node), call(flow_call) {}

  template <class... Words>
  [[noreturn]] void refuse(const Words&... words) const {
    call.refuse(words...);
  }

  bool flag(std::string_view name, bool fallback = false) const {
    return setting(bool_attr(name, fallback)) != 0;
  }
  std::int64_t setting(const Parameter& declared) const { return parameter_attr(node, declared)[0]; }

  std::string_view text_of(std::string_view name, std::string_view fallback = {}) const {
    const AttrValue* value = find_attr(node, name, AttrValue::Kind::String);
    return value != nullptr ? value->as_string() : fallback;
  }

  /// The number of tensors in the list whose dtypes are this attribute.
  std::size_t count_of_dtypes(std::string_view name) const {
    return list_attr(node, name, AttrValue::Kind::Type).size();
  }

  std::size_t size() const { return node.inputs.size(); }
  DType dtype(std::size_t input) const { return type_of(node.inputs[input]).dtype; }
  DType result(std::size_t output = 0) const { return node.outputs[output].dtype; }
  Dims shape(std::size_t input) const { return call.input(input).view.shape; }

  /// Throws unless it fits `wanted`.
  Dims shape(std::size_t input, const Dims& wanted) const {
    const Dims given = shape(input);
    if (!given.is_compatible_with(wanted))
      refuse("expected input ", input, " to have shape ", wanted, ", but got ", given);
    return given;
  }

  /// An input's elements, in row-major order.
  RawView dense(std::size_t input) const {
    FlowValue value = call.input(input);
    if (value.view.dtype == DType::Variant) refuse("input ", input, " is a list, and not a tensor");
    if (!is_row_major(value.view.shape, value.view.strides)) value = call.memory.copy(node, value.view);
    held_.push_back(value.memory);
    return value.view;
  }

  template <class T>
  Span<const T> elements(std::size_t input, const Dims& wanted = Dims::unknown()) const {
    if (dtype(input) != dtype_of<T>)
      refuse("expected input ", input, " to be ", dtype_of<T>, ", but got ", dtype(input));
    return {dense(input).as<T>(), static_cast<std::size_t>(shape(input, wanted).num_elements())};
  }

  Span<const std::string_view> strings(std::size_t input, const Dims& wanted = Dims::unknown()) const {
    return elements<std::string_view>(input, wanted);
  }

  /// The elements of an input of any real or integer dtype, as T's.
  template <class T>
  std::vector<T> numbers(std::size_t input, const Dims& wanted = Dims::unknown()) const {
    const std::int64_t count = shape(input, wanted).num_elements();
    const RawView view = dense(input);
    std::vector<T> values(static_cast<std::size_t>(count));
    visit_dtype(view.dtype, [&]<class Given>(std::type_identity<Given>) {
      if constexpr (Integer<Given> || (Real<T> && Real<Widened<Given>>)) {
        // NOLINTNEXTLINE(bugprone-signed-char-misuse)
        for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<T>(view.as<Given>()[i]);
      } else {
        refuse("input ", input, " cannot be ", view.dtype);
      }
    });
    return values;
  }

  Int64s integers(std::size_t input, const Dims& wanted = Dims::unknown()) const {
    return numbers<std::int64_t>(input, wanted);
  }
  std::int64_t integer(std::size_t input) const { return call.integer(input); }
  float real(std::size_t input) const { return numbers<float>(input, {})[0]; }

  /// Throws if so many items of `bytes` each would pass the memory limit, or if the run is out of time. Call
  /// it before anything grows that the inputs' sizes do not bound.
  void allow(std::int64_t count, std::int64_t bytes = 1) const {
    const std::int64_t limit = call.memory.session.options().memory_limit;
    if (count < 0 || count > limit / bytes)
      fail(Code::ResourceExhausted, node, ": its result would pass the memory limit of ", limit, " bytes");
    if (call.memory.deadline.has_passed()) fail(Code::DeadlineExceeded, Deadline::fault, " in ", node);
  }

  /// Gives an output, for the caller to fill.
  const RawView& make(std::size_t output, const Dims& extents) const {
    return (call.output(output) = call.memory.allocate(node, result(output), extents)).view;
  }

  /// Gives an output of strings, or of numbers, which take its dtype. There is a value for each element.
  template <class T>
  void yield(std::size_t output, const Dims& extents, const std::vector<T>& values) const {
    const RawView& view = make(output, extents);
    visit_dtype(view.dtype, [&]<class Wanted>(std::type_identity<Wanted>) {
      if constexpr (Scalar<T> ? Scalar<Widened<Wanted>> : Text<Wanted>) {
        for (std::size_t i = 0; i < values.size(); ++i) view.as<Wanted>()[i] = static_cast<Wanted>(values[i]);
      } else {
        refuse("output ", output, " cannot be ", view.dtype);
      }
    });
    keep_text_of(output);
  }

  /// The same for a vector.
  template <class T>
  void yield(std::size_t output, const std::vector<T>& values) const {
    yield(output, {std::ssize(values)}, values);
  }

  /// Gives `change(string)` for each string of the first input.
  void yield_each(const auto& change) const {
    std::vector<decltype(change(std::string_view()))> results;
    for (const std::string_view word : strings(0)) results.push_back(change(word));
    yield(0, shape(0), results);
  }

  /// Call it once an output from `make` is filled, if that may be of strings.
  void keep_text_of(std::size_t output) const {
    const RawView& view = call.output(output).view;
    const std::int64_t count = view.dtype == DType::String ? view.shape.num_elements() : 0;
    std::int64_t bytes = 0;
    for (std::int64_t i = 0; i < count; ++i) bytes += std::ssize(view.as<std::string_view>()[i]);
    allow(bytes);
    keep_text(call.output(output));
  }

  /// Gives the rows of an input at `picks`, of any dtype. A negative pick gives the scalar input `filler`.
  void yield_rows(std::size_t output, std::size_t input, const Int64s& picks, std::size_t filler = 0) const {
    const RawView rows = dense(input);
    const RawView& view = make(output, with_inserted(without_axes(rows.shape, 1), 0, std::ssize(picks)));
    const std::int64_t bytes = bytes_from(rows, 1);
    const std::byte* const spare = dense(filler).data;
    for (std::byte* next = view.data; const std::int64_t pick : picks)
      move_bytes(std::exchange(next, next + bytes), pick >= 0 ? rows.data + pick * bytes : spare, bytes);
    keep_text_of(output);
  }

  const Node& node;
  FlowCall<void>& call;

 private:
  mutable std::vector<std::shared_ptr<const void>> held_;
};

/// The entry that makes `Op` serve one dtype of a type that another op has too. It is an expansion, as a node
/// of another dtype gets this op if the set lacks its own, and must then have no kernel.
template <class Op, DType Served>
struct OverloadOp : ExpandedOp {
  static constexpr std::string_view type = Op::type;
  static constexpr std::string_view signature = Op::signature;
  static void expand_any(Parts<void>& parts) { parts.yield(wire<Op>(parts.inputs())); }
};

template <class Op, DType Served, class... Ts>
struct EntriesOf<OverloadOp<Op, Served>, Ts...> {
  template <class Filter = EveryOp>
  static void add([[maybe_unused]] OpSet& set) {
    if constexpr (Filter::has(Op::type)) {
      static const OpEntry entry{Op::type, catalogued<OverloadOp<Op, Served>>, Served};
      set.add(entry);
    }
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
