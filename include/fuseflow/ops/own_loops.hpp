// What the loops of the catalogue's ops share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "fuseflow/ops/rules.hpp"

namespace fuseflow::detail {

inline void move_bytes(std::byte* to, const std::byte* from, std::int64_t bytes) {
  if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes > 0) {
    std::memcpy(to, from, static_cast<std::size_t>(bytes));
  }
}

/// Starts the result of an op that `overwrites`.
inline void copy_first_operand(const Call& call) {
  if (call.output.data != call.inputs[0].data)
    move_bytes(call.output.data, call.inputs[0].data, bytes_from(call.output, 0));
}

/// Writes an element of int32 or int64.
inline void set_integer(const RawView& view, std::int64_t offset, std::int64_t value) {
  if (view.dtype == DType::Int64) {
    view.as<std::int64_t>()[offset] = value;
  } else {
    view.as<std::int32_t>()[offset] = static_cast<std::int32_t>(value);
  }
}

/// Integers wrap, as they do in Packs.
template <class T>
T wrapping_sum(T a, T b) {
  if constexpr (Integer<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(a) +
                          static_cast<std::uint64_t>(b));  // NOLINT(bugprone-signed-char-misuse)
  } else {
    return static_cast<T>(a + b);
  }
}

template <class T>
T wrapping_product(T a, T b) {
  if constexpr (Integer<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(a) *
                          static_cast<std::uint64_t>(b));  // NOLINT(bugprone-signed-char-misuse)
  } else {
    return static_cast<T>(a * b);
  }
}

}  // namespace fuseflow::detail
