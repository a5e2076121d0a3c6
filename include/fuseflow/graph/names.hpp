// Which names are valid, and how they are made unique and found again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "fuseflow/core/lean_vector.hpp"
#include "fuseflow/core/memory.hpp"

namespace fuseflow::detail {

/// A copy that lives as long as the arena.
inline std::string_view keep(Arena& arena, std::string_view text) {
  if (text.empty()) return {};
  char* copy = arena.make<char>(text.size()).data();
  return {copy, text.copy(copy, text.size())};
}

/// A hash table from names to integers. Nothing is ever removed.
class NameTable {
 public:
  enum class Case : std::uint8_t { Matters, Ignored };

  struct Entry {
    std::string_view name;
    std::uint32_t hash = 0;
    int value = 0;
  };

  explicit NameTable(Case letter_case = Case::Matters) : case_(letter_case) {}

  /// Null if there is none. Entries move when another is added.
  FUSEFLOW_API Entry* find(std::string_view name);

  /// `name` must be new and not empty, and its characters must outlive the table.
  FUSEFLOW_API void add(std::string_view name, int value);

 private:
  char folded(char c) const {
    return case_ == Case::Ignored && c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }

  FUSEFLOW_API std::uint32_t hash_of(std::string_view name) const;
  FUSEFLOW_API bool same(std::string_view a, std::string_view b) const;
  FUSEFLOW_API void place(const Entry& entry);

  Case case_;
  std::size_t count_ = 0;
  LeanVector<Entry> slots_;  ///< A power of two, at most half full; probed linearly.
};

/// A pool of names in which `x`, `x`, `X` become `x`, `x_1`, `X_2`.
class UniqueNames {
 public:
  /// Uses a name up. The result lives as long as the pool.
  FUSEFLOW_API std::string_view claim(std::string_view wanted);

  /// Uses up exactly this name, whether or not it is free.
  FUSEFLOW_API std::string_view claim_exactly(std::string_view name);

  /// What `claim` would give.
  FUSEFLOW_API std::string next(std::string_view wanted);

 private:
  Arena storage_;
  NameTable suffixes_{NameTable::Case::Ignored};  ///< For each name, the lowest suffix that may be free.
};

/// Throws unless `name` is valid. Inside a scope it may also start with `_ - / > \`.
FUSEFLOW_API void check_name(std::string_view name, bool inside_scope);

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API std::uint32_t NameTable::hash_of(std::string_view name) const {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const char c : name) hash = (hash ^ static_cast<unsigned char>(folded(c))) * 0x100000001b3;
  return static_cast<std::uint32_t>(hash ^ (hash >> 32));
}

FUSEFLOW_API bool NameTable::same(std::string_view a, std::string_view b) const {
  if (a.size() != b.size()) return false;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (folded(a[i]) != folded(b[i])) return false;
  }
  return true;
}

FUSEFLOW_API NameTable::Entry* NameTable::find(std::string_view name) {
  if (slots_.empty()) return nullptr;
  const std::uint32_t hash = hash_of(name);
  for (std::size_t at = hash;; ++at) {
    Entry& slot = slots_[at & (slots_.size() - 1)];
    if (slot.name.empty()) return nullptr;
    if (slot.hash == hash && same(slot.name, name)) return &slot;
  }
}

FUSEFLOW_API void NameTable::place(const Entry& entry) {
  const std::size_t mask = slots_.size() - 1;
  std::size_t at = entry.hash & mask;
  while (!slots_[at].name.empty()) at = (at + 1) & mask;
  slots_[at] = entry;
}

FUSEFLOW_API void NameTable::add(std::string_view name, int value) {
  if (2 * (count_ + 1) > slots_.size()) {
    LeanVector<Entry> larger;
    larger.grow(greater_of<std::size_t>(32, 2 * slots_.size()));
    for (const Entry& entry : std::exchange(slots_, std::move(larger))) {
      if (!entry.name.empty()) place(entry);
    }
  }
  place({name, hash_of(name), value});
  ++count_;
}

FUSEFLOW_API std::string UniqueNames::next(std::string_view wanted) {
  NameTable::Entry* taken = suffixes_.find(wanted);
  if (taken == nullptr) return std::string(wanted);
  // A suffix found taken is never tried again, which keeps the total time linear.
  for (;; ++taken->value) {
    std::string name = text(wanted, "_", taken->value);
    if (suffixes_.find(name) == nullptr) return name;
  }
}

FUSEFLOW_API std::string_view UniqueNames::claim(std::string_view wanted) {
  return claim_exactly(next(wanted));
}

FUSEFLOW_API std::string_view UniqueNames::claim_exactly(std::string_view name) {
  const std::string_view kept = keep(storage_, name);
  if (suffixes_.find(kept) == nullptr) suffixes_.add(kept, 1);
  return kept;
}

FUSEFLOW_API void check_name(std::string_view name, bool inside_scope) {
  bool valid = !name.empty();
  for (std::size_t i = 0; i < name.size(); ++i) {
    const char c = name[i];
    const bool starts =
        (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.';
    const bool continues = c == '_' || c == '-' || c == '/' || c == '>' || c == '\\';
    valid &= starts || (continues && (i > 0 || inside_scope));
  }
  if (!valid) {
    fail(Code::InvalidArgument, "'", name,
         "' is not a valid name: a name starts with a letter, a digit or '.', and goes on with those or "
         "_ - / > \\");
  }
}

#endif

}  // namespace fuseflow::detail
