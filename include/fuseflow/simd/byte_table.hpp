// Looks up bytes in a table of 256, with shuffles.

#include <cstdint>

#include "fuseflow/simd/pack.hpp"

namespace FUSEFLOW_KERNELS {

/// Translates as many whole registers as it can, and returns how many bytes that was.
FUSEFLOW_KERNEL inline std::int64_t look_up_bytes([[maybe_unused]] const std::uint8_t (&table)[256],
                                                  [[maybe_unused]] const std::uint8_t* indices,
                                                  [[maybe_unused]] std::int64_t count,
                                                  [[maybe_unused]] std::uint8_t* out) {
  std::int64_t done = 0;
#if FUSEFLOW_X86 && FUSEFLOW_REGISTER_BYTES >= 32
  // A shuffle picks from 16 entries, or gives 0 for a negative index. So each 16 are held as their difference
  // from the 16 before, and an index sums those that it reaches in its half of the table.
  using Bytes = Pack<std::int8_t, register_bytes>;
  using Words = typename VectorOf<long long, register_bytes / 8>::type;
  std::uint8_t differences[16][register_bytes];
  for (int entry = 0; entry < 256; entry += 16) {
    using Sixteen = Pack<std::uint8_t, 16>;
    const Sixteen difference =
        Sixteen::load(table + entry) ^ (entry % 128 == 0 ? Sixteen(0) : Sixteen::load(table + entry - 16));
    for (int at = 0; at < register_bytes; at += 16) difference.store(differences[entry / 16] + at);
  }
  for (; done + register_bytes <= count; done += register_bytes) {
    const Bytes index = Bytes::load(indices + done);
    Bytes within = index & 127;
    Bytes halves[2] = {0, 0};
    FUSEFLOW_UNROLL(8)
    for (int sixteenth = 0; sixteenth < 8; ++sixteenth, within = Bytes(concealed((within - 16).v))) {
      FUSEFLOW_UNROLL(2)
      for (int half = 0; half < 2; ++half) {
        const Words entries = __builtin_bit_cast(Words, Bytes::load(differences[8 * half + sixteenth]).v);
        const Words picked = FUSEFLOW_INTRINSIC(shuffle_epi8)(entries, __builtin_bit_cast(Words, within.v));
        halves[half] = halves[half] ^ Bytes(__builtin_bit_cast(Bytes::Vector, picked));
      }
    }
    choose(index < 0, halves[1], halves[0]).store(out + done);
  }
#endif
  return done;
}

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/simd/byte_table.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
