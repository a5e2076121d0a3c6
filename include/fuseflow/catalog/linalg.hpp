// Einstein summation and the cross product, and the family of linear algebra.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/catalog/decompose.hpp"
#include "fuseflow/catalog/fft.hpp"
#include "fuseflow/ops/linalg.hpp"
#include "fuseflow/tf/math.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// The axes of an Einstein sum. A label is a letter, or for the broadcast axes their place from the right.
struct Labels {
  static constexpr std::int64_t ellipsis = -1;
  static constexpr int limit = 128;

  /// `terms` are those of the operands and then of the result. The operands' ranks are known.
  constexpr Labels(Span<const Dims> operands, Span<const Dims> terms) {
    for (std::int64_t& extent : extents) extent = dyn;
    int broadcast = 0;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const int open = operands[i].rank() - terms[i].rank() + 1;
      if (has_ellipsis(terms[i]) ? open < 0 : open != 1) {
        problem = "an operand does not have the axes that the equation names";
        return;
      }
      if (has_ellipsis(terms[i])) broadcast = greater_of(broadcast, open);
      of[i] = spelt(terms[i], open);
      for (int axis = 0; axis < of[i].rank(); ++axis) note(of[i][axis], operands[i][axis]);
    }
    if (broadcast > 0 && !has_ellipsis(terms[2])) problem = "the result needs an ellipsis too";
    if (terms[2].rank() - 1 + broadcast > max_rank) problem = "the result would have too many axes";
    if (problem == nullptr) of[2] = spelt(terms[2], broadcast);
  }

  static constexpr bool has(const Dims& labels, std::int64_t wanted) {
    for (const std::int64_t label : labels) {
      if (label == wanted) return true;
    }
    return false;
  }

  static constexpr bool has_ellipsis(const Dims& term) { return has(term, ellipsis); }

  static constexpr Dims spelt(const Dims& term, int open) {
    Dims labels;
    for (const std::int64_t label : term) {
      for (int place = open - 1; label == ellipsis && place >= 0; --place) labels.push_back(place);
      if (label != ellipsis) labels.push_back(label);
    }
    return labels;
  }

  constexpr void note(std::int64_t label, std::int64_t extent) {
    Dims known{is_seen[label] ? extents[label] : extent};
    is_seen[label] = true;
    if (label < max_rank ? !broadcast_into(known, {extent}) : !may_equal(known[0], extent))
      problem = "the extents of one label differ";
    extents[label] = label < max_rank ? known[0] : greater_of(known[0], extent);
  }

  constexpr Dims shape_of(const Dims& labels) const {
    Dims shape;
    for (const std::int64_t label : labels) shape.push_back(extents[label]);
    return shape;
  }

  /// Operand `number`, or the result, along these labels. A label that it repeats takes its diagonal.
  RawView along(const Dims& labels, std::size_t number, const RawView& view) const {
    Dims strides = Dims::filled(labels.rank(), 0);
    for (int i = 0; i < labels.rank(); ++i) {
      for (int axis = 0; axis < of[number].rank(); ++axis)
        strides[i] += of[number][axis] == labels[i] && view.shape[axis] != 1 ? view.strides[axis] : 0;
    }
    return {view.dtype, view.data, shape_of(labels), strides};
  }

  Dims of[3];
  std::int64_t extents[limit] = {};
  bool is_seen[limit] = {};
  const char* problem = nullptr;
};

/// Lays both operands out as stacks of matrices, and multiplies those.
struct ContractOp : DenseOp {
  static constexpr std::string_view type = "Contract";
  static constexpr std::string_view signature = "T T -> T";
  static constexpr std::array parameters{list_attr("first"), list_attr("second"), list_attr("result")};

  template <class T>
  static constexpr bool accepts = BatchMatMulV2Op::accepts<T>;

