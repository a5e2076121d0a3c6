// xtensor's expressions as arguments, and a lazy call as one of them.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "fuseflow/interop/lazy.hpp"
#include "fuseflow/interop/xtensor_views.hpp"

namespace fuseflow::detail {

template <class X>
concept Xexpression = std::derived_from<X, xt::xexpression<X>>;

template <Xexpression X>
  requires Element<typename X::value_type>
struct ExpressionAdapter<X> {
  using Element = typename X::value_type;
  using StaticShape = typename XtensorShape<typename X::shape_type>::type;
  static constexpr bool row_major =
      X::static_layout != xt::layout_type::column_major || StaticShape::rank < 0;

  static Dims shape(const X& expression) {
    Dims extents;
    for (const auto extent : expression.shape()) extents.push_back(static_cast<std::int64_t>(extent));
    return extents;
  }

  template <class Device>
  class Reader {
   public:
    Reader(const X& expression, const Device& /*device*/) : expression_(expression) {
      const Dims extents = shape(expression);
      Dims strides = dense_strides(extents, row_major);
      for (int axis = 0; axis < extents.rank(); ++axis)
        strides[axis] = extents[axis] == 1 ? 0 : strides[axis];
      is_linear_ = expression.has_linear_assign(xtensor_list<std::ptrdiff_t, StaticShape>(strides));
    }

    FUSEFLOW_INLINE void read(std::int64_t first, std::int64_t count, Element* to) const {
      if constexpr (X::contiguous_layout) {
        if (is_linear_) {
          for (std::int64_t i = 0; i < count; ++i)
            to[i] = expression_.data_element(static_cast<std::size_t>(first + i));
          return;
        }
      }
      constexpr auto order = row_major ? xt::layout_type::row_major : xt::layout_type::column_major;
      if (count > 0) std::copy_n(expression_.template cbegin<order>() + first, count, to);
    }

    static Eigen::TensorOpCost cost() { return {sizeof(Element), 0, 1}; }
    static void cleanup() {}

   private:
    const X& expression_;
    bool is_linear_;
  };
};

template <class Lazy>
class XtensorCall;

/// A position in a lazy call's result. One that starts at the end is seldom read, so it evaluates only if it
/// is.
template <class Lazy>
class CallStepper {
 public:
  using value_type = typename Lazy::T;
  using reference = value_type;
  using pointer = const value_type*;
  using size_type = std::size_t;
  using difference_type = std::ptrdiff_t;
  using shape_type = typename XtensorCall<Lazy>::shape_type;

  CallStepper() = default;

  /// It is broadcast to `rank` axes.
  CallStepper(const Lazy& call, size_type rank) : call_(&call), extents_(call.shape()) {
    strides_ = dense_strides(extents_, Lazy::row_major);
    for (int axis = 0; axis < extents_.rank(); ++axis)
      strides_[axis] = extents_[axis] == 1 ? 0 : strides_[axis];
    missing_ = static_cast<int>(rank) - extents_.rank();
  }

  void evaluate() const { result_ = std::make_shared<const Result>(*call_, calling_thread); }

  reference operator*() const {
    if (result_ == nullptr) [[unlikely]]
      evaluate();
    value_type element;
    result_->template read_few<1>(offset_, &element);
    return element;
  }

  void step(size_type axis, size_type count = 1) { move(axis, static_cast<std::int64_t>(count)); }
  void step_back(size_type axis, size_type count = 1) { move(axis, -static_cast<std::int64_t>(count)); }
  void reset(size_type axis) { move(axis, -last(axis)); }
  void reset_back(size_type axis) { move(axis, last(axis)); }
  void to_begin() { offset_ = 0; }

  /// One step past the last element, along the fastest axis of `order`.
  void to_end(xt::layout_type order) {
    offset_ = extents_.num_elements() - 1;
    const int rank = missing_ + extents_.rank();
    if (rank > 0) step(static_cast<size_type>(order == xt::layout_type::column_major ? 0 : rank - 1));
  }

 private:
  struct Result : LazyResult<Lazy, Eigen::DefaultDevice> {
    using LazyResult<Lazy, Eigen::DefaultDevice>::LazyResult;
    Result(const Result&) = delete;
    Result& operator=(const Result&) = delete;
    ~Result() { this->cleanup(); }
  };

  std::int64_t last(size_type axis) const {
    const int own = static_cast<int>(axis) - missing_;
    return own < 0 ? 0 : extents_[own] - 1;
  }

  void move(size_type axis, std::int64_t steps) {
    const int own = static_cast<int>(axis) - missing_;
    if (own >= 0) offset_ += steps * strides_[own];
  }

