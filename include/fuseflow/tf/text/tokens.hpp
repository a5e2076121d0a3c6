// Ops that split strings into tokens or characters, and that join those again.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "fuseflow/core/utf8.hpp"
#include "fuseflow/graph/proto_writer.hpp"
#include "fuseflow/tf/ragged.hpp"
#include "fuseflow/tf/sparse.hpp"
#include "fuseflow/tf/text/hashes.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

using Tokens = std::vector<std::string_view>;

/// The first version splits at any byte of its delimiter, and the second at the whole of it.
template <bool V2>
struct StringSplitOp : ActingOp {
  static constexpr std::string_view type = V2 ? "StringSplitV2" : "StringSplit";
  static constexpr std::string_view signature = "string string -> indices:int64 values:string shape:int64";
  static constexpr Inferred shape(const OpArguments& args) { return SparseRows::shape_of(args.output); }

  static void act(const ActionCall& action) {
    const std::string_view delimiter = action.strings(1, {})[0];
    const std::int64_t most = V2 ? action.setting(int_attr("maxsplit", -1)) : -1;
    const bool skips_empty = action.flag("skip_empty", true);
    Tokens tokens;
    SparseRows rows;
    for (const std::string_view line : action.strings(0, {dyn})) {
      if (V2 && delimiter.empty() && most != 0) {
        split_at_spaces(line, most, tokens);
      } else if (V2) {
        split_at_word(line, delimiter, most, tokens);
      } else if (!line.empty()) {
        split_at_bytes(line, delimiter, skips_empty, tokens);
      }
      rows.end_row(std::ssize(tokens));
    }
    rows.yield(action, 0, 2);
    action.yield(1, tokens);
  }

  static void split_at_spaces(std::string_view rest, std::int64_t most, Tokens& tokens) {
    for (std::int64_t count = 0;; ++count) {
      rest.remove_prefix(lesser(rest.find_first_not_of(ascii_spaces), rest.size()));
      if (count == most) return tokens.push_back(rest);
      if (rest.empty()) return;
      rest.remove_prefix(tokens.emplace_back(rest.substr(0, rest.find_first_of(ascii_spaces))).size());
    }
  }

  static void split_at_word(std::string_view rest, std::string_view word, std::int64_t most, Tokens& tokens) {
    for (std::int64_t count = 0; count != most && rest.find(word) != rest.npos; ++count)
      rest.remove_prefix(tokens.emplace_back(rest.substr(0, rest.find(word))).size() + word.size());
    tokens.push_back(rest);
  }

  /// With no delimiters, each byte is a token.
  static void split_at_bytes(std::string_view line, std::string_view delimiters, bool skips_empty,
                             Tokens& tokens) {
    for (std::size_t first = 0; delimiters.empty() && first < line.size(); ++first)
      tokens.push_back(line.substr(first, 1));
    for (std::size_t first = 0, end = 0; !delimiters.empty() && first <= line.size(); first = end + 1) {
      end = lesser(line.find_first_of(delimiters, first), line.size());
      if (end > first || !skips_empty) tokens.push_back(line.substr(first, end - first));
    }
  }
};

/// Joins strings, and fails before they pass the memory limit together.
class Joiner {
 public:
  Joiner(const ActionCall& action, std::string_view separator) : action_(action), separator_(separator) {}

  /// Adds `token(i)` for each `i` below `count` to the results, as one string.
  void add(std::int64_t count, const auto& token) {
    action_.allow(count);
    std::int64_t length = 0;
    for (std::int64_t i = 0; i < count; ++i)
      action_.allow(bytes_ + (length += std::ssize(token(i)) + std::ssize(separator_)));
    action_.allow(bytes_ += length + std::int64_t{sizeof(std::string)});
    std::string& joined = results.emplace_back();
    for (std::int64_t i = 0; i < count; ++i) joined.append(i > 0 ? separator_ : "").append(token(i));
  }

  Strings results;

 private:
  const ActionCall& action_;
  std::string_view separator_;
  std::int64_t bytes_ = 0;
};

/// Its inputs have one shape, or are scalars.
struct StringJoinOp : ActingOp {
  static constexpr std::string_view type = "StringJoin";
  static constexpr std::string_view signature = "string*N -> string";

