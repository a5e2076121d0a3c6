// The value of a variant tensor: a list of tensors, as TensorFlow 2's loops and recurrent layers use them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <utility>

#include "fuseflow/flow/shared_items.hpp"
#include "fuseflow/tf/action.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// A list is a value: an op changes a copy, which shares the items. One that was never set is zeros.
class ItemList {
 public:
  ItemList(const ActionCall& action, DType item_dtype, const Dims& shape, std::int64_t count)
      : dtype(item_dtype), element_shape(shape) {
    resize(action, count);
  }

  /// The rows of a tensor, however many, in constant time.
  ItemList(const ActionCall& action, const FlowValue& rows, const Dims& shape)
      : ItemList(action, rows.view.dtype, shape, rows.view.shape[0]) {
    declared_shape(action, without_axes(rows.view.shape, 1));
    rows_ = std::make_shared<FlowValue>(rows);
    row_count_ = size_;
  }

  /// The list in an input. If the node names a dtype for its items, it must be theirs.
  static const ItemList& of(const ActionCall& action, std::size_t input = 0) {
    const ItemList& list = of(action, action.call.input(input));
    const AttrValue* named = find_attr(action.node, "element_dtype", AttrValue::Kind::Type);
    if (named != nullptr && named->as_dtype() != list.dtype)
      action.refuse("the list holds ", list.dtype, ", not ", named->as_dtype());
    return list;
  }

  static const ItemList& of(const ActionCall& action, const FlowValue& value) {
    if (value.view.dtype != DType::Variant || value.memory == nullptr) action.refuse("expected a list");
    return *static_cast<const ItemList*>(value.memory.get());
  }

  /// Gives the list in the first input as the first output, for an op to change. It is a copy if anything
  /// else needs the input.
  static ItemList& pass_on(const ActionCall& action) {
    const ItemList& list = of(action);
    const FlowValue& own =
        action.call.owns(0) ? action.call.pass_on(0) : action.call.output(0) = ItemList(list).value();
    return const_cast<ItemList&>(of(action, own));
  }

  FlowValue value() && {
    return {{DType::Variant, nullptr, {}, {}}, std::make_shared<ItemList>(std::move(*this))};
  }

  std::int64_t size() const { return size_; }

  void resize(const ActionCall& action, std::int64_t count) {
    if (count < 0 || count > (std::numeric_limits<std::int32_t>::max)())
      action.refuse("a list cannot have ", count, " items");
    action.allow(count, sizeof(void*));
    for (; size_ > count; --size_) {
      if (items_.find(size_ - 1) != nullptr) replace(size_ - 1, nullptr);
    }
    size_ = count;
    row_count_ = lesser(row_count_, count);
  }

  void set(const ActionCall& action, std::int64_t index, const FlowValue& item) {
    check_index(action, index);
    if (item.view.dtype != dtype || !item.view.shape.is_compatible_with(element_shape)) {
      action.refuse("the items are ", dtype, " of shape ", element_shape, ", not ", item.view.dtype,
                    " of shape ", item.view.shape);
    }
    if (dtype == DType::Variant && item.memory != nullptr)
      depth_ = greater_of(depth_, of(action, item).depth_ + 1);
    if (depth_ > max_nesting) action.refuse("lists may nest at most ", max_nesting, " deep");
    replace(index, std::make_shared<FlowValue>(item));
    action.allow(bytes_);
  }

  /// If it was never set, its shape must follow from `wanted`, or from the other items.
  FlowValue get(const ActionCall& action, std::int64_t index, const Dims& wanted) const {
    check_index(action, index);
    if (const FlowValue* item = items_.find(index)) return *item;
    if (const FlowValue* model = models_.find(index)) return zeros_like_item(action, *model);
    if (index < row_count_) return row(index);
    const Dims shape = shared_shape(action, wanted);
    if (shape.num_elements() < 0)
      action.refuse("item ", index, " was never set, and its shape is only known to be ", shape);
    return zeros_value(dtype, shape);
  }

  /// What the list and `wanted` say of an item's shape.
  Dims declared_shape(const ActionCall& action, const Dims& wanted) const {
    if (!wanted.is_compatible_with(element_shape))
      action.refuse("the items have shape ", element_shape, ", not ", wanted);
    return merged(element_shape, wanted);
  }

