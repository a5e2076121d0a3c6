// Ops that read or write a tensor at coordinates. Updates at one index all apply, in order.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/ops/combine.hpp"
#include "fuseflow/ops/compose.hpp"
#include "fuseflow/ops/gather.hpp"
#include "fuseflow/ops/own_loops.hpp"
#include "fuseflow/ops/reduce.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// An op with indices whose last axis holds coordinates.
struct CoordinatesOp : DenseOp {
  static constexpr std::array parameters{choice_attr("bad_indices_policy", " DEFAULT ERROR IGNORE", 0)};

  static bool ignores_bad_indices(const Dims& policy) { return policy[0] == 3; }

  /// The shape of the slices that `indices` pick from `whole`.
  static constexpr Inferred slices(const Dims& whole, const Dims& indices) {
    if (indices.rank() == 0) return "the indices need at least one axis";
    if (!whole.has_rank() || !indices.has_rank() || last_of(indices) == dyn) return Dims::unknown();
    if (last_of(indices) > whole.rank()) return "the indices have more coordinates than the tensor has axes";
    return joined_shape(part_of(indices, 0, indices.rank() - 1),
                        part_of(whole, static_cast<int>(last_of(indices))));
  }

  /// Sets `slice` to the number of the one at `depth` coordinates from `first` on, unless one is out of
  /// range.
  static Fault locate(const Call& call, const RawView& indices, std::int64_t first, int depth,
                      const Dims& whole, std::int64_t& slice) {
    slice = 0;
    for (int axis = 0; axis < depth; ++axis) {
      const std::int64_t index = integer_at(indices, first + axis);
      if (index < 0 || index >= whole[axis]) return out_of_range(call, index, whole[axis]);
      slice = slice * whole[axis] + index;
    }
    return nullptr;
  }
};

struct ScatterNdOp;

struct GatherNdOp : CoordinatesOp {
  static constexpr std::string_view type = "GatherNd";
  static constexpr std::string_view signature = "Tparams #Tindices -> Tparams";
  static constexpr Inferred shape(const OpArguments& args) { return slices(args.inputs[0], args.inputs[1]); }

  static constexpr const char* fault = index_fault;
  static constexpr std::string_view device_code = R"(
    const int depth = y.shape[y.rank - 1];
    const I row = x.count(depth);
    I slice = 0;
    for (int axis = 0; axis < depth; ++axis) {
      const u64 index = y[i / row * depth + axis];
      if (index >= x.shape[axis]) return p0[0] == 3 ? T() : T(fail());
      slice = slice * x.shape[axis] + I(index);
    }
    return x[slice * row + i % row];)";

  static Fault run_any(const Call& call) {
    const RawView& params = call.inputs[0];
    const auto depth = static_cast<int>(last_of(call.inputs[1].shape));
    const std::int64_t bytes = bytes_from(params, depth);
    if (ignores_bad_indices(call.parameters[0])) clear(call.output);
    for (std::int64_t pick = 0, end = bytes_from(call.output, 0) / bytes, slice = 0; pick < end; ++pick) {
      const Fault problem = locate(call, call.inputs[1], pick * depth, depth, params.shape, slice);
      if (problem != nullptr && !ignores_bad_indices(call.parameters[0])) return problem;
      if (problem == nullptr) move_bytes(call.output.data + pick * bytes, params.data + slice * bytes, bytes);
    }
    return nullptr;
  }

  /// Here a vector of indices is one set of coordinates, which ScatterNd takes only as a row.
  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto params, auto indices) {
    const bool is_one = op.dims(indices).rank() == 1;
    const auto rows = [&](auto x) { return is_one ? assume(expand_dims(x, axes<0>)) : assume(x); };
    return std::tuple{with_shape_of<ScatterNdOp>(op, params, rows(indices), rows(dy)), NoGradient{}};
  }
};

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

  /// In a rule: the slices of `whole` that the updates went to.
  template <class Updates>
  static constexpr auto picked(auto& op, auto whole, auto indices, const Updates& /*updates*/) {
    const auto rows = op.dims(indices).rank() == 1 ? assume(expand_dims(indices, axes<-1>)) : assume(indices);
    return assume<shape_t<Updates>>(with_parameters<GatherNdOp>(op, whole, rows));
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

  static constexpr auto gradient(auto& op, auto dy, [[maybe_unused]] auto y, [[maybe_unused]] auto x,
                                 auto indices, auto updates) {
    const auto pick = [&](auto whole) { return picked(op, whole, indices, updates); };
    if constexpr (How == Combine::Min || How == Combine::Max) {
      const auto mark = [](auto a, auto b) { return where(equal(a, b), ones_like(a), 0); };
      const auto kept = mark(x, y);
      const auto taken = mark(updates, pick(y));
      const auto share = dy / (kept + with_shape_of<ScatterNdOp>(op, x, indices, taken));
      return std::tuple{kept * share, NoGradient{}, taken * pick(share)};
    } else if constexpr (How == Combine::Update) {
      return std::tuple{with_parameters<TensorScatterOp>(op, dy, indices, zeros_like(updates)), NoGradient{},
                        pick(dy)};
    } else {
      return std::tuple{dy, NoGradient{}, How == Combine::Sub ? -pick(dy) : pick(dy)};
    }
  }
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

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto indices, auto updates) {
    return std::tuple{NoGradient{}, picked(op, dy, indices, updates)};
  }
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

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto indices, auto values,
                                 auto /*otherwise*/) {
    const int rank = op.dims(indices).rank();
    if (rank < 0) op.refuse(" unless the rank of its indices is known");
    const auto picked =
        with_parameters<GatherNdOp>(op, dy, rank == 2 ? assume(indices) : assume(reshape(indices, {-1, 1})));
    return std::tuple{NoGradient{}, op.summed_to(picked, values), reduce_sum(dy) - reduce_sum(picked)};
  }
};

