// The pass that leaves one rank's part of a plan. Every rank cuts the same plan, after its variables have
// become versions, so reads and writes keep the order that they have in one process.
//
// A placed instruction runs on its rank, and any other wherever its value is needed. A send comes right after
// its value is made, and a receive right before its first use, so ranks that do not depend on each other run
// at once. An op that is a control input signals in the same way that it has run.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <vector>

#include "fuseflow/dist/transfer.hpp"
#include "fuseflow/plan/instruction.hpp"

namespace fuseflow::detail::mpi {

class Cutter {
 public:
  Cutter(Plan& plan, const Ranks& ranks, bool is_soft, Arena& scratch)
      : plan_(plan),
        ranks_(ranks),
        is_soft_(is_soft),
        facts_(plan.instructions.size()),
        local_(make_indices(scratch, plan.instructions.size())) {}

  void run() {
    find_homes();
    find_users();
    if (plan_.spans_ranks) find_waiters();
    for (const int index : order()) add(index);

    const std::size_t fetched = plan_.results.size() - plan_.written.size();
    std::size_t kept = 0;
    for (std::size_t i = 0; i < plan_.results.size(); ++i) {
      if (i >= fetched && !is_here(home_of(*plan_.written[i - fetched]))) continue;
      if (i >= fetched) plan_.written[kept - fetched] = plan_.written[i - fetched];
      plan_.results[kept++] = local(plan_.results[i]);
    }
    plan_.results = plan_.results.first(kept);
    plan_.written = plan_.written.first(kept - fetched);
    plan_.instructions = plan_.arena.copy(Span<const Instruction>(made_));
  }

 private:
  /// Some ranks, or only `every_rank`.
  using RankSet = std::set<int>;

  static void include(RankSet& ranks, int rank) {
    if (rank == every_rank) ranks.clear();
    if (!ranks.contains(every_rank)) ranks.insert(rank);
  }

  struct Facts {
    RankSet runs_on() const { return home != every_rank ? RankSet{home} : users; }

    int home = every_rank;
    RankSet users;          ///< The ranks that need its value.
    RankSet waiters;        ///< Those that need to know that it has run.
    std::size_t waits = 0;  ///< For how many of `awaited_`.
  };

  int home_of(const Node& node) const { return ranks_.home_of(node, is_soft_); }
  bool is_here(int rank) const { return rank == every_rank || rank == ranks_.rank(); }

  static bool is_collective(const Instruction& instruction) {
    return instruction.kind == OpKind::Call && instruction.def->call.communicates;
  }

  /// Every rank has the feeds and the constants, and a write runs where its variable is.
  void find_homes() {
    for (int index = 0; index < plan_.size(); ++index) {
      const Instruction& instruction = plan_[index];
      if (instruction.kind == OpKind::Input || instruction.kind == OpKind::Constant) continue;
      const Node& node = *instruction.node;
      facts_[index].home = home_of(node.is(OpKind::Assign) ? *node.inputs[0].node : node);
      if (is_collective(instruction) && facts_[index].home != every_rank)
        fail(Code::InvalidArgument, node, " runs on every rank, but is placed on '", node.device, "'");
      plan_.spans_ranks |= facts_[index].home != every_rank;
    }
  }

  void find_users() {
    const std::size_t fetched = plan_.results.size() - plan_.written.size();
    for (std::size_t i = 0; i < plan_.results.size(); ++i)
      include(facts_[plan_.results[i]].users,
              i < fetched ? every_rank : home_of(*plan_.written[i - fetched]));
    for (int index = plan_.size() - 1; index >= 0; --index) {
      Facts& own = facts_[index];
      if (plan_[index].required || is_collective(plan_[index]) || index < plan_.feed_count)
        include(own.users, own.home);
      for (const int input : plan_[index].inputs) {
        for (const int rank : own.runs_on()) include(facts_[input].users, rank);
      }
    }
  }

  /// For each node, the id of the newest control input of itself or of a node that it is computed from. The
  /// plan has lost these edges, and the nodes that only pass a value on.
  std::map<int, int> newest_control_inputs() const {
    std::map<int, const Node*> nodes;
    std::set<const Node*> fed;
    std::vector<const Node*> pending;
    for (int index = 0; index < plan_.size(); ++index)
      index < plan_.feed_count ? void(fed.insert(plan_[index].node)) : pending.push_back(plan_[index].node);
    while (!pending.empty()) {
      const Node* const node = pending.back();
      pending.pop_back();
      if (!nodes.try_emplace(node->id, node).second) continue;
      for (const Port source : node->sources()) {
        if (!fed.contains(source.node)) pending.push_back(source.node);
      }
    }
    std::map<int, int> newest;
    for (const auto& [id, node] : nodes) {
      int& own = newest[id] = absent;
      for (const Node* control : node->control_inputs) own = greater_of(own, control->id);
      for (const Port source : node->sources()) {
        const auto found = newest.find(source.node->id);
        if (found != newest.end()) own = greater_of(own, source.index < 0 ? source.node->id : found->second);
      }
    }
    return newest;
  }