  static constexpr Inferred shape(const OpArguments& args) {
    if (!all_known(args.inputs))
      return Labels::has_ellipsis(args.parameters[2]) ? Dims::unknown() : same_rank(args.parameters[2]);
    const Labels labels(args.inputs, args.parameters);
    int count = 0;
    for (const bool is_seen : labels.is_seen) count += is_seen ? 1 : 0;
    if (count > max_rank) return "the equation has more than 12 distinct axes";
    return labels.problem != nullptr ? labels.problem : Inferred(labels.shape_of(labels.of[2]));
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    const Dims shapes[] = {call.inputs[0].shape, call.inputs[1].shape};
    const Labels labels(shapes, call.parameters);
    Dims batch, rows, columns, summed;
    for (std::int64_t label = 0; label < Labels::limit; ++label) {
      const bool in_first = Labels::has(labels.of[0], label);
      const bool in_second = Labels::has(labels.of[1], label);
      if (in_first || in_second)
        (!Labels::has(labels.of[2], label) ? summed
         : !in_second                      ? rows
         : !in_first                       ? columns
                                           : batch)
            .push_back(label);
    }
    const auto stacked = [&](std::size_t number, const Dims& outer, const Dims& inner, const RawView& view) {
      return labels.along(joined_shape(joined_shape(batch, outer).shape, inner).shape, number, view);
    };
    const auto count = [&](const Dims& group) { return labels.shape_of(group).num_elements(); };
    const RawView views[] = {stacked(0, rows, summed, call.inputs[0]),
                             stacked(1, summed, columns, call.inputs[1]),
                             stacked(2, rows, columns, call.output)};
    RawView dense[3];
    Buffer copies[3];
    for (std::size_t i = 0; i < 3; ++i) {
      if (!is_row_major(views[i].shape, views[i].strides)) copies[i] = Buffer(views[i].dtype, views[i].shape);
      dense[i] = {views[i].dtype, copies[i].data() != nullptr ? copies[i].data() : views[i].data,
                  views[i].shape, row_major_strides(views[i].shape)};
      if (i < 2 && copies[i].data() != nullptr) copy_elements(views[i], dense[i]);
    }
    const auto stack = [&](std::size_t i, const Dims& outer, const Dims& inner) {
      const Dims shape{count(batch), count(outer), count(inner)};
      return RawView(dense[i].dtype, dense[i].data, shape, row_major_strides(shape));
    };
    if (views[2].shape.rank() != call.output.shape.rank()) clear(call.output);
    const RawView factors[] = {stack(0, rows, summed), stack(1, summed, columns)};
    const Dims flags[] = {{0}, {0}};
    BatchMatMulV2Op::run<T>({factors, stack(2, rows, columns), flags, 0, call.workers});
    if (copies[2].data() != nullptr) copy_elements(dense[2], views[2]);
    return nullptr;
  }
};

struct EinsumOp : ExpandedOp {
  static constexpr std::string_view type = "Einsum";
  static constexpr std::string_view signature = "T*N -> T";

  template <class T>
  static constexpr bool accepts = ContractOp::accepts<T>;

  template <class T>
  static void expand(Parts<T>& parts) {
    const std::string equation = parts.text("equation");
    std::vector<Dims> terms(1);
    bool has_result = false;
    bool is_valid = true;
    for (std::string_view rest = equation; is_valid && !rest.empty();) {
      const char letter = rest[0];
      const std::size_t length = rest.starts_with("...") ? 3 : rest.starts_with("->") ? 2 : 1;
      if (length == 2 || letter == ',') {
        is_valid = !std::exchange(has_result, length == 2);
        terms.emplace_back();
      } else if (length == 3) {
        is_valid = !Labels::has_ellipsis(terms.back());
        terms.back().push_back(Labels::ellipsis);
      } else if (letter != ' ') {
        is_valid =
            ((letter | ' ') >= 'a' && (letter | ' ') <= 'z') &&
            (!has_result || Labels::has(terms[0], letter) || Labels::has(terms[terms.size() - 2], letter));
        terms.back().push_back(letter);
      }
      rest.remove_prefix(length);
    }
    if (!is_valid || !has_result || terms.size() != parts.size() + 1 || parts.size() > 2) {
      parts.refuse("expected an equation such as 'ij,jk->ik' for ", parts.size(),
                   " operands, of which there may be 2, but got '", equation, "'");
    }
    const bool is_alone = parts.size() == 1;
    parts.yield(wire<ContractOp, T>({parts[0], is_alone ? tensor_in<T>(parts[0], 1) : parts.any(1)},
                                    {{"first", integer_list(terms[0])},
                                     {"second", integer_list(is_alone ? Dims{} : terms[1])},
                                     {"result", integer_list(terms.back())}}));
  }

  using BackwardOps = OpList<EinsumOp>;

  static void backward(auto& b) {
    std::vector<std::string> terms(1);
    for (const char letter : b.node().attrs.find("equation")->as_string()) {
      if (letter == ',' || letter == '>') terms.emplace_back();
      if (letter == '.' || letter >= 'A') terms.back() += letter;
    }
    // Unless the result has an ellipsis, any other stands for no axes.
    const std::string lead = terms.back().find('.') != std::string::npos ? "..." : "";
    for (std::string& term : terms) {
      if (lead.empty()) std::erase(term, '.');
    }
    for (std::size_t i = 0; i < b.size(); ++i) differentiate(b, i, terms, lead);
  }

