// The ops that parse serialized tf.train.Example messages, as serving signatures take them. This header needs
// protozero.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/io/schema.hpp"
#include "fuseflow/ops/own_loops.hpp"
#include "fuseflow/tf/sparse.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// The values that a batch of examples has for one key. Strings point into the examples.
class FeatureColumn {
 public:
  FeatureColumn(const ActionCall& action, std::string_view name, DType type)
      : key(name), dtype(type), action_(&action) {
    if (dtype != DType::Float32 && dtype != DType::Int64 && dtype != DType::String)
      action.refuse("feature '", key, "' cannot be ", dtype);
  }

  /// Adds an example, whose Feature message is empty if it lacks the key.
  void add(std::string_view feature) {
    const std::string_view wanted = dtype == DType::Float32 ? "float_list"
                                    : dtype == DType::Int64 ? "int64_list"
                                                            : "bytes_list";
    const auto keep = [&](auto value) { bytes_.append(reinterpret_cast<const char*>(&value), sizeof value); };
    bool is_there = false;
    for (proto::Reader kind(proto::Type::Feature, feature); kind.next(); is_there = true) {
      if (!kind.is(wanted)) refuse(is_given_.size(), "expected ", dtype, ", but got a ", kind.field().name);
      for (proto::Reader list = kind.message(); list.next();) {
        if (dtype == DType::String) keep(list.bytes());
        if (dtype == DType::Float32) list.numbers<float>(keep);
        if (dtype == DType::Int64) list.numbers<std::int64_t>(keep);
      }
    }
    is_given_.push_back(is_there);
    splits_.push_back(std::ssize(bytes_) / dtype_size(dtype));
  }

  void yield_values(std::size_t output) const {
    copy_values(0, splits_.back(), action_->make(output, {splits_.back()}).data);
    action_->keep_text_of(output);
  }

  void yield_splits(std::size_t output) const { action_->yield(output, splits_); }

  /// The coordinates and the shape of a sparse matrix, or without a batch of a vector.
  void yield_coordinates(std::size_t indices, std::size_t shape, const Dims& batch) const {
    if (batch.rank() == 0) {
      Int64s places;
      while (std::ssize(places) < splits_.back()) places.push_back(std::ssize(places));
      action_->yield(indices, {splits_.back(), 1}, places);
      return action_->yield(shape, Int64s{splits_.back()});
    }
    SparseRows rows;
    for (std::size_t row = 1; row < splits_.size(); ++row) rows.end_row(splits_[row]);
    rows.yield(*action_, indices, shape);
  }

  /// If `shape` starts with an unknown extent, the examples are padded to one length with the default.
  /// Otherwise that stands for a missing feature, which is an error if the default is empty.
  void yield_dense(std::size_t output, const Dims& batch, Dims shape, const RawView& otherwise) const {
    const bool is_padded = shape.rank() > 0 && shape[0] == dyn;
    const std::int64_t unit = count_of(shape, is_padded ? 1 : 0), defaults = otherwise.shape.num_elements();
    if (!shape.has_rank() || unit < 0 || shape.rank() == max_rank)
      action_->refuse("feature '", key, "' cannot have shape ", shape);
    if (is_padded ? defaults != 1 : defaults != 0 && otherwise.shape != shape)
      action_->refuse("a default of shape ", otherwise.shape, " does not suit feature '", key, "' of shape ",
                      shape);
    if (is_padded) shape[0] = 0;
    for (std::size_t row = 0; row < is_given_.size(); ++row) {
      const std::int64_t count = splits_[row + 1] - splits_[row];
      if (!is_padded && !is_given_[row] && defaults == 0 && unit > 0)
        refuse(row, "it is missing, and has no default");
      if (is_padded && unit > 0 ? count % unit != 0 : is_given_[row] && count != unit)
        refuse(row, "expected ", is_padded ? "a multiple of " : "", unit, " values, but got ", count);
      if (is_padded && unit > 0) shape[0] = greater_of(shape[0], count / unit);
    }
    const RawView& all = action_->make(output, joined_shape(batch, shape).shape);
    if (defaults > 0 && all.shape.num_elements() > 0)
      copy_elements(
          {dtype, otherwise.data, all.shape,
           is_padded ? Dims::filled(all.shape.rank(), 0) : broadcast_strides(otherwise, all.shape.rank())},
          all);
    for (std::int64_t row = 0; row + 1 < std::ssize(splits_); ++row)
      copy_values(splits_[row], splits_[row + 1], all.data + row * bytes_from(all, batch.rank()));
    action_->keep_text_of(output);
  }

  std::string_view key;
  DType dtype;

 private:
  template <class... Words>
  [[noreturn]] void refuse(std::size_t example, const Words&... words) const {
    action_->refuse("feature '", key, "' of example ", example, ": ", words...);
  }

