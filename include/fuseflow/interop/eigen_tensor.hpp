// Eigen::Tensor's expressions as arguments, and a lazy call as one of them.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "fuseflow/interop/eigen_pool.hpp"
#include "fuseflow/interop/eigen_views.hpp"
#include "fuseflow/interop/lazy.hpp"
#include "fuseflow/kernel/expression.hpp"

namespace fuseflow::detail {

template <class X>
concept EigenTensor = requires { typename X::CoeffReturnType; } &&
                      std::derived_from<X, Eigen::TensorBase<X, Eigen::ReadOnlyAccessors>>;

template <class X>
using DefaultEvaluator = Eigen::TensorEvaluator<const X, Eigen::DefaultDevice>;

template <int Rank>
Dims dims_of_tensor([[maybe_unused]] const auto& dimensions) {
  Dims shape;
  if constexpr (Rank > 0) {
    for (int axis = 0; axis < Rank; ++axis) shape.push_back(dimensions[axis]);
  }
  return shape;
}

template <EigenTensor X>
  requires Element<std::remove_cvref_t<typename DefaultEvaluator<X>::CoeffReturnType>>
struct ExpressionAdapter<X> {
  using Element = std::remove_cvref_t<typename DefaultEvaluator<X>::CoeffReturnType>;
  using StaticShape = DynamicShape<Eigen::internal::traits<X>::NumDimensions>;
  static constexpr bool row_major = int{DefaultEvaluator<X>::Layout} == int{Eigen::RowMajor};

  static Dims shape(const X& expression) {
    return dims_of_tensor<StaticShape::rank>(DefaultEvaluator<X>(expression, calling_thread).dimensions());
  }

  template <class Device>
  class Reader {
    using Evaluator = Eigen::TensorEvaluator<const X, Device>;

   public:
    Reader(const X& expression, const Device& device) : evaluator_(expression, device) {
      evaluator_.evalSubExprsIfNeeded(nullptr);
    }

    FUSEFLOW_INLINE void read(std::int64_t first, std::int64_t count, Element* to) const {
      std::int64_t done = 0;
      if constexpr (bool{Evaluator::PacketAccess}) {
        constexpr int size = Eigen::PacketType<Element, Device>::size;
        for (; done + size <= count; done += size)
          Eigen::internal::pstoreu(to + done, evaluator_.template packet<Eigen::Unaligned>(first + done));
      }
      for (; done < count; ++done) to[done] = evaluator_.coeff(first + done);
    }

    Eigen::TensorOpCost cost() const { return evaluator_.costPerCoeff(bool{Evaluator::PacketAccess}); }
    void cleanup() { evaluator_.cleanup(); }

