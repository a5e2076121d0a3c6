// A box within a tensor. A checkpoint may hold a tensor as several, and a partitioned variable has one in
// each of its parts.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "fuseflow/core/decimal.hpp"
#include "fuseflow/io/schema.hpp"
#include "fuseflow/kernel/copy.hpp"

namespace fuseflow::detail {

struct TensorSlice {
  static TensorSlice all_of(const Dims& shape) {
    TensorSlice all{shape};
    for (int axis = 0; axis < shape.rank(); ++axis) all.add_axis(0, dyn);
    return all;
  }

  /// From a TensorSliceProto.
  static TensorSlice decode(proto::Reader reader, const Dims& whole) {
    TensorSlice slice{whole};
    while (reader.next()) {
      std::int64_t first = 0, length = dyn;
      for (proto::Reader axis = reader.message(); axis.next();)
        (axis.is("start") ? first : length) = axis.integer();
      slice.add_axis(first, length);
    }
    if (!slice.is_valid()) fail(Code::DataLoss, "the index is corrupt: a slice is not within its tensor");
    return slice;
  }

  /// From an input of RestoreV2, such as "7 3 0,2:-": the whole shape, and then a start and a length for each
  /// axis, or a hyphen for all of it.
  static TensorSlice parse(std::string_view source) {
    const auto take = [](std::string_view& rest, char end) {
      const std::string_view word = rest.substr(0, rest.find(end));
      rest.remove_prefix(lesser(word.size() + 1, rest.size()));
      return word;
    };
    const auto number = [](std::string_view word) { return parse_number<std::int64_t>(word).value_or(-2); };
    TensorSlice slice;
    std::string_view rest = source;
    while (rest.find(' ') != rest.npos) slice.whole.push_back(number(take(rest, ' ')));
    while (!rest.empty()) {
      std::string_view axis = take(rest, ':');
      const bool is_all = axis == "-";
      const std::int64_t first = is_all ? 0 : number(take(axis, ','));
      slice.add_axis(first, is_all ? dyn : number(axis));
    }
    if (!slice.is_valid()) fail(Code::InvalidArgument, "'", source, "' is not a shape and a slice of it");
    return slice;
  }

  std::string encode() const {
    proto::Writer slice(proto::Type::Slice);
    for (int axis = 0; axis < whole.rank(); ++axis) {
      proto::Writer extent(proto::Type::Extent);
      if (lengths[axis] != dyn) extent.integer("start", starts[axis]).integer("length", lengths[axis]);
      slice.bytes("extent", extent.data);
    }
    return std::move(slice.data);
  }

  /// What a checkpoint's index calls this part of the tensor `name`. Such keys sort as their numbers do.
  std::string key_in(std::string_view name) const {
    std::string key(1, '\0');
    for (const char letter : name) {
      key += letter;
      if (letter == '\0' || letter == '\xff') key += static_cast<char>(~letter);
    }
    key += {'\0', '\1'};
    key += whole.rank() == 0 ? std::string(1, '\0') : std::string{'\1', static_cast<char>(whole.rank())};
    for (int axis = 0; axis < whole.rank(); ++axis) key += ordered(starts[axis]) + ordered(lengths[axis]);
    return key;
  }

  Dims shape() const {
    Dims extents = lengths;
    for (int axis = 0; axis < whole.rank(); ++axis)
      extents[axis] = lengths[axis] == dyn ? whole[axis] : lengths[axis];
    return extents;
  }

  /// What it shares with another slice of the same tensor.
  TensorSlice overlap(const TensorSlice& other) const {
    const Dims own = shape(), others = other.shape();
    TensorSlice both{whole};
    for (int axis = 0; axis < whole.rank(); ++axis) {
      const std::int64_t first = greater_of(starts[axis], other.starts[axis]);
      const std::int64_t end = lesser(starts[axis] + own[axis], other.starts[axis] + others[axis]);
      both.add_axis(first, greater_of<std::int64_t>(end - first, 0));
    }
    return both;
  }

  /// Those of this slice's elements that are in `part`, which is within it.
  RawView select(RawView elements, const TensorSlice& part) const {
    for (int axis = 0; axis < whole.rank(); ++axis)
      elements.data +=
          (part.starts[axis] - starts[axis]) * elements.strides[axis] * dtype_size(elements.dtype);
    elements.shape = part.shape();
    return elements;
  }

  Dims whole = {};
  Dims starts = {};
  Dims lengths = {};  ///< `dyn` for all of an axis.

 private:
  void add_axis(std::int64_t first, std::int64_t length) {
    starts.push_back(first);
    lengths.push_back(length);
  }

  bool is_valid() const {
    bool fits = starts.rank() == whole.rank();
    for (int axis = 0; fits && axis < whole.rank(); ++axis) {
      fits = starts[axis] >= 0 && starts[axis] <= whole[axis] &&
             (lengths[axis] == dyn ? starts[axis] == 0
                                   : lengths[axis] >= 0 && lengths[axis] <= whole[axis] - starts[axis]);
    }
    return fits && dense_bytes(DType::Int8, whole) >= 0;
  }

  /// A number from -1 up, big-endian, after a set bit for each of its bytes.
  static std::string ordered(std::int64_t number) {
    if (number < 0) return "\x7f";
    auto bits = static_cast<std::uint64_t>(number);
    std::string code(static_cast<std::size_t>(std::bit_width(bits)) / 7 + 1, '\0');
    for (std::size_t i = code.size(); i-- > 0; bits >>= 8U) code[i] = static_cast<char>(bits);
    for (std::size_t i = 0; i < code.size(); ++i)
      code[i / 8] = static_cast<char>(code[i / 8] | 0x80 >> i % 8);
    return code;
  }
};

}  // namespace fuseflow::detail
