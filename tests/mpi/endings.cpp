// Ways for a job to start and end, which each need a process of their own. endings_test.py runs them.
#include <fuseflow/dist/collectives.hpp>
#include <fuseflow/fuseflow.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <stdexcept>
#include <string_view>
#include <thread>

namespace {

namespace ff = fuseflow;
using ff::dist::Communicator;

constexpr int failure = 3;

/// Prints how many ranks answer, or else the error.
void count_ranks(const Communicator& ranks, int rounds = 1) try {
  const ff::Graph graph;
  const auto in_graph = graph.as_default();
  const auto count = ff::dist::all_reduce(ff::constant(1), ranks);
  ff::Session session({.communicator = ranks});
  int total = 0;
  for (int round = 0; round < rounds; ++round) total += session.run(count).item();
  std::printf("counted %d\n", total);
} catch (const ff::Error& error) {
  std::printf("%s\n", error.what());
}

int throw_with_two_communicators() try {
  const Communicator first, second;
  if (first.rank() == 1) throw std::runtime_error("rank 1 gives up");
  count_ranks(first);
  return 0;
} catch (const std::runtime_error&) {
  return 0;
}

int exit_with_two_communicators() {
  const Communicator first, second, third;
  if (first.rank() == 1) std::exit(0);
  count_ranks(second);
  return 0;
}

int fail_while_others_run() {
  const Communicator world;
  if (world.rank() == 1) return failure;
  count_ranks(world);
  return 0;
}

int fail_while_others_call_mpi() {
  const Communicator world;
  if (world.rank() == 1) std::exit(failure);
  MPI_Barrier(MPI_COMM_WORLD);
  return 0;
}

int start_on_a_thread() {
  std::thread([] { count_ranks(Communicator()); }).join();
  count_ranks(Communicator());
  return 0;
}

int exit_in_a_child() {
  const Communicator world;
  const pid_t child = fork();
  if (child == 0) return 0;
  waitpid(child, nullptr, 0);
  count_ranks(world);
  return 0;
}

int run_on_two_threads() {
  const Communicator first, second;
  std::thread other([&] { count_ranks(second, 50); });
  count_ranks(first, 50);
  other.join();
  return 0;
}

/// Uses `wanted` while another thread is in the middle of using `busy`.
void intrude(const Communicator& busy, const Communicator& wanted) {
  const std::shared_ptr<ff::detail::Ranks> ranks = busy;
  const ff::detail::RanksLease lease(ranks.get());
  std::thread([&] { count_ranks(wanted); }).join();
}

int share_a_communicator() {
  const Communicator world;
  intrude(world, world);
  count_ranks(world);
  return 0;
}

int serialized() {
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
  const Communicator first, second;
  intrude(first, second);
  std::thread([&] { count_ranks(second); }).join();
  MPI_Finalize();
  count_ranks(first);
  return 0;
}

}  // namespace

int main(int count, char** words) {
  const std::map<std::string_view, int (*)()> endings{
      {"throw_with_two_communicators", throw_with_two_communicators},
      {"exit_with_two_communicators", exit_with_two_communicators},
      {"fail_while_others_run", fail_while_others_run},
      {"fail_while_others_call_mpi", fail_while_others_call_mpi},
      {"start_on_a_thread", start_on_a_thread},
      {"exit_in_a_child", exit_in_a_child},
      {"run_on_two_threads", run_on_two_threads},
      {"share_a_communicator", share_a_communicator},
      {"serialized", serialized}};
  return endings.at(count > 1 ? words[1] : "")();
}
