// Lookup tables, and the family TableOps.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "fuseflow/flow/table.hpp"
#include "fuseflow/tf/action.hpp"
#include "fuseflow/tf/variables.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

// Each op has two versions. A handle of the first is two strings, of which the second is the table's number.
// One of the second is a resource, with that number as its only element.

enum class TableKind : std::uint8_t { Static, Mutable, OfVectors };

template <TableKind Kind, bool V2>
struct HashTableOp : ActingOp {
  static constexpr Spelling name{Kind == TableKind::Static ? "" : "Mutable", "HashTable",
                                 Kind == TableKind::OfVectors ? "OfTensors" : "", V2 ? "V2" : ""};
  static constexpr std::string_view type = name;
  static constexpr std::string_view signature = V2 ? "-> resource" : "-> string";
  static constexpr FlowOp flow{
      .role = FlowRole::Action, .plan = &plan_flow, .access = VariableUse::Reads, .is_table = true};

  static void act(const ActionCall& action) {
    const std::int64_t number = Tables::number_of(action.call.memory.session, action.node);
    if (!V2) return action.yield(0, Strings{"", text(number)});
    *action.make(0, {1}).as<std::int64_t>() = number;
  }
};

/// An op whose first input is a table's handle. `Op::name` and `Op::rest` complete its type and its
/// signature.
template <class Op, bool V2>
struct OnTableOp : ActingOp {
  static constexpr Spelling name{Op::name, V2 ? "V2" : ""};
  static constexpr Spelling words{V2 ? "resource " : "string ", Op::rest};
  static constexpr std::string_view type = name;
  static constexpr std::string_view signature = words;
  static constexpr FlowOp flow{.role = FlowRole::Action, .plan = &plan_flow, .access = Op::access};

  static void act(const ActionCall& action) {
    std::int64_t number = -1;
    if (V2 && action.shape(0) == Dims{1}) number = *action.dense(0).as<std::int64_t>();
    if (!V2 && action.shape(0) == Dims{2})
      number = parse_number<std::int64_t>(action.strings(0)[1]).value_or(-1);
    Table* const table = Tables::find(action.call.memory.session, number);
    if (table == nullptr) action.refuse("the handle is not that of a table");
    Op::use(action, *table);
  }
};

struct FindInTable {
  static constexpr std::string_view name = "LookupTableFind";
  static constexpr std::string_view rest = "Tin Tout -> Tout";
  static constexpr VariableUse access = VariableUse::Reads;

  static void use(const ActionCall& action, const Table& table) {
    table.find(action.node, action.dense(1), action.dense(2),
               action.make(0, table.shape_for(action.shape(1))));
    action.keep_text_of(0);
  }
};

struct CountTable {
  static constexpr std::string_view name = "LookupTableSize";
  static constexpr std::string_view rest = "-> int64";
  static constexpr VariableUse access = VariableUse::Reads;
  static void use(const ActionCall& action, const Table& table) { action.call.yield_scalar(0, table.size()); }
};

struct ExportTable {
  static constexpr std::string_view name = "LookupTableExport";
  static constexpr std::string_view rest = "-> keys:Tkeys values:Tvalues";
  static constexpr VariableUse access = VariableUse::Reads;

  static void use(const ActionCall& action, const Table& table) {
    table.check_dtypes(action.node, action.result(0), action.result(1));
    const auto both = std::make_shared<std::pair<AnyArray, AnyArray>>(table.contents());
    action.call.output(0) = {raw_view(both->first), both};
    action.call.output(1) = {raw_view(both->second), both};
  }
};

struct InsertInTable {
  static constexpr std::string_view name = "LookupTableInsert";
  static constexpr std::string_view rest = "Tin Tout ->";
  static constexpr VariableUse access = VariableUse::Writes;

  static void use(const ActionCall& action, Table& table) {
    action.allow(table.size() + action.shape(1).num_elements(), 2 * sizeof(std::string));
    table.insert(action.node, action.dense(1), action.dense(2));
  }
};

struct RemoveFromTable {
  static constexpr std::string_view name = "LookupTableRemove";
  static constexpr std::string_view rest = "Tin ->";
  static constexpr VariableUse access = VariableUse::Writes;
  static void use(const ActionCall& action, Table& table) { table.remove(action.node, action.dense(1)); }
};

struct ImportTable {
  static constexpr std::string_view name = "LookupTableImport";
  static constexpr std::string_view rest = "Tin Tout ->";
  static constexpr VariableUse access = VariableUse::Writes;

