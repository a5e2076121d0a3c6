// An op's signature: the dtypes of its node's inputs and outputs, and the attributes that repeat them.
//
//   "Tparams #Tindices -> Tparams"
//
//   bool, int32, ...  that dtype
//   T                 the dtype in attribute T. The first such slot chooses the kernel.
//   #Tidx             likewise for any integer dtype, which the kernel reads at run time
//   ~Ta               likewise for any dtype, which does not choose the kernel
//   &T                a variable of dtype T
//   T*N               N of them; with no N, as many as the kernel has operands
//   T*N?              likewise, but there may be none
//   T[]               any number, whose dtypes are the list in attribute T
//   out_type=int32    an output whose attribute may be left out
//   values:T          one of several outputs, with the name that a function's nodes know it by
//
// Lists have one length, unless the node's attributes give each its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/core/memory.hpp"
#include "fuseflow/graph/node.hpp"

namespace fuseflow::detail {

inline constexpr std::int64_t max_outputs = 1 << 16;

/// DType{} if there is none.
constexpr DType dtype_named(std::string_view name) {
  for (std::size_t number = 1; number < dtype_count; ++number) {
    if (dtype_infos[number].name == name) return static_cast<DType>(number);
  }
  return {};
}

/// One word of a signature.
struct DTypeSlot {
  constexpr explicit DTypeSlot(std::string_view word) {
    if (const std::size_t colon = word.find(':'); colon != word.npos)
      name = std::exchange(word, word.substr(colon + 1)).substr(0, colon);
    may_be_empty = word.ends_with('?') || word.ends_with("[]");
    if (word.ends_with('?')) word.remove_suffix(1);
    is_index = word[0] == '#';
    is_free = word[0] == '~';
    if (is_index || is_free || word[0] == '&') word.remove_prefix(1);
    attr = word.substr(0, word.find_first_of("*[="));
    word.remove_prefix(attr.size());
    is_mixed = word == "[]";
    is_list = is_mixed || word.starts_with('*');
    const std::size_t equals = lesser(word.find('='), word.size());
    if (word.starts_with('*')) count = word.substr(1, equals - 1);
    if (equals < word.size()) fallback = dtype_named(word.substr(equals + 1));
    fixed = dtype_named(attr);
  }

