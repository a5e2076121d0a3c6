// The steps of `cumsum` and `cumprod`.
#pragma once

#include <cstdint>

#include "fuseflow/cuda/assembler.hpp"
#include "fuseflow/cuda/call_source.hpp"
#include "fuseflow/ops/rules.hpp"

namespace fuseflow::detail::gpu {

struct Accumulation {
  /// Both are dense, of one shape and not empty. Where a thread for each line would leave the GPU idle, lines
  /// are cut into segments, which start from the running sums of their totals. Products are always taken in
  /// order, as that of a segment might overflow where no result does.
  void add(Assembler& out, const Stored& terms, const Stored& results) const {
    constexpr std::int64_t segment = 32;
    const int device = results.device();
    const std::int64_t length = terms.shape[axis];
    const std::int64_t inner = count_of(terms.shape, axis + 1);
    const std::int64_t lines = terms.shape.num_elements() / length;
    const bool is_whole = multiplies || length <= 4 * segment ||
                          lines >= std::int64_t{1024} * out.driver.multiprocessors(device);
    const std::int64_t span = is_whole ? length : segment;
    const Dims shape{lines / inner, ceil_div(length, span), inner};
    // As on the CPU, reals are joined in double.
    const DType total = is_integer(terms.dtype)   ? terms.dtype
                        : is_complex(terms.dtype) ? DType::Complex128
                                                  : DType::Float64;
    const auto run = [&](const Argument& to, const Argument& totals) {
      const std::int64_t count = shape.num_elements();
      out.add({device,
               out.piece,
               {terms.argument(),
                to,
                totals,
                {nullptr, count},
                {nullptr, length},
                {nullptr, inner},
                {nullptr, span}},
               source(terms.dtype, total),
               ceil_div<std::int64_t>(count, call_threads),
               call_threads});
    };
    if (is_whole) return run(results.argument(), {});
    const Stored sums = out.temporary(device, total, shape);
    const Stored starts = out.temporary(device, total, shape);
    run({}, sums.argument());
    Accumulation{1, false, true, false}.add(out, sums, starts);
    run(results.argument(), starts.argument());
  }

  std::string source(DType dtype, DType total) const {
    return text(kernel_heading(call_threads), "const ", type_name(dtype), "* terms, ", type_name(dtype),
                "* out, ", type_name(total), "* totals, u64 count, u64 length, u64 inner, u64 span) {\n",
                "const u64 number = u64(blockIdx.x) * ", call_threads,
                " + threadIdx.x;\nif (number < count) run_segment<", int{multiplies}, ", ", int{is_exclusive},
                ", ", int{is_reversed}, ">(terms, out, totals, number, length, inner, span);\n}\n");
  }

  int axis;
  bool multiplies;
  bool is_exclusive;
  bool is_reversed;
};

}  // namespace fuseflow::detail::gpu
