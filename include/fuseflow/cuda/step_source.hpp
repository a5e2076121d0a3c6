// The pieces of CUDA C++ that every kind of generated loop is made of: parameters, addresses and ops.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "fuseflow/cuda/kernels.hpp"
#include "fuseflow/cuda/loops.hpp"

namespace fuseflow::detail::gpu {

class SourceWriter {
 protected:
  template <class... Parts>
  void line(const Parts&... parts) {
    Sink{out_}({parts..., "\n"});
  }

  void write_index_types(bool is_wide) {
    line(is_wide ? "using I = int64; using U = uint64;" : "using I = int32; using U = uint32;");
  }

  std::string out_;
};

/// ` + ...`: how far an operand moves when `index` counts through the axes of a space from `first` on.
inline std::string offset(std::string_view index, const Space& space, std::size_t operand, int first = 0) {
  const Dims& strides = space.strides[operand];
  std::string sum;
  std::int64_t inner = 1;
  for (int axis = space.extents.rank() - 1; axis >= first;) {
    const std::int64_t stride = strides[axis];
    std::int64_t extent = space.extents[axis--];
    while (axis >= first && strides[axis] == stride * extent) extent *= space.extents[axis--];
    if (stride != 0) {
      sum += text(" + I(", index, inner > 1 ? text(" / ", inner) : "",
                  axis >= first ? text(" % ", extent) : "", ")", stride != 1 ? text(" * ", stride) : "");
    }
    inner *= extent;
  }
  return sum;
}

inline std::string pointer_type(const Loops::Operand& operand) {
  return text(operand.stored < 0 ? "const " : "", type_name(operand.dtype), "*");
}

/// A scalar whose bits are a word's.
inline std::string passed(DType dtype, std::string_view word) {
  return text("from_bits<", type_name(dtype), ">(", word, ")");
}

inline std::string literal(DType dtype, std::uint64_t bits) {
  return bits == 0 ? text(type_name(dtype), "()") : passed(dtype, text(bits, "ull"));
}

/// The prelude's class that keeps a reduction's total in range, if it needs one.
inline std::string_view total_template(const OpDef& def) {
  const DeviceKind kind = def.device.kind;
  return kind == DeviceKind::Mean   ? "Mean"
         : kind == DeviceKind::Norm ? "Norm"
         : kind == DeviceKind::Prod ? "Prod"
                                    : "";
}

/// A Map as a lambda, which takes an Alarm and then `count` operands.
inline std::string map_function(const OpDef& def, DType result, std::size_t count) {
  const std::string begin = text("{ using T = ", type_name(result), "; ");
  if (!def.signature.starts_with("T*N")) {
    const std::string_view operands = ", auto x, auto y, auto z";
    return text("[](Alarm fail", operands.substr(0, count * operands.size() / 3), ") ", begin, "return T(",
                def.device.code, "); }");
  }
  const std::string_view total = total_template(def);
  const std::string of = total.empty() ? "T" : text(total, "<T>::of");
  return text("[](Alarm fail, auto first, auto... rest) ", begin, "auto total = ", of,
              "(first); const auto join = [&](auto x, auto y) { return decltype(x)(", def.device.code,
              "); }; ((total = join(total, ", of, "(rest))), ...); return total",
              total.empty() ? "" : text(".result(", count, ")"), "; }");
}

}  // namespace fuseflow::detail::gpu