  std::string_view name = {};
  bool is_index = false;
  bool is_free = false;
  bool is_list = false;
  bool is_mixed = false;
  bool may_be_empty = false;
  std::string_view attr = {};
  std::string_view count = {};
  DType fixed = {};
  DType fallback = {};
};

constexpr std::string_view input_words(std::string_view signature) {
  return signature.substr(0, signature.find("->"));
}

constexpr std::string_view output_words(std::string_view signature) {
  return signature.substr(lesser(input_words(signature).size() + 3, signature.size()));
}

/// Adds the attributes that follow from a node's dtypes, where `attrs` lacks them.
FUSEFLOW_LAZY void add_dtype_attrs(const Node& node, AttrMap& attrs);

/// Checks a node's inputs and attributes against its signature, and gives it outputs of unknown shape. An
/// input whose dtype was unknown learns it. Returns the dtype that chooses the kernel, if any does.
FUSEFLOW_API DType bind_signature(Node& node, Arena& arena);

/// The attribute, or null. Throws, naming the node, if it is of another kind.
FUSEFLOW_API const AttrValue* find_attr(const Node& node, std::string_view name, AttrValue::Kind kind);

/// The same, but it throws if there is none.
FUSEFLOW_API const AttrValue& required_attr(const Node& node, std::string_view name, AttrValue::Kind kind);

/// The items of a list attribute: none if the node lacks it.
FUSEFLOW_API Span<const AttrValue> list_attr(const Node& node, std::string_view name, AttrValue::Kind kind);

/// How many tensors a node's attributes give a slot, or -1 if they do not say.
FUSEFLOW_API std::int64_t declared_length(const Node& node, const DTypeSlot& slot);

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API const AttrValue* find_attr(const Node& node, std::string_view name, AttrValue::Kind kind) {
  const AttrValue* value = node.attrs.find(name);
  if (value == nullptr || value->kind() == kind) return value;
  fail(Code::InvalidArgument, node, ": expected attribute '", name, "' to be of kind ", kind, ", but got ",
       value->kind());
}

FUSEFLOW_API const AttrValue& required_attr(const Node& node, std::string_view name, AttrValue::Kind kind) {
  const AttrValue* value = find_attr(node, name, kind);
  if (value == nullptr) fail(Code::InvalidArgument, node, " lacks the attribute '", name, "'");
  return *value;
}

FUSEFLOW_API Span<const AttrValue> list_attr(const Node& node, std::string_view name, AttrValue::Kind kind) {
  const AttrValue* value = find_attr(node, name, AttrValue::Kind::List);
  if (value == nullptr || value->as_list().empty()) return {};
  if (value->as_list()[0].kind() == kind) return value->as_list();
  fail(Code::InvalidArgument, node, ": expected attribute '", name, "' to be a list of kind ", kind,
       ", but got ", value->as_list()[0].kind());
}

[[gnu::cold]] FUSEFLOW_API std::int64_t declared_length(const Node& node, const DTypeSlot& slot) {
  if (!slot.is_list) return 1;
  if (node.attrs.find(slot.is_mixed ? slot.attr : slot.count) == nullptr) return -1;
  if (slot.is_mixed) return std::ssize(list_attr(node, slot.attr, AttrValue::Kind::Type));
  return required_attr(node, slot.count, AttrValue::Kind::Integer).as_int();
}

/// In place of the length of a node's lists: the attributes give each its own.
inline constexpr std::size_t as_declared = ~std::size_t{0};

/// How many of `total` tensors each list among `words` has. Throws if they do not add up.
inline std::size_t list_length(const Node& node, std::string_view words, std::size_t total) {
  std::size_t singles = 0;
  std::size_t lists = 0;
  auto undeclared = static_cast<std::int64_t>(total);
  while (!words.empty()) {
    const DTypeSlot slot(take_word(words));
    ++(slot.is_list ? lists : singles);
    const std::int64_t length = declared_length(node, slot);
    undeclared = length < 0 || length > undeclared ? -1 : undeclared - length;
  }
  if (lists > 1 && undeclared == 0) return as_declared;
  if (lists == 0 ? total == singles : total >= singles && (total - singles) % lists == 0) {
    return lists == 0 ? 0 : (total - singles) / lists;
  }
  fail(Code::InvalidArgument, node, ": expected ", singles, lists == 0 ? "" : " and a list of",
       " inputs, but got ", total);
}

/// How many tensors a slot has, given the `list_length`.
inline std::size_t length_of_slot(const Node& node, const DTypeSlot& slot, std::size_t length) {
  return !slot.is_list           ? 1
         : length != as_declared ? length
                                 : static_cast<std::size_t>(declared_length(node, slot));
}

FUSEFLOW_LAZY void add_slot_attrs(const Node& node, bool inputs, AttrMap& attrs) {
  const std::string_view signature = node.implementation.def->signature;
  std::string_view words = inputs ? input_words(signature) : output_words(signature);
  const std::size_t length = list_length(node, words, inputs ? node.inputs.size() : node.outputs.size());
  const auto add = [&](std::string_view name, const AttrValue& value) {
    if (attrs.find(name) == nullptr) attrs.set(name, value);
  };
  for (std::size_t next = 0; !words.empty();) {
    const DTypeSlot slot(take_word(words));
    std::vector<AttrValue> dtypes;
    for (std::size_t left = length_of_slot(node, slot, length); left > 0; --left, ++next) {
      dtypes.emplace_back((inputs ? type_of(node.inputs[next]) : node.outputs[next]).dtype);
    }
    if (!slot.count.empty()) add(slot.count, dtypes.size());
    if (slot.fixed != DType{} || (dtypes.empty() && !slot.is_mixed)) continue;
    add(slot.attr, slot.is_mixed ? AttrValue::list(dtypes) : dtypes[0]);
  }
}

FUSEFLOW_LAZY void add_dtype_attrs(const Node& node, AttrMap& attrs) {
  if (node.implementation.def == nullptr) return;
  add_slot_attrs(node, true, attrs);
  add_slot_attrs(node, false, attrs);
}

class SignatureBinder {
 public:
  explicit SignatureBinder(Node& node) : node_(node) {}

  DType run(Arena& arena) {
    const std::string_view signature = node_.implementation.def->signature;
    const std::size_t length = list_length(node_, input_words(signature), node_.inputs.size());
    const Port* next = node_.inputs.data();
    for (std::string_view words = input_words(signature); !words.empty();) {
      const DTypeSlot slot(take_word(words));
      if (slot.is_list) length_ = length_of_slot(node_, slot, length);
      bind_inputs(slot, next);
    }

    std::size_t count = 0;
    for (std::string_view words = output_words(signature); !words.empty();)
      count += count_of(DTypeSlot(take_word(words)));
    node_.outputs = arena.make<OutputType>(count);
    OutputType* output = node_.outputs.data();
    for (std::string_view words = output_words(signature); !words.empty();) {
      const DTypeSlot slot(take_word(words));
      for (std::size_t i = 0, end = count_of(slot); i < end; ++i)
        *output++ = {output_dtype(slot, i), Dims::unknown()};
    }
    return key_;
  }

