// The ranks of an MPI communicator, for a Session to run on.
#pragma once

#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <memory>
#include <string_view>

#include "fuseflow/dist/agenda.hpp"
#include "fuseflow/dist/cut.hpp"

namespace fuseflow {
namespace detail::mpi {

inline void broadcast_bytes(const Channel& channel, std::byte* data, std::int64_t bytes, int root) {
  in_pieces(bytes, 1, [&](std::int64_t first, int count) {
    MPI_Bcast(data + first, count, MPI_BYTE, root, channel.communicator());
  });
}

/// What follows "/key:" in a device's name, up to the next slash.
inline std::string_view field_of(std::string_view name, std::string_view key) {
  const std::size_t at = name.find(key);
  name = at == name.npos ? std::string_view() : name.substr(at + key.size());
  return name.substr(0, name.find('/'));
}

/// TensorFlow gives the job "localhost" to a graph of one process.
inline bool is_placed(const Node& node) {
  const std::string_view task = split_device_name(node.device).task;
  return !task.empty() && field_of(task, "job:") != "localhost";
}

class MpiRanks final : public Connected {
 public:
  using Connected::Connected;

  int rank() const override { return channel.rank(); }

  int home_of(const Node& node, bool is_soft) const override {
    if (!is_placed(node)) return every_rank;
    const std::string_view job = field_of(node.device, "job:");
    const std::string_view digits = field_of(node.device, "task:");
    int task = -1;
    const char* const first = digits.data();
    const char* const end = first + digits.size();
    const bool is_number = std::from_chars(first, end, task).ptr == end && task >= 0;
    const bool is_worker = is_number && (job.empty() || job == "worker");
    if (is_soft) return is_worker ? task % channel.size() : every_rank;
    if (!is_worker || task >= channel.size()) {
      fail(Code::InvalidArgument, node, " is placed on '", node.device,
           "', but the ranks are /job:worker/task:0 to ", channel.size() - 1, "; see allow_soft_placement");
    }
    return task;
  }

  void cut(Plan& plan, bool is_soft, Arena& scratch) const override {
    Cutter(plan, *this, is_soft, scratch).run();
  }
  Agenda agenda_of(const Request& request) const override { return mpi::agenda_of(request); }
  void meet(std::uint64_t hash, std::initializer_list<Part> words) override { channel.meet(hash, words); }
  void finish() override { channel.finish(); }

  [[noreturn]] void report_failure() override {
#if defined(__cpp_exceptions)
    try {
      throw;
    } catch (const AgreedError&) {
      throw;
    } catch (const Error& error) {
      throw channel.report(error.code(), error.what());
    } catch (const std::exception& error) {
      throw channel.report(Code::Internal, error.what());
    }
#else
    std::abort();
#endif
  }

  RawView share(const Node& variable, int home, const RawView& own, Buffer& copy) override {
    const auto meet_for = [&](const char* stage) {
      channel.meet(Digest().add({stage, variable.name}).value, {"a read of ", variable});
    };
    RawView value = own;
    meet_for("shape");
    broadcast_bytes(channel, reinterpret_cast<std::byte*>(&value.shape), sizeof value.shape, home);
    value.dtype = variable.outputs[0].dtype;
    value.strides = row_major_strides(value.shape);
    if (home != rank()) value.data = (copy = Buffer(value.dtype, value.shape)).data();
    meet_for("elements");
    broadcast_bytes(channel, value.data, dense_bytes(value.dtype, value.shape), home);
    return value;
  }
};

}  // namespace detail::mpi

namespace dist {

/// Give it to a Session as `{.communicator = world}`. Making one is collective. One thread at a time may use
/// it, its copies and its sessions. Once a rank has destroyed them all, the others' runs fail.
class Communicator {
 public:
  /// It works on a duplicate, so its messages never meet the program's own. If MPI has not been started, it
  /// starts it, and ends it at exit.
  explicit Communicator(MPI_Comm communicator = MPI_COMM_WORLD)
      : ranks_(std::make_shared<detail::mpi::MpiRanks>(communicator)) {}

  // Moves copy, so that no Communicator is ever empty.
  Communicator(const Communicator&) = default;
  Communicator& operator=(const Communicator&) = default;

  int rank() const { return ranks_->channel.rank(); }
  int size() const { return ranks_->channel.size(); }

  operator std::shared_ptr<detail::Ranks>() const { return ranks_; }

 private:
  std::shared_ptr<detail::mpi::MpiRanks> ranks_;
};

}  // namespace dist
}  // namespace fuseflow