 private:
  /// It works on the operand's distinct axes, with those that broadcast in front.
  static void differentiate(auto& b, std::size_t input, const std::vector<std::string>& terms,
                            const std::string& lead) {
    const std::string& own = terms[input];
    const std::string others = b.size() == 2 ? text(terms[2], ",", terms[1 - input]) : terms[1];
    std::string letters, shared;
    for (const char letter : own) {
      if (letter == '.' || letters.find(letter) != std::string::npos) continue;
      letters += letter;
      if (others.find(letter) != std::string::npos) shared += letter;
    }
    const auto sum = [&](const std::string& from, const std::string& to, auto... operands) {
      if (from == to) return std::get<0>(std::tuple{operands...});
      return b.op(type, {operands...}, {{"equation", text(from, "->", to)}});
    };
    const std::string plain = (own.find('.') != std::string::npos ? lead : "") + letters;
    const auto like = sum(own, plain, b.input(input));
    auto gradient = b.size() == 2 ? sum(others, lead + shared, b.dy(), b.input(1 - input))
                                  : sum(others, lead + shared, b.dy());
    if (shared != letters)
      gradient = sum(text(lead, shared, ",", plain), lead + letters, gradient, ones_like(like));
    b.set(input, sum(plain, own, lead.empty() ? gradient : b.summed_to(gradient, like)));
  }
};

/// The adjoint of a complex matrix is not just its transpose.
struct AdjointMatMulOp : AlsoComplex<ExpandedOp> {
  static constexpr std::string_view type = BatchMatMulV2Op::type;
  static constexpr std::string_view signature = BatchMatMulV2Op::signature;

  template <class T>
  static void expand(Parts<T>& parts) {
    const auto operand = [&](std::size_t i, const char* adjoint) {
      return parts.flag(adjoint) ? Tensor<T>(fuseflow::conj(parts[i])) : parts[i];
    };
    parts.yield(wire<BatchMatMulV2Op, T>({operand(0, "adj_x"), operand(1, "adj_y")}, parts.attrs()));
  }
};

template <bool Broadcasts>
struct AnyBatchMatMulOp : SynonymOf<BatchMatMulV2Op> {
  static constexpr std::string_view type = Broadcasts ? "BatchMatMulV2" : "BatchMatMul";

  template <class T>
  using Same = std::conditional_t<ComplexNumber<T>, AdjointMatMulOp, BatchMatMulV2Op>;
};

struct CrossOp : OnNumbers<DenseOp> {
  static constexpr std::string_view type = "Cross";
  static constexpr std::string_view signature = "T T -> T";

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred both = same_shape(args);
    return !both.shape.has_rank() || (both.shape.rank() > 0 && may_equal(last_of(both.shape), 3))
               ? both
               : "the last axis must have 3 entries";
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    for (std::int64_t first = 0, end = call.output.shape.num_elements(); first < end; first += 3) {
      const T* a = call.inputs[0].as<T>() + first;
      const T* b = call.inputs[1].as<T>() + first;
      for (int i = 0; i < 3; ++i) {
        const T against = wrapping_product(wrapping_product(a[(i + 2) % 3], b[(i + 1) % 3]), T(-1));
        call.output.as<T>()[first + i] =
            wrapping_sum(wrapping_product(a[(i + 1) % 3], b[(i + 2) % 3]), against);
      }
    }
    return nullptr;
  }

  using BackwardOps = OpList<CrossOp>;
  static void backward(auto& b) {
    b.set(0, b.op(type, {b.input(1), b.dy()}));
    b.set(1, b.op(type, {b.dy(), b.input(0)}));
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Matrix products, which are quick to compile.
using MatMulOps = OpList<detail::MatMulOp, detail::AnyBatchMatMulOp<true>, detail::AnyBatchMatMulOp<false>,
                         detail::EinsumOp>;

using LinalgOps = OpList<MatMulOps, detail::CrossOp, detail::DecomposingOps, detail::TransformsOver<1>,
                         detail::TransformsOver<2>, detail::TransformsOver<3>>;

/// The sum that an equation such as "bij,bjk->bik" spells, of one operand or two. "..." stands for axes that
/// broadcast.
template <detail::GraphTensor A, detail::GraphTensor B>
auto einsum(std::string_view equation, const A& a, const B& b, OpOptions options = {}) {
  detail::check_same_dtype<A, B>();
  return detail::typed<dtype_t<A>>(detail::wire<detail::EinsumOp, dtype_t<A>>(
      {a, b}, {{"equation", std::string(equation)}}, {options.name, "einsum"}));
}

template <detail::GraphTensor A>
auto einsum(std::string_view equation, const A& a, OpOptions options = {}) {
  return detail::typed<dtype_t<A>>(detail::wire<detail::EinsumOp, dtype_t<A>>(
      {a}, {{"equation", std::string(equation)}}, {options.name, "einsum"}));
}

/// Of the vectors of three along the last axis.
template <Symbolic A, Symbolic B>
constexpr auto cross(const A& a, const B& b, OpOptions options = {}) {
  detail::check_same_dtype<A, B>();
  return detail::record<detail::CrossOp>({options.name, {}}, a, b);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
