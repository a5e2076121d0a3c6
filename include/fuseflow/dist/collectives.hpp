// Ops that every rank runs at once. Each rank's operand must have the same shape.
//
// A gradient is that of the sum of all the ranks' results.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "fuseflow/dist/communicator.hpp"
#include "fuseflow/ops/own_loops.hpp"
#include "fuseflow/tf/parts.hpp"

namespace fuseflow {
namespace detail::mpi {

inline MPI_Datatype datatype_of(DType dtype) {
  using enum DType;
  const std::pair<DType, MPI_Datatype> known[] = {{Float32, MPI_FLOAT},
                                                  {Float64, MPI_DOUBLE},
                                                  {Int8, MPI_INT8_T},
                                                  {Int16, MPI_INT16_T},
                                                  {Int32, MPI_INT32_T},
                                                  {Int64, MPI_INT64_T},
                                                  {UInt8, MPI_UINT8_T},
                                                  {UInt16, MPI_UINT16_T},
                                                  {UInt32, MPI_UINT32_T},
                                                  {UInt64, MPI_UINT64_T},
                                                  {Complex64, MPI_C_FLOAT_COMPLEX},
                                                  {Complex128, MPI_C_DOUBLE_COMPLEX}};
  for (const auto& [each, datatype] : known) {
    if (each == dtype) return datatype;
  }
  fail(Code::Unimplemented, "MPI cannot add ", dtype);
}

template <class Unsigned>
void add_wrapping(const void* terms, void* sums, int count) {
  const auto* const from = static_cast<const Unsigned*>(terms);
  auto* const to = static_cast<Unsigned*>(sums);
  for (int i = 0; i < count; ++i) to[i] = static_cast<Unsigned>(to[i] + from[i]);
}

/// Our integers wrap, but Open MPI's MPI_SUM saturates most of those of 8 and 16 bits.
inline MPI_Op sum_of(MPI_Datatype datatype) {
  const auto create = [](MPI_User_function* function) {
    MPI_Op op = MPI_OP_NULL;
    MPI_Op_create(function, /*commute=*/1, &op);
    return op;
  };
  static const std::array narrow{create([](void* terms, void* sums, int* count, MPI_Datatype*) {
                                   add_wrapping<std::uint8_t>(terms, sums, *count);
                                 }),
                                 create([](void* terms, void* sums, int* count, MPI_Datatype*) {
                                   add_wrapping<std::uint16_t>(terms, sums, *count);
                                 })};
  if (datatype == MPI_INT8_T || datatype == MPI_UINT8_T) return narrow[0];
  return datatype == MPI_INT16_T || datatype == MPI_UINT16_T ? narrow[1] : MPI_SUM;
}

struct CollectiveOp : CommunicatingOp {
  static constexpr std::string_view signature = "T -> T";
  static constexpr std::array parameters{int_attr("ranks"), int_attr("root", 0)};
  static constexpr Inferred shape(const OpArguments& args) { return args.inputs[0]; }

  static int root(const Call& call) { return static_cast<int>(call.parameters[1][0]); }

  /// Returns once every rank has come with an operand like this.
  static Channel& meet(const Call& call, const Dims& shape) {
    Channel& channel = channel_of(call);
    if (call.inputs[0].dtype == DType::String) fail(Code::Unimplemented, "a collective takes no strings");
    if (call.parameters[0][0] != channel.size() || call.parameters[1][0] < 0 ||
        call.parameters[1][0] >= channel.size())
      fail(Code::InvalidArgument, "it was made for ", call.parameters[0][0], " ranks, but the session has ",
           channel.size());
    const Node& node = *call.remark->node;
    channel.meet(Digest().add({node.name, shape}).value, {node, " with shape ", shape});
    return channel;
  }

  /// Calls `sum(offset, count, datatype)` for each piece, with its offset in bytes, once the ranks have met.
  static void sum_in_pieces(const Call& call, DType dtype, const Dims& shape, const auto& sum) {
    MPI_Datatype datatype = datatype_of(dtype);
    meet(call, shape);
    in_pieces(shape.num_elements(), dtype_size(dtype),
              [&](std::int64_t first, int count) { sum(first * dtype_size(dtype), count, datatype); });
  }

  /// Of the part of the operand that starts at `start` and is as large as the output.
  static void sum_on(int root, const Call& call, const std::byte* start) {
    sum_in_pieces(call, call.output.dtype, call.output.shape,
                  [&](std::int64_t at, int count, MPI_Datatype datatype) {
                    MPI_Reduce(start + at, call.output.data + at, count, datatype, sum_of(datatype), root,
                               channel_of(call).communicator());
                  });
  }
};

struct AllReduceOp : CollectiveOp {
  static constexpr std::string_view type = "MpiAllReduce";

