// Reductions over segments, and the family of all reductions.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "fuseflow/catalog/scatter.hpp"
#include "fuseflow/catalog/search.hpp"
#include "fuseflow/catalog/sequence.hpp"
#include "fuseflow/ops/reduce.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// ArgMax or ArgMin with either dtype of result.
template <class Op>
struct AnySearchOp : OnNumbers<ExpandedOp> {
  static constexpr std::string_view type = Op::type;
  static constexpr std::string_view signature = Op::signature;

  template <class T>
  static void expand(Parts<T>& parts) {
    const auto places = typed<std::int64_t>(wire<Op, T>(parts.inputs()));
    parts.result() == DType::Int64 ? parts.yield(places) : parts.yield(cast<std::int32_t>(places));
  }
};

/// The norm of any numbers.
struct EuclideanNormOp : AlsoComplex<OnNumbers<ExpandedOp>> {
  static constexpr std::string_view type = NormOp::type;
  static constexpr std::string_view signature = FoldOp::signature;
  static constexpr auto parameters = FoldOp::parameters;

  template <class T>
  static void expand(Parts<T>& parts) {
    const auto norm_of = [&]<class R>(const Tensor<R>& reals) {
      return typed<R>(wire<NormOp, R>({reals, parts.any(1)}, parts.attrs()));
    };
    if constexpr (ComplexNumber<T>) {
      parts.yield(cast<T>(norm_of(abs(parts[0]))));
    } else {
      parts.yield(cast<T>(norm_of(cast<std::conditional_t<Integer<T>, double, T>>(parts[0]))));
    }
  }

  static auto gradient(auto& op, auto dy, auto y, auto x) { return NormOp::gradient(op, dy, y, x); }
};

enum class Segments : std::uint8_t { Sum, Mean, SqrtN, Prod, Min, Max };

/// Folds the rows of its first operand by the ids in its second. Rows with a negative id are left out.
template <Segments How>
struct UnsortedSegmentOp : DenseOp {
  static constexpr std::array<std::string_view, 6> types{"UnsortedSegmentSum", "SegmentMean",
                                                         "SegmentSqrtN",       "UnsortedSegmentProd",
                                                         "UnsortedSegmentMin", "UnsortedSegmentMax"};
  static constexpr std::string_view type = types[static_cast<int>(How)];
  static constexpr std::string_view signature = "T #Tindices #Tnumsegments -> T";
  static constexpr std::array parameters{scalar_input("num_segments")};
  static constexpr Combine combine = How == Segments::Prod  ? Combine::Mul
                                     : How == Segments::Min ? Combine::Min
                                     : How == Segments::Max ? Combine::Max
                                                            : Combine::Add;

  /// An empty segment gets an end of the dtype's own range.
  static constexpr bool widens = How != Segments::Min && How != Segments::Max;

  template <class T>
  static constexpr bool accepts = How == Segments::SqrtN ? Real<T> : can_combine<combine, T>;

  static constexpr Inferred shape(const OpArguments& args) {
    if (args.parameters[0].has_rank() && args.parameters[0][0] < 0)
      return "the number of segments is negative";
    if (const Inferred checked = PartitionFinder::check(args); !checked.ok())
      return "the data's shape must start with that of the segment ids";
    if (!all_known(args.inputs)) return Dims::unknown();
    return joined_shape({value_or_dyn(args.parameters[0])}, part_of(args.inputs[0], args.inputs[1].rank()));
  }

  template <class T>
  static constexpr T start() {
    if constexpr (widens) {
      return T(How == Segments::Prod ? 1 : 0);
    } else if constexpr (Narrow<T>) {
      return T(How == Segments::Min ? T::largest : -T::largest);
    } else {
      return How == Segments::Min ? (std::numeric_limits<T>::max)() : std::numeric_limits<T>::lowest();
    }
  }

