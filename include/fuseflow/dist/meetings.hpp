// How the ranks learn whether they have all reached the same point.
//
// A meeting is an all-reduce of a few numbers. MPI's own would make a rank that leaves wait for the others,
// which may be waiting for it elsewhere. Here a departure decides the outcome whatever the others send, so
// a rank that leaves sends all its messages at once.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <vector>

namespace fuseflow::detail::mpi {

/// A communicator whose messages match no others, and on which a failure of MPI itself ends the job.
inline MPI_Comm duplicate(MPI_Comm communicator) {
  MPI_Comm own = MPI_COMM_NULL;
  MPI_Comm_dup(communicator, &own);
  MPI_Comm_set_errhandler(own, MPI_ERRORS_ARE_FATAL);
  return own;
}

inline bool are_done(std::vector<MPI_Request>& requests) {
  int done = 0;
  MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
  return done != 0;
}

class Meetings {
 public:
  struct Outcome {
    bool all_agree;
    int leaver;  ///< A rank that has left, or -1. If there is one, this was the last meeting.
  };

  explicit Meetings(MPI_Comm communicator) : own_(duplicate(communicator)) {
    MPI_Comm_rank(own_, &rank_);
    MPI_Comm_size(own_, &size_);
  }

  /// In each round a rank passes on all that it has received, to a rank twice as far away as in the round
  /// before.
  Outcome meet(bool has_failed, std::uint64_t hash) {
    const auto bits = static_cast<std::int64_t>(hash);
    News greatest{-1, has_failed ? 1 : 0, bits, ~bits};
    for (int distance = 1; distance < size_; distance *= 2) {
      News heard;
      MPI_Sendrecv(greatest.data(), length, MPI_INT64_T, ahead(distance), 0, heard.data(), length,
                   MPI_INT64_T, ahead(-distance), 0, own_, MPI_STATUS_IGNORE);
      for (std::size_t i = 0; i < heard.size(); ++i) greatest[i] = std::max(greatest[i], heard[i]);
    }
    const auto [leaver, failed, most, inverse_of_least] = greatest;
    return {leaver < 0 && failed == 0 && most == ~inverse_of_least, static_cast<int>(leaver)};
  }

  /// Takes part in the others' next meeting, without waiting for it.
  void leave() {
    const News& own = last_news_.emplace_back(News{rank_});
    for (int distance = 1; distance < size_; distance *= 2) {
      MPI_Isend(own.data(), length, MPI_INT64_T, ahead(distance), 0, own_, &requests_.emplace_back());
      MPI_Irecv(last_news_.emplace_back().data(), length, MPI_INT64_T, ahead(-distance), 0, own_,
                &requests_.emplace_back());
    }
  }

  /// Every rank calls it after the last meeting. It starts to find out whether `flag` is set on any.
  void adjourn(int& flag) {
    MPI_Iallreduce(MPI_IN_PLACE, &flag, 1, MPI_INT, MPI_MAX, own_, &requests_.emplace_back());
  }

  /// Once every rank has adjourned, frees the communicator and returns true.
  bool try_close() {
    if (!are_done(requests_)) return false;
    MPI_Comm_free(&own_);
    return true;
  }

 private:
  static constexpr int length = 4;
  using News = std::array<std::int64_t, length>;

  int ahead(int distance) const { return (rank_ + distance + size_) % size_; }

  MPI_Comm own_;
  int rank_ = 0;
  int size_ = 0;
  std::list<News> last_news_;
  std::vector<MPI_Request> requests_;
};

}  // namespace fuseflow::detail::mpi