  static Fault run_any(const Call& call) {
    sum_in_pieces(call, call.output.dtype, call.output.shape,
                  [&](std::int64_t at, int count, MPI_Datatype datatype) {
                    MPI_Allreduce(call.inputs[0].data + at, call.output.data + at, count, datatype,
                                  sum_of(datatype), channel_of(call).communicator());
                  });
    return nullptr;
  }

  using BackwardOps = OpList<AllReduceOp>;
  static void backward(auto& b) { b.set(0, b.op(type, {b.dy()}, b.attrs())); }
};

struct SumOnRootOp;
struct ReduceScatterOp;

struct BroadcastOp : CollectiveOp {
  static constexpr std::string_view type = "MpiBroadcast";

  static Fault run_any(const Call& call) {
    const Channel& channel = meet(call, call.output.shape);
    const std::int64_t bytes = bytes_from(call.output, 0);
    if (channel.rank() == root(call)) move_bytes(call.output.data, call.inputs[0].data, bytes);
    broadcast_bytes(channel, call.output.data, bytes, root(call));
    return nullptr;
  }

  using BackwardOps = OpList<SumOnRootOp>;
  static void backward(auto& b) { b.set(0, b.op("MpiSumOnRoot", {b.dy()}, b.attrs())); }
};

/// Zeros on the other ranks.
struct SumOnRootOp : CollectiveOp {
  static constexpr std::string_view type = "MpiSumOnRoot";

  static Fault run_any(const Call& call) {
    sum_on(root(call), call, call.inputs[0].data);
    if (channel_of(call).rank() != root(call) && bytes_from(call.output, 0) > 0) clear(call.output);
    return nullptr;
  }

  using BackwardOps = OpList<BroadcastOp>;
  static void backward(auto& b) { b.set(0, b.op(BroadcastOp::type, {b.dy()}, b.attrs())); }
};

struct AllGatherOp : CollectiveOp {
  static constexpr std::string_view type = "MpiAllGather";

  static constexpr Inferred shape(const OpArguments& args) {
    Dims result = args.inputs[0];
    if (result.rank() == 0) return "a scalar has no axis to join along";
    if (result.has_rank()) result[0] = extent_product(result[0], args.parameters[0][0]);
    return result;
  }

  static Fault run_any(const Call& call) {
    const Channel& channel = meet(call, call.inputs[0].shape);
    const std::int64_t bytes = bytes_from(call.inputs[0], 0);
    if (bytes * channel.size() < piece_bytes) {
      MPI_Allgather(call.inputs[0].data, static_cast<int>(bytes), MPI_BYTE, call.output.data,
                    static_cast<int>(bytes), MPI_BYTE, channel.communicator());
      return nullptr;
    }
    move_bytes(call.output.data + channel.rank() * bytes, call.inputs[0].data, bytes);
    for (int owner = 0; owner < channel.size(); ++owner)
      broadcast_bytes(channel, call.output.data + owner * bytes, bytes, owner);
    return nullptr;
  }

  using BackwardOps = OpList<ReduceScatterOp>;
  static void backward(auto& b) { b.set(0, b.op("MpiReduceScatter", {b.dy()}, b.attrs())); }
};

/// Each rank gets its own rows of the sum.
struct ReduceScatterOp : CollectiveOp {
  static constexpr std::string_view type = "MpiReduceScatter";

  static constexpr Inferred shape(const OpArguments& args) {
    Dims result = args.inputs[0];
    const std::int64_t ranks = args.parameters[0][0];
    if (result.rank() == 0 || ranks < 1 || (result.has_rank() && result[0] != dyn && result[0] % ranks != 0))
      return "the rows do not divide among the ranks";
    if (result.has_rank() && result[0] != dyn) result[0] /= ranks;
    return result;
  }

  static Fault run_any(const Call& call) {
    for (int owner = 0; owner < channel_of(call).size(); ++owner)
      sum_on(owner, call, call.inputs[0].data + owner * bytes_from(call.output, 0));
    return nullptr;
  }

  using BackwardOps = OpList<AllGatherOp>;
  static void backward(auto& b) { b.set(0, b.op(AllGatherOp::type, {b.dy()}, b.attrs())); }
};

/// Starts an all-reduce of its operands, laid end to end, and gives the number of their bucket.
struct StartSumOp : CollectiveOp {
  static constexpr std::string_view type = "MpiStartSum";
  static constexpr std::string_view signature = "T*N -> int32";
  static constexpr CallTraits call_traits{.dense = true, .communicates = true, .starts_early = true};
  static constexpr bool differentiable = false;
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{}; }

