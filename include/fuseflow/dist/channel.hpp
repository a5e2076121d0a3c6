// Messages and meetings on one MPI communicator, arranged so that a failure on any rank ends every wait.
//
// MPI cannot cancel a collective, so each comes after a meeting (an exchange of status), which a rank that
// has failed joins instead. Sends never block, and a rank that fails sends every other a last message to end
// its receives.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fuseflow/dist/meetings.hpp"
#include "fuseflow/plan/ranks.hpp"

namespace fuseflow::detail::mpi {

inline constexpr std::int64_t piece_bytes = std::int64_t{1} << 30;

/// Calls `step(first, count)` on ranges of elements that are small enough for MPI's int counts.
void in_pieces(std::int64_t elements, int element_bytes, const auto& step) {
  const std::int64_t most = piece_bytes / element_bytes;
  for (std::int64_t first = 0; first < elements; first += most)
    step(first, static_cast<int>(lesser(most, elements - first)));
}

/// A tensor on its way to another rank. Strings are laid out as `with_own_text` does, and only their sizes
/// count.
struct Message {
  struct Header {
    std::int64_t key;
    std::int64_t bytes;
    Dims shape;
  };

  Header header;
  Buffer payload;
};

/// For one thread at a time. A failure of MPI itself ends the job.
class Channel {
 public:
  explicit Channel(MPI_Comm communicator) : own_(duplicate(checked(communicator))), meetings_(own_) {
    MPI_Comm_rank(own_, &rank_);
    MPI_Comm_size(own_, &size_);
    has_said_last_.resize(static_cast<std::size_t>(size_));
  }

  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  /// Ends the others' next meeting, and all later ones. It does not wait for them.
  void leave() {
    if (!closed_because_.empty()) return;
    meetings_.leave();
    adjourn("MPI has been finalized");
  }

  /// After `leave`: whether every rank has left too, or has heard of it. Then it needs MPI no more.
  bool try_close() {
    if (own_ == MPI_COMM_NULL) return true;
    if (!meetings_.try_close()) return false;
    // A later communicator could be given this one's messages along with its number.
    if (has_stray_messages_ == 0) MPI_Comm_free(&own_);
    own_ = MPI_COMM_NULL;
    return true;
  }

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// For a collective that follows a meeting with nothing between them that can fail.
  MPI_Comm communicator() const { return own_; }

  void meet(std::uint64_t hash, std::initializer_list<Part> words) {
    if (!verdict_ && closed_because_.empty() && must_settle(false, hash))
      settle({Report::Kind::Waiting, Code::Ok, hash}, joined(words));
    if (!closed_because_.empty()) verdict_.emplace(Code::Unavailable, closed_because_);
    if (verdict_) fail(verdict_->code(), verdict_->what());
  }

  void finish() {
    meet(end_of_run, {"the end of its run"});
    wait_for_requests();
  }

  /// The error that every rank ends with.
  AgreedError report(Code code, std::string_view message) {
    if (!verdict_ && closed_because_.empty()) {
      const auto kind =
          std::ranges::count(has_said_last_, true) > 0 ? Report::Kind::Told : Report::Kind::Failed;
      say_last();
      if (must_settle(true, 0)) settle({kind, code, 0}, message);
    }
    if (!verdict_) verdict_.emplace(code, std::string(message));
    return *std::exchange(verdict_, std::nullopt);
  }

  /// Sends to one rank, or with `every_rank` to all the others.
  void send(Message message, int target) {
    sent_.remove_if([](Sent& each) { return are_done(each.requests); });
    Sent& sent = sent_.emplace_back(std::move(message));
    const Message& held = sent.message;
    for (int other = 0; other < size_; ++other) {
      if (other == rank_ || (target != every_rank && other != target)) continue;
      MPI_Isend(&held.header, sizeof held.header, MPI_BYTE, other, HeaderTag, own_,
                &sent.requests.emplace_back());
      in_pieces(held.header.bytes, 1, [&](std::int64_t first, int count) {
        MPI_Isend(held.payload.data() + first, count, MPI_BYTE, other, PayloadTag, own_,
                  &sent.requests.emplace_back());
      });
    }
  }

  /// Waits for a message, and keeps it and those that came before it until they are taken.
  const Message& await(int source, std::int64_t key) {
    while (!arrived_.contains(key)) {
      Message message{};
      MPI_Status status;
      MPI_Recv(&message.header, sizeof message.header, MPI_BYTE, source, MPI_ANY_TAG, own_, &status);
      if (status.MPI_TAG == LastTag) {
        has_said_last_[static_cast<std::size_t>(source)] = true;
        fail(Code::Internal, "rank ", source, " has failed");
      }
      message.payload = Buffer(static_cast<std::size_t>(message.header.bytes));
      in_pieces(message.header.bytes, 1, [&](std::int64_t first, int count) {
        MPI_Recv(message.payload.data() + first, count, MPI_BYTE, source, PayloadTag, own_,
                 MPI_STATUS_IGNORE);
      });
      arrived_[message.header.key] = std::move(message);
    }
    return arrived_[key];
  }

  Message take(int source, std::int64_t key) {
    await(source, key);
    return std::move(arrived_.extract(key).mapped());
  }

  /// Memory for a non-blocking collective, and its requests. Those of one run are numbered from 0.
  struct Bucket {
    Buffer memory;
    std::vector<MPI_Request> requests;
  };