  /// `empty` is the result of a segment that has no rows.
  template <class T>
  static Fault fold(const Call& call, T empty) {
    const std::int64_t segments = call.output.shape[0];
    const std::int64_t width = count_of(call.output.shape, 1);
    const std::int64_t ids = call.inputs[1].shape.num_elements();
    // Only the segments that have rows get a total, in the order that they are met.
    std::vector<Running<T>> totals(static_cast<std::size_t>(lesser(segments, ids) * width));
    std::vector<Running<T>> row(static_cast<std::size_t>(width));
    std::vector<std::int64_t> counts(static_cast<std::size_t>(segments));
    std::vector<Running<T>*> total_of(counts.size());
    Running<T>* unused = totals.data();
    for (std::int64_t i = 0; i < ids; ++i) {
      const std::int64_t id = integer_at(call.inputs[1], i);
      if (id >= segments) return out_of_range(call, id, segments);
      if (id < 0) continue;
      const bool is_first = counts[static_cast<std::size_t>(id)]++ == 0;
      Running<T>*& total = total_of[static_cast<std::size_t>(id)];
      if (is_first) total = std::exchange(unused, unused + width);
      std::copy_n(call.inputs[0].as<T>() + i * width, width, is_first ? total : row.data());
      if (!is_first) combine_into<combine>(total, row.data(), width);
    }
    std::fill_n(call.output.as<T>(), segments * width, empty);
    for (std::size_t id = 0; id < counts.size(); ++id) {
      const std::int64_t count = counts[id];
      for (std::size_t column = 0; count > 0 && column < row.size(); ++column) {
        Running<T> total = total_of[id][column];
        if constexpr (How == Segments::SqrtN) total /= std::sqrt(static_cast<double>(count));
        if constexpr (How == Segments::Mean && Integer<T>) total = static_cast<T>(total / count);
        if constexpr (How == Segments::Mean && !Integer<T>) total /= static_cast<double>(count);
        call.output.as<T>()[id * row.size() + column] = static_cast<T>(total);
      }
    }
    return nullptr;
  }

  static constexpr const char* fault = index_fault;
  static constexpr DeviceKind device_kind = DeviceKind::Scatter;
  static constexpr std::string_view device_code = How != Segments::Sum ? "" : R"(
    const I width = out.count(1);
    const i64 id = y[i / width];
    if (id >= out.shape[0]) fail();
    if (id >= 0 && id < out.shape[0]) add_atomically(&out[I(id) * width + i % width], x[i]);)";

  template <class T, class...>
  static Fault run(const Call& call) {
    return fold(call, start<T>());
  }

  using BackwardOps = OpList<GatherOp, UnsortedSegmentOp>;
  using IndexOps = OpList<MaximumOp>;

  /// The gradient of the rows `x` that have these ids.
  static auto gradient_of_rows(auto& b, auto x, auto ids) {
    const auto fold = [&](std::string_view op, auto rows) {
      return b.op(op, {rows, ids, b.extent(b.output(), 0)});
    };
    // A row of zeros in front serves the negative ids.
    const auto spread = [&](auto rows) {
      const auto padded =
          b.op("ConcatV2", {reduce_sum(zeros_like(rows), axes<0>, keepdims), rows, b.scalar(0)});
      return b.op("Gather", {padded, maximum(ids + 1, 0)});
    };
    const auto total = [&](auto rows) { return spread(fold("UnsortedSegmentSum", rows)); };
    const auto dy = spread(b.dy());
    if constexpr (How == Segments::Prod) {
      return dy * product_of_others(x, total, [&](auto rows) { return spread(fold(type, rows)); });
    } else if constexpr (How == Segments::Min || How == Segments::Max) {
      const auto ties = where(equal(x, spread(b.output())), ones_like(x), 0);
      return where(total(ties) > 0, ties * dy / total(ties), 0);
    } else {
      return How == Segments::Sum    ? dy
             : How == Segments::Mean ? dy / total(ones_like(x))
                                     : dy * rsqrt(total(ones_like(x)));
    }
  }

  static void backward(auto& b) { b.set(0, gradient_of_rows(b, b.input(), b.input(1))); }
};