  static Fault run_any(const Call& call) {
    Channel& channel = channel_of(call);
    const DType dtype = call.inputs[0].dtype;
    const std::int64_t bytes = bytes_of(call.inputs);
    Channel::Bucket& bucket = channel.bucket(*call.output.as<int>() = channel.open_bucket(bytes));
    std::byte* next = bucket.memory.data();
    for (const RawView& input : call.inputs)
      move_bytes(std::exchange(next, next + bytes_from(input, 0)), input.data, bytes_from(input, 0));
    sum_in_pieces(call, dtype, {bytes / dtype_size(dtype)},
                  [&](std::int64_t at, int count, MPI_Datatype datatype) {
                    MPI_Iallreduce(MPI_IN_PLACE, bucket.memory.data() + at, count, datatype, sum_of(datatype),
                                   channel.communicator(), &bucket.requests.emplace_back());
                  });
    return nullptr;
  }
};

/// Waits for a bucket, and gives its sums as a vector.
struct FinishSumOp : CommunicatingOp {
  static constexpr std::string_view type = "MpiFinishSum";
  static constexpr std::string_view signature = "int32 -> dtype";
  static constexpr bool differentiable = false;
  static constexpr std::array parameters{int_attr("length")};
  static constexpr Inferred shape(const OpArguments& args) { return requested_shape(args.parameters[0]); }

  static Fault run_any(const Call& call) {
    Channel::Bucket& bucket = channel_of(call).bucket(*call.inputs[0].as<int>());
    if (std::cmp_less(bucket.memory.size(), bytes_from(call.output, 0)))
      return "the bucket is shorter than that";
    Channel::wait(bucket.requests);
    move_bytes(call.output.data, bucket.memory.data(), bytes_from(call.output, 0));
    return nullptr;
  }
};

template <class Op>
AnyTensor collective(const AnyTensor& x, const dist::Communicator& communicator, int root, Naming naming) {
  if (root < 0 || root >= communicator.size())
    fail(Code::InvalidArgument, "the root must be a rank from 0 to ", communicator.size() - 1, ", but is ",
         root);
  return wire<Op>({x}, {{"ranks", communicator.size()}, {"root", root}}, naming);
}

template <class S>
struct Gathered {
  static constexpr Dims dims = [] {
    Dims extents = S::dims;
    if (extents.rank() > 0) extents[0] = dyn;
    return extents;
  }();
};

}  // namespace detail::mpi

namespace dist {

/// For the op set of an import.
using CollectiveOps = OpList<detail::mpi::AllReduceOp, detail::mpi::BroadcastOp, detail::mpi::SumOnRootOp,
                             detail::mpi::AllGatherOp, detail::mpi::ReduceScatterOp, detail::mpi::StartSumOp,
                             detail::mpi::FinishSumOp>;

struct BroadcastOptions {
  std::string_view name = {};
  int root = 0;
};

/// The sum of the ranks' `x`. 16-bit reals are added as float32.
template <detail::GraphTensor X>
Tensor<dtype_t<X>, shape_t<X>> all_reduce(const X& x, const Communicator& communicator,
                                          OpOptions options = {}) {
  using T = dtype_t<X>;
  static_assert(detail::Number<detail::Widened<T>> || detail::ComplexNumber<T>,
                "fuseflow: this op is not defined for this dtype");
  const AnyTensor sum = detail::mpi::collective<detail::mpi::AllReduceOp>(
      cast<detail::Widened<T>>(x), communicator, 0, {options.name, "all_reduce"});
  return cast<T>(detail::typed<detail::Widened<T>, shape_t<X>>(sum));
}

/// The root's `x`.
template <detail::GraphTensor X>
Tensor<dtype_t<X>, shape_t<X>> broadcast(const X& x, const Communicator& communicator,
                                         BroadcastOptions options = {}) {
  static_assert(!detail::Text<dtype_t<X>>, "fuseflow: this op is not defined for this dtype");
  return detail::typed<dtype_t<X>, shape_t<X>>(detail::mpi::collective<detail::mpi::BroadcastOp>(
      x, communicator, options.root, {options.name, "broadcast"}));
}

/// The ranks' `x` in their order, joined along the first axis.
template <detail::GraphTensor X>
auto all_gather(const X& x, const Communicator& communicator, OpOptions options = {}) {
  static_assert(!detail::Text<dtype_t<X>>, "fuseflow: this op is not defined for this dtype");
  static_assert(shape_t<X>::rank != 0, "fuseflow: a scalar has no axis to join along");
  return detail::typed<dtype_t<X>, detail::ShapeFrom<detail::mpi::Gathered<shape_t<X>>>>(
      detail::mpi::collective<detail::mpi::AllGatherOp>(x, communicator, 0, {options.name, "all_gather"}));
}

}  // namespace dist
}  // namespace fuseflow
