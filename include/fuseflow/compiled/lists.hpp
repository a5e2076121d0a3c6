// The lists of a compiled model's loops. A list is a value, but its newest version takes a new item in place,
// so a step of a loop costs the same however long the list is.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "fuseflow/compiled/listing.hpp"
#include "fuseflow/compiled/slots.hpp"
#include "fuseflow/kernel/copy.hpp"
#include "fuseflow/ops/axes.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ENGINE {

/// An input that holds a shape, in which -1 is an unknown extent, or as a scalar an unknown rank.
inline Dims shape_held_by(const RawView& extents) {
  if (extents.shape.rank() != 1 || extents.shape[0] > max_rank) return Dims::unknown();
  Dims shape;
  for (std::int64_t i = 0; i < extents.shape[0]; ++i)
    shape.push_back(integer_at(extents, i * extents.strides[0]));
  return shape;
}

/// One run of a control on a list. Its functions return null once they have set `failure`.
class ListAction {
 public:
  ListAction(const Control& control, SlotTable& table, Result& failure)
      : control_(control), slots_(table), failure_(failure) {}

  bool run() {
    SlotValue* const result = compute();
    if (result != nullptr) slots_.set(control_.output, result);
    return result != nullptr;
  }

 private:
  SlotValue& input(std::size_t number) const { return *slots_.at(control_.inputs[number]); }
  std::int64_t integer(std::size_t number) const {
    return input(number).view.shape.rank() == 0 ? integer_at(input(number).view, 0) : -1;
  }

  template <class... Parts>
  FUSEFLOW_COLD SlotValue* refuse(const Parts&... parts) const {
    failure_ = Result(Code::InvalidArgument, NodeName{control_.name}, ": ", parts...);
    return nullptr;
  }

  SlotValue* checked(SlotValue* made) const {
    if (made == nullptr)
      failure_ = Result(Code::ResourceExhausted, NodeName{control_.name}, ": out of memory");
    return made;
  }

  SlotValue* compute() const {
    SlotValue& list = input(0);
    if (control_.does == Does::Reserve)
      return new_list(static_cast<DType>(control_.number), shape_held_by(list.view), integer(1), integer(1));
    if (control_.does == Does::FromTensor) {
      const RawView& rows = list.view;
      if (rows.shape.rank() == 0) return refuse("a scalar has no rows");
      return with_rows(new_list(rows.dtype, without_axes(rows.shape, 1), rows.shape[0], rows.shape[0]), list,
                       nullptr);
    }
    if (!list.is_list) return refuse("expected a list");
    switch (control_.does) {
      case Does::GetItem:
        return item_at(list, integer(1), 2);
      case Does::SetItem:
        return with_item(&list, integer(1), &input(2), control_.number != 0);
      case Does::PushBack:
        return with_item(&list, list.size, &input(1), true);
      case Does::Stack:
        return stacked(list, nullptr, 1);
      case Does::Gather:
        return stacked(list, &input(1).view, 2);
      case Does::Scatter:
        return with_rows(&list, input(1), &input(2).view);
      case Does::Split:
        return with_parts(&list, input(1), input(2).view);
      case Does::Concat:
        return joined_items(list);
      default:
        SlotValue* const length = checked(slots_.make(DType::Int32, {}));
        if (length != nullptr) *length->view.as<std::int32_t>() = static_cast<std::int32_t>(list.size);
        return length;
    }
  }

  SlotValue* version_of(SlotValue* store, DType dtype, const Dims& shape, std::int64_t size) const {
    SlotValue* const list = checked(slots_.make(0));
    if (list == nullptr) return nullptr;
    list->view.dtype = dtype;
    list->view.shape = shape;
    list->is_list = true;
    list->base = SlotTable::shared(store);
    list->size = size;
    list->version = ++store->version;
    return list;
  }

