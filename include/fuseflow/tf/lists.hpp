// TensorFlow 2's TensorList ops. The gradient of a list is a list of the same length.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "fuseflow/tf/item_list.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// Stands for TensorListOps, which has yet to be defined.
struct EveryListOp {};

struct TensorListOp : ActingOp {
  static constexpr bool differentiable = true;
  using BackwardOps = EveryListOp;

  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{}; }

  /// An input that holds a shape, in which -1 is an unknown extent, or as a scalar an unknown rank.
  static Dims shape_in(const ActionCall& action, std::size_t input) {
    const Int64s extents = action.integers(input);
    if (action.shape(input).rank() == 0 && extents[0] == dyn) return Dims::unknown();
    bool is_shape = action.shape(input).rank() == 1 && extents.size() <= max_rank;
    for (const std::int64_t extent : extents) is_shape &= extent >= dyn;
    if (!is_shape) action.refuse("input ", input, " must be -1, or a shape of at most 12 axes");
    return extents;
  }

  static ItemList new_list(const ActionCall& action, std::size_t shape_input, std::int64_t size) {
    return {action, required_attr(action.node, "element_dtype", AttrValue::Kind::Type).as_dtype(),
            shape_in(action, shape_input), size};
  }

  static void give(const ActionCall& action, ItemList& list) {
    action.call.output(0) = std::move(list).value();
  }

  /// Writes the rows of one input at the indices in the next. The list grows to hold them.
  static void scatter(const ActionCall& action, ItemList& list, std::size_t rows) {
    const Int64s indices = action.integers(rows + 1, {dyn});
    action.call.for_each_row(action.call.input(rows), indices, [&](std::int64_t index, const FlowValue& row) {
      if (index >= list.size()) list.resize(action, index + 1);
      list.set(action, index, row);
    });
  }

  /// Gives item `index_of(row)` as each of `count` rows.
  static void stack(const ActionCall& action, std::int64_t count, std::size_t shape_input,
                    const auto& index_of) {
    const ItemList& list = ItemList::of(action);
    Dims shape = list.declared_shape(action, shape_in(action, shape_input));
    for (std::int64_t row = 0; row < count && !shape.is_fully_defined(); ++row) {
      if (index_of(row) < 0 || !list.has(index_of(row))) continue;
      const Dims own = list.get(action, index_of(row), shape).view.shape;
      if (!own.is_compatible_with(shape)) action.refuse("expected items of shape ", shape, ", but got ", own);
      shape = own;
    }
    if (!shape.is_fully_defined())
      action.refuse("no item is set, and their shape is only known to be ", shape);
    action.call.output(0) =
        action.call.memory.stack(action.node, list.dtype, count, shape,
                                 [&](std::int64_t row) { return list.get(action, index_of(row), shape); });
  }

  /// In a rule: an op on lists of the node's own items.
  static auto on_items(auto& b, std::string_view op, auto... inputs) {
    return b.op(op, {inputs...},
                {{"element_dtype", required_attr(b.node(), "element_dtype", AttrValue::Kind::Type)}});
  }

  static auto row_shape(auto& b, auto rows) {
    return b.op("StridedSlice", {b.shape(rows), b.list({1}), b.list({0}), b.list({1})}, {{"end_mask", 1}});
  }

  static auto zeros_like_list(auto& b) { return b.op("ZerosLike", {b.input()}); }
  static auto cut_like_input(auto& b, auto list) {
    return b.op("TensorListResize", {list, b.op("TensorListLength", {b.input()})});
  }
};

/// An op whose result does not depend on the values of any items.
struct BlindListOp : TensorListOp {
  static constexpr bool differentiable = false;
};

/// An op whose first result is a tensor, and not a list.
struct ReadingListOp : TensorListOp {
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims::unknown(); }
};

struct EmptyTensorListOp : BlindListOp {
  static constexpr std::string_view type = "EmptyTensorList";
  static constexpr std::string_view signature = "#shape_type int32 -> variant";

  static void act(const ActionCall& action) {
    ItemList list = new_list(action, 0, 0);
    list.most_items = action.integer(1);
    give(action, list);
  }
};