template <Segments How>
struct SortedRowsOp : UnsortedSegmentOp<How> {
  static constexpr Inferred shape(const OpArguments& args) {
    return may_have_rank(args.inputs[1], 1) ? UnsortedSegmentOp<How>::shape(args)
                                            : "the segment ids must be a vector";
  }

  static constexpr std::string_view device_code = {};

  template <class T, class...>
  static Fault run(const Call& call) {
    if constexpr (How == Segments::Mean && Integer<T>) {
      return integer_means<T>(call);
    } else {
      const Fault fault = UnsortedSegmentOp<How>::fold(call, T(How == Segments::Prod ? 1 : 0));
      if constexpr ((How == Segments::Mean || How == Segments::SqrtN) && std::is_same_v<T, double>) {
        if (fault == nullptr) redo_overflows(call);
      }
      return fault;
    }
  }

 private:
  /// Calls `visit(rows, count, results)` for each segment that has rows.
  template <class T>
  static Fault for_each_segment(const Call& call, const auto& visit) {
    const std::int64_t width = count_of(call.output.shape, 1);
    const RawView& ids = call.inputs[1];
    for (std::int64_t first = 0, last = 0; first < ids.shape[0]; first = last) {
      const std::int64_t id = integer_at(ids, first);
      if (id < 0 || id >= call.output.shape[0]) return out_of_range(call, id, call.output.shape[0]);
      while (last < ids.shape[0] && integer_at(ids, last) == id) ++last;
      visit(call.inputs[0].as<T>() + first * width, last - first,
            Span<T>(call.output.as<T>() + id * width, static_cast<std::size_t>(width)));
    }
    return nullptr;
  }

  template <class T>
  static Fault integer_means(const Call& call) {
    std::vector<std::conditional_t<sizeof(T) == 8, __int128_t, std::int64_t>> totals;
    clear(call.output);
    return for_each_segment<T>(call, [&](const T* next, std::int64_t count, Span<T> means) {
      totals.assign(means.size(), 0);
      for (std::int64_t row = 0; row < count; ++row) {
        for (auto& total : totals) total += *next++;
      }
      for (std::size_t i = 0; i < means.size(); ++i) means[i] = static_cast<T>(totals[i] / count);
    });
  }

  static void redo_overflows(const Call& call) {
    for_each_segment<double>(call, [](const double* rows, std::int64_t count, Span<double> results) {
      const auto size = static_cast<double>(count);
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (headroom<double>(results[i]) >= 0) continue;
        ScaledSum sum;
        for (std::int64_t row = 0; row < count; ++row) sum.add(rows[row * results.size() + i]);
        results[i] = sum.over(How == Segments::Mean ? size : std::sqrt(size));
      }
    });
  }
};

template <Segments How, bool Sparse = false>
struct SegmentOp : ExpandedOp {
  static constexpr std::array<std::string_view, 6> types{"SparseSegmentSum",   "SparseSegmentMean",
                                                         "SparseSegmentSqrtN", "SparseSegmentProd",
                                                         "SparseSegmentMin",   "SparseSegmentMax"};
  static constexpr std::string_view type =
      types[static_cast<int>(How)].substr(Sparse ? 0 : sizeof "Sparse" - 1);
  static constexpr std::string_view signature = Sparse ? "T #Tidx #Tsegmentids -> T" : "T #Tindices -> T";

  template <class T>
  static constexpr bool accepts =
      Sparse && How != Segments::Sum ? Real<T> : UnsortedSegmentOp<How>::template accepts<T>;

  template <class T>
  static void expand(Parts<T>& parts) {
    const AnyTensor ids = parts.any(Sparse ? 2 : 1);
    const AnyTensor rows = Sparse ? wire<GatherOp>({parts[0], parts.any(1)}) : parts.any(0);
    parts.yield(wire<SortedRowsOp<How>, T>({rows, ids, wire<IndexBoundOp>({ids}, {{"is_sorted", true}})}));
  }

  using BackwardOps = UnsortedSegmentOp<How>::BackwardOps;
  using IndexOps = OpList<MaximumOp>;