  SlotValue* new_list(DType dtype, const Dims& shape, std::int64_t size, std::int64_t room) const {
    if (size < 0 || !fits<std::int32_t>(size)) return refuse("a list cannot have ", size, " items");
    const std::int64_t bytes = room * std::int64_t{sizeof(SlotValue::Item)};
    SlotValue* const store = checked(slots_.make(bytes));
    if (store == nullptr) return nullptr;
    std::memset(store->view.data, 0, static_cast<std::size_t>(bytes));
    store->items = {store->view.as<SlotValue::Item>(), static_cast<std::size_t>(room)};
    return version_of(store, dtype, shape, size);
  }

  static SlotValue* find(const SlotValue& list, std::int64_t index) {
    const SlotValue::Item& item = list.base->items[index];
    return item.version <= list.version ? item.value : nullptr;
  }

  SlotValue* with_item(SlotValue* list, std::int64_t index, SlotValue* item, bool grows) const {
    const RawView& items = list->view;
    if (index < 0 || (index >= list->size && !grows))
      return refuse("index ", index, " is out of range for a list of ", list->size);
    if (item->is_list || item->view.dtype != items.dtype || !item->view.shape.is_compatible_with(items.shape))
      return refuse("the items are ", items.dtype, " of shape ", items.shape, ", not of shape ",
                    item->view.shape);
    const std::int64_t size = greater_of(list->size, index + 1);
    SlotValue* const store = list->base;
    const bool is_in_place = list->version == store->version && index < std::ssize(store->items) &&
                             store->items[index].value == nullptr;
    SlotValue* const next =
        is_in_place ? version_of(store, items.dtype, items.shape, size)
                    : new_list(items.dtype, items.shape, size, size > list->size ? 2 * size : size);
    if (next == nullptr) return nullptr;
    for (std::int64_t i = 0; !is_in_place && i < list->size; ++i) {
      if (i != index) next->base->items[i] = {SlotTable::shared(find(*list, i)), 0};
    }
    next->base->items[index] = {SlotTable::shared(item), next->version};
    return next;
  }

  /// Without `indices`, each row goes to its own place.
  SlotValue* with_rows(SlotValue* list, SlotValue& whole, const RawView* indices) const {
    const RawView& rows = whole.view;
    if (indices != nullptr && (rows.shape.rank() == 0 || indices->shape != Dims{rows.shape[0]}))
      return refuse("expected a row for each index, but got shapes ", rows.shape, " and ", indices->shape);
    RawView row(rows.dtype, rows.data, without_axes(rows.shape, 1), without_axes(rows.strides, 1));
    for (std::int64_t i = 0; i < rows.shape[0] && list != nullptr; ++i) {
      row.data = rows.data + i * rows.strides[0] * dtype_size(rows.dtype);
      list =
          with_view(list, indices != nullptr ? integer_at(*indices, i * indices->strides[0]) : i, whole, row);
    }
    return list;
  }

  SlotValue* with_parts(SlotValue* list, SlotValue& whole, const RawView& lengths) const {
    std::int64_t left = whole.view.shape.rank() > 0 && lengths.shape.rank() == 1 ? whole.view.shape[0] : -1;
    for (std::int64_t i = 0; left >= 0 && i < lengths.shape[0]; ++i) {
      const std::int64_t length = integer_at(lengths, i * lengths.strides[0]);
      left = length < 0 ? -1 : left - length;
    }
    if (left != 0) return refuse("the lengths do not add up to the rows of shape ", whole.view.shape);
    RawView part = whole.view;
    for (std::int64_t i = 0; i < lengths.shape[0] && list != nullptr; ++i) {
      part.shape[0] = integer_at(lengths, i * lengths.strides[0]);
      list = with_view(list, i, whole, part);
      part.data += part.shape[0] * part.strides[0] * dtype_size(part.dtype);
    }
    return list;
  }

  /// With some rows of `whole` as an item. It frees `list` if nothing else uses that.
  SlotValue* with_view(SlotValue* list, std::int64_t index, SlotValue& whole, const RawView& rows) const {
    SlotValue* const item = SlotTable::shared(checked(slots_.make(0)));
    if (item == nullptr) return nullptr;
    item->view = rows;
    item->is_dense = whole.is_dense;
    item->base = SlotTable::shared(&whole);
    SlotValue* const next = with_item(SlotTable::shared(list), index, item, control_.number != 0);
    slots_.release(item);
    slots_.release(list);
    return next;
  }