   private:
    Evaluator evaluator_;
  };
};

template <class Device>
Workers workers_of([[maybe_unused]] const Device& device) {
  if constexpr (Pool<const Device>) return Workers(device);
  return {};
}

inline namespace FUSEFLOW_ISA {

/// The Source of a TensorExpression for a LazyCall.
template <class Lazy>
struct TensorCall : Lazy {
  using Scalar = typename Lazy::T;
  static constexpr int rank = greater_of(Lazy::StaticShape::rank, 0);
  static constexpr int layout = Lazy::row_major ? Eigen::RowMajor : Eigen::ColMajor;

  template <class Device>
  class Reader {
    using Packet = typename Eigen::PacketType<Scalar, Device>::type;
    using Dimensions = Eigen::DSizes<Eigen::Index, rank>;
    using Block = Eigen::internal::TensorMaterializedBlock<Scalar, rank, layout, Eigen::Index>;

   public:
    static constexpr bool has_packets = Eigen::PacketType<Scalar, Device>::size > 1;
    static constexpr bool has_blocks = rank > 0 && Number<Scalar>;

    /// It keeps a copy of the call, as an asynchronous evaluation outlives its expression.
    Reader(const TensorCall& call, const Device& device) : call_(call), device_(device) {
      if constexpr (rank > 0) {
        for (int axis = 0; const std::int64_t extent : call.extents()) dimensions_[axis++] = extent;
      }
    }

    const Dimensions& dimensions() const { return dimensions_; }
    const TensorCall& call() const { return call_; }

    bool prepare(Scalar* destination) {
      if (destination != nullptr) {
        call_.write(destination, workers_of(device_));
      } else {
        result_.emplace(call_, device_, workers_of(device_));
      }
      return destination == nullptr;
    }

    void cleanup() {
      if (result_.has_value()) result_->cleanup();
    }

    Scalar* data() const { return result_.has_value() ? result_->data() : nullptr; }
    FUSEFLOW_INLINE Scalar coeff(Eigen::Index index) const {
      return read_packet<Scalar, Scalar>(*result_, index);
    }

    template <int Alignment>
    FUSEFLOW_INLINE Packet packet(Eigen::Index index) const {
      return read_packet<Packet, Scalar>(*result_, index);
    }

    Eigen::TensorOpCost costPerCoeff(bool vectorized) const {
      return result_.has_value() ? result_->cost(vectorized) : MemoryReader<Scalar>::cost();
    }

    auto getResourceRequirements() const {
      return Eigen::internal::TensorBlockResourceRequirements::any().addCostPerCoeff(costPerCoeff(true));
    }

    /// Without blocks here, Eigen could not use them for the broadcasts and slices of the same expression.
    Block block(auto& place, auto& scratch, bool /*is_root*/ = false) const {
      auto storage = Block::prepareStorage(place, scratch);
      const Dims extents = dims_of_tensor<rank>(place.dimensions());
      const Dims strides = dense_strides(call_.shape(), Lazy::row_major);
      Dims outer = Lazy::row_major ? extents : reversed_dims(extents);
      const Dims steps = Lazy::row_major ? strides : reversed_dims(strides);
      std::int64_t run = 1;
      for (int axis = rank - 1; axis >= 0 && steps[axis] == run; --axis) run *= std::exchange(outer[axis], 1);
      Scalar* next = storage.data();
      for_each_offset(outer, steps, [&](std::int64_t offset) {
        result_->read(place.offset() + offset, run, std::exchange(next, next + run));
      });
      return storage.AsTensorMaterializedBlock();
    }

   private:
    TensorCall call_;
    const Device& device_;
    Dimensions dimensions_;
    std::optional<LazyResult<Lazy, Device>> result_;
  };

  /// The result, if it had to be computed before its destination was resized.
  mutable std::shared_ptr<const Scratch> early;
};

template <bool RowMajor>
struct TensorLibrary {
  static constexpr bool row_major = RowMajor;

  template <class Lazy>
  static auto expression(Lazy call) {
    static_assert(
        Lazy::StaticShape::rank >= 0,
        "fuseflow: an Eigen::Tensor expression needs its rank in its type; pass views of known rank");
    return TensorExpression<TensorCall<Lazy>>({std::move(call), {}});
  }
};

}  // namespace FUSEFLOW_ISA

template <EigenTensor X>
struct LibraryOf<X> : TensorLibrary<int{DefaultEvaluator<X>::Layout} == int{Eigen::RowMajor}> {};

template <>
struct DefaultLibrary<> : TensorLibrary<true> {};

}  // namespace fuseflow::detail

