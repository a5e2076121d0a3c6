// Expressions of Eigen's arrays and matrices as arguments, and a lazy call as an array expression.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "fuseflow/interop/eigen_views.hpp"
#include "fuseflow/interop/lazy.hpp"

namespace fuseflow::detail {

template <EigenDenseExpression X>
  requires Element<typename X::Scalar>
struct ExpressionAdapter<X> {
  using Element = typename X::Scalar;
  using StaticShape = EigenDenseShape<X>;
  using Evaluator = Eigen::internal::evaluator<X>;
  static constexpr bool row_major =
      X::IsVectorAtCompileTime || (int{Evaluator::Flags} & Eigen::RowMajorBit) != 0;

  static Dims shape(const X& dense) {
    return X::IsVectorAtCompileTime ? Dims{dense.size()} : Dims{dense.rows(), dense.cols()};
  }

  template <class Device>
  class Reader {
    using Packet = typename Eigen::internal::packet_traits<Element>::type;
    static constexpr int size = Eigen::internal::unpacket_traits<Packet>::size;
    static constexpr bool by_rows = (int{Evaluator::Flags} & Eigen::RowMajorBit) != 0;

    /// A column of one kind of matrix may be evaluated as the other kind, which then has no packets along it.
    static constexpr bool is_across = X::IsVectorAtCompileTime && by_rows != (X::RowsAtCompileTime == 1);
    static constexpr bool is_linear = (int{Evaluator::Flags} & Eigen::LinearAccessBit) != 0;
    static constexpr bool has_packets = (int{Evaluator::Flags} & Eigen::PacketAccessBit) != 0 && !is_across;

   public:
    Reader(const X& dense, const Device& /*device*/)
        : dense_(dense), evaluator_(dense), inner_(by_rows ? dense.cols() : dense.rows()) {}

    /// Eigen's evaluators cannot be copied.
    Reader(const Reader& other) : dense_(other.dense_), evaluator_(dense_), inner_(other.inner_) {}
    Reader& operator=(const Reader&) = delete;

    FUSEFLOW_INLINE void read(std::int64_t first, std::int64_t count, Element* to) const {
      for (std::int64_t run = 0; count > 0; first += run, count -= run, to += run) {
        const std::int64_t outer = is_linear ? 0 : first / inner_;
        const std::int64_t start = first - outer * inner_;
        run = is_linear ? count : lesser(count, inner_ - start);
        std::int64_t done = 0;
        if constexpr (has_packets) {
          for (; done + size <= run; done += size)
            Eigen::internal::pstoreu(to + done, packet(outer, start + done));
        }
        for (; done < run; ++done) to[done] = coeff(outer, start + done);
      }
    }

    static Eigen::TensorOpCost cost() { return {0, 0, int{Evaluator::CoeffReadCost}, has_packets, size}; }
    static void cleanup() {}

   private:
    FUSEFLOW_INLINE Element coeff([[maybe_unused]] Eigen::Index outer, Eigen::Index inner) const {
      if constexpr (is_linear) {
        return evaluator_.coeff(inner);
      } else {
        return evaluator_.coeff(by_rows ? outer : inner, by_rows ? inner : outer);
      }
    }

    FUSEFLOW_INLINE Packet packet([[maybe_unused]] Eigen::Index outer, Eigen::Index inner) const {
      if constexpr (is_linear) {
        return evaluator_.template packet<Eigen::Unaligned, Packet>(inner);
      } else {
        return evaluator_.template packet<Eigen::Unaligned, Packet>(by_rows ? outer : inner,
                                                                    by_rows ? inner : outer);
      }
    }

    const X& dense_;
    Evaluator evaluator_;
    Eigen::Index inner_;
  };
};

/// A result of rank 1 is a column, unless it `IsRow`. One of rank 0 has one row and one column.
template <class Lazy, bool IsRow>
class ArrayCall;

template <class Lazy, bool IsRow>
struct ArrayShape {
  static constexpr Dims of(const Dims& shape) {
    return shape.rank() == 2   ? shape
           : shape.rank() == 0 ? Dims{1, 1}
           : IsRow             ? Dims{1, shape[0]}
                               : Dims{shape[0], 1};
  }