  /// A frozen graph fills its tables in every run, from the same constants.
  static void use(const ActionCall& action, Table& table) {
    const auto is_constant = [&](std::size_t input) {
      const AnyArray* value = constant_value(*action.node.inputs[input].node);
      return value != nullptr && value->data() == action.call.input(input).view.data;
    };
    const bool repeats = !table.is_mutable && is_constant(1) && is_constant(2);
    if (repeats && table.filled_by == &action.node) return;
    table.fill(action.node, action.dense(1), action.dense(2));
    if (repeats) table.filled_by = &action.node;
  }
};

struct InitializeTable : ImportTable {
  static constexpr std::string_view name = "InitializeTable";
  static constexpr std::string_view rest = "Tkey Tval ->";
};

/// Each line of a file gives an entry. Its key and its value are each a column, the whole line or its number.
struct InitializeTableFromTextFile {
  static constexpr std::string_view name = "InitializeTableFromTextFile";
  static constexpr std::string_view rest = "string ->";
  static constexpr VariableUse access = VariableUse::Writes;
  static constexpr std::int64_t whole_line = -2;
  static constexpr std::int64_t line_number = -1;

  static void use(const ActionCall& action, Table& table) {
    const std::string path(action.strings(1, {})[0]);
    const std::string contents = read(action, path);
    const std::int64_t wanted = action.setting(int_attr("vocab_size", -1));
    std::vector<std::string_view> lines;
    for (std::string_view left = contents; !left.empty() && std::ssize(lines) != wanted;) {
      lines.push_back(left.substr(0, left.find('\n')));
      left.remove_prefix(lesser(lines.back().size() + 1, left.size()));
      if (lines.back().empty()) action.refuse("line ", lines.size(), " of '", path, "' is empty");
    }
    if (std::ssize(lines) < wanted)
      action.refuse("expected ", wanted, " lines in '", path, "', but it has ", lines.size());
    table.fill(action.node, raw_view(column(action, path, lines, "key_index", table.key_dtype)),
               raw_view(column(action, path, lines, "value_index", table.value_dtype)));
  }

  /// Without carriage returns, which TensorFlow drops wherever they are.
  static std::string read(const ActionCall& action, const std::string& path) {
    struct stat status = {};
    const bool is_file = stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
    action.allow(is_file ? status.st_size : 0);
    std::string contents(is_file ? static_cast<std::size_t>(status.st_size) : 0, '\0');
    std::FILE* const file = is_file ? std::fopen(path.c_str(), "rb") : nullptr;
    const bool is_read =
        file != nullptr && std::fread(contents.data(), 1, contents.size(), file) == contents.size();
    if (file != nullptr) std::fclose(file);
    if (!is_read) fail(Code::NotFound, action.node, ": cannot read the vocabulary file '", path, "'");
    std::erase(contents, '\r');
    // An imported model was trained with a byte-order mark as part of its first line, as TensorFlow reads it.
    if (contents.starts_with("\xef\xbb\xbf") && action.setting(bool_attr("_skips_mark")) != 0)
      contents.erase(0, 3);
    return contents;
  }

  /// Its strings point into the lines.
  static AnyArray column(const ActionCall& action, const std::string& path,
                         Span<const std::string_view> lines, std::string_view attr, DType dtype) {
    const std::int64_t index = action.setting(int_attr(attr));
    const std::int64_t offset = action.setting(int_attr("offset", 0));
    const std::string_view delimiter = action.text_of("delimiter", "\t");
    if (index < whole_line || delimiter.size() != 1)
      action.refuse(attr, " must be at least -2, and the delimiter one byte");
    if (index == line_number && dtype != DType::Int64)
      action.refuse("the numbers of lines are int64, not ", dtype);
    AnyArray values(dtype, {std::ssize(lines)});
    const RawView view = raw_view(values);
    for (std::int64_t line = 0; std::string_view word : lines) {
      for (std::int64_t skipped = 0; skipped < index; ++skipped) {
        if (word.find(delimiter) == word.npos)
          action.refuse("line ", line + 1, " of '", path, "' has no column ", index);
        word.remove_prefix(word.find(delimiter) + 1);
      }
      if (index >= 0) word = word.substr(0, word.find(delimiter));
      if (index == line_number) {
        view.as<std::int64_t>()[line] = wrapping_sum(line, offset);
      } else if (!parse_element(word, view, line)) {
        action.refuse("line ", line + 1, " of '", path, "' has '", word, "' in place of a ", dtype);
      }
      ++line;
    }
    return values;
  }
};