struct TensorListReserveOp : BlindListOp {
  static constexpr std::string_view type = "TensorListReserve";
  static constexpr std::string_view signature = EmptyTensorListOp::signature;
  static void act(const ActionCall& action) {
    action.call.output(0) = new_list(action, 0, action.integer(1)).value();
  }
};

struct TensorListLengthOp : BlindListOp {
  static constexpr std::string_view type = "TensorListLength";
  static constexpr std::string_view signature = "variant -> int32";
  static void act(const ActionCall& action) { action.yield(0, {}, Int64s{ItemList::of(action).size()}); }
};

struct TensorListElementShapeOp : BlindListOp {
  static constexpr std::string_view type = "TensorListElementShape";
  static constexpr std::string_view signature = "variant -> #shape_type";
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims::unknown(); }

  static void act(const ActionCall& action) {
    const Dims& known = ItemList::of(action).element_shape;
    known.has_rank() ? action.yield(0, Int64s(known.begin(), known.end())) : action.yield(0, {}, Int64s{dyn});
  }
};

struct TensorListResizeOp : TensorListOp {
  static constexpr std::string_view type = "TensorListResize";
  static constexpr std::string_view signature = "variant int32 -> variant";

  static void act(const ActionCall& action) {
    ItemList& list = ItemList::pass_on(action);
    list.resize(action, action.integer(1));
  }

  static void backward(auto& b) { b.set(0, cut_like_input(b, b.dy())); }
};

struct TensorListGetItemOp : ReadingListOp {
  static constexpr std::string_view type = "TensorListGetItem";
  static constexpr std::string_view signature = "variant int32 int32 -> element_dtype";

  static void act(const ActionCall& action) {
    const ItemList& list = ItemList::of(action);
    const std::int64_t index = action.integer(1);
    action.call.output(0) =
        list.get(action, index, index >= 0 && list.has(index) ? Dims::unknown() : shape_in(action, 2));
  }

  static void backward(auto& b) {
    b.set(0, on_items(b, "TensorListSetItem", zeros_like_list(b), b.input(1), b.dy()));
  }
};

struct TensorListSetItemOp : TensorListOp {
  static constexpr std::string_view type = "TensorListSetItem";
  static constexpr std::string_view signature = "variant int32 element_dtype -> variant";
  static constexpr std::array parameters{bool_attr("resize_if_index_out_of_bounds")};

  static void act(const ActionCall& action) {
    ItemList& list = ItemList::pass_on(action);
    const std::int64_t index = action.integer(1);
    if (index >= list.size() && action.setting(parameters[0]) != 0) list.resize(action, index + 1);
    list.set(action, index, action.call.input(2));
  }

  static void backward(auto& b) {
    const auto item = on_items(b, "TensorListGetItem", b.dy(), b.input(1), b.shape(b.input(2)));
    const auto others = on_items(b, type, b.dy(), b.input(1), b.op("ZerosLike", {item}));
    b.set(0, b.attr(parameters[0])[0] != 0 ? cut_like_input(b, others) : others);
    b.set(2, item);
  }
};

struct TensorListPushBackOp : TensorListOp {
  static constexpr std::string_view type = "TensorListPushBack";
  static constexpr std::string_view signature = "variant element_dtype -> variant";

  static void act(const ActionCall& action) {
    ItemList& list = ItemList::pass_on(action);
    if (list.size() == list.most_items) action.refuse("the list is full, with ", list.size(), " items");
    list.resize(action, list.size() + 1);
    list.set(action, list.size() - 1, action.call.input(1));
  }

  static void backward(auto& b) {
    const auto rest = on_items(b, "TensorListPopBack", b.dy(), b.shape(b.input(1)));
    b.set(0, rest);
    b.set(1, b.nth(rest, 1));
  }
};

struct TensorListPopBackOp : TensorListOp {
  static constexpr std::string_view type = "TensorListPopBack";
  static constexpr std::string_view signature = "variant int32 -> output_handle:variant tensor:element_dtype";
  static constexpr Inferred shape(const OpArguments& args) {
    return args.output == 0 ? Dims{} : Dims::unknown();
  }

  static void act(const ActionCall& action) {
    ItemList& list = ItemList::pass_on(action);
    if (list.size() == 0) action.refuse("the list is empty");
    action.call.output(1) = list.get(action, list.size() - 1, shape_in(action, 1));
    list.resize(action, list.size() - 1);
  }