  /// An instruction waits for each placed one that runs for its own sake, up to its newest control input.
  void find_waiters() {
    const std::map<int, int> newest = newest_control_inputs();
    for (int index = 0; index < plan_.size(); ++index) {
      if (!plan_[index].is_computed()) continue;
      Facts& own = facts_[index];
      const int control = newest.at(plan_[index].node->id);
      const auto is_awaited = [&](int other) { return plan_[other].node->id <= control; };
      own.waits =
          static_cast<std::size_t>(std::ranges::partition_point(awaited_, is_awaited) - awaited_.begin());
      for (const int rank : own.waits > 0 ? own.runs_on() : RankSet())
        include(facts_[awaited_[own.waits - 1]].waiters, rank);
      if (plan_[index].required && own.home != every_rank) awaited_.push_back(index);
    }
    for (std::size_t next = awaited_.size(); next > 1; --next) {
      for (const int rank : facts_[awaited_[next - 1]].waiters)
        include(facts_[awaited_[next - 2]].waiters, rank);
    }
  }

  /// As the plan has them, except that an op which only starts a collective runs as soon as it can.
  std::vector<int> order() const {
    std::vector<std::vector<int>> followers(facts_.size());
    std::vector<int> ordered;
    const auto hurries = [&](int index) {
      return is_collective(plan_[index]) && plan_[index].def->call.starts_early;
    };
    for (int index = 0; index < plan_.size(); ++index) {
      if (!hurries(index)) continue;
      int last = facts_[index].waits > 0 ? awaited_[facts_[index].waits - 1] : plan_.feed_count - 1;
      for (const int input : plan_[index].inputs) last = greater_of(last, input);
      followers[last].push_back(index);
    }
    for (int index = 0; index < plan_.size(); ++index) {
      if (!hurries(index)) ordered.push_back(index);
      ordered.insert(ordered.end(), followers[index].begin(), followers[index].end());
    }
    return ordered;
  }

  void add(int index) {
    const auto& [home, users, waiters, waits] = facts_[index];
    if (home != every_rank ? !is_here(home) : !users.contains(every_rank) && !users.contains(ranks_.rank()))
      return;
    for (; waited_ < waits; ++waited_) {
      const int other = awaited_[waited_];
      if (!is_here(facts_[other].home))
        append(transfer<ReceiveOp>(plan_.size() + other, facts_[other].home, DType::Boolean, {0}));
    }
    for (int& input : plan_[index].inputs) input = local(input);
    local_[index] = append(plan_[index]);
    for (const int user : users) {
      if (home == every_rank || user == home) continue;
      append(transfer<SendOp>(index, user, DType::Boolean, {}, local_[index]));
    }
    for (const int waiter : waiters) {
      if (waiter != home)
        append(transfer<SignalOp>(plan_.size() + index, waiter, DType::Boolean, {}, local_[index]));
    }
  }

  /// Receives it, unless it is here already.
  int local(int index) {
    if (local_[index] != absent) return local_[index];
    const Dims& shape = *plan_[index].shape;
    const int source = facts_[index].home;
    const int extents = shape.is_fully_defined()
                            ? absent
                            : append(transfer<AwaitOp>(index, source, DType::Int64, {max_rank}));
    return local_[index] = append(transfer<ReceiveOp>(index, source, plan_[index].dtype, shape, extents));
  }

  /// A value's `key` is its index in the whole plan, and its signal's is the plan's size more. A receive's
  /// `input` is its shape.
  template <class Op>
  Instruction transfer(int key, int peer, DType dtype, const Dims& shape, int input = absent) {
    const bool is_late = std::is_same_v<Op, ReceiveOp> && input != absent;
    const Dims parameters[] = {{peer}, {key}, is_late ? Dims::unknown() : shape};
    return Instruction{.kind = OpKind::Call,
                       .dtype = dtype,
                       .required = true,
                       .late_parameters = is_late ? 1U << 2 : 0,
                       .inputs = make_indices(plan_.arena, input != absent ? 1 : 0, input),
                       .node = plan_[key % plan_.size()].node,
                       .def = &op_def<Op>,
                       .kernel = kernel_of<Signature<Op, void>>(),
                       .parameters = plan_.arena.copy(Span<const Dims>(parameters)).data(),
                       .shape = plan_.keep(shape)};
  }

  int append(const Instruction& instruction) {
    made_.push_back(instruction);
    return static_cast<int>(made_.size()) - 1;
  }

  Plan& plan_;
  const Ranks& ranks_;
  bool is_soft_;
  std::vector<Facts> facts_;
  Span<int> local_;  ///< Each instruction's place in `made_`.
  std::vector<Instruction> made_;
  std::vector<int> awaited_;  ///< The placed instructions that may be control inputs, in order.
  std::size_t waited_ = 0;    ///< How many of them `made_` has waited for.
};

}  // namespace fuseflow::detail::mpi