  void copy_values(std::int64_t first, std::int64_t end, std::byte* to) const {
    move_bytes(to, reinterpret_cast<const std::byte*>(bytes_.data()) + first * dtype_size(dtype),
               (end - first) * dtype_size(dtype));
  }

  const ActionCall* action_;
  std::string bytes_;
  Int64s splits_ = {0};
  std::vector<bool> is_given_;
};

/// The first version has each key as an input, the second has vectors of them and ragged features too, and
/// the one for a single example has them as attributes.
enum class ExampleForm : std::uint8_t { V1, V2, Single };

template <ExampleForm Form>
struct ParseExampleOp : ActingOp {
  static constexpr std::string_view type = Form == ExampleForm::V1   ? "ParseExample"
                                           : Form == ExampleForm::V2 ? "ParseExampleV2"
                                                                     : "ParseSingleExample";
  static constexpr std::string_view signature =
      Form == ExampleForm::V1 ? "string string string*Nsparse? string*Ndense? Tdense[] -> "
                                "sparse_indices:int64*Nsparse sparse_values:sparse_types[] "
                                "sparse_shapes:int64*Nsparse dense_values:Tdense[]"
      : Form == ExampleForm::V2
          ? "string string string string string Tdense[] -> sparse_indices:int64*num_sparse "
            "sparse_values:sparse_types[] "
            "sparse_shapes:int64*num_sparse dense_values:Tdense[] ragged_values:ragged_value_types[] "
            "ragged_row_splits:ragged_split_types[]"
          : "string Tdense[] -> sparse_indices:int64*num_sparse sparse_values:sparse_types[] "
            "sparse_shapes:int64*num_sparse "
            "dense_values:Tdense[]";

  /// Those of the sparse features, of the dense and of the ragged.
  static std::vector<std::string_view> keys_of(const ActionCall& action, std::size_t dense) {
    std::vector<std::string_view> keys;
    for (const char* name : {"sparse_keys", "dense_keys"}) {
      for (const AttrValue& key : list_attr(action.node, name, AttrValue::Kind::String))
        keys.emplace_back(key.as_string());
    }
    for (std::size_t input = 2; Form != ExampleForm::Single && input + dense < action.size(); ++input) {
      for (const std::string_view key : action.strings(input)) keys.push_back(key);
    }
    return keys;
  }

  /// Of two entries with one key the last counts, so that examples can be joined.
  static void read(const ActionCall& action, std::vector<FeatureColumn>& columns) {
    std::map<std::string_view, std::string_view> features;
    for (const std::string_view example : action.strings(0)) {
      features.clear();
      for (proto::Reader outer(proto::Type::Example, example); outer.next();) {
        for (proto::Reader entries = outer.message(); entries.next();) {
          const auto [key, feature] = entries.entry();
          features[key] = feature;
        }
      }
      for (FeatureColumn& column : columns) column.add(features[column.key]);
    }
  }

  static void act(const ActionCall& action) {
    const std::size_t sparse = action.count_of_dtypes("sparse_types"),
                      dense = action.count_of_dtypes("Tdense");
    const std::size_t ragged = action.count_of_dtypes("ragged_value_types");
    const Span<const AttrValue> shapes = list_attr(action.node, "dense_shapes", AttrValue::Kind::Shape);
    const std::vector<std::string_view> keys = keys_of(action, dense);
    if (keys.size() != sparse + dense + ragged || shapes.size() != dense ||
        action.node.outputs.size() != 3 * sparse + dense + 2 * ragged)
      action.refuse("its keys, dtypes and shapes differ in number");
    const Dims batch = action.shape(0);
    if (batch.rank() > 1) action.refuse("expected one example or a vector of them, but got shape ", batch);

    const auto output_of = [&](std::size_t column) {
      return column + (column < sparse ? sparse : 2 * sparse);
    };
    std::vector<FeatureColumn> columns;
    for (const std::string_view key : keys)
      columns.emplace_back(action, key, action.result(output_of(columns.size())));
    try {
      proto::guarded([&] { read(action, columns); });
    } catch (const Error& error) {
      if (std::string_view(error.what()).starts_with("node '")) throw;
      action.refuse("an input is not an Example: ", error.what());
    }
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (i >= sparse && i < sparse + dense) {
        columns[i].yield_dense(output_of(i), batch, shapes[i - sparse].as_shape(),
                               action.dense(action.size() - dense + i - sparse));
        continue;
      }
      columns[i].yield_values(output_of(i));
      i < sparse ? columns[i].yield_coordinates(i, 2 * sparse + i, batch)
                 : columns[i].yield_splits(output_of(i) + ragged);
    }
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// ParseExample and its other forms. They are not among AllOps, as they need protozero.
using ExampleOps =
    OpList<detail::ParseExampleOp<detail::ExampleForm::V1>, detail::ParseExampleOp<detail::ExampleForm::V2>,
           detail::ParseExampleOp<detail::ExampleForm::Single>>;

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