  SlotValue* joined_items(const SlotValue& list) const {
    Dims shape = list.view.shape;
    std::int64_t rows = 0;
    for (std::int64_t index = 0; index < list.size; ++index) {
      const SlotValue* const item = find(list, index);
      if (shape.rank() > 0) shape[0] = dyn;
      if (item == nullptr || item->view.shape.rank() == 0 || !shape.is_compatible_with(item->view.shape))
        return refuse("item ", index, " is not set, or is not rows of shape ", shape);
      rows += (shape = item->view.shape)[0];
    }
    if (shape.rank() > 0) shape[0] = rows;
    SlotValue* const all =
        control_.number != 0 ? checked(slots_.make(DType::Int64, {list.size})) : zeros(list, shape);
    if (all == nullptr) return nullptr;
    RawView part = all->view;
    for (std::int64_t index = 0; index < list.size; ++index) {
      const RawView& item = find(list, index)->view;
      part.shape = item.shape;
      if (control_.number != 0) all->view.as<std::int64_t>()[index] = item.shape[0];
      if (control_.number == 0 && item.shape.num_elements() > 0) copy_elements(item, part);
      if (control_.number == 0) part.data += bytes_of({&item, 1});
    }
    return all;
  }

  /// What the list, an input and the items that are set say of an item's shape.
  Dims item_shape(const SlotValue& list, std::size_t wanted) const {
    const Dims given = shape_held_by(input(wanted).view);
    Dims shape = given.is_compatible_with(list.view.shape) ? merged(list.view.shape, given) : list.view.shape;
    for (std::int64_t index = 0; index < list.size && !shape.is_fully_defined(); ++index) {
      if (const SlotValue* item = find(list, index)) shape = item->view.shape;
    }
    return shape;
  }

  SlotValue* zeros(const SlotValue& list, const Dims& shape) const {
    if (!shape.is_fully_defined())
      return refuse("no item is set, and their shape is only known to be ", shape);
    SlotValue* const value = checked(slots_.make(list.view.dtype, shape));
    if (value != nullptr) std::memset(value->view.data, 0, value->bytes - sizeof *value);
    return value;
  }

  SlotValue* item_at(const SlotValue& list, std::int64_t index, std::size_t wanted) const {
    if (index < 0 || index >= list.size)
      return refuse("index ", index, " is out of range for a list of ", list.size);
    SlotValue* const item = find(list, index);
    return item != nullptr ? item : zeros(list, item_shape(list, wanted));
  }

  /// Without `indices`, all the items.
  SlotValue* stacked(const SlotValue& list, const RawView* indices, std::size_t wanted) const {
    const Dims shape = item_shape(list, wanted);
    if (shape.rank() == max_rank || (indices != nullptr && indices->shape.rank() != 1))
      return refuse("the indices must be a vector, and the result may have at most ", max_rank, " axes");
    const std::int64_t count = indices != nullptr ? indices->shape[0] : list.size;
    SlotValue* const all = zeros(list, shape.has_rank() ? with_inserted(shape, 0, count) : shape);
    if (all == nullptr) return nullptr;
    RawView row(all->view.dtype, all->view.data, shape, row_major_strides(shape));
    for (std::int64_t i = 0; i < count; ++i, row.data += bytes_of({&row, 1})) {
      const std::int64_t index = indices != nullptr ? integer_at(*indices, i * indices->strides[0]) : i;
      const bool is_inside = index >= 0 && index < list.size;
      const SlotValue* const item = is_inside ? find(list, index) : nullptr;
      if (!is_inside || (item != nullptr && item->view.shape != shape)) {
        slots_.discard(all);
        return refuse("the list has no item of shape ", shape, " at index ", index);
      }
      if (item != nullptr && shape.num_elements() > 0) copy_elements(item->view, row);
    }
    return all;
  }

  const Control& control_;
  SlotTable& slots_;
  Result& failure_;
};

}  // namespace FUSEFLOW_ENGINE
}  // namespace fuseflow::detail
