// Ops whose results' shapes depend on what they find, and the nodes of `bucketize` and `top_k`.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fuseflow/ops/finders.hpp"
#include "fuseflow/ops/gather_rows.hpp"
#include "fuseflow/ops/search.hpp"
#include "fuseflow/tf/check_shape.hpp"
#include "fuseflow/tf/layout.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct WhereOp : ExpandedOp {
  static constexpr std::string_view type = "Where";
  static constexpr std::string_view signature = "T -> int64";

  template <class T>
  static constexpr bool accepts = !Text<T>;

  template <class T>
  static void expand(Parts<T>& parts) {
    const AnyTensor count = wire<CountingOp<NonzeroFinder>, T>({parts[0]}, {{"only_counts", true}});
    parts.yield(wire<CoordinateListOp, T>({parts[0], count}, {{"out_idx", DType::Int64}}));
  }
};

template <bool WithCounts>
struct UniqueOp : ExpandedOp {
  static constexpr std::string_view type = WithCounts ? "UniqueWithCounts" : "Unique";
  static constexpr std::string_view signature =
      WithCounts ? "T -> y:T idx:#out_idx=int32 count:#out_idx=int32" : "T -> y:T idx:#out_idx=int32";

  template <class T>
  static constexpr bool accepts = !ComplexNumber<T>;

  template <class T>
  static void expand(Parts<T>& parts) {
    const AnyTensor distinct =
        wire<CountingOp<UniqueFinder>, T>({parts[0]}, {{"what", +UniqueFinder::Firsts}});
    const auto list = [&](int what, const AnyTensor& count) {
      return wire<ListingOp<UniqueFinder>, T>({parts[0], count},
                                              {{"what", what}, {"out_idx", parts.result(1)}});
    };
    parts.yield(wire<GatherOp>({parts[0], list(UniqueFinder::Firsts, distinct)}),
                list(UniqueFinder::Places, size_of(parts[0])));
    if (WithCounts) parts.yield(list(UniqueFinder::Counts, distinct));
  }

  static constexpr bool differentiable = false;
};

struct ListDiffOp : UniqueOp<false> {
  static constexpr std::string_view type = "ListDiff";
  static constexpr std::string_view signature = "T T -> out:T idx:#out_idx=int32";

  template <class T>
  static void expand(Parts<T>& parts) {
    const AnyTensor places = found_by<MissingFinder, T>(parts.inputs(), parts.result(1));
    parts.yield(wire<GatherOp>({parts[0], places}), places);
  }
};

struct DynamicPartitionOp : ExpandedOp {
  static constexpr std::string_view type = "DynamicPartition";
  static constexpr std::string_view signature = "T int32 -> T*num_partitions";
  static constexpr std::array parameters{int_attr("num_partitions")};

  static void expand_any(Parts<void>& parts) {
    for (std::size_t part = 0, count = parts.node().outputs.size(); part < count; ++part) {
      const AttrMap attrs{{"part", part}, {"num_partitions", count}};
      parts.yield(wire<PartitionRowsOp>(
          {parts[0], parts[1], wire<CountingOp<PartitionFinder>, bool>(parts.inputs(), attrs)}, attrs));
    }
  }

  static auto gradient(auto& op, auto dy, auto /*y*/, auto x, auto partitions) {
    const auto first = with_parameters<DynamicPartitionOp>(op, op.positions(x), partitions);
    std::optional<decltype(x)> total;
    for (std::size_t part = 0; part < dy.size(); ++part) {
      if (!op.has_gradient(part)) continue;
      const auto term = op.added_at(dy[part], op.output(first, part), x);
      total = total ? *total + term : term;
    }
    return std::tuple{total.value_or(zeros_like(x)), NoGradient{}};
  }
};

struct BucketizeOp : OnNumbers<ExpandedOp> {
  using Plain = BucketsOp;
  static constexpr std::string_view type = "Bucketize";
  static constexpr std::string_view signature = "T -> int32";

  template <class T>
  static void expand(Parts<T>& parts) {
    std::vector<float> boundaries;
    for (const AttrValue& item : list_attr(parts.node(), "boundaries", AttrValue::Kind::Real))
      boundaries.push_back(item.as_float());
    parts.yield(wire<BucketsOp, T>({parts[0], constant(boundaries)}));
  }
};