  static constexpr Dims dims = of(Lazy::StaticShape::dims);
  static constexpr int rows = dims[0] == dyn ? Eigen::Dynamic : static_cast<int>(dims[0]);
  static constexpr int columns = dims[1] == dyn ? Eigen::Dynamic : static_cast<int>(dims[1]);
  static constexpr bool row_major = (rows == 1) != (columns == 1) ? rows == 1 : Lazy::row_major && rows != 1;
  using Plain = Eigen::Array<typename Lazy::T, rows, columns, row_major ? Eigen::RowMajor : Eigen::ColMajor>;
};

}  // namespace fuseflow::detail

template <class Lazy, bool IsRow>
struct Eigen::internal::traits<fuseflow::detail::ArrayCall<Lazy, IsRow>>
    : traits<typename fuseflow::detail::ArrayShape<Lazy, IsRow>::Plain> {
  static constexpr int Flags = fuseflow::detail::ArrayShape<Lazy, IsRow>::row_major ? RowMajorBit : 0;
};

template <class Lazy, bool IsRow>
class fuseflow::detail::ArrayCall : public Eigen::ArrayBase<ArrayCall<Lazy, IsRow>> {
 public:
  using Base = Eigen::ArrayBase<ArrayCall>;
  EIGEN_DENSE_PUBLIC_INTERFACE(ArrayCall)

  explicit ArrayCall(Lazy call) : call_(std::move(call)) {
    const Dims shape = ArrayShape<Lazy, IsRow>::of(call_.shape());
    rows_ = shape[0];
    columns_ = shape[1];
  }

  ArrayCall(const ArrayCall& other)
      : Base(), call_(other.call_), rows_(other.rows_), columns_(other.columns_) {}
  ArrayCall& operator=(const ArrayCall&) = delete;

  Eigen::Index rows() const { return rows_; }
  Eigen::Index cols() const { return columns_; }
  const Lazy& source() const { return call_; }

 private:
  Lazy call_;
  Eigen::Index rows_;
  Eigen::Index columns_;
};

template <class Lazy, bool IsRow>
struct Eigen::internal::evaluator<fuseflow::detail::ArrayCall<Lazy, IsRow>>
    : evaluator_base<fuseflow::detail::ArrayCall<Lazy, IsRow>> {
  using XprType = fuseflow::detail::ArrayCall<Lazy, IsRow>;
  using Scalar = typename Lazy::T;
  using CoeffReturnType = Scalar;

  /// An expression that would read each coefficient several times stores them first, if they cost more than a
  /// load.
  static constexpr int CoeffReadCost = Lazy::stores ? int{NumTraits<Scalar>::ReadCost} : 16;
  static constexpr int Flags = traits<XprType>::Flags | LinearAccessBit |
                               (bool{packet_traits<Scalar>::Vectorizable} ? PacketAccessBit : 0);
  static constexpr int Alignment = AlignedMax;  // It suits any alignment.

  explicit evaluator(const XprType& array)
      : result_(array.source(), fuseflow::detail::calling_thread),
        pitch_(XprType::IsRowMajor ? array.cols() : array.rows()) {}

  evaluator(const evaluator&) = delete;
  evaluator& operator=(const evaluator&) = delete;
  ~evaluator() { result_.cleanup(); }

  FUSEFLOW_INLINE Scalar coeff(Index index) const { return packet<Unaligned, Scalar>(index); }
  FUSEFLOW_INLINE Scalar coeff(Index row, Index column) const { return coeff(index_of(row, column)); }

  template <int Mode, class Packet>
  FUSEFLOW_INLINE Packet packet(Index index) const {
    return fuseflow::detail::read_packet<Packet, Scalar>(result_, index);
  }

  template <int Mode, class Packet>
  FUSEFLOW_INLINE Packet packet(Index row, Index column) const {
    return packet<Mode, Packet>(index_of(row, column));
  }

  /// Eigen 5 ends a row with part of a packet. The other lanes may be outside the arguments.
  template <int Mode, class Packet>
  Packet packetSegment(Index index, Index begin, Index count) const {
    Scalar elements[unpacket_traits<Packet>::size]{};
    result_.read(index + begin, count, elements + begin);
    return ploadu<Packet>(elements);
  }

  template <int Mode, class Packet>
  Packet packetSegment(Index row, Index column, Index begin, Index count) const {
    return packetSegment<Mode, Packet>(index_of(row, column), begin, count);
  }

 private:
  FUSEFLOW_INLINE Index index_of(Index row, Index column) const {
    return XprType::IsRowMajor ? row * pitch_ + column : column * pitch_ + row;
  }

  fuseflow::detail::LazyResult<Lazy, DefaultDevice> result_;
  Index pitch_;
};

