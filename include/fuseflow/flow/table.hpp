// A session's lookup tables. The lock of its variables guards their entries.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fuseflow/flow/roles.hpp"
#include "fuseflow/graph/arguments.hpp"
#include "fuseflow/session/state.hpp"

namespace fuseflow::detail {

/// Keys and values are held as their bytes, so one class serves every dtype. The arrays that it takes are
/// dense. Each error names `user`.
class Table {
 public:
  /// As a node such as HashTableV2 describes it.
  explicit Table(const Node& node)
      : is_mutable(is_mutable_table(node)),
        key_dtype(required_attr(node, "key_dtype", AttrValue::Kind::Type).as_dtype()),
        value_dtype(required_attr(node, "value_dtype", AttrValue::Kind::Type).as_dtype()) {
    if (const AttrValue* shape = find_attr(node, "value_shape", AttrValue::Kind::Shape))
      value_shape = shape->as_shape();
    if (!is_integer(key_dtype) && key_dtype != DType::String)
      fail(Code::InvalidArgument, node, ": keys must be integers or strings, not ", key_dtype);
    if (dtype_size(value_dtype) == 0 || value_shape.num_elements() < 0 ||
        value_shape.rank() > (value_dtype == DType::String ? 0 : 1))
      fail(Code::Unimplemented, node, ": values cannot be ", value_dtype, " of shape ", value_shape);
  }

  static bool is_table(const Node& node) {
    return node.is(OpKind::Flow) && node.implementation.def->flow->is_table;
  }
  static bool is_mutable_table(const Node& node) {
    return is_table(node) && node.type.starts_with("Mutable");
  }

  std::int64_t size() const { return std::ssize(entries_); }
  bool is_ready() const { return is_mutable || is_filled_; }

  /// The shape of the values for keys of this shape.
  Dims shape_for(Dims keys) const {
    for (const std::int64_t extent : value_shape) keys.push_back(extent);
    return keys;
  }

  void check_dtypes(const Node& user, DType keys, DType values) const {
    if (keys == key_dtype && values == value_dtype) return;
    fail(Code::InvalidArgument, user, ": the table maps ", key_dtype, " to ", value_dtype, ", not ", keys,
         " to ", values);
  }

  /// `otherwise` has one value, or one for each key. Strings in `found` point into the table.
  void find(const Node& user, const RawView& keys, const RawView& otherwise, const RawView& found) const {
    check_dtypes(user, keys.dtype, otherwise.dtype);
    if (!is_ready()) fail(Code::FailedPrecondition, user, ": the table is not initialized");
    const bool has_one = otherwise.shape == value_shape;
    if (!has_one && otherwise.shape != found.shape) {
      fail(Code::InvalidArgument, user, ": expected a default of shape ", value_shape, " or ", found.shape,
           ", but got ", otherwise.shape);
    }
    for (std::int64_t i = 0, count = keys.shape.num_elements(); i < count; ++i) {
      const auto entry = entries_.find(bytes_at(keys, i));
      store(found, i,
            entry != entries_.end() ? entry->second
                                    : bytes_at(otherwise, has_one ? 0 : i, value_shape.num_elements()));
    }
  }

  void insert(const Node& user, const RawView& keys, const RawView& values) {
    check_mutable(user);
    add_to(entries_, user, keys, values);
  }

  void remove(const Node& user, const RawView& keys) {
    check_mutable(user);
    check_dtypes(user, keys.dtype, value_dtype);
    for (std::int64_t i = 0, count = keys.shape.num_elements(); i < count; ++i)
      entries_.erase(std::string(bytes_at(keys, i)));
  }

  /// Replaces the entries, or if it throws changes nothing. A static table may only get the same ones again.
  void fill(const Node& user, const RawView& keys, const RawView& values) {
    Entries given;
    given.reserve(static_cast<std::size_t>(keys.shape.num_elements()));
    add_to(given, user, keys, values);
    if (!is_mutable && is_filled_ && given != entries_)
      fail(Code::FailedPrecondition, user, ": the table is initialized already, with other entries");
    entries_ = std::move(given);
    is_filled_ = true;
  }