  static void act(const ActionCall& action) {
    Dims shape;
    std::vector<Span<const std::string_view>> inputs;
    for (std::size_t input = 0; input < action.size(); ++input) {
      if (action.shape(input).rank() > 0)
        shape = action.shape(input, shape.rank() > 0 ? shape : Dims::unknown());
      inputs.push_back(action.strings(input));
    }
    Joiner joiner(action, action.text_of("separator"));
    for (std::int64_t i = 0, end = shape.num_elements(); i < end; ++i)
      joiner.add(std::ssize(inputs),
                 [&](std::int64_t input) { return inputs[input][inputs[input].size() == 1 ? 0 : i]; });
    action.yield(0, shape, joiner.results);
  }
};

/// Add on strings, which joins them.
struct AddStringsOp : ActingOp {
  static constexpr std::string_view type = "Add";
  static constexpr std::string_view signature = "T T -> T";

  static void act(const ActionCall& action) {
    const RawView sides[] = {action.dense(0), action.dense(1)};
    Dims shape = sides[0].shape;
    if (!broadcast_into(shape, sides[1].shape))
      action.refuse("shapes ", sides[0].shape, " and ", sides[1].shape, " do not broadcast");
    const Dims strides[] = {broadcast_strides(sides[0], shape.rank()),
                            broadcast_strides(sides[1], shape.rank())};
    Joiner joiner(action, "");
    for_each_offsets(shape, strides, [&](const std::int64_t* at) {
      joiner.add(2, [&](std::int64_t side) { return sides[side].as<std::string_view>()[at[side]]; });
    });
    action.yield(0, shape, joiner.results);
  }
};

/// Of the axes that it joins along, the first that is named moves fastest.
struct ReduceJoinOp : ActingOp {
  static constexpr std::string_view type = "ReduceJoin";
  static constexpr std::string_view signature = "string int32 -> string";

  static void act(const ActionCall& action) {
    const Dims whole = action.shape(0);
    const Dims strides = row_major_strides(whole);
    const Int64s named = action.integers(1);
    if (std::ssize(named) > whole.rank()) action.refuse("there are more axes than in shape ", whole);
    const ChosenAxes chosen(named, whole.rank());
    if (chosen.problem != nullptr) action.refuse(chosen.problem);
    Dims kept = whole, joined, steps;
    for (auto entry = named.rbegin(); entry != named.rend(); ++entry) {
      const int axis = normalized_axis(*entry, whole.rank());
      joined.push_back(std::exchange(kept[axis], 1));
      steps.push_back(strides[axis]);
    }
    action.allow(kept.num_elements(), sizeof(std::string));
    Int64s offsets;
    if (whole.num_elements() > 0)
      for_each_offset(joined, steps, [&](std::int64_t offset) { offsets.push_back(offset); });
    const Span<const std::string_view> strings = action.strings(0);
    Joiner joiner(action, action.text_of("separator"));
    for_each_offset(kept, strides, [&](std::int64_t first) {
      joiner.add(std::ssize(offsets), [&](std::int64_t i) { return strings[first + offsets[i]]; });
    });
    action.yield(0, action.flag("keep_dims") ? kept : without_axes(whole, chosen.set), joiner.results);
  }
};

/// Each run of so many neighbouring tokens in each row of a ragged tensor, which may be padded at both ends.
struct StringNGramsOp : ActingOp {
  static constexpr std::string_view type = "StringNGrams";
  static constexpr std::string_view signature = "string #Tsplits -> ngrams:string ngrams_splits:#Tsplits";
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{dyn}; }

  static void act(const ActionCall& action) {
    const Span<const std::string_view> tokens = action.strings(0, {dyn});
    if (tokens.empty()) {
      action.yield(0, Strings());
      return action.yield(1, Int64s(action.integers(1, {dyn}).size()));
    }
    const Int64s splits = row_splits(action, 1, std::ssize(tokens));
    const std::int64_t padding = action.setting(int_attr("pad_width"));
    const std::string_view left = action.text_of("left_pad"), right = action.text_of("right_pad");
    const bool keeps_short_rows = action.flag("preserve_short_sequences");
    Joiner joiner(action, action.text_of("separator"));
    Int64s ends{0};
    for (std::size_t row = 1; row < splits.size(); ++row) {
      const std::int64_t length = splits[row] - splits[row - 1];
      const auto add = [&](std::int64_t first, std::int64_t width) {
        joiner.add(width, [&](std::int64_t i) {
          return first + i < 0 ? left : first + i >= length ? right : tokens[splits[row - 1] + first + i];
        });
      };
      for (const AttrValue& item : list_attr(action.node, "ngram_widths", AttrValue::Kind::Integer)) {
        const std::int64_t width = item.as_int();
        if (width < 1 || !fits<std::int32_t>(width) || !fits<std::int32_t>(padding))
          action.refuse("the widths must be positive int32s");
        const std::int64_t margin = padding < 0 ? width - 1 : lesser(padding, width - 1);
        for (std::int64_t first = -margin; first + width <= length + margin; ++first) add(first, width);
      }
      if (keeps_short_rows && length > 0 && std::ssize(joiner.results) == ends.back()) {
        if (padding < 0 || !fits<std::int32_t>(padding))
          action.refuse("to keep a short row, pad_width must be an int32 of at least 0");
        add(-padding, length + 2 * padding);
      }
      ends.push_back(std::ssize(joiner.results));
    }
    action.yield(0, joiner.results);
    action.yield(1, ends);
  }
};