  static void backward(auto& b) {
    const auto rows = Sparse ? b.op("Gather", {b.input(), b.input(1)}) : b.input();
    const auto gradient = UnsortedSegmentOp<How>::gradient_of_rows(b, rows, b.input(b.size() - 1));
    Sparse ? GatherV2Op::add_rows(b, gradient) : b.set(0, gradient);
  }
};

/// Values past the last bin are left out. With no weights, each counts 1.
struct BincountOp : OnNumbers<DenseOp> {
  static constexpr std::string_view type = "Bincount";
  static constexpr std::string_view signature = "int32 int32 T -> T";
  static constexpr std::array parameters{scalar_input("size", 1)};

  template <class... Ts>
  using Output = Last<Ts...>;

  static constexpr Inferred shape(const OpArguments& args) {
    if (args.parameters[0].has_rank() && args.parameters[0][0] < 0) return "the size is negative";
    if (args.inputs[1].num_elements() > 0 && !args.inputs[0].is_compatible_with(args.inputs[1]))
      return "the weights must be empty, or have the values' shape";
    return Dims{value_or_dyn(args.parameters[0])};
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    std::vector<Running<T>> bins(static_cast<std::size_t>(call.output.shape[0]));
    const bool has_weights = call.inputs[1].shape.num_elements() > 0;
    for (std::int64_t i = 0, end = call.inputs[0].shape.num_elements(); i < end; ++i) {
      const std::int32_t value = call.inputs[0].as<std::int32_t>()[i];
      if (value < 0) return call.fault("a value is negative", ": ", value);
      if (const auto bin = static_cast<std::size_t>(value); bin < bins.size()) {
        bins[bin] = wrapping_sum<Running<T>>(
            bins[bin], static_cast<Running<T>>(has_weights ? call.inputs[1].as<T>()[i] : T(1)));
      }
    }
    for (T* next = call.output.as<T>(); const Running<T> total : bins) *next++ = static_cast<T>(total);
    return nullptr;
  }

  static constexpr bool differentiable = false;
};

template <Segments How, class X, class... Indices>
auto segments(OpOptions options, const X& data, const Indices&... indices) {
  using S = CertainShape<UnsortedSegmentOp<How>, Given<Dims>, X, Tensor<std::int32_t, Shape<dyn>>>;
  return typed<dtype_t<X>, S>(
      wire<SegmentOp<How, sizeof...(Indices) == 2>, dtype_t<X>>({data, indices...}, {}, {options.name, {}}));
}

