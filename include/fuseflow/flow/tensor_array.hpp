// TensorArray: a typed list of tensors, which adds the ops of list_ops.hpp to a graph.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <utility>

#include "fuseflow/flow/list_ops.hpp"

namespace fuseflow {
namespace detail {

template <class S>
struct WithRows {
  static constexpr Dims dims = S::rank < 0 ? S::dims : with_inserted(S::dims, 0, dyn);
};

template <class S>
struct AnyRows {
  static constexpr Dims dims =
      S::rank < 1 ? Dims::unknown() : with_inserted(without_axes(S::dims, 1), 0, dyn);
};

/// An int32 scalar tensor, or an integer that becomes one.
class IndexArgument {
 public:
  template <class S>
  IndexArgument(const Tensor<std::int32_t, S>& tensor) : tensor_(tensor), is_tensor_(true) {}
  IndexArgument(std::int32_t number) : number_(number) {}

  AnyTensor in(const std::shared_ptr<GraphState>& graph) const {
    return is_tensor_ ? tensor_ : AnyTensor(add_constant(graph, {{}, "Const"}, scalar_array(number_)));
  }

 private:
  AnyTensor tensor_;
  std::int32_t number_ = 0;
  bool is_tensor_ = false;
};

template <class X>
struct Carried;

}  // namespace detail

struct TensorArrayOptions {
  std::string_view name = {};
  bool dynamic_size = false;  ///< Whether a write past the end makes it longer.
};

/// A list of tensors that fit S, for one run. Each index may be written once. A write returns the array as it
/// is afterwards, and only what uses that result sees it. It may be a variable of a `while_loop`.
template <Element T, ShapeType S = AnyShape>
class TensorArray {
  using Rows = Tensor<T, detail::ShapeFrom<detail::WithRows<S>>>;

 public:
  explicit TensorArray(const detail::IndexArgument& size, const TensorArrayOptions& options = {})
      : handle_(add_list_op(implementation_of<detail::TensorArrayV3Op>(), {size.in(detail::default_graph())},
                            {{"dtype", dtype_of<T>},
                             {"element_shape", S::dims},
                             {"dynamic_size", options.dynamic_size},
                             {"clear_after_read", false}},
                            Dims::unknown(), options.name.empty() ? "TensorArray" : options.name)),
        flow_(handle_.op().outputs()[1]) {}

  Tensor<std::int32_t, Shape<>> size() const {
    return add<detail::TensorArraySizeV3Op, std::int32_t, Shape<>>({handle_, flow_});
  }

  /// An index that was never written gives zeros if S is fully known, and is an error otherwise.
  Tensor<T, S> read(const detail::IndexArgument& index) const {
    return add<detail::TensorArrayReadV3Op, T, S>({handle_, index.in(detail::state_of(handle_)), flow_},
                                                  {{"dtype", dtype_of<T>}});
  }

  template <class IndexShape>
  Rows gather(const Tensor<std::int32_t, IndexShape>& indices) const {
    return add<detail::TensorArrayGatherV3Op, T, shape_t<Rows>>(
        {handle_, indices, flow_}, {{"dtype", dtype_of<T>}, {"element_shape", S::dims}});
  }

  /// All the items, along a new first axis. This and `unstack` need <fuseflow/ops/all.hpp>.
  template <class Count = Tensor<std::int32_t, Shape<>>>
  Rows stack() const {
    return gather(range(Count(size())));
  }

  /// All the items, joined along their first axis.
  auto concat() const {
    const Dims rest = S::rank < 1 ? Dims::unknown() : detail::without_axes(S::dims, 1);
    return add<detail::TensorArrayConcatV3Op, T, detail::ShapeFrom<detail::AnyRows<S>>>(
        {handle_, flow_}, {{"dtype", dtype_of<T>}, {"element_shape_except0", rest}});
  }

  template <detail::CompatibleShapes<S> Given>
  [[nodiscard]] TensorArray write(const detail::IndexArgument& index, const Tensor<T, Given>& item) const {
    return after<detail::TensorArrayWriteV3Op>(index.in(detail::state_of(handle_)), item);
  }

  /// Writes row `i` at `indices[i]`.
  template <class IndexShape, detail::CompatibleShapes<shape_t<Rows>> Given>
  [[nodiscard]] TensorArray scatter(const Tensor<std::int32_t, IndexShape>& indices,
                                    const Tensor<T, Given>& rows) const {
    return after<detail::TensorArrayScatterV3Op>(indices, rows);
  }

  /// Writes row `i` at index `i`.
  template <detail::CompatibleShapes<shape_t<Rows>> Given>
  [[nodiscard]] TensorArray unstack(const Tensor<T, Given>& rows) const {
    return scatter(range(shape(rows)(0)), rows);
  }

  /// Writes the next `lengths[i]` rows at index `i`.
  template <class Given, class LengthShape>
  [[nodiscard]] TensorArray split(const Tensor<T, Given>& rows,
                                  const Tensor<std::int64_t, LengthShape>& lengths) const {
    return after<detail::TensorArraySplitV3Op>(rows, lengths);
  }

 private:
  friend detail::Carried<TensorArray>;

  TensorArray(AnyTensor handle, AnyTensor flow) : handle_(std::move(handle)), flow_(std::move(flow)) {}

  /// Naming an op's entry in the constructor would instantiate control flow in every program.
  template <class Op>
  static const detail::Implementation& implementation_of() {
    return detail::catalogued<Op>;
  }

  template <class Op, class Result, class ResultShape>
  static Tensor<Result, ResultShape> add(std::initializer_list<AnyTensor> inputs, AttrMap attrs = {}) {
    return {detail::Unchecked{},
            add_list_op(implementation_of<Op>(), inputs, std::move(attrs), ResultShape::dims)};
  }

  template <class Op>
  TensorArray after(const AnyTensor& first, const AnyTensor& second) const {
    return {handle_, add<Op, float, Shape<>>({handle_, first, second, flow_})};
  }

  AnyTensor handle_;
  AnyTensor flow_;
};

}  // namespace fuseflow
