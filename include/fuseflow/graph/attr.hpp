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
  static AttrValue list(std::vector<AttrValue> items) {
    for (const AttrValue& item : items) {
      if (item.kind_ == Kind::List) detail::fail(Code::InvalidArgument, "lists of attributes do not nest");
      item.expect(items[0].kind_);
    }
    AttrValue value(Kind::List);
    value.box().list = std::move(items);
    return value;
  }

  /// What no other kind holds, such as a function or a quantized tensor, as a serialized AttrValue message.
  static AttrValue opaque(std::string message) {
    AttrValue value(Kind::Opaque);
    value.box().text = std::move(message);
    return value;
  }

  Kind kind() const noexcept { return kind_; }

  // Each throws unless the value is of that kind.
  bool as_bool() const { return expect(Kind::Boolean).integer_ != 0; }
  std::int64_t as_int() const { return expect(Kind::Integer).integer_; }
  float as_float() const { return expect(Kind::Real).real_; }
  DType as_dtype() const { return static_cast<DType>(expect(Kind::Type).integer_); }
  const std::string& as_string() const { return expect(Kind::String).box_->text; }
  const Dims& as_shape() const { return expect(Kind::Shape).box_->shape; }
  const AnyArray& as_tensor() const { return expect(Kind::Tensor).box_->tensor; }
  const std::vector<AttrValue>& as_list() const { return expect(Kind::List).box_->list; }
  const std::string& as_opaque() const { return expect(Kind::Opaque).box_->text; }

 private:
  struct Box {
    std::string text;
    Dims shape;
    AnyArray tensor;
    std::vector<AttrValue> list;
  };

  explicit AttrValue(Kind kind) : kind_(kind) {}

  FUSEFLOW_NOINLINE Box& box() { return *(box_ = std::make_shared<Box>()); }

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
  AttrMap(AttrMap&&) noexcept = default;
  AttrMap& operator=(AttrMap&&) noexcept = default;
  FUSEFLOW_NOINLINE AttrMap(const AttrMap&) = default;
  FUSEFLOW_NOINLINE AttrMap& operator=(const AttrMap&) = default;
  FUSEFLOW_NOINLINE ~AttrMap() = default;

  FUSEFLOW_NOINLINE AttrMap(std::initializer_list<Entry> entries) {
    for (const Entry& entry : entries) set(entry.name, entry.value);
  }

  /// Null if there is none.
  const AttrValue* find(std::string_view name) const noexcept {
    for (const Entry& entry : entries_) {
      if (entry.name == name) return &entry.value;
    }
    return nullptr;
  }

  FUSEFLOW_NOINLINE void set(std::string_view name, AttrValue value) {
    auto place = !entries_.empty() && entries_.back().name < name ? entries_.end() : entries_.begin();
    while (place != entries_.end() && place->name < name) ++place;
    if (place != entries_.end() && place->name == name) {
      place->value = std::move(value);
    } else {
      entries_.insert(place, Entry{std::string(name), std::move(value)});
    }
  }

  void erase(std::string_view name) {
    std::erase_if(entries_, [&](const Entry& entry) { return entry.name == name; });
  }

  std::size_t size() const noexcept { return entries_.size(); }
  bool empty() const noexcept { return entries_.empty(); }
  auto begin() const noexcept { return entries_.begin(); }
  auto end() const noexcept { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
};

}  // namespace fuseflow
