// The attributes of a node.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/core/array.hpp"
#include "fuseflow/core/lean_vector.hpp"
#include "fuseflow/core/unique_ptr.hpp"

namespace fuseflow {

/// One of the values that TensorFlow's attributes take. It never changes, so copies share their data.
class AttrValue {
 public:
  enum class Kind : std::uint8_t { Boolean, Integer, Real, String, Type, Shape, Tensor, List, Opaque };

  friend void write_text(detail::Sink& sink, Kind kind) {
    const char* const names[] = {"bool",  "int",    "float", "string", "dtype",
                                 "shape", "tensor", "list",  "opaque"};
    sink(names[static_cast<int>(kind)]);
  }

  template <std::same_as<bool> B>
  AttrValue(B value) : kind_(Kind::Boolean), integer_(value) {}
  template <detail::Integer I>
  AttrValue(I value) : kind_(Kind::Integer), integer_(static_cast<std::int64_t>(value)) {}
  template <detail::Real R>
  AttrValue(R value) : kind_(Kind::Real), real_(static_cast<float>(value)) {}

  AttrValue(DType dtype) : kind_(Kind::Type), integer_(static_cast<std::int64_t>(dtype)) {}
  AttrValue(const char* text) : AttrValue(std::string(text)) {}
  AttrValue(std::string text) : kind_(Kind::String) { box().text = std::move(text); }
  AttrValue(const Dims& shape) : kind_(Kind::Shape) { box().shape = shape; }
  AttrValue(AnyArray tensor) : kind_(Kind::Tensor) { box().tensor = std::move(tensor); }

  /// The items must be of one kind, and not lists themselves.
  FUSEFLOW_API static AttrValue list(std::vector<AttrValue> items);

  /// What no other kind holds, such as a function or a quantized tensor, as a serialized AttrValue message.
  static AttrValue opaque(std::string message) {
    AttrValue value(Kind::Opaque);
    value.box().text = std::move(message);
    return value;
  }

  // Inline, these would be much of the code that adds a node.
  AttrValue(AttrValue&&) noexcept = default;
  FUSEFLOW_NOINLINE AttrValue(const AttrValue&) = default;
  FUSEFLOW_NOINLINE AttrValue& operator=(const AttrValue&) = default;
  FUSEFLOW_NOINLINE AttrValue& operator=(AttrValue&&) noexcept = default;
  FUSEFLOW_NOINLINE ~AttrValue() = default;

  Kind kind() const noexcept { return kind_; }

  // Each throws unless the value is of that kind.
  bool as_bool() const { return expect(Kind::Boolean).integer_ != 0; }
  std::int64_t as_int() const { return expect(Kind::Integer).integer_; }
  float as_float() const { return expect(Kind::Real).real_; }
  DType as_dtype() const { return static_cast<DType>(expect(Kind::Type).integer_); }
  const std::string& as_string() const { return expect(Kind::String).box_->text; }
  const Dims& as_shape() const { return expect(Kind::Shape).box_->shape; }
  const AnyArray& as_tensor() const { return expect(Kind::Tensor).box_->tensor; }
  const std::vector<AttrValue>& as_list() const { return *expect(Kind::List).box_->list; }
  const std::string& as_opaque() const { return expect(Kind::Opaque).box_->text; }

 private:
  struct Box {
    std::string text;
    Dims shape;
    AnyArray tensor;
    detail::UniquePtr<std::vector<AttrValue>> list;
  };

  explicit AttrValue(Kind kind) : kind_(kind) {}

  Box& box();

  const AttrValue& expect(Kind wanted) const {
    if (kind_ != wanted) wrong_kind(wanted);
    return *this;
  }

  [[noreturn]] FUSEFLOW_COLD void wrong_kind(Kind wanted) const {
    detail::fail(Code::InvalidArgument, "expected an attribute of kind ", wanted, ", but got ", kind_);
  }

  Kind kind_;
  float real_ = 0;
  std::int64_t integer_ = 0;
  std::shared_ptr<Box> box_;
};

/// Attributes, sorted by name.
class AttrMap {
 public:
  struct Entry {
    std::string name;
    AttrValue value;
  };

  AttrMap() = default;
  AttrMap(std::initializer_list<Entry> entries);

  AttrMap(AttrMap&&) noexcept = default;
  AttrMap& operator=(AttrMap&&) noexcept = default;
  FUSEFLOW_NOINLINE AttrMap(const AttrMap&) = default;
  AttrMap& operator=(const AttrMap& other) { return *this = AttrMap(other); }

  /// Null if there is none.
  const AttrValue* find(std::string_view name) const noexcept;

  void set(std::string_view name, AttrValue value);
  FUSEFLOW_API void erase(std::string_view name);

  std::size_t size() const noexcept { return entries_.size(); }
  bool empty() const noexcept { return entries_.empty(); }
  const Entry* begin() const noexcept { return entries_.begin(); }
  const Entry* end() const noexcept { return entries_.end(); }

 private:
  static void swap_entries(Entry& a, Entry& b) noexcept;

  detail::LeanVector<Entry> entries_;
};

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_NOINLINE FUSEFLOW_API AttrValue::Box& AttrValue::box() { return *(box_ = std::make_shared<Box>()); }

FUSEFLOW_API AttrValue AttrValue::list(std::vector<AttrValue> items) {
  for (const AttrValue& item : items) {
    if (item.kind_ == Kind::List) detail::fail(Code::InvalidArgument, "lists of attributes do not nest");
    item.expect(items[0].kind_);
  }
  AttrValue value(Kind::List);
  value.box().list = detail::UniquePtr<std::vector<AttrValue>>(new std::vector<AttrValue>(std::move(items)));
  return value;
}

FUSEFLOW_NOINLINE FUSEFLOW_API AttrMap::AttrMap(std::initializer_list<Entry> entries) {
  for (const Entry& entry : entries) set(entry.name, entry.value);
}

FUSEFLOW_NOINLINE FUSEFLOW_API const AttrValue* AttrMap::find(std::string_view name) const noexcept {
  for (const Entry& entry : entries_) {
    if (entry.name == name) return &entry.value;
  }
  return nullptr;
}

FUSEFLOW_NOINLINE FUSEFLOW_API void AttrMap::set(std::string_view name, AttrValue value) {
  std::size_t place = entries_.size();
  while (place > 0 && entries_[place - 1].name >= name) --place;
  if (place < entries_.size() && entries_[place].name == name) {
    entries_[place].value = std::move(value);
    return;
  }
  entries_.push_back({std::string(name), std::move(value)});
  for (std::size_t at = entries_.size() - 1; at > place; --at) swap_entries(entries_[at], entries_[at - 1]);
}

FUSEFLOW_NOINLINE FUSEFLOW_API void AttrMap::swap_entries(Entry& a, Entry& b) noexcept {
  a.name.swap(b.name);
  std::swap(a.value, b.value);
}

FUSEFLOW_API void AttrMap::erase(std::string_view name) {
  std::size_t place = 0;
  while (place < entries_.size() && entries_[place].name != name) ++place;
  for (; place + 1 < entries_.size(); ++place) swap_entries(entries_[place], entries_[place + 1]);
  entries_.shrink(place);
}

#endif

}  // namespace fuseflow