  /// The keys, sorted, and their values.
  std::pair<AnyArray, AnyArray> contents() const {
    std::vector<const Entries::value_type*> sorted;
    sorted.reserve(entries_.size());
    for (const auto& entry : entries_) sorted.push_back(&entry);
    std::sort(sorted.begin(), sorted.end(), [&](const auto* a, const auto* b) {
      return key_dtype == DType::String ? a->first < b->first : number_in(a->first) < number_in(b->first);
    });
    std::pair both{AnyArray(key_dtype, {size()}), AnyArray(value_dtype, shape_for({size()}))};
    for (std::int64_t i = 0; i < size(); ++i) {
      store(raw_view(both.first), i, sorted[static_cast<std::size_t>(i)]->first);
      store(raw_view(both.second), i, sorted[static_cast<std::size_t>(i)]->second);
    }
    both.first.own_text();
    both.second.own_text();
    return both;
  }

  bool is_mutable;
  DType key_dtype;
  DType value_dtype;
  Dims value_shape;

  /// The node that filled it from constants, if one did. It need not do so again.
  const Node* filled_by = nullptr;

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)
  };

  using Entries = std::unordered_map<std::string, std::string, Hash, std::equal_to<>>;

  /// Of item number `index`, where each has `count` elements.
  static std::string_view bytes_at(const RawView& items, std::int64_t index, std::int64_t count = 1) {
    if (items.dtype == DType::String) return items.as<std::string_view>()[index];
    const std::int64_t size = count * dtype_size(items.dtype);
    return {items.as<char>() + index * size, static_cast<std::size_t>(size)};
  }

  static void store(const RawView& items, std::int64_t index, std::string_view bytes) {
    if (items.dtype == DType::String) {
      items.as<std::string_view>()[index] = bytes;
    } else {
      bytes.copy(items.as<char>() + index * std::ssize(bytes), bytes.size());
    }
  }

  std::int64_t number_in(const std::string& key) const {
    std::int64_t aligned = 0;
    std::memcpy(&aligned, key.data(), key.size());
    return integer_at({key_dtype, &aligned, {}, {}}, 0);
  }

  void check_mutable(const Node& user) const {
    if (!is_mutable) fail(Code::InvalidArgument, user, ": the table is not mutable");
  }

  void add_to(Entries& entries, const Node& user, const RawView& keys, const RawView& values) const {
    check_dtypes(user, keys.dtype, values.dtype);
    if (values.shape != shape_for(keys.shape))
      fail(Code::InvalidArgument, user, ": expected values of shape ", shape_for(keys.shape), ", but got ",
           values.shape);
    for (std::int64_t i = 0, count = keys.shape.num_elements(); i < count; ++i) {
      const std::string_view value = bytes_at(values, i, value_shape.num_elements());
      const auto [entry, is_new] = entries.try_emplace(std::string(bytes_at(keys, i)), value);
      if (is_new || entry->second == value) continue;
      if (!is_mutable) {
        fail(Code::FailedPrecondition, user, ": the key '",
             key_dtype == DType::String ? entry->first : text(number_in(entry->first)), "' has two values");
      }
      entry->second = value;
    }
  }

  Entries entries_;
  bool is_filled_ = false;
};

/// Tables that have one shared name are one table. A table's handle is its number among the session's.
class Tables {
 public:
  /// It is made when it is first asked for.
  static std::int64_t number_of(SessionState& session, const Node& node) {
    const auto word = [&](std::string_view name) {
      const AttrValue* value = find_attr(node, name, AttrValue::Kind::String);
      return value != nullptr ? value->as_string() : std::string();
    };
    std::string name = word("shared_name");
    if (name.empty())
      name = parameter_attr(node, bool_attr("use_node_name_sharing"))[0] != 0 ? text(node.name)
                                                                              : text(" ", node.origin);
    Table described(node);
    return session.with_tables<Tables>([&](Tables& all) {
      const auto [place, is_new] =
          all.numbers_.try_emplace(text(word("container"), " ", name), std::ssize(all.tables_));
      if (is_new) all.tables_.push_back(described);
      all.tables_[static_cast<std::size_t>(place->second)].check_dtypes(node, described.key_dtype,
                                                                        described.value_dtype);
      return place->second;
    });
  }

  /// Null if there is none of this number.
  static Table* find(SessionState& session, std::int64_t number) {
    return session.with_tables<Tables>([&](Tables& all) {
      return number >= 0 && number < std::ssize(all.tables_) ? &all.tables_[static_cast<std::size_t>(number)]
                                                             : nullptr;
    });
  }

  static Table& of(SessionState& session, const Node& node) {
    return *find(session, number_of(session, node));
  }

 private:
  std::map<std::string, std::int64_t> numbers_;
  std::deque<Table> tables_;
};

}  // namespace fuseflow::detail
