// Ops that write into a tensor at indices. Updates at one index all apply, in order.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <vector>

#include "fuseflow/catalog/gather.hpp"
#include "fuseflow/catalog/shape.hpp"
#include "fuseflow/ops/join.hpp"
#include "fuseflow/ops/slice.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// How an update joins the element that is there.
enum class Combine : std::uint8_t { Update, Add, Sub, Mul, Div, Min, Max };

template <Combine How, class T>
inline constexpr bool can_combine =
    How == Combine::Update || Number<T> || (ComplexNumber<T> && How <= Combine::Div);

/// Joins `count` updates, `step` apart, into adjacent elements. NaN propagates. No integer divisor may be 0.
template <Combine How, class T>
void combine_into(T* to, const T* updates, std::int64_t count, std::int64_t step = 1) {
  for (T* const end = to + count; to != end; ++to, updates += step) {
    const T update = *updates;
    if constexpr (How == Combine::Update) {
      *to = update;
    } else if constexpr (How == Combine::Add) {
      *to = wrapping_sum(*to, update);
    } else if constexpr (How == Combine::Mul) {
      *to = wrapping_product(*to, update);
    } else if constexpr (How == Combine::Sub) {
      *to = wrapping_sum(*to, wrapping_product(update, T(-1)));
    } else if constexpr (How != Combine::Div) {
      if ((How == Combine::Min ? update < *to : update > *to) || update != update) *to = update;
    } else if constexpr (Integer<T>) {
      *to = std::is_signed_v<T> && update == T(-1) ? wrapping_product(*to, update)
                                                   : static_cast<T>(*to / update);
    } else {
      *to = static_cast<T>(*to / update);
    }
  }
}

struct ScatteringOp : CoordinatesOp {
  /// As in TensorFlow, a vector of indices has one coordinate each.
  static constexpr Dims with_coordinates(const Dims& indices) {
    return indices.rank() == 1 ? Dims{indices[0], 1} : indices;
  }

  static constexpr Inferred updated(const Dims& whole, const Dims& indices, const Dims& updates) {
    if (whole.rank() == 0) return "a scalar has no axis to scatter along";
    const Inferred wanted = slices(whole, with_coordinates(indices));
    if (!wanted.ok()) return wanted;
    if (!wanted.shape.is_compatible_with(updates))
      return "the updates must have the shape of the slices that the indices pick";
    return whole.num_elements() == 0 && updates.num_elements() > 0
               ? "an empty tensor has no place for updates"
               : Inferred(whole);
  }

  template <Combine How, class T>
  static Fault scatter(const Call& call, const RawView& indices, int depth, const RawView& updates,
                       bool ignores) {
    const std::int64_t width = count_of(call.output.shape, depth);
    const std::int64_t step = updates.shape.rank() > 0 ? 1 : 0;
    const std::int64_t count =
        depth > 0 ? indices.shape.num_elements() / depth : updates.shape.num_elements() / width;
    for (std::int64_t pick = 0, slice = 0; pick < count; ++pick) {
      const Fault fault = locate(call, indices, pick * depth, depth, call.output.shape, slice);
      if (fault != nullptr && ignores) continue;
      if (fault != nullptr) return fault;
      const T* const first = updates.as<T>() + pick * width * step;
      if constexpr (How == Combine::Div && Integer<T>) {
        for (std::int64_t i = 0; i < width; ++i) {
          if (first[i * step] == 0) return "integer division by zero";
        }
      }
      if (call.output.data == nullptr) would_change(call, slice * width, width);
      if (call.output.data != nullptr)
        combine_into<How>(call.output.as<T>() + slice * width, first, width, step);
    }
    return nullptr;
  }

  static int depth_of(const RawView& indices) {
    return static_cast<int>(last_of(with_coordinates(indices.shape)));
  }
};

