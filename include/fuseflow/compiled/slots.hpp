// The values between the blocks of a compiled model. Their memory is counted, and used again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

#include "fuseflow/compiled/recycler.hpp"
#include "fuseflow/core/view.hpp"

namespace fuseflow::detail {

/// It never changes once it is in a slot.
struct alignas(buffer_alignment) SlotValue {
  /// An entry of a list. The entries of a list's later versions may share its memory.
  struct Item {
    SlotValue* value;
    std::int64_t version;  ///< The first to have it.
  };

  RawView view;  ///< For a list, the dtype of its items and what is known of their shape.
  bool is_dense = true;
  bool is_list = false;
  std::int64_t users = 0;
  std::size_t bytes = 0;      ///< That it was given, with those after it. 0 if it is not the slots' to free.
  SlotValue* base = nullptr;  ///< The value whose memory it shows.

  // For a list, and for its `base`, which has the items.
  std::int64_t size = 0;
  std::int64_t version = 0;
  Span<Item> items = {};
};

class SlotTable {
 public:
  SlotTable(int count, Arena& arena, Recycler& recycler)
      : slots_(arena.make<SlotValue*>(static_cast<std::size_t>(count))), recycler_(recycler) {}

  const SlotValue& operator[](int slot) const { return *slots_[slot]; }
  SlotValue* at(int slot) const { return slots_[slot]; }

  void set(int slot, SlotValue* value) { release(std::exchange(slots_[slot], shared(value))); }

  /// Empties all but those whose values are not counted.
  void clear() {
    for (SlotValue*& slot : slots_) {
      if (slot != nullptr && slot->bytes != 0) release(std::exchange(slot, nullptr));
    }
  }

  /// With this many uninitialised bytes at its `data`. Null if there is no memory, here and below.
  SlotValue* make(std::int64_t bytes) {
    const std::size_t all = sizeof(SlotValue) + static_cast<std::size_t>(bytes);
    std::byte* const memory = bytes >= 0 ? recycler_.take(all) : nullptr;
    if (memory == nullptr) return nullptr;
    auto* const value = new (memory) SlotValue;
    value->bytes = all;
    value->view.data = memory + sizeof(SlotValue);
    return value;
  }

  /// With the dtype, shape and row-major strides of `layout`.
  SlotValue* make_like(const RawView& layout) {
    SlotValue* const value = make(dense_bytes(layout.dtype, layout.shape));
    if (value != nullptr) value->view = {layout.dtype, value->view.data, layout.shape, layout.strides};
    return value;
  }

  SlotValue* make(DType dtype, const Dims& shape) {
    return dense_bytes(dtype, shape) < 0 ? nullptr
                                         : make_like({dtype, nullptr, shape, row_major_strides(shape)});
  }

  static SlotValue* shared(SlotValue* value) {
    if (value != nullptr) ++value->users;
    return value;
  }

  void release(SlotValue* value) {
    if (value != nullptr && --value->users == 0 && value->bytes != 0) discard(value);
  }

  /// Frees a value that nothing uses.
  FUSEFLOW_NOINLINE void discard(SlotValue* value) {  // NOLINT(misc-no-recursion)
    for (const SlotValue::Item& item : value->items) release(item.value);
    release(value->base);
    recycler_.give_back(value, value->bytes);
  }

 private:
  Span<SlotValue*> slots_;
  Recycler& recycler_;
};

}  // namespace fuseflow::detail
