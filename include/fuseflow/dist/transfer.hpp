// The instructions that carry a tensor from the rank that makes it to those that use it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <string_view>

#include "fuseflow/dist/process.hpp"
#include "fuseflow/engine/compile.hpp"
#include "fuseflow/ops/rules.hpp"

namespace fuseflow::detail::mpi {

/// Ranks whose `channel` ops may use.
class Connected : public Ranks {
 public:
  explicit Connected(MPI_Comm communicator) : channel(open(communicator)) {}
  ~Connected() override { Process::get().abandon(channel); }

  void acquire() override {
    std::unique_lock user(user_, std::try_to_lock);
    if (!user) {
      fail(Code::FailedPrecondition,
           "another thread is using this communicator; give each thread a Communicator of its own");
    }
    Process::get().acquire();
    user.release();
  }

  void release() noexcept override {
    Process::get().release();
    user_.unlock();
  }

  Channel& channel;

 private:
  static Channel& open(MPI_Comm communicator) {
    if (has_ended()) fail(Code::FailedPrecondition, "cannot make a communicator after MPI_Finalize");
    return Process::get().open(communicator);
  }

  std::recursive_mutex user_;
};

struct CommunicatingOp : DenseOp {
  static constexpr bool stateful = true;
  static constexpr CallTraits call_traits{.dense = true, .communicates = true};

  static Channel& channel_of(const Call& call) {
    if (call.remark->ranks == nullptr) fail(Code::FailedPrecondition, "the session has no communicator");
    return static_cast<Connected*>(call.remark->ranks)->channel;
  }
};

/// Its parameters are the other rank, and a key that is unique within the plan.
struct TransferOp : CommunicatingOp {
  static constexpr std::array parameters{int_attr("peer"), int_attr("key")};

  static int peer(const Call& call) { return static_cast<int>(call.parameters[0][0]); }
  static std::int64_t key(const Call& call) { return call.parameters[1][0]; }
};

struct SendOp : TransferOp {
  static constexpr std::string_view type = "Send";
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{}; }

  /// It sends a copy, as the operand's memory may be used again before the other rank is ready.
  static Fault run_any(const Call& call) {
    const RawView& tensor = call.inputs[0];
    const std::int64_t count = tensor.shape.num_elements();
    Buffer payload = tensor.dtype == DType::String ? with_own_text(tensor.data, count)
                                                   : Buffer(tensor.dtype, tensor.shape);
    if (tensor.dtype != DType::String && count > 0) std::memcpy(payload.data(), tensor.data, payload.size());
    channel_of(call).send(
        {{key(call), static_cast<std::int64_t>(payload.size()), tensor.shape}, std::move(payload)},
        peer(call));
    *call.output.as<bool>() = true;
    return nullptr;
  }
};

/// Says that its operand has been made, by sending an empty tensor.
struct SignalOp : TransferOp {
  static constexpr std::string_view type = "Signal";
  static constexpr CallTraits call_traits{.communicates = true};
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{}; }

  static Fault run_any(const Call& call) {
    channel_of(call).send({{key(call), 0, {0}}, {}}, peer(call));
    *call.output.as<bool>() = true;
    return nullptr;
  }
};

/// Waits for a tensor whose shape the graph does not know. Gives its extents, and -1 for the axes that it
/// lacks.
struct AwaitOp : TransferOp {
  static constexpr std::string_view type = "Await";
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{max_rank}; }

  static Fault run_any(const Call& call) {
    const Dims& shape = channel_of(call).await(peer(call), key(call)).header.shape;
    for (int axis = 0; axis < max_rank; ++axis)
      call.output.as<std::int64_t>()[axis] = axis < shape.rank() ? shape[axis] : -1;
    return nullptr;
  }
};

struct ReceiveOp : TransferOp {
  static constexpr std::string_view type = "Receive";
  static constexpr CallTraits call_traits{.dense = true, .makes_text = true, .communicates = true};
  static constexpr std::array parameters{int_attr("peer"), int_attr("key"), list_input("shape")};

  static constexpr Inferred shape(const OpArguments& args) {
    if (!args.parameters[2].has_rank()) return Dims::unknown();
    Dims extents;
    for (const std::int64_t extent : args.parameters[2]) {
      if (extent >= 0) extents.push_back(extent);
    }
    return extents;
  }

  static Fault run_any(const Call& call) {
    const Message message = channel_of(call).take(peer(call), key(call));
    const auto bytes = static_cast<std::size_t>(dense_bytes(call.output.dtype, call.output.shape));
    if (bytes > 0) std::memcpy(call.output.data, message.payload.data(), bytes);
    if (call.output.dtype != DType::String) return nullptr;
    std::string& letters = call.remark->text->assign(
        reinterpret_cast<const char*>(message.payload.data()) + bytes, message.payload.size() - bytes);
    const char* next = letters.data();
    for (std::string_view& item : Span(call.output.as<std::string_view>(), bytes / sizeof(std::string_view)))
      item = {std::exchange(next, next + item.size()), item.size()};
    return nullptr;
  }
};

}  // namespace fuseflow::detail::mpi