template <Combine How>
struct TensorScatterOp : ScatteringOp {
  static constexpr std::array<std::string_view, 7> types{
      "TensorScatterUpdate", "TensorScatterAdd", "TensorScatterSub", "", "",
      "TensorScatterMin",    "TensorScatterMax"};
  static constexpr std::string_view type = types[static_cast<int>(How)];
  static constexpr std::string_view signature = "T #Tindices T -> T";
  static constexpr CallTraits call_traits{.dense = true, .overwrites = true};

  template <class T>
  static constexpr bool accepts = can_combine<How, T>;

  static constexpr Inferred shape(const OpArguments& args) {
    return updated(args.inputs[0], args.inputs[1], args.inputs[2]);
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    copy_first_operand(call);
    return scatter<How, T>(call, call.inputs[1], depth_of(call.inputs[1]), call.inputs[2],
                           ignores_bad_indices(call.parameters[0]));
  }

  using BackwardOps = OpList<GatherNdOp, TensorScatterOp>;

  static void backward(auto& b) {
    const auto picked = [&](auto x) { return b.op("GatherNd", {x, b.input(1)}, b.attrs()); };
    if constexpr (How == Combine::Min || How == Combine::Max) {
      const auto mark = [](auto x, auto y) { return where(equal(x, y), ones_like(x), 0); };
      const auto kept = mark(b.input(), b.output());
      const auto taken = mark(b.input(2), picked(b.output()));
      const auto share =
          b.dy() /
          (kept + b.op("ScatterNd", {b.input(1), taken, b.shape(b.input(), b.dtype(b.input(1)))}, b.attrs()));
      b.set(0, kept * share);
      b.set(2, taken * picked(share));
    } else {
      b.set(0, How == Combine::Update ? b.op(type, {b.dy(), b.input(1), zeros_like(b.input(2))}, b.attrs())
                                      : b.dy());
      b.set(2, How == Combine::Sub ? -picked(b.dy()) : picked(b.dy()));
    }
  }
};

/// The same along the first axis, where one scalar may stand for all the updates.
template <Combine How>
struct ScatterRowsOp : TensorScatterOp<How> {
  static constexpr std::string_view type = "ScatterRows";
  static constexpr std::array parameters{int_attr("combine", static_cast<int>(How))};
  static constexpr bool widens = false;  ///< That would convert the whole variable.

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred wanted = GatherOp::shape(args);
    if (!wanted.ok()) return wanted;
    if (args.inputs[0].rank() > 0 && args.inputs[0][0] == 0 && args.inputs[1].num_elements() > 0)
      return "an empty tensor has no place for updates";
    return args.inputs[2].rank() == 0 || wanted.shape.is_compatible_with(args.inputs[2])
               ? Inferred(args.inputs[0])
               : "the updates must be a scalar, or a row for each index";
  }

  // Each thread owns one column of every so many rows. It copies them, and then applies their updates in
  // order.
  static constexpr const char* fault = index_fault;
  static constexpr DeviceKind device_kind = DeviceKind::Scatter;
  static constexpr std::string_view device_code = How > Combine::Sub ? "" : R"(
    const I width = out.count(1), lane = i / width, column = i % width;
    I lanes = 1;
    while (lanes < out.shape[0] && lanes * width < 65536) lanes *= 2;
    if (lane >= lanes) return;
    for (I row = lane; row < out.shape[0]; row += lanes) out[row * width + column] = x[row * width + column];
    for (I pick = 0; pick < y.count(0); ++pick) {
      const u64 row = y[pick];
      if (row >= out.shape[0]) fail();
      if (row >= out.shape[0] || (I(row) & (lanes - 1)) != lane) continue;
      T& to = out[I(row) * width + column];
      const T update = z[z.rank == 0 ? 0 : pick * width + column];
      to = p0[0] == 0 ? update : p0[0] == 1 ? T(wrap(to) + wrap(update)) : T(wrap(to) - wrap(update));
    })";

  template <class T, class...>
  static Fault run(const Call& call) {
    copy_first_operand(call);
    return ScatteringOp::scatter<How, T>(call, call.inputs[1], 1, call.inputs[2], false);
  }

  static constexpr bool differentiable = false;
};