struct TopKV2Op : OnNumbers<ExpandedOp> {
  using Plain = TopPlacesOp;
  static constexpr std::string_view type = "TopKV2";
  static constexpr std::string_view signature = "T #Tk -> values:T indices:#index_type=int32";

  template <class T>
  static void expand(Parts<T>& parts) {
    const AnyTensor places = wire<TopPlacesOp, T>(parts.inputs(), {{"index_type", parts.result(1)}});
    parts.yield(wire<TakeAlongRowsOp>({parts[0], places}), places);
  }

  static auto gradient(auto& op, auto dy, auto y, auto x, auto /*k*/) {
    const Dims last{op.dims(x).has_rank() ? op.dims(x).rank() - 1 : -1};
    const auto picked = emit_op<GatherV2Op>(op, std::tuple(last, last), op.positions(x), y[1]);
    return std::tuple{op.added_at(dy[0], picked, x), NoGradient{}};
  }
};

/// The entry of each row that would be at place `n` if it were sorted. Ties share its gradient.
struct NthElementOp : OnNumbers<ExpandedOp> {
  static constexpr std::string_view type = "NthElement";
  static constexpr std::string_view signature = "T int32 -> T";

  template <class T>
  static void expand(Parts<T>& parts) {
    pick(parts, catalogued<TopPlacesOp, T>);
  }

  FUSEFLOW_COLD static void pick(AnyParts& parts, const Implementation& top_places) {
    const auto n = shaped(typed<std::int32_t>(parts.any(1)), {});
    const auto length = sliced(typed<std::int32_t>(shape_of(parts.any(0), DType::Int32)), -1);
    const AnyTensor count = parts.flag("reverse") ? AnyTensor(n + 1) : AnyTensor(length - n);
    const auto places = typed<std::int64_t>(
        AnyTensor(wire_op(top_places, {}, {parts.any(0), count}, {{"index_type", DType::Int64}})));
    const AnyTensor last = wire<TakeAlongRowsOp>({parts.any(0), sliced(places, ellipsis, -1, newaxis)});
    parts.yield(wire<SqueezeOp>({last}, {{"squeeze_dims", integer_list({-1})}}));
  }

  static auto gradient(auto& /*op*/, auto dy, auto y, auto x, auto /*n*/) {
    const auto ties = where(equal(x, expand_dims(y, axes<-1>)), ones_like(x), 0);
    return std::tuple{ties * expand_dims(dy / reduce_sum(ties, axes<-1>), axes<-1>), NoGradient{}};
  }
};

/// With `k` as an attribute.
struct InTopKOp : ExpandedOp {
  static constexpr std::string_view type = "InTopK";
  static constexpr std::string_view signature = "float32 #T -> bool";

  static void expand_any(Parts<void>& parts) {
    const Dims k{parts.parameter(int_attr("k"))};
    parts.yield(wire<InTopKV2Op>(
        {parts[0], parts[1],
         constant(parameter_array(Parameter::Form::ScalarInput, &k, parts[1].dtype() == DType::Int64))}));
  }
};

using SearchingOps = OpList<WhereOp, UniqueOp<false>, UniqueOp<true>, ListDiffOp, DynamicPartitionOp,
                            BoundOp<false>, BoundOp<true>, BucketizeOp>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The coordinates of each element that is not zero or false, a row for each.
template <detail::GraphTensor X>
auto where(const X& condition, OpOptions options = {}) {
  return detail::typed<std::int64_t, Shape<dyn, shape_t<X>::rank>>(
      detail::wire<detail::WhereOp, dtype_t<X>>({condition}, {}, {options.name, {}}));
}

/// The rows of `x` where a vector of bools holds.
template <detail::GraphTensor X, class S>
auto boolean_mask(const X& x, const Tensor<bool, S>& mask, OpOptions options = {}) {
  static_assert(S::rank == 1, "fuseflow: the mask must be a vector");
  const auto scope = detail::GraphBuilder::scope({options.name, "boolean_mask"}, x);
  const auto checked = fuseflow::reshape(mask, fuseflow::shape(x)(Slice{.stop = 1}));
  return fuseflow::gather(x, fuseflow::squeeze(fuseflow::where(checked), axes<1>));
}

