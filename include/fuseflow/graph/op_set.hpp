// Ops chosen by name at run time, from a set that the program has compiled.
#pragma once

#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/graph/names.hpp"
#include "fuseflow/graph/node.hpp"
#include "fuseflow/trace/pattern.hpp"

namespace fuseflow {
namespace detail {

/// One op, compiled for one dtype or for all.
struct OpEntry {
  std::string_view type;  ///< Not always the def's: several of TensorFlow's types may mean one op.
  Implementation implementation;
  DType dtype = {};   ///< The one that its signature chooses kernels by. DType{} for any.
  DType result = {};  ///< DType{} for any.
  int arity = -1;     ///< For an elementwise op.
  bool has_gradient = false;
  bool traces = false;
};

}  // namespace detail

/// What an OpSet has of one op type.
struct OpSummary {
  std::string_view type = {};
  std::vector<DType> dtypes = {};  ///< Empty if it takes any, or only ones that its type fixes.
  std::string_view fusion = {};    ///< "elementwise", "reduction", "view", "epilogue", "composed" or "none".
  bool has_gradient = false;
  bool runs_on_gpu = false;  ///< Never for a composed op, each of whose parts is placed alone.
  bool traces = false;       ///< Whether it can be a part of a fused function.
};

/// Ops with their shape rules and kernels, each for certain dtypes. `op_set<...>()` makes one.
class OpSet {
 public:
  /// Where both sets have an op for a dtype, that of `other` is used.
  FUSEFLOW_API OpSet& operator+=(const OpSet& other);
  friend OpSet operator+(OpSet a, const OpSet& b) { return std::move(a += b); }

  /// In the order of adding.
  FUSEFLOW_LAZY std::vector<OpSummary> summary() const;

  /// Only for the library, like `find`. The entry must outlive the set.
  FUSEFLOW_API void add(const detail::OpEntry& entry);

  /// Kernels for several ops together, which the graphs that are imported with the set get.
  FUSEFLOW_API void add(detail::Span<const detail::Pattern> patterns);
  const auto& patterns() const { return patterns_; }

  /// The newest entry of this type, or null. DType{} matches any dtype.
  FUSEFLOW_API const detail::OpEntry* find(std::string_view type, DType dtype = {}, DType result = {}) const;

 private:
  detail::LeanVector<const detail::OpEntry*> entries_;
  detail::LeanVector<const detail::Pattern*> patterns_;
  detail::LeanVector<int> earlier_;   ///< For each entry, the one before it of its type, or -1.
  mutable detail::NameTable newest_;  ///< The last entry of each type.
};

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API OpSet& OpSet::operator+=(const OpSet& other) {
  for (std::size_t i = 0, count = other.entries_.size(); i < count; ++i) add(*other.entries_[i]);
  for (std::size_t i = 0, count = other.patterns_.size(); i < count; ++i)
    add(detail::Span(other.patterns_[i], 1));
  return *this;
}

FUSEFLOW_API void OpSet::add(detail::Span<const detail::Pattern> patterns) {
  for (const detail::Pattern& pattern : patterns) patterns_.push_back(&pattern);
}

FUSEFLOW_API void OpSet::add(const detail::OpEntry& entry) {
  const auto place = static_cast<int>(entries_.size());
  detail::NameTable::Entry* newest = newest_.find(entry.type);
  entries_.push_back(&entry);
  earlier_.push_back(newest != nullptr ? std::exchange(newest->value, place) : -1);
  if (newest == nullptr) newest_.add(entry.type, place);
}

FUSEFLOW_API const detail::OpEntry* OpSet::find(std::string_view type, DType dtype, DType result) const {
  const auto matches = [](DType a, DType b) { return a == b || a == DType{} || b == DType{}; };
  const detail::NameTable::Entry* newest = newest_.find(type);
  for (int place = newest != nullptr ? newest->value : -1; place >= 0; place = earlier_[place]) {
    const detail::OpEntry* entry = entries_[place];
    if (matches(entry->dtype, dtype) && matches(entry->result, result)) return entry;
  }
  return nullptr;
}

namespace detail {

inline std::string_view fusion_of(const OpEntry& entry) {
  const OpKind kind = entry.implementation.def->kind;
  if (kind == OpKind::Map) return "elementwise";
  if (kind == OpKind::Reduce) return "reduction";
  if (kind == OpKind::View || kind == OpKind::Forward) return "view";
  if (kind == OpKind::Composite || kind == OpKind::Expanded) return "composed";
  return entry.implementation.def->call.contracts ? "epilogue" : "none";
}

}  // namespace detail

FUSEFLOW_LAZY std::vector<OpSummary> OpSet::summary() const {
  std::vector<OpSummary> types;
  std::vector<int> places(entries_.size());
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    const detail::OpEntry& entry = *entries_[i];
    places[i] = earlier_[i] >= 0 ? places[earlier_[i]] : static_cast<int>(types.size());
    if (earlier_[i] < 0) types.push_back({entry.type, {}, fusion_of(entry)});
    types[places[i]].has_gradient |= entry.has_gradient;
    types[places[i]].traces |= entry.traces;
    const detail::OpDef& def = *entry.implementation.def;
    types[places[i]].runs_on_gpu |=
        def.device.exists() || fusion_of(entry) == "view" || def.kind == detail::OpKind::Assign;
    std::vector<DType>& dtypes = types[places[i]].dtypes;
    bool is_new = entry.dtype != DType{};
    for (const DType dtype : dtypes) is_new &= dtype != entry.dtype;
    if (is_new) dtypes.push_back(entry.dtype);
  }
  return types;
}

#endif

}  // namespace fuseflow
