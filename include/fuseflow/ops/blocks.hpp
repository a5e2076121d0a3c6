// Ops that move blocks of an image between its spatial axes and its channels or its batch.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/ops/data_format.hpp"
#include "fuseflow/ops/pad.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// Between an image and blocks of it that are stored along the channels.
template <bool ToDepth>
struct DepthOp : DenseOp {
  static constexpr std::string_view type = ToDepth ? "SpaceToDepth" : "DepthToSpace";
  static constexpr std::string_view signature = "T -> T";
  static constexpr std::array parameters{int_attr("block_size"), choice_attr("data_format", "NHWC NCHW", 0)};

  static constexpr Inferred shape(const OpArguments& args) {
    Dims result = ranked(args.inputs[0], 4);
    if (result.rank() != 4) return "the input must have four axes";
    if (!all_known(args.parameters)) return Dims{result[0], dyn, dyn, dyn};
    const std::int64_t block = args.parameters[0][0];
    if (block < 2) return "the block size must be at least 2";
    for (int axis = 1; axis < 4; ++axis) {
      const bool is_depth = axis == (args.parameters[1][0] == 0 ? 3 : 1);
      const std::int64_t factor = is_depth ? extent_product(block, block) : block;
      if (is_depth != ToDepth && result[axis] != dyn && result[axis] % factor != 0)
        return "an axis does not divide into blocks";
      result[axis] = is_depth == ToDepth   ? extent_product(result[axis], factor)
                     : result[axis] == dyn ? dyn
                                           : result[axis] / factor;
    }
    return result;
  }

  static constexpr std::string_view device_code = ToDepth ? R"(
    const int c = p1[0] == 0 ? 3 : 1, h = c == 3 ? 1 : 2;
    const I block = p0[0], cell = at[c] / x.shape[c];
    at[h] = at[h] * block + cell / block;
    at[h + 1] = at[h + 1] * block + cell % block;
    at[c] %= x.shape[c];
    return x(at);)"
                                                          : R"(
    const int c = p1[0] == 0 ? 3 : 1, h = c == 3 ? 1 : 2;
    const I block = p0[0];
    at[c] += (at[h] % block * block + at[h + 1] % block) * out.shape[c];
    at[h] /= block;
    at[h + 1] /= block;
    return x(at);)";

  static Fault run_any(const Call& call) {
    RawView space = ToDepth ? call.inputs[0] : call.output;
    RawView depth = ToDepth ? call.output : call.inputs[0];
    const std::int64_t block = call.parameters[0][0];
    const int c = call.parameters[1][0] == 0 ? 3 : 1;
    const int h = c == 3 ? 1 : 2;
    const Dims s = row_major_strides(space.shape);
    const Dims d = row_major_strides(depth.shape);
    const std::int64_t channels = space.shape[c];
    space.shape = depth.shape = {depth.shape[0], depth.shape[h], block, depth.shape[h + 1], block, channels};
    space.strides = {s[0], s[h] * block, s[h], s[h + 1] * block, s[h + 1], s[c]};
    depth.strides = {d[0], d[h], d[c] * block * channels, d[h + 1], d[c] * channels, d[c]};
    ToDepth ? copy_elements(space, depth) : copy_elements(depth, space);
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/) {
    return with_parameters<DepthOp<!ToDepth>>(op, dy);
  }
};

/// Between a padded image and its interleaved grids, which are stored along the batch.
template <bool ToBatch>
struct BatchOp : DenseOp {
  static constexpr std::string_view type = ToBatch ? "SpaceToBatchND" : "BatchToSpaceND";
  static constexpr std::string_view signature =
      ToBatch ? "T #Tblock_shape #Tpaddings -> T" : "T #Tblock_shape #Tcrops -> T";
  static constexpr std::string_view margins = ToBatch ? "paddings" : "crops";
  static constexpr std::array parameters{list_input("block_shape", 1), before_input(margins, 2),
                                         after_input(margins, 2)};

  static constexpr Inferred shape(const OpArguments& args) {
    Dims result = args.inputs[0];
    if (!result.has_rank() || !all_known(args.parameters)) return same_rank(result);
    const Dims& block = args.parameters[0];
    if (block.rank() >= result.rank() || block.rank() != args.parameters[1].rank())
      return "each spatial axis needs a block size and a pair of margins";
    const std::int64_t grids = block.num_elements();
    if (grids < 1 || !args.parameters[1].is_fully_defined() || !args.parameters[2].is_fully_defined())
      return "a block size or a margin is too small";
    if (!ToBatch && result[0] != dyn && result[0] % grids != 0)
      return "the batch does not divide into blocks";
    result[0] = ToBatch ? extent_product(result[0], grids) : result[0] == dyn ? dyn : result[0] / grids;
    for (int i = 0; i < block.rank(); ++i) {
      std::int64_t& extent = result[i + 1];
      if (extent == dyn) continue;
      const std::int64_t margin = extent_sum(args.parameters[1][i], args.parameters[2][i]);
      const std::int64_t padded = ToBatch ? extent_sum(extent, margin) : extent_product(extent, block[i]);
      if (padded == too_large || (ToBatch ? padded % block[i] != 0 : padded < margin))
        return "an axis does not suit its block size and margins";
      extent = ToBatch ? padded / block[i] : padded - margin;
    }
    return result;
  }

