// MPI in this process: who starts and ends it, which threads may call it, and the channels that are open.
#pragma once

#include <mpi.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "fuseflow/dist/channel.hpp"

namespace fuseflow::detail::mpi {

inline bool has_ended() {
  int answer = 0;
  MPI_Finalized(&answer);
  return answer != 0;
}

/// Starts MPI, and ends it at exit. The standard wants both on one thread, and the program's may be gone by
/// then, so it has its own.
class Owner {
 public:
  /// It must never be destroyed.
  Owner() {
    std::thread([this] {
      int level = 0;
      MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
      started_.set_value();
      exiting_.get_future().wait();
      if (!has_ended()) MPI_Finalize();
      ended_.set_value();
    }).detach();
    started_.get_future().wait();
#if defined(__GLIBC__)
    on_exit([](int status, void* self) { static_cast<Owner*>(self)->end(status != EXIT_SUCCESS); }, this);
#else
    static Owner* const self = this;
    std::atexit([] { self->end(/*has_failed=*/false); });
#endif
  }

 private:
  /// How long a rank that exits with a failure gives the others to notice it and end properly.
  static constexpr std::chrono::seconds patience{5};

  /// MPI_Finalize waits for ranks that may be waiting for this one. If it exits first, mpirun ends them.
  void end(bool has_failed) {
    if (getpid() != process_) return;  // A child of `fork` has neither the thread nor the rank.
    exiting_.set_value();
    const std::future<void> ended = ended_.get_future();
    has_failed ? void(ended.wait_for(patience)) : ended.wait();
  }

  pid_t process_ = getpid();
  std::promise<void> started_;
  std::promise<void> exiting_;
  std::promise<void> ended_;
};

class Process {
 public:
  /// The first call starts MPI, unless the program has, and must come before MPI ends.
  FUSEFLOW_SHARED static Process& get() {
    static Process& process = *new Process;
    return process;
  }

  /// Lets this thread call MPI until `release`, or throws. Calls may nest.
  void acquire() {
    if (const char* const refusal = try_acquire())
      fail(Code::FailedPrecondition, refusal, "; start it with MPI_Init_thread and MPI_THREAD_MULTIPLE");
  }

  void release() noexcept {
    if (level_ == MPI_THREAD_SERIALIZED) caller_.unlock();
  }

  /// A new channel, which lasts until it is abandoned.
  Channel& open(MPI_Comm communicator) {
    acquire();
    const Acquired acquired(this);
    // Not under the lock, as this waits for the other ranks.
    auto channel = std::make_unique<Channel>(communicator);
    const std::lock_guard lock(mutex_);
    if (!std::exchange(watches_finalize_, true)) watch_finalize();
    tidy();
    return *channels_.emplace_back(std::move(channel)).channel;
  }

  /// Waits for no other rank. If this thread may not call MPI, the channel is left by the next that does so.
  void abandon(const Channel& channel) {
    if (getpid() != id_) return;  // A child of `fork` must not leave for its parent.
    const std::lock_guard lock(mutex_);
    for (Entry& entry : channels_) entry.is_abandoned |= entry.channel.get() == &channel;
    if (try_acquire() != nullptr) return;
    const Acquired acquired(this);
    tidy();
  }

 private:
  struct Entry {
    explicit Entry(std::unique_ptr<Channel> opened) : channel(std::move(opened)) {}

    std::unique_ptr<Channel> channel;
    bool is_abandoned = false;
  };

  struct Release {
    void operator()(Process* process) const { process->release(); }
  };

  using Acquired = std::unique_ptr<Process, Release>;

  Process() {
    int is_started = 0;
    MPI_Initialized(&is_started);
    if (is_started == 0) owner_ = std::make_unique<Owner>();
    MPI_Query_thread(&level_);
  }

  /// Returns null, or the reason why this thread may not call MPI now. To wait for its turn could deadlock
  /// with another rank.
  const char* try_acquire() {
    if (level_ == MPI_THREAD_SERIALIZED)
      return caller_.try_lock() ? nullptr : "another thread is using MPI, which allows only one at a time";
    int may_call = 1;
    if (level_ < MPI_THREAD_SERIALIZED && !is_finalized_) MPI_Is_thread_main(&may_call);
    return may_call != 0 ? nullptr : "only the thread that started MPI may use it";
  }

  void tidy() {
    channels_.remove_if([](const Entry& entry) {
      if (entry.is_abandoned) entry.channel->leave();
      return entry.is_abandoned && entry.channel->try_close();
    });
  }

  /// MPI_Finalize first deletes the attributes of MPI_COMM_SELF, so a rank leaves however it gets there.
  void watch_finalize() {
    const auto on_delete = [](MPI_Comm, int, void* self, void*) {
      return static_cast<Process*>(self)->close_all(), MPI_SUCCESS;
    };
    int key = MPI_KEYVAL_INVALID;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, this);
    MPI_Comm_free_keyval(&key);
  }

  /// It leaves every channel before it waits for any, as the other ranks may be waiting on any of them.
  void close_all() {
    const std::lock_guard lock(mutex_);
    for (const Entry& entry : channels_) entry.channel->leave();
    for (const Entry& entry : channels_) {
      while (!entry.channel->try_close()) std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    is_finalized_ = true;
  }

  pid_t id_ = getpid();
  std::unique_ptr<Owner> owner_;
  int level_ = MPI_THREAD_SINGLE;
  std::recursive_mutex caller_;  ///< At MPI_THREAD_SERIALIZED.
  std::atomic<bool> is_finalized_ = false;

  std::mutex mutex_;  ///< Guards the rest.
  std::list<Entry> channels_;
  bool watches_finalize_ = false;
};

}  // namespace fuseflow::detail::mpi