  static void backward(auto& b) { b.set(0, on_items(b, "TensorListPushBack", b.dy(), b.dy(1))); }
};

struct TensorListFromTensorOp : TensorListOp {
  static constexpr std::string_view type = "TensorListFromTensor";
  static constexpr std::string_view signature = "element_dtype #shape_type -> variant";

  static void act(const ActionCall& action) {
    const FlowValue rows = action.call.input(0);
    if (rows.view.shape.rank() == 0) action.refuse("a scalar has no rows");
    action.call.output(0) = ItemList(action, rows, shape_in(action, 1)).value();
  }

  static void backward(auto& b) { b.set(0, on_items(b, "TensorListStack", b.dy(), row_shape(b, b.input()))); }
};

struct TensorListStackOp : ReadingListOp {
  static constexpr std::string_view type = "TensorListStack";
  static constexpr std::string_view signature = "variant int32 -> element_dtype";

  static void act(const ActionCall& action) {
    const std::int64_t size = ItemList::of(action).size();
    if (const std::int64_t wanted = action.setting(int_attr("num_elements", -1));
        wanted != -1 && wanted != size)
      action.refuse("expected a list of ", wanted, " items, but got ", size);
    stack(action, size, 1, [](std::int64_t row) { return row; });
  }

  static void backward(auto& b) { b.set(0, on_items(b, "TensorListFromTensor", b.dy(), b.scalar(-1))); }
};

struct TensorListGatherOp : ReadingListOp {
  static constexpr std::string_view type = "TensorListGather";
  static constexpr std::string_view signature = TensorListGetItemOp::signature;

  static void act(const ActionCall& action) {
    const Int64s indices = action.integers(1, {dyn});
    stack(action, std::ssize(indices), 2, [&](std::int64_t row) { return indices[row]; });
  }

  /// An index may repeat, so the rows are summed.
  static void backward(auto& b) {
    const auto rows = b.op("UnsortedSegmentSum", {b.dy(), b.input(1), b.op("TensorListLength", {b.input()})});
    b.set(0, on_items(b, "TensorListFromTensor", rows, b.scalar(-1)));
  }
};

template <bool HasSize>
struct TensorListScatterOp : TensorListOp {
  static constexpr std::string_view type = HasSize ? "TensorListScatterV2" : "TensorListScatter";
  static constexpr std::string_view signature = HasSize ? "element_dtype int32 #shape_type int32 -> variant"
                                                        : "element_dtype int32 #shape_type -> variant";

  static void act(const ActionCall& action) {
    const std::int64_t size = HasSize ? action.integer(3) : -1;
    for (const std::int64_t index : action.integers(1)) {
      if (size != -1 && index >= size)
        action.refuse("index ", index, " is out of range for a list of ", size);
    }
    ItemList list(action, action.dtype(0), shape_in(action, 2), size == -1 ? 0 : size);
    scatter(action, list, 0);
    give(action, list);
  }

  static void backward(auto& b) {
    b.set(0, on_items(b, "TensorListGather", b.dy(), b.input(1), row_shape(b, b.input())));
  }
};

struct TensorListScatterIntoExistingListOp : TensorListOp {
  static constexpr std::string_view type = "TensorListScatterIntoExistingList";
  static constexpr std::string_view signature = "variant element_dtype int32 -> variant";
  static void act(const ActionCall& action) { scatter(action, ItemList::pass_on(action), 1); }

  static void backward(auto& b) {
    const auto rows = on_items(b, "TensorListGather", b.dy(), b.input(2), row_shape(b, b.input(1)));
    b.set(0, cut_like_input(b, on_items(b, type, b.dy(), b.op("ZerosLike", {rows}), b.input(2))));
    b.set(1, rows);
  }
};

struct TensorListSplitOp : TensorListOp {
  static constexpr std::string_view type = "TensorListSplit";
  static constexpr std::string_view signature = "element_dtype #shape_type int64 -> variant";