template <Combine How, class X, class Indices, class Updates>
constexpr auto tensor_scatter(const X& tensor, const Indices& indices, const Updates& updates,
                              OpOptions options) {
  check_indices<Indices>();
  check_same_dtype<X, Updates>();
  return record<TensorScatterOp<How>>({options.name, {}}, std::tuple(Ints<0>{}), tensor, indices, updates);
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

/// The elements or slices of `params` at the coordinates along the last axis of `indices`.
template <Symbolic X, Symbolic Indices>
constexpr auto gather_nd(const X& params, const Indices& indices, OpOptions options = {}) {
  detail::check_indices<Indices>();
  return detail::record<detail::GatherNdOp>({options.name, {}}, std::tuple(detail::Ints<0>{}), params,
                                            indices);
}

/// A copy of `tensor` in which `updates` replace the slices that `gather_nd` would pick.
constexpr auto tensor_scatter_update(const Symbolic auto& tensor, const Symbolic auto& indices,
                                     const Symbolic auto& updates, OpOptions options = {}) {
  return detail::tensor_scatter<detail::Combine::Update>(tensor, indices, updates, options);
}

/// A copy of `tensor` with `updates` added to the slices that `gather_nd` would pick.
constexpr auto tensor_scatter_add(const Symbolic auto& tensor, const Symbolic auto& indices,
                                  const Symbolic auto& updates, OpOptions options = {}) {
  return detail::tensor_scatter<detail::Combine::Add>(tensor, indices, updates, options);
}

/// The same as `tensor_scatter_add`, but it subtracts.
constexpr auto tensor_scatter_sub(const Symbolic auto& tensor, const Symbolic auto& indices,
                                  const Symbolic auto& updates, OpOptions options = {}) {
  return detail::tensor_scatter<detail::Combine::Sub>(tensor, indices, updates, options);
}

/// The same as `tensor_scatter_add`, but it keeps the lesser of each element and its update.
constexpr auto tensor_scatter_min(const Symbolic auto& tensor, const Symbolic auto& indices,
                                  const Symbolic auto& updates, OpOptions options = {}) {
  return detail::tensor_scatter<detail::Combine::Min>(tensor, indices, updates, options);
}

/// The same as `tensor_scatter_add`, but it keeps the greater of each element and its update.
constexpr auto tensor_scatter_max(const Symbolic auto& tensor, const Symbolic auto& indices,
                                  const Symbolic auto& updates, OpOptions options = {}) {
  return detail::tensor_scatter<detail::Combine::Max>(tensor, indices, updates, options);
}

/// `tensor_scatter_add` on zeros of `shape`.
template <detail::IndexTensor Indices, Symbolic X, detail::Integers Extents = Dims>
constexpr auto scatter_nd(const Indices& indices, const X& updates, const Extents& shape,
                          OpOptions options = {}) {
  detail::check_dtype<detail::ScatterNdOp, dtype_t<X>>();
  return detail::assume<typename detail::ShapeNamedBy<Extents>::type>(detail::record<detail::ScatterNdOp>(
      {options.name, {}}, std::tuple(detail::in_dtype_of(indices, shape), detail::Ints<0>{}), indices,
      updates));
}

/// `default_value` in `shape`, but for `values` at `indices`, which must be in row-major order.
template <detail::IndexTensor Indices, detail::Integers Extents = Dims, Symbolic X,
          detail::Operand Default = dtype_t<X>>
constexpr auto sparse_to_dense(const Indices& indices, const Extents& shape, const X& values,
                               const Default& default_value = {}, OpOptions options = {}) {
  const auto otherwise = detail::settled<dtype_t<X>>(default_value);
  detail::check_dtypes<detail::SparseToDenseOp, X, std::remove_const_t<decltype(otherwise)>>();
  return detail::assume<typename detail::ShapeNamedBy<Extents>::type>(detail::record<detail::SparseToDenseOp>(
      {options.name, {}}, std::tuple(detail::in_dtype_of(indices, shape), detail::Ints<1>{}), indices, values,
      detail::adopted<dtype_t<X>>(otherwise)));
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
