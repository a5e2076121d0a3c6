// Copies the rows of a table that some indices pick.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "fuseflow/core/dtype.hpp"
#include "fuseflow/simd/byte_table.hpp"
#include "fuseflow/simd/math.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// Dense rows of `row_bytes`.
struct LookupTable {
  std::byte* data;
  std::int64_t rows;
  std::int64_t pitch;
  std::int64_t row_bytes;
};

/// Copies rows one after the other, and returns how many came before an index that is out of range.
using RowCopier = std::int64_t (*)(const LookupTable&, const std::byte* indices, std::int64_t count,
                                   std::byte* out);

template <class Index>
class Lookup {
 public:
  /// A loop of its own for each common size of row, given how many rows each call picks.
  static RowCopier copier_for(const LookupTable& table, std::int64_t picks) {
    const std::int64_t row = table.row_bytes;
    const std::int64_t bytes = table.pitch == row && picks >= block ? row : 0;
    return bytes == 1            ? copy_words<std::uint8_t>
           : bytes == 2          ? copy_words<std::uint16_t>
           : bytes == 4          ? copy_words<std::uint32_t>
           : bytes == 8          ? copy_words<std::uint64_t>
           : row < 1 || row > 64 ? copy_rows<0>
           : row == 1            ? copy_rows<1>
           : row < 4             ? copy_rows<2>
           : row < 8             ? copy_rows<4>
           : row <= 16           ? copy_rows<8>
           : row <= 32           ? copy_rows<16>
                                 : copy_rows<32>;
  }

 private:
  using Unsigned = std::make_unsigned_t<Index>;

  static constexpr int block = greater_of(full_lanes<Index>, 16);

  /// Unless `Bytes` is 0, a row has that many to twice as many, and is copied as two pieces that may overlap.
  template <std::size_t Bytes>
  FUSEFLOW_NOINLINE static std::int64_t copy_rows(const LookupTable& given, const std::byte* first,
                                                  std::int64_t count, std::byte* out) {
    const LookupTable table = given;  // No store to a result can change a local.
    const auto* const indices = reinterpret_cast<const Index*>(first);
    const std::int64_t last = table.row_bytes - std::int64_t{Bytes};
    for (std::int64_t i = 0; i < count; ++i, out += table.row_bytes) {
      if (static_cast<std::uint64_t>(indices[i]) >= static_cast<std::uint64_t>(table.rows)) return i;
      const std::byte* const row = table.data + indices[i] * table.pitch;
      std::memcpy(out, row, Bytes > 0 ? Bytes : table.row_bytes);
      if (last != 0) std::memcpy(out + last, row + last, Bytes);
    }
    return count;
  }

  /// It checks many indices at once, and puts their words together in registers, so that it has few stores.
  template <class Word>
  static std::int64_t copy_words(const LookupTable& table, const std::byte* first, std::int64_t count,
                                 std::byte* out) {
    constexpr int lanes = 16 / sizeof(Word);
    constexpr std::int64_t in_cache = 8192 / sizeof(Index);
    const auto* const indices = reinterpret_cast<const Unsigned*>(first);
    const std::byte* const words = table.data;
    std::int64_t done = 0;
    while (count - done >= block) {
      const std::int64_t checked = lesser(count - done, in_cache) / block * block;
      if (!are_below(indices + done, checked, table.rows)) break;
      const std::int64_t end = done + checked;
      if constexpr (sizeof(Word) == 1 && sizeof(Index) == 1) {
        std::uint8_t entries[256] = {};
        std::memcpy(entries, words, static_cast<std::size_t>(lesser<std::int64_t>(table.rows, 256)));
        done += FUSEFLOW_WIDEST(
            look_up_bytes(entries, indices + done, checked, reinterpret_cast<Word*>(out) + done));
      }
      FUSEFLOW_UNROLL(2)
      for (; done < end; done += lanes)
        pick<Word>(words, indices + done, out + done * sizeof(Word),
                   std::make_integer_sequence<int, lanes>{});
    }
    return done + copy_rows<sizeof(Word)>(table, first + done * sizeof(Index), count - done,
                                          out + done * sizeof(Word));
  }

  /// For a whole number of blocks. As an Unsigned, a negative index is above any other.
  static bool are_below(const Unsigned* indices, std::int64_t count, std::int64_t rows) {
    constexpr Index greatest = (std::numeric_limits<Index>::max)();
    if (rows == 0 || (std::is_unsigned_v<Index> && rows > greatest)) return rows > 0;
    Register<Unsigned> highest = 0;
    FUSEFLOW_UNROLL(4)
    for (std::int64_t i = 0; i < count; i += full_lanes<Unsigned>)
      highest = pack_max(highest, Register<Unsigned>::load(indices + i));
    return !(highest > lesser<std::int64_t>(rows - 1, greatest)).any();
  }

  template <class Word, int... Lane>
  FUSEFLOW_INLINE static void pick(const std::byte* words, const auto* indices, std::byte* out,
                                   std::integer_sequence<int, Lane...> /*lanes*/) {
    const auto word = [&](std::size_t index) __attribute__((always_inline)) {
      Word found;
      std::memcpy(&found, words + index * sizeof found, sizeof found);
      return found;
    };
    const typename VectorOf<Word, sizeof...(Lane)>::type picked{word(indices[Lane])...};
    std::memcpy(out, &picked, sizeof picked);
  }
};

/// Null for the rarer dtypes of indices.
inline RowCopier copier_for(const LookupTable& table, DType indices, std::int64_t picks) {
  return indices == DType::UInt8   ? Lookup<std::uint8_t>::copier_for(table, picks)
         : indices == DType::Int32 ? Lookup<std::int32_t>::copier_for(table, picks)
         : indices == DType::Int64 ? Lookup<std::int64_t>::copier_for(table, picks)
                                   : nullptr;
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