/// An op between UTF-8 and a ragged tensor of code points.
struct UnicodeOp : ActingOp {
  enum Errors : std::uint8_t { Replace, Strict, Ignore };
  static constexpr std::array parameters{choice_attr("errors", "replace strict ignore", Replace),
                                         int_attr("replacement_char", 0xFFFD)};
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{dyn}; }

  static void check_encoding(const ActionCall& action, std::string_view attr) {
    const std::string_view name = action.text_of(attr);
    if (name != "UTF-8" && name != "utf-8" && name != "UTF8" && name != "utf8")
      fail(Code::Unimplemented, action.node, ": the encoding must be UTF-8, not '", name, "'");
  }

  /// What stands for a bad character, unless that is left out.
  static std::optional<std::int64_t> replacement(const ActionCall& action, std::size_t row) {
    if (action.setting(parameters[0]) == Strict)
      action.refuse("string ", row, " has a character that is not valid");
    if (!is_code_point(action.setting(parameters[1]))) action.refuse("the replacement is not a character");
    return action.setting(parameters[0]) == Replace ? std::optional(action.setting(parameters[1]))
                                                    : std::nullopt;
  }
};

struct UnicodeDecodeOp : UnicodeOp {
  static constexpr std::string_view type = "UnicodeDecode";
  static constexpr std::string_view signature = "string -> row_splits:#Tsplits=int64 char_values:int32";

  static void act(const ActionCall& action) {
    check_encoding(action, "input_encoding");
    const bool replaces_controls = action.flag("replace_control_characters");
    Int64s ends{0}, codes;
    for (std::string_view rest : action.strings(0)) {
      while (!rest.empty()) {
        std::optional<std::int64_t> code = take_character(rest);
        if (code == malformed) {
          code = replacement(action, ends.size() - 1);
        } else if (replaces_controls && code < ' ') {
          code = action.setting(parameters[1]);
        }
        if (code) codes.push_back(*code);
      }
      ends.push_back(std::ssize(codes));
    }
    action.yield(0, ends);
    action.yield(1, codes);
  }
};

struct UnicodeEncodeOp : UnicodeOp {
  static constexpr std::string_view type = "UnicodeEncode";
  static constexpr std::string_view signature = "int32 #Tsplits -> string";

  static void act(const ActionCall& action) {
    check_encoding(action, "output_encoding");
    const Int64s codes = action.integers(0, {dyn});
    const Int64s splits = row_splits(action, 1, std::ssize(codes));
    Strings rows(splits.size() - 1);
    for (std::size_t row = 0; row < rows.size(); ++row) {
      for (std::int64_t i = splits[row]; i < splits[row + 1]; ++i) {
        if (const auto code = is_code_point(codes[i]) ? codes[i] : replacement(action, row))
          append_utf8(rows[row], *code);
      }
    }
    action.yield(0, rows);
  }
};

/// For each example, every choice of one feature from each column, as a hash or as text. The columns are
/// sparse matrices and then dense ones, of int64's or strings.
struct SparseCrossOp : ActingOp {
  static constexpr std::string_view type = "SparseCross";
  static constexpr std::string_view signature =
      "int64*N? sparse_types[] int64*N? dense_types[] -> output_indices:int64 output_values:out_type "
      "output_shape:int64";
  static constexpr Inferred shape(const OpArguments& args) { return SparseRows::shape_of(args.output); }

  struct Column {
    std::string word(std::int64_t index) const {
      return text(ElementText{values.dtype, values.data + index * dtype_size(values.dtype)});
    }

    std::uint64_t fingerprint(std::int64_t index) const {
      return values.dtype == DType::String ? Fingerprint::of(values.as<std::string_view>()[index])
                                           : values.as<std::uint64_t>()[index];
    }

    RawView values;
    Int64s splits;
  };