struct ScatterNdOp : ScatteringOp {
  static constexpr std::string_view type = "ScatterNd";
  static constexpr std::string_view signature = "#Tindices T #Tindices -> T";
  static constexpr std::array parameters{list_input("shape"), CoordinatesOp::parameters[0]};

  template <class... Ts>
  using Output = Last<Ts...>;

  template <class T>
  static constexpr bool accepts = !Text<T>;

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred whole = requested_shape(args.parameters[0]);
    return whole.ok() ? updated(whole.shape, args.inputs[0], args.inputs[1]) : whole;
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    clear(call.output);
    return scatter<Combine::Add, T>(call, call.inputs[0], depth_of(call.inputs[0]), call.inputs[1],
                                    ignores_bad_indices(call.parameters[1]));
  }

  using BackwardOps = OpList<GatherNdOp>;
  static void backward(auto& b) { b.set(1, b.op("GatherNd", {b.dy(), b.input()}, b.attrs())); }
};

struct SparseToDenseOp : DenseOp {
  static constexpr std::string_view type = "SparseToDense";
  static constexpr std::string_view signature = "#Tindices #Tindices T T -> T";
  static constexpr std::array parameters{list_input("output_shape", 1), bool_attr("validate_indices", true)};

  template <class... Ts>
  using Output = Last<Ts...>;

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& indices = args.inputs[0];
    const Inferred whole = requested_shape(args.parameters[0]);
    if (indices.rank() > 2 || args.inputs[1].rank() > 1 || args.inputs[2].rank() > 0)
      return "the indices, the values or the default have too many axes";
    if (!indices.has_rank() || !whole.shape.has_rank()) return whole;
    if (!may_equal(indices.rank() == 2 ? indices[1] : 1, whole.shape.rank()))
      return "each index needs a coordinate for each axis";
    const std::int64_t count = indices.rank() > 0 ? indices[0] : 1;
    if (count > 0 && whole.shape.num_elements() == 0) return "an empty tensor has no place for values";
    return args.inputs[1].rank() < 1 || may_equal(args.inputs[1][0], count)
               ? whole
               : "there must be one value, or one for each index";
  }

  static Fault run_any(const Call& call) {
    const RawView& indices = call.inputs[0];
    const int depth = call.output.shape.rank();
    const std::int64_t size = dtype_size(call.output.dtype);
    fill_elements(call.output, call.inputs[2].data);
    for (std::int64_t pick = 0, place = 0, last = -1; pick < count_of(indices.shape, 0, 1);
         ++pick, last = place) {
      if (const Fault fault =
              CoordinatesOp::locate(call, indices, pick * depth, depth, call.output.shape, place))
        return fault;
      if (call.parameters[1][0] != 0 && place <= last)
        return call.fault("the indices are repeated or out of order", " at number ", pick);
      move_bytes(call.output.data + place * size,
                 call.inputs[1].data + pick * call.inputs[1].shape.rank() * size, size);
    }
    return nullptr;
  }

  using BackwardOps = OpList<GatherNdOp>;
  static void backward(auto& b) {
    const auto indices = b.rank(b.input()) == 2 ? b.input() : b.op("Reshape", {b.input(), b.list({-1, 1})});
    const auto picked = b.op("GatherNd", {b.dy(), indices});
    b.set(2, b.summed_to(picked, b.input(2)));
    b.set(3, reduce_sum(b.dy()) - reduce_sum(picked));
  }
};