  const Lazy* call_ = nullptr;
  mutable std::shared_ptr<const Result> result_;
  Dims extents_;
  Dims strides_;
  int missing_ = 0;
  std::int64_t offset_ = 0;
};

template <class Lazy>
using XtensorExtents = decltype(xtensor_list<std::size_t, typename Lazy::StaticShape>({}));

}  // namespace fuseflow::detail

template <class Lazy>
struct xt::xiterable_inner_types<fuseflow::detail::XtensorCall<Lazy>> {
  using inner_shape_type = fuseflow::detail::XtensorExtents<Lazy>;
  using const_stepper = fuseflow::detail::CallStepper<Lazy>;
  using stepper = const_stepper;
};

template <class Lazy>
struct xt::xcontainer_inner_types<fuseflow::detail::XtensorCall<Lazy>> {
  using reference = typename Lazy::T;
  using const_reference = reference;
  using size_type = std::size_t;
};

namespace fuseflow::detail {

template <class Lazy>
class XtensorCall : public xt::xsharable_expression<XtensorCall<Lazy>>,
                    public xt::xconst_iterable<XtensorCall<Lazy>>,
                    public xt::xconst_accessible<XtensorCall<Lazy>> {
 public:
  using expression_tag = xt::xtensor_expression_tag;
  using value_type = typename Lazy::T;
  using reference = value_type;
  using const_reference = value_type;
  using pointer = value_type*;
  using const_pointer = const value_type*;
  using size_type = std::size_t;
  using difference_type = std::ptrdiff_t;
  using inner_shape_type = XtensorExtents<Lazy>;
  using shape_type = inner_shape_type;
  using const_stepper = CallStepper<Lazy>;
  using stepper = const_stepper;
  using bool_load_type = xt::bool_load_type<value_type>;

  static constexpr xt::layout_type static_layout = xt::layout_type::dynamic;
  static constexpr bool contiguous_layout = false;

  explicit XtensorCall(Lazy call)
      : call_(std::move(call)),
        shape_(xtensor_list<std::size_t, typename Lazy::StaticShape>(call_.shape())) {}

  const Lazy& source() const { return call_; }

  using xt::xconst_accessible<XtensorCall>::shape;
  const shape_type& shape() const noexcept { return shape_; }
  static xt::layout_type layout() noexcept { return static_layout; }
  static bool is_contiguous() noexcept { return false; }
  static bool has_linear_assign(const auto& /*strides*/) noexcept { return false; }
  bool broadcast_shape(auto& shape, bool /*reuses_cache*/ = false) const {
    return xt::broadcast_shape(shape_, shape);
  }

  /// Each of these is an evaluation of its own.
  value_type operator()(auto... index) const {
    const std::array<size_type, sizeof...(index)> all{static_cast<size_type>(index)...};
    return element(all.begin(), all.end());
  }

  value_type unchecked(auto... index) const { return (*this)(index...); }

  template <class Iterator>
  value_type element(Iterator first, Iterator last) const {
    const auto given = static_cast<size_type>(std::distance(first, last));
    const size_type rank = greater_of(given, shape_.size());
    stepper position(call_, rank);
    for (size_type axis = rank - given; first != last; ++first)
      position.step(axis++, static_cast<size_type>(*first));
    return *position;
  }

  stepper stepper_begin(const auto& shape) const {
    stepper first(call_, shape.size());
    first.evaluate();
    return first;
  }

  stepper stepper_end(const auto& shape, xt::layout_type order) const {
    stepper end(call_, shape.size());
    end.to_end(order);
    return end;
  }

  /// xtensor calls this in place of its own loop, where the call alone is assigned to a container.
  template <XtensorStrided Container>
    requires std::same_as<typename Container::value_type, value_type>
  void assign_to(xt::xexpression<Container>& destination) const {
    Container& container = destination.derived_cast();
    const auto elements = [&] { return RawView(fuseflow::view(container)); };
    if (elements().shape != call_.shape()) {
      constexpr Dims fixed = shape_t<ViewOf<Container>>::dims;
      if (!call_.shape().is_compatible_with(fixed)) call_.refuse(elements().shape);
      if (call_.overlaps(elements())) {
        container = Container(*this);
        return;
      }
      container.resize(xtensor_list<std::size_t, shape_t<ViewOf<Container>>>(call_.shape()));
    }
    call_.write({fuseflow::view(container).data(), call_.shape(), elements().strides});
  }

 private:
  Lazy call_;
  shape_type shape_;
};

template <Xexpression X>
struct LibraryOf<X> {
  static constexpr bool row_major = X::static_layout != xt::layout_type::column_major;

  template <class Lazy>
  static auto expression(Lazy call) {
    return XtensorCall<Lazy>(std::move(call));
  }
};

}  // namespace fuseflow::detail
