// Our Eigen::Tensor expression and its evaluator. The rows of every elementwise kernel are assigned from one,
// and `lazy` returns one.
#pragma once

#include <utility>

#include "fuseflow/kernel/eigen.hpp"

namespace fuseflow::detail {

/// `Source` has a `Scalar`, a `rank` and a `layout`, and `Reader<Device>`, which does the evaluator's work.
template <class Source>
class TensorExpression;

/// What a Reader that gives only coefficients, and stores nothing, need not say.
struct PlainReader {
  static constexpr bool has_packets = false;
  static constexpr bool has_blocks = false;

  /// False if it has put all the elements at `destination`.
  static constexpr bool prepare(void* /*destination*/) { return true; }
  static constexpr void cleanup() {}
};

}  // namespace fuseflow::detail

template <class Source>
struct Eigen::internal::traits<fuseflow::detail::TensorExpression<Source>> {
  using Scalar = typename Source::Scalar;
  using StorageKind = Dense;
  using Index = Eigen::Index;
  using PointerType = Scalar*;
  static constexpr int NumDimensions = Source::rank;
  static constexpr int Layout = Source::layout;
  static constexpr int Flags = 0;
};

template <class Source>
class fuseflow::detail::TensorExpression
    : public Eigen::TensorBase<TensorExpression<Source>, Eigen::ReadOnlyAccessors> {
 public:
  using Scalar = typename Source::Scalar;
  using CoeffReturnType = Scalar;
  using Index = Eigen::Index;
  using Nested = TensorExpression;

  explicit TensorExpression(Source source) : source_(std::move(source)) {}

  const Source& source() const { return source_; }

 private:
  Source source_;
};

template <class Source, class Device>
struct Eigen::TensorEvaluator<const fuseflow::detail::TensorExpression<Source>, Device>
    : Source::template Reader<Device> {
  using Reader = typename Source::template Reader<Device>;
  using XprType = fuseflow::detail::TensorExpression<Source>;
  using Index = Eigen::Index;
  using Scalar = typename Source::Scalar;
  using CoeffReturnType = Scalar;
  using PacketReturnType = typename PacketType<Scalar, Device>::type;
  using Dimensions = DSizes<Index, Source::rank>;
  using EvaluatorPointerType = Scalar*;
  using TensorBlock = internal::TensorMaterializedBlock<Scalar, Source::rank, Source::layout, Index>;

  static constexpr int Layout = Source::layout;
  static constexpr bool IsAligned = true;  // It suits any alignment.
  static constexpr bool PacketAccess = Reader::has_packets;
  static constexpr bool BlockAccess = Reader::has_blocks;
  static constexpr bool PreferBlockAccess = false;
  static constexpr bool CoordAccess = false;
  static constexpr bool RawAccess = false;

  FUSEFLOW_INLINE TensorEvaluator(const XprType& expression, const Device& device)
      : Reader(expression.source(), device) {}

  FUSEFLOW_INLINE bool evalSubExprsIfNeeded(Scalar* destination) { return this->prepare(destination); }
  void evalSubExprsIfNeededAsync(Scalar* destination, auto done) { done(this->prepare(destination)); }
};
