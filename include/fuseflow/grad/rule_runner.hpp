// Runs one node's gradient rule.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/grad/notes.hpp"

namespace fuseflow::detail {

template <class Lazy>
class RuleRunner final : public Notes<void> {
 public:
  /// An output that has no gradient has a null node in `dys`.
  RuleRunner(Mirrors<Lazy>& mirrors, Node& node, Span<const Port> dys, const std::vector<bool>& needed,
             std::string_view source)
      : Notes<void>(mirrors), node_(node), dys_(dys), needed_(needed), source_(source) {
    const OpDef* def = node.implementation.def;
    for (std::size_t i = 0; def != nullptr && i < size(); ++i) {
      if (parameter_at(*def, i, size()) < 0) operands_.push_back(i);
    }
  }

  std::vector<std::pair<std::size_t, Port>> results;  ///< An input's number, and a part of its gradient.

  const Node& node() const override { return node_; }
  Value input(std::size_t number) override { return forward(node_.inputs[number]); }
  Value output(std::size_t number) override { return forward({&node_, static_cast<int>(number)}); }
  bool has_dy(std::size_t number) const override { return dys_[number].node != nullptr; }
  bool needs(std::size_t input) const override { return needed_[input]; }
  std::string_view source() const override { return source_; }

  Value dy(std::size_t number) override {
    return has_dy(number) ? value_of(dys_[number]) : zeros({&node_, static_cast<int>(number)});
  }

  void set(std::size_t input, Value gradient) override {
    if (!needs(input)) return;
    const OutputType wanted = gradient_type(node_.inputs[input]);
    OutputType& given = type_of(results.emplace_back(input, port(gradient)).second);
    if (given.dtype != wanted.dtype || !given.shape.is_compatible_with(wanted.shape)) {
      fail(Code::InvalidArgument, node_, ": expected the gradient of input ", input, " to be ", wanted.dtype,
           " of shape ", wanted.shape, ", but got ", given.dtype, " of shape ", given.shape);
    }
    given.shape = merged(given.shape, wanted.shape);
  }

  void set_summed(std::size_t number, Value gradient) override {
    if (!needs(number)) return;
    Dims others;
    for (const Port other : node_.inputs) {
      if (other != node_.inputs[number]) broadcast_into(others, type_of(other).shape);
    }
    set(number, sum_back(gradient, input(number), others));
  }

  std::size_t operand_count() const override { return operands_.size(); }
  Value operand(std::size_t number) override { return input(operands_[number]); }

  Settings settings() override {
    const Span<const Parameter> declared = node_.implementation.def->parameters;
    while (known_.size() < declared.size())
      known_.push_back(StaticValues().parameter(node_, static_cast<int>(known_.size())));
    return {declared, known_};
  }

  RuleArgument parameter(std::size_t number) override {
    settings();
    const int position = input_position(*node_.implementation.def, number, size());
    return {known_[number], position < 0 ? Value{} : input(static_cast<std::size_t>(position))};
  }

  using Backward::give;

  void give(std::size_t number, Value gradient, bool was_broadcast) override {
    const Value converted = cast_like(gradient, operand(number));
    was_broadcast ? set_summed(operands_[number], converted) : set(operands_[number], converted);
  }

  void give(std::size_t number, Refused refusal, bool /*was_broadcast*/) override {
    if (needs(operands_[number])) refuse(refusal.reason);
  }

  Value extent(Value value, std::int64_t axis) override {
    return op("StridedSlice", {shape(value), list({axis}), list({axis + 1}), list({1})},
              {{"shrink_axis_mask", 1}});
  }

  Values split_like(Value value, Span<const Value> likes, Value axis) override {
    if (likes.size() == 1) return {value};
    Values inputs{cast(axis, DType::Int32)};
    for (const Value like : likes) inputs.push_back(shape(like));
    const Value offsets = op("ConcatOffset", inputs);
    Values parts;
    for (std::size_t i = 0; i < likes.size(); ++i)
      parts.push_back(op("Slice", {value, nth(offsets, i), inputs[i + 1]}));
    return parts;
  }

  Value kept(Value value) override {
    if (settings().flag("keep_dims") || dims(output(0)).rank() == 0) return value;
    const auto [folded, tensor] = parameter(0);
    const int rank = dims(input(0)).rank();
    if (!folded.has_rank() || rank < 0)
      return reshaped(value, op("Sum", {input(0), tensor}, {{"keep_dims", true}}));
    for (int axis = 0; axis < rank; ++axis) {
      if (contains(ChosenAxes(folded, rank).set, axis)) value = op("ExpandDims", {value, scalar(axis)});
    }
    return value;
  }

  /// In float if `x` is narrower, as a count may be too large for a 16-bit real.
  Value count(Value x, Value y) override {
    const DType exact = dtype_size(dtype(x)) < 4 ? DType::Float32 : dtype(x);
    return op("RealDiv", {cast(size_of(x), exact), cast(size_of(y), exact)});
  }

  Value added_rows(Value rows, Value indices, Value x) override {
    if (dims(indices).rank() != 1) {
      indices = op("Reshape", {indices, list({-1})});
      const Value row = op("StridedSlice", {shape(x), list({1}), list({0}), list({1})}, {{"end_mask", 1}});
      rows = op("Reshape", {rows, op("ConcatV2", {shape(indices), row, scalar(0)})});
    }
    return op("UnsortedSegmentSum", {rows, indices, extent(x, 0)}, {{sparse_attr, true}});
  }

  Value positions(Value x) override {
    const Value one = scalar(1, DType::Int64);
    return reshaped(op("Range", {one, op("AddV2", {size_of(x), one}), one}), x);
  }

  Value added_at(Value values, Value positions, Value x, bool are_few) override {
    AttrMap marks;
    if (are_few) marks.set(by_positions_attr, true);
    const Value places = op("Sub", {positions, scalar(1, DType::Int64)});
    return op("Reshape",
              {op("UnsortedSegmentSum", {values, places, size_of(x)}, std::move(marks)), shape(x)});
  }

 private:
  Node& node_;
  Span<const Port> dys_;
  const std::vector<bool>& needed_;
  std::string_view source_;
  std::vector<std::size_t> operands_;  ///< The inputs that are not parameters.
  std::vector<Dims> known_;            ///< The parameters, once a rule has asked for one.
};

}  // namespace fuseflow::detail