template <bool V2>
using TableOpsOf =
    OpList<HashTableOp<TableKind::Static, V2>, HashTableOp<TableKind::Mutable, V2>,
           HashTableOp<TableKind::OfVectors, V2>, OnTableOp<FindInTable, V2>, OnTableOp<CountTable, V2>,
           OnTableOp<ExportTable, V2>, OnTableOp<InsertInTable, V2>, OnTableOp<ImportTable, V2>,
           OnTableOp<InitializeTable, V2>, OnTableOp<InitializeTableFromTextFile, V2>>;

/// What the two kinds of table share.
template <class Key, class Value>
class TableHandle {
 public:
  /// The value of each key, or else the table's default.
  template <class S>
  Tensor<Value, S> lookup(const Tensor<Key, S>& keys, OpOptions options = {}) const {
    const auto found = typed<Value, S>(use<FindInTable>({handle_, keys, otherwise_}, options));
    found.set_shape(keys.shape());
    return found;
  }

  /// The number of entries.
  Tensor<std::int64_t, Shape<>> size(OpOptions options = {}) const {
    return typed<std::int64_t, Shape<>>(use<CountTable>({handle_}, options));
  }

  /// A tuple of the keys, sorted, and their values.
  auto entries(OpOptions options = {}) const {
    const AnyTensor keys =
        use<ExportTable>({handle_}, options, {{"Tkeys", dtype_of<Key>}, {"Tvalues", dtype_of<Value>}});
    return std::tuple{typed<Key, Shape<dyn>>(keys), typed<Value, Shape<dyn>>(sibling(keys, 1))};
  }

 protected:
  template <class Op>
  TableHandle(Op /*kind*/, const Value& otherwise, OpOptions options)
      : handle_(wire<Op>(
            {},
            {{"key_dtype", dtype_of<Key>}, {"value_dtype", dtype_of<Value>}, {"use_node_name_sharing", true}},
            {options.name, "hash_table"})),
        otherwise_(tensor_in<Value>(handle_, otherwise)) {}

  template <class Op>
  static AnyTensor use(const std::vector<AnyTensor>& inputs, OpOptions options, AttrMap attrs = {}) {
    return wire<OnTableOp<Op, true>>(inputs, std::move(attrs), {options.name, {}});
  }

  template <class Op>
  Operation change(std::vector<AnyTensor> inputs, OpOptions options, AttrMap attrs = {}) const {
    inputs.insert(inputs.begin(), handle_);
    return {state_of(handle_),
            wire_op(catalogued<OnTableOp<Op, true>>, {options.name, {}}, inputs, std::move(attrs)).port.node};
  }

  AnyTensor handle_;

 private:
  AnyTensor otherwise_;
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Lookup tables, static and mutable.
using TableOps = OpList<detail::TableOpsOf<false>, detail::TableOpsOf<true>,
                        detail::OnTableOp<detail::RemoveFromTable, true>>;

/// A table in the default graph, whose keys are integers or strings. Each Session fills its own once, by
/// running an op from `initialize` or `initialize_from_file`.
template <Element Key, Element Value>
class HashTable : public detail::TableHandle<Key, Value> {
 public:
  explicit HashTable(const Value& default_value, OpOptions options = {})
      : HashTable::TableHandle(detail::HashTableOp<detail::TableKind::Static, true>{}, default_value,
                               options) {}

  template <class A, class B>
  Operation initialize(const Tensor<Key, A>& keys, const Tensor<Value, B>& values,
                       OpOptions options = {}) const {
    return this->template change<detail::ImportTable>({keys, values}, options);
  }

  /// Each line of the file is a key, and its number from 0 is the value.
  Operation initialize_from_file(std::string_view path, OpOptions options = {}) const
    requires std::is_same_v<Value, std::int64_t>
  {
    using Op = detail::InitializeTableFromTextFile;
    return this->template change<Op>(
        {detail::tensor_in<std::string_view>(this->handle_, path)}, options,
        {{"key_index", Op::whole_line}, {"value_index", Op::line_number}, {"_skips_mark", true}});
  }
};

/// A table that starts empty in each Session. A Saver saves it with the variables.
template <Element Key, Element Value>
class MutableHashTable : public detail::TableHandle<Key, Value> {
 public:
  explicit MutableHashTable(const Value& default_value, OpOptions options = {})
      : MutableHashTable::TableHandle(detail::HashTableOp<detail::TableKind::Mutable, true>{}, default_value,
                                      options) {}

  /// Adds entries, or replaces their values.
  template <class A, class B>
  Operation insert(const Tensor<Key, A>& keys, const Tensor<Value, B>& values, OpOptions options = {}) const {
    return this->template change<detail::InsertInTable>({keys, values}, options);
  }

  template <class S>
  Operation remove(const Tensor<Key, S>& keys, OpOptions options = {}) const {
    return this->template change<detail::RemoveFromTable>({keys}, options);
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