/// One more than the greatest index in its operands, or 0.
struct IndexBoundOp : DenseOp {
  static constexpr std::string_view type = "IndexBound";
  static constexpr std::string_view signature = "#T* -> int64";
  static constexpr std::array parameters{bool_attr("is_sorted")};
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{}; }

  static Fault run_any(const Call& call) {
    std::int64_t greatest = -1;
    for (const RawView& indices : call.inputs) {
      for (std::int64_t i = 0, end = indices.shape.num_elements(); i < end; ++i) {
        const std::int64_t index = integer_at(indices, i);
        if (index < 0) return call.fault("an index is negative", ": ", index);
        if (index < greatest && call.parameters[0][0] != 0)
          return call.fault("the segment ids are not sorted", ": ", index, " follows ", greatest);
        greatest = greater_of(greatest, index);
      }
    }
    *call.output.as<std::int64_t>() = greatest < too_large ? greatest + 1 : too_large;
    return nullptr;
  }
};

/// Its operands are the indices and then the data of each part. Rows that none gives are zero.
struct StitchOp : DenseOp {
  static constexpr std::string_view type = "Stitch";
  static constexpr std::string_view signature = "int32*N T*N int64 -> T";
  static constexpr std::array parameters{scalar_input("rows")};

  static constexpr Inferred shape(const OpArguments& args) {
    const std::size_t count = args.inputs.size() / 2;
    Dims row = Dims::unknown();
    for (std::size_t i = 0; i < count; ++i) {
      const Dims& indices = args.inputs[i];
      const Dims& data = args.inputs[count + i];
      if (!indices.has_rank() || !data.has_rank()) continue;
      if (!indices.is_compatible_with(part_of(data, 0, indices.rank())) ||
          !row.is_compatible_with(part_of(data, indices.rank()))) {
        return "each part's data must have its indices' shape, and then one that all share";
      }
      row = merged(row, part_of(data, indices.rank()));
    }
    return joined_shape({value_or_dyn(args.parameters[0])}, row);
  }

  static Fault run_any(const Call& call) {
    const std::size_t count = call.inputs.size() / 2;
    const std::int64_t row = bytes_from(call.output, 1);
    clear(call.output);
    for (std::size_t part = 0; part < count; ++part) {
      for (std::int64_t i = 0, end = call.inputs[part].shape.num_elements(); i < end; ++i) {
        move_bytes(call.output.data + integer_at(call.inputs[part], i) * row,
                   call.inputs[count + part].data + i * row, row);
      }
    }
    return nullptr;
  }
};

struct DynamicStitchOp : ExpandedOp {
  static constexpr std::string_view type = "DynamicStitch";
  static constexpr std::string_view signature = "int32*N T*N -> T";

  static void expand_any(Parts<void>& parts) {
    std::vector<AnyTensor> inputs = parts.inputs();
    inputs.push_back(wire<IndexBoundOp>({inputs.begin(), inputs.begin() + std::ssize(inputs) / 2}));
    parts.yield(wire<StitchOp>(inputs));
  }

  using BackwardOps = OpList<GatherOp>;
  static void backward(auto& b) {
    for (std::size_t i = 0; i < b.size() / 2; ++i)
      b.set(b.size() / 2 + i, b.op("Gather", {b.dy(), b.input(i)}));
  }
};

using ScatteringOps =
    OpList<TensorScatterOp<Combine::Update>, TensorScatterOp<Combine::Add>, TensorScatterOp<Combine::Sub>,
           TensorScatterOp<Combine::Min>, TensorScatterOp<Combine::Max>, ScatterNdOp, SparseToDenseOp,
           PlaceSliceOp<true>, PlaceSliceOp<false>, DynamicStitchOp>;

template <Combine How, class X, class Indices, class Updates>
constexpr auto tensor_scatter(const X& tensor, const Indices& indices, const Updates& updates,
                              OpOptions options) {
  check_indices<Indices>();
  check_same_dtype<X, Updates>();
  return record<TensorScatterOp<How>>({options.name, {}}, std::tuple(Ints<0>{}), tensor, indices, updates);
}