template <Segments How, class X, class Ids, class Count>
constexpr auto unsorted_segments(OpOptions options, const X& data, const Ids& ids, const Count& count) {
  check_indices<Ids>();
  return record<UnsortedSegmentOp<How>>({options.name, {}}, std::tuple(amount(count)), data, ids);
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

using ReduceOps =
    OpList<detail::FoldingOps, detail::AnySearchOp<detail::ArgMaxOp>, detail::AnySearchOp<detail::ArgMinOp>,
           detail::EuclideanNormOp, detail::ScanOp<false>, detail::ScanOp<true>, detail::TopKV2Op,
           detail::InTopKV2Op, detail::BincountOp, detail::UnsortedSegmentOp<detail::Segments::Sum>,
           detail::UnsortedSegmentOp<detail::Segments::Prod>,
           detail::UnsortedSegmentOp<detail::Segments::Min>, detail::UnsortedSegmentOp<detail::Segments::Max>,
           detail::SegmentOp<detail::Segments::Sum>, detail::SegmentOp<detail::Segments::Mean>,
           detail::SegmentOp<detail::Segments::Prod>, detail::SegmentOp<detail::Segments::Min>,
           detail::SegmentOp<detail::Segments::Max>, detail::SegmentOp<detail::Segments::Sum, true>,
           detail::SegmentOp<detail::Segments::Mean, true>, detail::SegmentOp<detail::Segments::SqrtN, true>>;

// Row `i` of each result folds the rows of `data` whose entry of the sorted vector `ids` is `i`. A segment
// that has none gives 0, or 1 for a product.
auto segment_sum(const detail::GraphTensor auto& data, const detail::IndexTensor auto& ids,
                 OpOptions options = {}) {
  return detail::segments<detail::Segments::Sum>(options, data, ids);
}

auto segment_mean(const detail::GraphTensor auto& data, const detail::IndexTensor auto& ids,
                  OpOptions options = {}) {
  return detail::segments<detail::Segments::Mean>(options, data, ids);
}

auto segment_prod(const detail::GraphTensor auto& data, const detail::IndexTensor auto& ids,
                  OpOptions options = {}) {
  return detail::segments<detail::Segments::Prod>(options, data, ids);
}

auto segment_min(const detail::GraphTensor auto& data, const detail::IndexTensor auto& ids,
                 OpOptions options = {}) {
  return detail::segments<detail::Segments::Min>(options, data, ids);
}

auto segment_max(const detail::GraphTensor auto& data, const detail::IndexTensor auto& ids,
                 OpOptions options = {}) {
  return detail::segments<detail::Segments::Max>(options, data, ids);
}

// The same, on `gather(data, indices)`. `sqrt_n` divides each sum by the square root of its count.
auto sparse_segment_sum(const detail::GraphTensor auto& data, const detail::IndexTensor auto& indices,
                        const detail::IndexTensor auto& ids, OpOptions options = {}) {
  return detail::segments<detail::Segments::Sum>(options, data, indices, ids);
}

auto sparse_segment_mean(const detail::GraphTensor auto& data, const detail::IndexTensor auto& indices,
                         const detail::IndexTensor auto& ids, OpOptions options = {}) {
  return detail::segments<detail::Segments::Mean>(options, data, indices, ids);
}

auto sparse_segment_sqrt_n(const detail::GraphTensor auto& data, const detail::IndexTensor auto& indices,
                           const detail::IndexTensor auto& ids, OpOptions options = {}) {
  return detail::segments<detail::Segments::SqrtN>(options, data, indices, ids);
}

// With `count` segments, and ids in any order and shape. Negative ones are left out. The min and max of an
// empty segment are the highest and lowest finite values.
constexpr auto unsorted_segment_sum(const Symbolic auto& data, const Symbolic auto& ids,
                                    const detail::Integers auto& count, OpOptions options = {}) {
  return detail::unsorted_segments<detail::Segments::Sum>(options, data, ids, count);
}

constexpr auto unsorted_segment_prod(const Symbolic auto& data, const Symbolic auto& ids,
                                     const detail::Integers auto& count, OpOptions options = {}) {
  return detail::unsorted_segments<detail::Segments::Prod>(options, data, ids, count);
}

constexpr auto unsorted_segment_min(const Symbolic auto& data, const Symbolic auto& ids,
                                    const detail::Integers auto& count, OpOptions options = {}) {
  return detail::unsorted_segments<detail::Segments::Min>(options, data, ids, count);
}

constexpr auto unsorted_segment_max(const Symbolic auto& data, const Symbolic auto& ids,
                                    const detail::Integers auto& count, OpOptions options = {}) {
  return detail::unsorted_segments<detail::Segments::Max>(options, data, ids, count);
}

/// The sum of the `weights` of each value from 0 to before `size`.
template <class S, detail::Integers Size, detail::GraphTensor Weights>
auto bincount(const Tensor<std::int32_t, S>& values, const Size& size, const Weights& weights,
              OpOptions options = {}) {
  return detail::record<detail::BincountOp>({options.name, {}}, std::tuple(detail::amount(size)), values,
                                            weights);
}

/// How often each appears.
template <class S, detail::Integers Size>
auto bincount(const Tensor<std::int32_t, S>& values, const Size& size, OpOptions options = {}) {
  return fuseflow::bincount(
      values, size, detail::typed<std::int32_t>(detail::tensor_in<std::int32_t>(values, Dims{})), options);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