/// A tuple of a vector's distinct values, in order of appearance, and the place among them of each element.
template <class Index = std::int32_t, detail::GraphTensor X>
auto unique(const X& x, OpOptions options = {}) {
  const AnyTensor values = detail::wire<detail::UniqueOp<false>, dtype_t<X>>(
      {x}, {{"out_idx", dtype_of<Index>}}, {options.name, {}});
  return std::tuple{detail::typed<dtype_t<X>, Shape<dyn>>(values),
                    detail::typed<Index, shape_t<X>>(detail::sibling(values, 1))};
}

/// The same, and how often each value appears.
template <class Index = std::int32_t, detail::GraphTensor X>
auto unique_with_counts(const X& x, OpOptions options = {}) {
  const AnyTensor values = detail::wire<detail::UniqueOp<true>, dtype_t<X>>(
      {x}, {{"out_idx", dtype_of<Index>}}, {options.name, {}});
  return std::tuple{detail::typed<dtype_t<X>, Shape<dyn>>(values),
                    detail::typed<Index, shape_t<X>>(detail::sibling(values, 1)),
                    detail::typed<Index, Shape<dyn>>(detail::sibling(values, 2))};
}

/// A tuple of the elements of `x` that are not in `y`, and their places.
template <class Index = std::int32_t, detail::GraphTensor X, detail::GraphTensor Y>
auto setdiff1d(const X& x, const Y& y, OpOptions options = {}) {
  detail::check_same_dtype<X, Y>();
  const AnyTensor values = detail::wire<detail::ListDiffOp, dtype_t<X>>(
      {x, y}, {{"out_idx", dtype_of<Index>}}, {options.name, {}});
  return std::tuple{detail::typed<dtype_t<X>, Shape<dyn>>(values),
                    detail::typed<Index, Shape<dyn>>(detail::sibling(values, 1))};
}

/// A std::vector of `count` tensors, each with the rows of `data` whose entry of `partitions` is its number.
template <detail::GraphTensor X, class S>
auto dynamic_partition(const X& data, const Tensor<std::int32_t, S>& partitions, int count,
                       OpOptions options = {}) {
  if (count < 1)
    detail::fail(Code::InvalidArgument, "dynamic_partition needs at least one part, not ", count);
  using Each = detail::CertainShape<detail::PartitionRowsOp, detail::Given<Dims, Dims, Dims>, X,
                                    Tensor<std::int32_t, S>>;
  return detail::all_outputs<dtype_t<X>, Each>(detail::wire<detail::DynamicPartitionOp>(
      {data, partitions}, {{"num_partitions", count}}, {options.name, {}}));
}

/// For each element, how many of the sorted `boundaries` are at most it.
template <detail::GraphTensor X>
auto bucketize(const X& x, const std::vector<float>& boundaries, OpOptions options = {}) {
  const AttrValue list = AttrValue::list({boundaries.begin(), boundaries.end()});
  return detail::typed<std::int32_t, shape_t<X>>(
      detail::wire<detail::BucketizeOp, dtype_t<X>>({x}, {{"boundaries", list}}, {options.name, {}}));
}

/// A tuple of the `k` greatest entries along the last axis, greatest first, and their int32 places.
template <detail::GraphTensor X, detail::Integers K>
auto top_k(const X& x, const K& k, OpOptions options = {}) {
  using S = typename detail::TopShape<X, K>::type;
  const AnyTensor values = detail::wire<detail::TopKV2Op, dtype_t<X>>(
      {x, detail::scalar_in<std::int32_t>(x, k)}, {}, {options.name, {}});
  return std::tuple{detail::typed<dtype_t<X>, S>(values),
                    detail::typed<std::int32_t, S>(detail::sibling(values, 1))};
}

/// The entry along the last axis that would be at place `n` if that were sorted, from the least or the
/// greatest.
template <detail::GraphTensor X, detail::Integers N>
auto nth_element(const X& x, const N& n, bool greatest_first = false, OpOptions options = {}) {
  return detail::typed<dtype_t<X>>(detail::wire<detail::NthElementOp, dtype_t<X>>(
      {x, detail::scalar_in<std::int32_t>(x, n)}, {{"reverse", greatest_first}}, {options.name, {}}));
}

}  // namespace FUSEFLOW_ISA

namespace nn {

using fuseflow::nth_element;  // NOLINT(misc-unused-using-decls)
using fuseflow::top_k;        // NOLINT(misc-unused-using-decls)

}  // namespace nn
}  // namespace fuseflow