  /// The same, or if that leaves an extent open the shape that all the items have.
  Dims shared_shape(const ActionCall& action, const Dims& wanted) const {
    Dims shape = declared_shape(action, wanted);
    if (shape.is_fully_defined()) return shape;
    const auto learn = [&](std::int64_t /*index*/, const FlowValue& item) {
      if (!shape.is_compatible_with(item.view.shape))
        action.refuse("the items have different shapes: ", shape, " and ", item.view.shape);
      shape = item.view.shape;
    };
    for_each_item(learn);
    if (!shape.is_fully_defined()) models_.for_each(learn);
    if (!shape.is_fully_defined() && row_count_ > 0) learn(0, row(0));
    return shape;
  }

  bool has(std::int64_t index) const {
    return index < row_count_ || items_.find(index) != nullptr || models_.find(index) != nullptr;
  }

  ItemList zeros() const {
    ItemList made = *this;
    if (bytes_ > 0) made.models_ = std::exchange(made.items_, {});
    made.bytes_ = 0;
    made.rows_are_zeros_ = true;
    return made;
  }

  /// It takes time only for the items of the emptier list, as a step of a loop's gradient adds one.
  static ItemList sum(const ActionCall& action, const ItemList& a,
                      const ItemList& b) {  // NOLINT(misc-no-recursion)
    if (a.dtype != b.dtype || a.size_ != b.size_)
      action.refuse("cannot add lists of ", a.size_, " ", a.dtype, " and of ", b.size_, " ", b.dtype);
    const bool is_emptier = std::pair(a.rows_held(), a.bytes_) < std::pair(b.rows_held(), b.bytes_);
    ItemList total = is_emptier ? b : a;
    (is_emptier ? a : b).for_each_item([&](std::int64_t index, const FlowValue& term) {
      if (index >= total.rows_held() && total.items_.find(index) == nullptr)
        return total.set(action, index, term);
      const FlowValue other = total.get(action, index, Dims::unknown());
      total.set(action, index,
                a.dtype == DType::Variant ? sum(action, of(action, other), of(action, term)).value()
                                          : action.call.memory.sum(action.node, other.view, term.view));
    });
    return total;
  }

  DType dtype;
  Dims element_shape;
  std::int64_t most_items = -1;  ///< Negative for any number.

 private:
  void check_index(const ActionCall& action, std::int64_t index) const {
    if (index < 0 || index >= size_) action.refuse("index ", index, " is out of range for a list of ", size_);
  }

  std::int64_t rows_held() const { return rows_are_zeros_ ? 0 : row_count_; }

  FlowValue row(std::int64_t index) const {
    return rows_are_zeros_ ? zeros_value(dtype, without_axes(rows_->view.shape, 1)) : rows_of(*rows_, index);
  }

  /// Those that are not zeros for want of a value, in no certain order.
  template <class Visit>
  void for_each_item(const Visit& visit) const {  // NOLINT(misc-no-recursion)
    items_.for_each(visit);
    for (std::int64_t index = 0; index < rows_held(); ++index) {
      if (items_.find(index) == nullptr) visit(index, row(index));
    }
  }

  FlowValue zeros_like_item(const ActionCall& action, const FlowValue& model) const {
    return dtype == DType::Variant ? of(action, model).zeros().value() : zeros_value(dtype, model.view.shape);
  }

  void replace(std::int64_t index, std::shared_ptr<const FlowValue> item) {
    const auto bytes_in = [](const FlowValue* each) {
      return each != nullptr ? std::int64_t{sizeof *each} + bytes_of({&each->view, 1}) : 0;
    };
    bytes_ += bytes_in(item.get()) - bytes_in(items_.find(index));
    items_.set(index, std::move(item));
  }

  std::int64_t size_ = 0;
  std::int64_t bytes_ = 0;
  int depth_ = 0;  ///< Of lists within it.

  std::shared_ptr<const FlowValue> rows_;  ///< Its first `row_count_` rows are the items that were not set.
  std::int64_t row_count_ = 0;
  bool rows_are_zeros_ = false;

  SharedItems<FlowValue> items_;
  SharedItems<FlowValue> models_;  ///< For a list of zeros: the items whose shapes its own have.
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