  static void act(const ActionCall& action) {
    const Int64s lengths = action.integers(2, {dyn});
    ItemList list(action, action.dtype(0), shape_in(action, 1), std::ssize(lengths));
    // The first extent that it is given is that of the whole tensor.
    if (list.element_shape.rank() > 0) list.element_shape[0] = dyn;
    action.call.for_each_part(action.call.input(0), lengths, [&](std::int64_t index, const FlowValue& rows) {
      list.set(action, index, rows);
    });
    give(action, list);
  }

  static void backward(auto& b) {
    const auto part = b.op("ConcatV2", {b.list({-1}), row_shape(b, b.input()), b.scalar(0)});
    b.set(0, on_items(b, "TensorListConcatV2", b.dy(), part, b.input(2)));
  }
};

template <bool HasLengths>
struct TensorListConcatOp : TensorListOp {
  static constexpr std::string_view type = HasLengths ? "TensorListConcatV2" : "TensorListConcat";
  static constexpr std::string_view signature =
      HasLengths ? "variant #shape_type int64 -> tensor:element_dtype lengths:int64"
                 : "variant -> tensor:element_dtype lengths:int64";
  static constexpr Inferred shape(const OpArguments& args) {
    return args.output == 0 ? Dims::unknown() : Dims{dyn};
  }

  /// The lengths are those of the items that were never set.
  static void act(const ActionCall& action) {
    const ItemList& list = ItemList::of(action);
    const AttrValue* named = find_attr(action.node, "element_shape", AttrValue::Kind::Shape);
    const Int64s lengths = HasLengths ? action.integers(2, {dyn}) : Int64s();
    const Dims declared = list.declared_shape(action, HasLengths         ? shape_in(action, 1)
                                                      : named != nullptr ? named->as_shape()
                                                                         : Dims::unknown());
    if (declared.rank() == 0) action.refuse("scalars cannot be joined");
    Dims row = declared.has_rank() ? without_axes(declared, 1) : declared;
    for (std::int64_t index = 0; index < list.size() && !row.is_fully_defined(); ++index) {
      if (list.has(index)) row = without_axes(list.get(action, index, declared).view.shape, 1);
    }
    action.call.yield_joined(list.size(), row, [&](std::int64_t index) {
      const bool is_open = !list.has(index) && row.has_rank() && (!declared.has_rank() || declared[0] == dyn);
      return list.get(action, index,
                      is_open && index < std::ssize(lengths) ? with_inserted(row, 0, lengths[index])
                      : row.has_rank() ? with_inserted(row, 0, declared.has_rank() ? declared[0] : dyn)
                                       : declared);
    });
  }

  static void backward(auto& b) {
    b.set(0, on_items(b, "TensorListSplit", b.dy(), b.scalar(-1), b.output(1)));
  }
};

/// ZerosLike, or AddN, on lists.
template <bool Adds>
struct ListArithmeticOp : TensorListOp {
  static constexpr std::string_view type = Adds ? "AddN" : "ZerosLike";
  static constexpr std::string_view signature = Adds ? "T*N -> T" : "T -> T";
  static constexpr bool differentiable = Adds;

  static void act(const ActionCall& action) {
    ItemList total = Adds ? ItemList::of(action) : ItemList::of(action).zeros();
    for (std::size_t term = 1; term < action.size(); ++term)
      total = ItemList::sum(action, total, ItemList::of(action, term));
    give(action, total);
  }

  static void backward(auto& b) {
    for (std::size_t term = 0; term < b.size(); ++term) b.set(term, b.dy());
  }
};

using TensorListOps =
    OpList<EmptyTensorListOp, TensorListReserveOp, TensorListLengthOp, TensorListElementShapeOp,
           TensorListResizeOp, TensorListGetItemOp, TensorListSetItemOp, TensorListPushBackOp,
           TensorListPopBackOp, TensorListFromTensorOp, TensorListStackOp, TensorListGatherOp,
           TensorListScatterOp<false>, TensorListScatterOp<true>, TensorListScatterIntoExistingListOp,
           TensorListSplitOp, TensorListConcatOp<false>, TensorListConcatOp<true>,
           OverloadOp<ListArithmeticOp<false>, DType::Variant>,
           OverloadOp<ListArithmeticOp<true>, DType::Variant>>;

template <class... Ts>
struct EntriesOf<EveryListOp, Ts...> : EntriesOf<TensorListOps, Ts...> {};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