  static std::vector<Column> columns_of(const ActionCall& action) {
    const std::size_t sparse = action.count_of_dtypes("sparse_types");
    if (action.size() == 0 || action.size() != 3 * sparse + action.count_of_dtypes("dense_types"))
      action.refuse("its inputs are not the columns that it lists");
    const std::int64_t batch =
        sparse > 0 ? action.integers(2 * sparse, {2})[0] : action.shape(0, {dyn, dyn})[0];
    action.allow(batch, static_cast<std::int64_t>(sizeof(std::int64_t) * action.size()));
    std::vector<Column> columns;
    for (std::size_t i = 0; i < sparse; ++i) {
      const SparseInput column(action, i, sparse + i, 2 * sparse + i);
      if (!column.shape.is_compatible_with({batch, dyn}))
        action.refuse("expected columns of ", batch, " rows, but one has shape ", column.shape);
      columns.push_back({action.dense(sparse + i), column.splits_of_sorted_rows(action)});
    }
    for (std::size_t input = 3 * sparse; input < action.size(); ++input) {
      const std::int64_t width = action.shape(input, {batch, dyn})[1];
      columns.push_back({action.dense(input), {}});
      for (std::int64_t row = 0; row <= batch; ++row) columns.back().splits.push_back(row * width);
    }
    for (const Column& column : columns) {
      if (column.values.dtype != DType::Int64 && column.values.dtype != DType::String)
        action.refuse("features cannot be ", column.values.dtype);
    }
    return columns;
  }

  static void act(const ActionCall& action) {
    const std::vector<Column> columns = columns_of(action);
    const bool is_hashed = action.flag("hashed_output");
    const std::int64_t buckets = action.setting(int_attr("num_buckets"));
    const auto key = static_cast<std::uint64_t>(action.setting(int_attr("hash_key")));
    Int64s hashes, chosen(columns.size());
    Joiner joiner(action, "_X_");
    SparseRows rows;
    for (std::size_t row = 1; row < columns[0].splits.size(); ++row) {
      std::int64_t count = 1;
      for (const Column& column : columns)
        count = extent_product(count, column.splits[row] - column.splits[row - 1]);
      action.allow(extent_sum(rows.size(), count), 3 * sizeof(std::int64_t));
      for (std::int64_t cross = 0; cross < count; ++cross) {
        for (std::int64_t rest = cross, i = std::ssize(columns) - 1; i >= 0; --i) {
          const std::int64_t features = columns[i].splits[row] - columns[i].splits[row - 1];
          chosen[i] = columns[i].splits[row - 1] + std::exchange(rest, rest / features) % features;
        }
        std::uint64_t hash = key;
        for (std::size_t i = 0; is_hashed && i < columns.size(); ++i)
          hash = joined_fingerprint(hash, columns[i].fingerprint(chosen[i]));
        if (is_hashed)
          hashes.push_back(static_cast<std::int64_t>(
              hash % static_cast<std::uint64_t>(buckets > 0 ? buckets : too_large)));
        if (!is_hashed)
          joiner.add(std::ssize(columns), [&](std::int64_t i) { return columns[i].word(chosen[i]); });
      }
      rows.end_row(rows.size() + count);
    }
    rows.yield(action, 0, 2);
    is_hashed ? action.yield(1, hashes) : action.yield(1, joiner.results);
  }
};

using TokenOps =
    OpList<StringSplitOp<false>, StringSplitOp<true>, StringJoinOp, OverloadOp<AddStringsOp, DType::String>,
           ReduceJoinOp, StringNGramsOp, UnicodeDecodeOp, UnicodeEncodeOp, SparseCrossOp>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Splits a vector of strings at each `separator`, or if that is empty at runs of white space. It gives a
/// sparse matrix with a row for each string, as a tuple of the tokens' indices, the tokens and the dense
/// shape.
template <class S>
auto string_split(const Tensor<std::string_view, S>& x, std::string_view separator = {},
                  OpOptions options = {}) {
  using namespace detail;
  const AnyTensor indices =
      wire<StringSplitOp<true>>({x, tensor_in<std::string_view>(x, separator)}, {}, {options.name, {}});
  return std::tuple{typed<std::int64_t, Shape<dyn, 2>>(indices),
                    typed<std::string_view, Shape<dyn>>(sibling(indices, 1)),
                    typed<std::int64_t, Shape<2>>(sibling(indices, 2))};
}

/// Joins the strings in the same place of each tensor. The tensors have one shape, or are scalars.
template <class = void>
Tensor<std::string_view> string_join(const std::vector<AnyTensor>& parts, const std::string& separator = {},
                                     OpOptions options = {}) {
  return detail::typed<std::string_view>(
      detail::wire<detail::StringJoinOp>(parts, {{"separator", separator}}, {options.name, {}}));
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
