// Tensors whose types know their dtype and shape, and those that also know the expression behind them.
#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include "fuseflow/graph/handles.hpp"
#include "fuseflow/graph/hints.hpp"
#include "fuseflow/ops/slice.hpp"

namespace fuseflow {
namespace detail {

struct GraphBuilder;

}  // namespace detail

/// A tensor of T's whose shape fits S: the type for members, containers and loops.
template <Element T, ShapeType S>
class Tensor : public AnyTensor {
 public:
  using value_type = T;
  using shape_type = S;
  using builder_type = detail::GraphBuilder;

  /// Empty: using it throws until a tensor is assigned to it.
  Tensor() = default;
  Tensor(detail::Unchecked, detail::Handle handle) noexcept : AnyTensor(std::move(handle)) {}

  /// Forgets some of the shape.
  template <detail::Refines<S> Specific>
    requires(!std::same_as<Specific, S>)
  Tensor(const Tensor<T, Specific>& other) noexcept : AnyTensor(detail::handle_of(other)) {}

  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;

  template <class Y>
  void operator=(const Y& /*value*/) const&& {
    detail::refuse_assignment_to_temporary<Y>();
  }

  /// NumPy's `x[...]`: integers, Slices, `all`, `newaxis` and `ellipsis`.
  template <class... Indices>
  auto operator()(const Indices&... indices) const {
    return detail::sliced(*this, indices...);
  }

  /// Runs the default session, or the one given.
  Array<T, S> eval(const Feeds& feeds = {}) const { return AnyTensor::eval(feeds).template as<T, S>(); }

  Array<T, S> eval(detail::Runner& session, const Feeds& feeds = {}) const {
    return AnyTensor::eval(session, feeds).template as<T, S>();
  }
};

namespace detail {

template <class X>
inline constexpr int nodes_in = 1;

template <class X>
  requires requires { X::nodes; }
inline constexpr int nodes_in<X> = X::nodes;

}  // namespace detail

/// What an op returns: a Tensor whose type spells out its expression, so that a Session can compile that
/// as one kernel. The type is only a hint, which the Session checks against the graph.
template <class Sig, class S, class... Children>
class Expr : public Tensor<typename Sig::result, S> {
  using Plain = Tensor<typename Sig::result, S>;
  using Values = Array<typename Sig::result, S>;

 public:
  /// The size of the tree, leaves included.
  static constexpr int nodes = (1 + ... + detail::nodes_in<Children>);

  Expr() = default;
  Expr(detail::Unchecked, detail::Handle handle) noexcept : Plain(detail::Unchecked{}, std::move(handle)) {}

  Expr(const Expr&) = default;
  Expr(Expr&&) noexcept = default;
  Expr& operator=(const Expr&) & = default;
  Expr& operator=(Expr&&) & noexcept = default;

  /// So that `auto y = x * w; y = y + b;` works.
  Expr& operator=(Plain other) & noexcept {
    Plain::operator=(std::move(other));
    return *this;
  }

  template <class Y>
  void operator=(const Y& /*value*/) const&& {
    detail::refuse_assignment_to_temporary<Y>();
  }

  template <class... Indices>
  auto operator()(const Indices&... indices) const {
    return detail::sliced(*this, indices...);
  }

  Values eval(const Feeds& feeds = {}) const { return with_hints(nullptr, feeds); }
  Values eval(detail::Runner& session, const Feeds& feeds = {}) const { return with_hints(&session, feeds); }

 private:
  Values with_hints(detail::Runner* session, const Feeds& feeds) const {
    return this->evaluate(session, feeds, detail::hints_of<Expr>()).template as<typename Sig::result, S>();
  }
};

}  // namespace fuseflow