 private:
  /// What the attributes, or the inputs so far, say of a slot. DType{} if nothing.
  DType declared(const DTypeSlot& slot, std::size_t item) const {
    if (slot.fixed != DType{}) return slot.fixed;
    if (slot.is_mixed) {
      const Span<const AttrValue> list = list_attr(node_, slot.attr, AttrValue::Kind::Type);
      return item < list.size() ? list[item].as_dtype() : DType{};
    }
    const AttrValue* value = find_attr(node_, slot.attr, AttrValue::Kind::Type);
    if (value == nullptr) value = bound_.find(slot.attr);
    return value != nullptr ? value->as_dtype() : DType{};
  }

  void bind_inputs(const DTypeSlot& slot, const Port*& next) {
    if (slot.is_list && !slot.may_be_empty && length_ == 0)
      fail(Code::InvalidArgument, node_, " has too few inputs");
    if (slot.is_list && count_of(slot) != length_) {
      fail(Code::InvalidArgument, node_, ": expected a list of ", count_of(slot), " inputs, but got ",
           length_);
    }
    for (std::size_t item = 0; item < (slot.is_list ? length_ : 1); ++item, ++next) {
      const DType wanted = declared(slot, item);
      DType& dtype = type_of(*next).dtype;
      if (dtype == DType{})
        dtype = wanted != DType{} ? wanted : slot.is_index ? DType::Int32 : DType::Float32;
      if ((wanted != DType{} && dtype != wanted) || (slot.is_index && !is_integer(dtype))) {
        fail(Code::InvalidArgument, node_, ": expected input '", *next, "' to be ",
             wanted != DType{} && wanted != dtype ? dtype_name(wanted) : "int32 or int64", ", but got ",
             dtype);
      }
      if (wanted == DType{} && !slot.is_mixed) bound_.set(slot.attr, dtype);
      choose_kernel(slot, dtype);
    }
  }

  std::size_t count_of(const DTypeSlot& slot) const {
    if (!slot.is_list) return 1;
    if (slot.is_mixed && node_.attrs.find(slot.attr) != nullptr)
      return list_attr(node_, slot.attr, AttrValue::Kind::Type).size();
    if (slot.count.empty() || (length_ > 0 && node_.attrs.find(slot.count) == nullptr)) return length_;
    const std::int64_t count = required_attr(node_, slot.count, AttrValue::Kind::Integer).as_int();
    if (count < 0 || (count > max_outputs && count != static_cast<std::int64_t>(length_))) {
      fail(Code::InvalidArgument, node_, ": '", slot.count, "' must be from 0 to ", max_outputs, ", but is ",
           count);
    }
    return static_cast<std::size_t>(count);
  }

  DType output_dtype(const DTypeSlot& slot, std::size_t item) {
    DType dtype = declared(slot, item);
    if (dtype == DType{} && slot.is_mixed && item >= length_)
      fail(Code::InvalidArgument, node_, ": '", slot.attr, "' lists an invalid dtype");
    if (dtype == DType{})
      dtype = slot.is_mixed ? type_of(node_.inputs.last(length_)[item]).dtype : slot.fallback;
    if (dtype == DType{}) fail(Code::InvalidArgument, node_, " lacks the attribute '", slot.attr, "'");
    if (slot.is_index && dtype != DType::Int32 && dtype != DType::Int64) {
      fail(Code::InvalidArgument, node_, ": '", slot.attr, "' must be int32 or int64, but is ", dtype);
    }
    choose_kernel(slot, dtype);
    return dtype;
  }

  void choose_kernel(const DTypeSlot& slot, DType dtype) {
    if (key_ == DType{} && slot.fixed == DType{} && !slot.is_index && !slot.is_free && !slot.is_mixed)
      key_ = dtype;
  }

  Node& node_;
  AttrMap bound_;
  std::size_t length_ = 0;  ///< Of the last list among the inputs.
  DType key_ = {};
};

FUSEFLOW_API DType bind_signature(Node& node, Arena& arena) { return SignatureBinder(node).run(arena); }

#endif

}  // namespace fuseflow::detail