/// A shape of the dtype of `indices`, which TensorFlow asks for.
template <class Indices, class Extents>
decltype(auto) extents_like(const Indices& indices, const Extents& shape) {
  if constexpr (Symbolic<Extents>) {
    check_same_dtype<Indices, Extents>();
    return (shape);
  } else {
    return typed<dtype_t<Indices>>(tensor_in<dtype_t<Indices>>(indices, shape));
  }
}

template <class Extents>
struct ShapeNamedBy {
  using type = DynamicShape<entry_count<Extents>>;
};

template <Tag Extents>
struct ShapeNamedBy<Extents> {
  using type = ShapeFrom<Extents>;
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

// Each is a copy of `tensor` in which the slices that `gather_nd` would pick are joined with `updates`.
constexpr auto tensor_scatter_update(const Symbolic auto& tensor, const Symbolic auto& indices,
                                     const Symbolic auto& updates, OpOptions options = {}) {
  return detail::tensor_scatter<detail::Combine::Update>(tensor, indices, updates, options);
}

constexpr auto tensor_scatter_add(const Symbolic auto& tensor, const Symbolic auto& indices,
                                  const Symbolic auto& updates, OpOptions options = {}) {
  return detail::tensor_scatter<detail::Combine::Add>(tensor, indices, updates, options);
}

constexpr auto tensor_scatter_sub(const Symbolic auto& tensor, const Symbolic auto& indices,
                                  const Symbolic auto& updates, OpOptions options = {}) {
  return detail::tensor_scatter<detail::Combine::Sub>(tensor, indices, updates, options);
}

constexpr auto tensor_scatter_min(const Symbolic auto& tensor, const Symbolic auto& indices,
                                  const Symbolic auto& updates, OpOptions options = {}) {
  return detail::tensor_scatter<detail::Combine::Min>(tensor, indices, updates, options);
}

constexpr auto tensor_scatter_max(const Symbolic auto& tensor, const Symbolic auto& indices,
                                  const Symbolic auto& updates, OpOptions options = {}) {
  return detail::tensor_scatter<detail::Combine::Max>(tensor, indices, updates, options);
}

/// `tensor_scatter_add` on zeros of `shape`.
template <detail::IndexTensor Indices, detail::GraphTensor X, detail::Integers Extents = Dims>
auto scatter_nd(const Indices& indices, const X& updates, const Extents& shape, OpOptions options = {}) {
  return detail::typed<dtype_t<X>, typename detail::ShapeNamedBy<Extents>::type>(
      detail::wire<detail::ScatterNdOp, dtype_t<X>>({indices, updates, detail::extents_like(indices, shape)},
                                                    {}, {options.name, {}}));
}

/// `default_value` in `shape`, but for `values` at `indices`, which must be in row-major order.
template <detail::IndexTensor Indices, detail::Integers Extents = Dims, detail::GraphTensor X,
          detail::Operand Default = dtype_t<X>>
auto sparse_to_dense(const Indices& indices, const Extents& shape, const X& values,
                     const Default& default_value = {}, OpOptions options = {}) {
  return detail::typed<dtype_t<X>, typename detail::ShapeNamedBy<Extents>::type>(
      detail::wire<detail::SparseToDenseOp>({indices, detail::extents_like(indices, shape), values,
                                             detail::tensor_in<dtype_t<X>>(values, default_value)},
                                            {}, {options.name, {}}));
}

/// Puts each row of `data[i]` at its entry of `indices[i]`. Both are lists, and the indices are int32.
template <detail::TensorList Indices, detail::TensorList Data>
auto dynamic_stitch(const Indices& indices, const Data& data, OpOptions options = {}) {
  if (std::size(indices) != std::size(data))
    detail::fail(Code::InvalidArgument, "dynamic_stitch needs indices for each part of the data");
  std::vector<AnyTensor> inputs(std::begin(indices), std::end(indices));
  inputs.insert(inputs.end(), std::begin(data), std::end(data));
  return detail::typed<dtype_t<typename Data::value_type>>(
      detail::wire<detail::DynamicStitchOp>(inputs, {}, {options.name, {}}));
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