/// The assignment of a lazy call alone. Unlike Eigen's own, it checks the shapes in every build, and allows
/// for a destination that overlaps an argument.
template <class Left, class Lazy, class Device>
struct Eigen::TensorEvaluator<const Eigen::TensorAssignOp<Left, const fuseflow::detail::TensorExpression<
                                                                    fuseflow::detail::TensorCall<Lazy>>>,
                              Device> {
  using Source = fuseflow::detail::TensorCall<Lazy>;
  using Right = fuseflow::detail::TensorExpression<Source>;
  using XprType = TensorAssignOp<Left, const Right>;
  using Index = typename XprType::Index;
  using Scalar = typename Source::Scalar;
  using CoeffReturnType = Scalar;
  using PacketReturnType = typename PacketType<Scalar, Device>::type;
  using Dimensions = typename TensorEvaluator<const Right, Device>::Dimensions;

  static constexpr int Layout = TensorEvaluator<Left, Device>::Layout;
  static constexpr bool IsAligned = false;
  static constexpr bool PacketAccess =
      bool{TensorEvaluator<Left, Device>::PacketAccess} && TensorEvaluator<const Right, Device>::PacketAccess;
  static constexpr bool BlockAccess = false;
  static constexpr bool PreferBlockAccess = false;
  static constexpr bool RawAccess = false;

  static_assert(std::is_same_v<std::remove_const_t<typename Left::Scalar>, Scalar>,
                "fuseflow: the destination's dtype is not that of the result; add .cast<T>()");
  static_assert(Eigen::internal::traits<Left>::NumDimensions == Source::rank,
                "fuseflow: the destination's rank is not that of the result");
  static_assert(Layout == Source::layout || Source::rank < 2,
                "fuseflow: the destination's storage order is not that of the first tensor argument");

  /// A Tensor makes one of these to learn the result's shape, resizes itself, and then makes another.
  TensorEvaluator(const XprType& assignment, const Device& device)
      : left_(assignment.lhsExpression(), device),
        right_(assignment.rhsExpression(), device),
        source_(&assignment.rhsExpression().source()),
        device_(device) {
    const Source& call = *source_;
    if (shapes_agree()) {
      stored_ = std::exchange(call.early, nullptr);
      overlaps_ = !fuseflow::Viewable<Left> && overlaps(assignment.lhsExpression());
    } else if constexpr (requires { assignment.lhsExpression().resize(dimensions()); }) {
      if (overlaps(assignment.lhsExpression())) call.early = call.stored();
    }
  }

  const Dimensions& dimensions() const { return right_.dimensions(); }

  bool evalSubExprsIfNeeded(Scalar* /*destination*/) {
    if (!shapes_agree()) {
      source_->early = nullptr;
      right_.call().refuse(fuseflow::detail::dims_of_tensor<Source::rank>(left_.dimensions()));
    }
    left_.evalSubExprsIfNeeded(nullptr);
    if (stored_ == nullptr && overlaps_)
      stored_ = right_.call().stored(fuseflow::detail::workers_of(device_));
    return stored_ != nullptr || right_.evalSubExprsIfNeeded(left_.data());
  }

  void evalSubExprsIfNeededAsync(Scalar* destination, auto done) { done(evalSubExprsIfNeeded(destination)); }

  void cleanup() {
    left_.cleanup();
    right_.cleanup();
  }

  void evalScalar(Index index) {
    left_.coeffRef(index) = stored_ != nullptr ? stored()[index] : right_.coeff(index);
  }

  void evalPacket(Index index) {
    left_.template writePacket<Unaligned>(index, stored_ != nullptr
                                                     ? internal::ploadu<PacketReturnType>(stored() + index)
                                                     : right_.template packet<Unaligned>(index));
  }

  TensorOpCost costPerCoeff(bool vectorized) const {
    return right_.costPerCoeff(vectorized) + left_.costPerCoeff(vectorized);
  }

 private:
  bool shapes_agree() const {
    bool agree = true;
    if constexpr (Source::rank > 0) {
      for (int axis = 0; axis < Source::rank; ++axis) agree &= left_.dimensions()[axis] == dimensions()[axis];
    }
    return agree;
  }

  const Scalar* stored() const { return reinterpret_cast<const Scalar*>(stored_->data()); }

  /// Whether any tensor under a destination, such as a slice, is read.
  template <class Node>
  bool overlaps(const Node& node) const {
    if constexpr (fuseflow::Viewable<const Node>) {
      return right_.call().overlaps(fuseflow::view(node));
    } else {
      return std::apply([&](const auto&... each) { return (overlaps(each) || ...); },
                        fuseflow::detail::operands_of_node(node));
    }
  }

  TensorEvaluator<Left, Device> left_;
  TensorEvaluator<const Right, Device> right_;
  const Source* source_;  ///< Evaluation starts before the expression ends, even if it is asynchronous.
  const Device& device_;
  bool overlaps_ = false;
  std::shared_ptr<const fuseflow::detail::Scratch> stored_;
};