  static constexpr std::string_view device_code = ToBatch ? R"(
    I grid = at[0] / x.shape[0];
    at[0] %= x.shape[0];
    for (int k = p0.rank - 1; k >= 0; grid /= p0[k--]) at[k + 1] = at[k + 1] * p0[k] + grid % p0[k] - p1[k];
    return x.has(at) ? x(at) : T();)"
                                                          : R"(
    I grid = 0;
    for (int k = 0; k < p0.rank; ++k) {
      grid = grid * p0[k] + (at[k + 1] + p1[k]) % p0[k];
      at[k + 1] = (at[k + 1] + p1[k]) / p0[k];
    }
    at[0] += grid * out.shape[0];
    return x(at);)";

  static Fault run_any(const Call& call) {
    const Dims& block = call.parameters[0];
    const std::int64_t size = dtype_size(call.output.dtype);
    if (ToBatch) clear(call.output);
    for (std::int64_t grid = 0; grid < block.num_elements(); ++grid) {
      RawView space = ToBatch ? call.inputs[0] : call.output;
      RawView batch = ToBatch ? call.output : call.inputs[0];
      batch.data += grid * space.shape[0] * batch.strides[0] * size;
      std::int64_t rest = grid;
      for (int axis = block.rank(); axis > 0; rest /= block[--axis]) {
        const std::int64_t step = block[axis - 1];
        const std::int64_t start = rest % step - call.parameters[1][axis - 1];
        const std::int64_t skipped = start < 0 ? ceil_div(-start, step) : 0;
        const std::int64_t first = start + skipped * step;
        space.shape[axis] = first < space.shape[axis] ? (space.shape[axis] - first - 1) / step + 1 : 0;
        space.data += first * space.strides[axis] * size;
        batch.data += skipped * batch.strides[axis] * size;
        space.strides[axis] *= step;
      }
      batch.shape = space.shape;
      if (space.shape.num_elements() > 0) ToBatch ? copy_elements(space, batch) : copy_elements(batch, space);
    }
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/) {
    return emit_op<BatchOp<!ToBatch>>(op, op.parameters(), dy);
  }
};

using BlockOps = OpList<DepthOp<true>, DepthOp<false>, BatchOp<true>, BatchOp<false>>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Moves each square block of pixels into the channels of one pixel.
template <DataFormat Format = DataFormat::NHWC, Symbolic X, detail::AxisArgument Block>
constexpr auto space_to_depth(const X& x, const Block& block_size, OpOptions options = {}) {
  return detail::record<detail::DepthOp<true>>(
      {options.name, {}}, std::tuple(detail::amount(block_size), detail::FormatTag<Format>{}), x);
}

/// Spreads the channels of each pixel over a square block of pixels, undoing `space_to_depth`.
template <DataFormat Format = DataFormat::NHWC, Symbolic X, detail::AxisArgument Block>
constexpr auto depth_to_space(const X& x, const Block& block_size, OpOptions options = {}) {
  return detail::record<detail::DepthOp<false>>(
      {options.name, {}}, std::tuple(detail::amount(block_size), detail::FormatTag<Format>{}), x);
}

/// Pads the spatial axes, and makes each of their interleaved grids an entry of the batch.
template <Symbolic X, detail::Integers Block = Dims, detail::PaddingsArgument P = Paddings>
constexpr auto space_to_batch_nd(const X& x, const Block& block_shape, const P& paddings,
                                 OpOptions options = {}) {
  return detail::record<detail::BatchOp<true>>(
      {options.name, {}}, std::tuple_cat(std::tie(block_shape), detail::columns_of(paddings)), x);
}

/// Interleaves entries of the batch and then crops them, undoing `space_to_batch_nd`.
template <Symbolic X, detail::Integers Block = Dims, detail::PaddingsArgument P = Paddings>
constexpr auto batch_to_space_nd(const X& x, const Block& block_shape, const P& crops,
                                 OpOptions options = {}) {
  return detail::record<detail::BatchOp<false>>(
      {options.name, {}}, std::tuple_cat(std::tie(block_shape), detail::columns_of(crops)), x);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
