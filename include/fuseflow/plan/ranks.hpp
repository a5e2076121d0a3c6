// All that planning and sessions know of MPI. The rest is in dist/.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

#include "fuseflow/core/memory.hpp"
#include "fuseflow/core/view.hpp"
#include "fuseflow/graph/node.hpp"

namespace fuseflow::detail {

struct Plan;
struct Request;

/// In place of a rank: each has its own.
inline constexpr int every_rank = -1;

/// What the ranks must agree on before they go on.
struct Agenda {
  std::uint64_t hash = 0;
  std::string words;
};

/// A failure that every rank knows of.
struct FUSEFLOW_SHARED AgreedError : Error {
  using Error::Error;
};

/// The processes that run one graph together. The functions that are not const are collective.
class Ranks {
 public:
  virtual ~Ranks() = default;
  virtual int rank() const = 0;

  /// The rank that a node is placed on, or `every_rank`.
  virtual int home_of(const Node& node, bool is_soft) const = 0;

  /// Leaves only this rank's part of a plan, with sends and receives, and sets `spans_ranks`.
  virtual void cut(Plan& plan, bool is_soft, Arena& scratch) const = 0;

  virtual Agenda agenda_of(const Request& request) const = 0;

  /// Waits for the others. Throws on all of them if one has failed, or has come with another `hash`.
  virtual void meet(std::uint64_t hash, std::initializer_list<Part> words) = 0;

  /// The meeting at the end of a run.
  virtual void finish() = 0;

  /// Tells the others, wherever they wait, of the exception that is being handled, and throws an AgreedError.
  [[noreturn]] virtual void report_failure() = 0;

  /// The dense value that `variable` has on its `home`. Elsewhere `own` is ignored, and it goes to `copy`.
  virtual RawView share(const Node& variable, int home, const RawView& own, Buffer& copy) = 0;

  /// Gives this thread the use of the ranks until `release`. Calls may nest. If it may not have them, this
  /// throws, and tells no other rank.
  virtual void acquire() = 0;
  virtual void release() noexcept = 0;
};

class RanksLease {
 public:
  explicit RanksLease(Ranks* ranks) : ranks_(ranks) {
    if (ranks_ != nullptr) ranks_->acquire();
  }
  RanksLease(const RanksLease&) = delete;
  RanksLease& operator=(const RanksLease&) = delete;

  ~RanksLease() {
    if (ranks_ != nullptr) ranks_->release();
  }

 private:
  Ranks* ranks_;
};

/// Calls `body`. If that fails and there are ranks, it fails on all of them.
template <class Body>
decltype(auto) together(Ranks* ranks, const Body& body) {
  const RanksLease lease(ranks);
#if defined(__cpp_exceptions)
  try {
    return body();
  } catch (...) {
    if (ranks != nullptr) ranks->report_failure();
    throw;
  }
#else
  return body();
#endif
}

}  // namespace fuseflow::detail