namespace fuseflow::detail {

/// Whether `resize` gives a destination new memory, as it does for an Array and not for a Block.
template <class X>
inline constexpr bool is_resizable = std::derived_from<X, Eigen::PlainObjectBase<typename X::PlainObject>>;
template <class X>
inline constexpr bool is_resizable<Eigen::Transpose<X>> = is_resizable<X>;
template <class X>
inline constexpr bool is_resizable<Eigen::ArrayWrapper<X>> = is_resizable<X>;
template <class X>
inline constexpr bool is_resizable<Eigen::MatrixWrapper<X>> = is_resizable<X>;

template <EigenDenseExpression X>
struct LibraryOf<X> {
  static constexpr bool row_major = X::IsRowMajor;

  template <class Lazy>
  static auto expression(Lazy call) {
    static_assert(Lazy::StaticShape::rank >= 0 && Lazy::StaticShape::rank <= 2,
                  "fuseflow: an Eigen array has at most two axes; pass an Eigen::Tensor first for more");
    constexpr bool is_row = X::RowsAtCompileTime == 1 && X::ColsAtCompileTime != 1;
    return ArrayCall<Lazy, is_row>(std::move(call));
  }
};

}  // namespace fuseflow::detail

/// The assignment of a lazy call alone, to elements in memory. Unlike Eigen's own, it checks the shapes in
/// every build, and allows for a destination that overlaps an argument.
template <fuseflow::detail::EigenDense Left, class Lazy, bool IsRow, class T>
struct Eigen::internal::Assignment<Left, fuseflow::detail::ArrayCall<Lazy, IsRow>,
                                   Eigen::internal::assign_op<T, T>, Eigen::internal::Dense2Dense> {
  using Right = fuseflow::detail::ArrayCall<Lazy, IsRow>;

  static void run(Left& left, const Right& right, const assign_op<T, T>& /*assign*/) {
    const fuseflow::Dims wanted{right.rows(), right.cols()};
    const Lazy& call = right.source();
    if (wanted != fuseflow::Dims{left.rows(), left.cols()}) {
      if (!fuseflow::detail::is_resizable<Left> || !wanted.is_compatible_with(fixed_extents)) {
        fuseflow::detail::fail(fuseflow::Code::InvalidArgument, "lazy: the result has shape ", wanted,
                               ", but its destination has ", fuseflow::Dims{left.rows(), left.cols()});
      }
      if (call.overlaps(fuseflow::view(left))) {
        const auto stored = call.stored();
        left = Map<const typename fuseflow::detail::ArrayShape<Lazy, IsRow>::Plain>(
            reinterpret_cast<T*>(stored->data()), wanted[0], wanted[1]);
        return;
      }
      left.resize(right.rows(), right.cols());
    }
    constexpr int rank = Lazy::StaticShape::rank;
    const fuseflow::Dims strides = rank == 2   ? fuseflow::Dims{left.rowStride(), left.colStride()}
                                   : rank == 1 ? fuseflow::Dims{IsRow ? left.colStride() : left.rowStride()}
                                               : fuseflow::Dims{};
    call.write({left.data(), call.shape(), strides});
  }

 private:
  static constexpr fuseflow::Dims fixed_extents{fuseflow::detail::eigen_extent(Left::RowsAtCompileTime),
                                                fuseflow::detail::eigen_extent(Left::ColsAtCompileTime)};
};