  int open_bucket(std::int64_t bytes) {
    if (open_buckets_ == buckets_.size()) buckets_.emplace_back();
    Buffer& memory = buckets_[open_buckets_].memory;
    if (std::cmp_less(memory.size(), bytes)) memory = Buffer(static_cast<std::size_t>(bytes));
    return static_cast<int>(open_buckets_++);
  }

  Bucket& bucket(int number) {
    if (static_cast<std::size_t>(number) >= open_buckets_)
      fail(Code::InvalidArgument, "this run has no bucket ", number);
    return buckets_[static_cast<std::size_t>(number)];
  }

  static void wait(std::vector<MPI_Request>& requests) {
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
    requests.clear();
  }

 private:
  enum Tag : std::uint8_t { HeaderTag, PayloadTag, LastTag };

  static constexpr std::uint64_t end_of_run = 1;

  struct Sent {
    explicit Sent(Message given) : message(std::move(given)) {}

    Message message;
    std::vector<MPI_Request> requests;
  };

  /// A rank's status when a meeting fails.
  struct Report {
    /// The kinds are ordered from the most informative to the least.
    enum class Kind : std::uint8_t { Failed, Told, Waiting };

    Kind kind;
    Code code;
    std::uint64_t hash;
    char words[496] = {};
  };

  static MPI_Comm checked(MPI_Comm communicator) {
    if (communicator == MPI_COMM_NULL)
      fail(Code::InvalidArgument, "expected a communicator, but got MPI_COMM_NULL");
    int has_two_groups = 0;
    MPI_Comm_test_inter(communicator, &has_two_groups);
    if (has_two_groups != 0) {
      fail(Code::InvalidArgument,
           "expected a communicator of one group, but got an intercommunicator; see MPI_Intercomm_merge");
    }
    return communicator;
  }

  /// Holds a meeting. Returns whether it went wrong with every rank still there.
  bool must_settle(bool has_failed, std::uint64_t hash) {
    const auto [all_agree, leaver] = meetings_.meet(has_failed, hash);
    if (leaver >= 0) adjourn(text("rank ", leaver, " has left the communicator"));
    return !all_agree && leaver < 0;
  }

  /// Follows the last meeting. Nothing that is under way will be received.
  void adjourn(std::string reason) {
    closed_because_ = std::move(reason);
    has_stray_messages_ = last_words_.empty() && sent_.empty() ? 0 : 1;
    for (MPI_Request& request : last_words_) MPI_Request_free(&request);
    meetings_.adjourn(has_stray_messages_);
  }

  void say_last() {
    if (!last_words_.empty()) return;
    for (int other = 0; other < size_; ++other)
      MPI_Isend(nullptr, 0, MPI_BYTE, other, LastTag, own_, &last_words_.emplace_back());
  }

  /// Every rank comes here after a meeting that went wrong. It leaves a verdict, and nothing in flight.
  void settle(Report own, std::string_view words) {
    words.copy(own.words, sizeof own.words - 1);
    std::vector<Report> all(static_cast<std::size_t>(size_));
    MPI_Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, own_);
    say_last();
    for (int source = 0; source < size_; ++source) discard_until_last(source);
    wait(last_words_);
    wait_for_requests();
    arrived_.clear();

    const auto number = [&](auto report) { return report - all.begin(); };
    if (const auto cause = std::ranges::min_element(all, {}, &Report::kind);
        cause->kind == Report::Kind::Failed) {
      verdict_.emplace(cause->code, text("rank ", number(cause), ": ", +cause->words));
    } else {
      const auto other =
          std::ranges::find_if(all, [&](const Report& each) { return each.hash != all[0].hash; });
      const std::string_view first = all[0].words;
      verdict_.emplace(Code::FailedPrecondition,
                       first == other->words
                           ? text("ranks 0 and ", number(other), " have different graphs for ", first)
                           : text("the ranks disagree: rank 0 is at ", first, ", but rank ", number(other),
                                  " is at ", +other->words));
    }
  }

  void discard_until_last(int source) {
    for (bool is_last = has_said_last_[static_cast<std::size_t>(source)]; !is_last;) {
      MPI_Status status;
      int bytes = 0;
      MPI_Probe(source, MPI_ANY_TAG, own_, &status);
      MPI_Get_count(&status, MPI_BYTE, &bytes);
      const Buffer unwanted(static_cast<std::size_t>(bytes), std::nothrow);
      if (unwanted.data() == nullptr) MPI_Abort(own_, 1);
      MPI_Recv(unwanted.data(), bytes, MPI_BYTE, source, status.MPI_TAG, own_, MPI_STATUS_IGNORE);
      is_last = status.MPI_TAG == LastTag;
    }
    has_said_last_[static_cast<std::size_t>(source)] = false;
  }

  void wait_for_requests() {
    for (Sent& sent : sent_) wait(sent.requests);
    sent_.clear();
    for (; open_buckets_ > 0; --open_buckets_) wait(buckets_[open_buckets_ - 1].requests);
  }

  MPI_Comm own_;
  Meetings meetings_;
  int rank_ = 0;
  int size_ = 0;
  int has_stray_messages_ = 0;  ///< On any rank, once the meetings are closed.
  std::string closed_because_;
  std::optional<AgreedError> verdict_;  ///< From a meeting that went wrong, until `report` takes it.

  std::list<Sent> sent_;
  std::map<std::int64_t, Message> arrived_;
  std::vector<Bucket> buckets_;
  std::size_t open_buckets_ = 0;
  std::vector<MPI_Request> last_words_;
  std::vector<bool> has_said_last_;  ///< By rank.
};

}  // namespace fuseflow::detail::mpi
