// All that a graph's handles know of sessions, for `eval` and `Operation::run`.
#pragma once

#include <memory>

#include "fuseflow/graph/context.hpp"
#include "fuseflow/graph/feed.hpp"

namespace fuseflow {
namespace detail {

class Runner {
 public:
  virtual const std::shared_ptr<GraphState>& graph_state() const = 0;
  virtual AnyArray evaluate(Port fetch, const Feeds& feeds, Span<const Pattern* const> hints) = 0;
  virtual void execute(Node* target, const Feeds& feeds) = 0;

 protected:
  ~Runner() = default;
};

/// `session`, or if that is null this thread's default one. Throws unless it runs the graph of `element`.
inline Runner& runner_for(const Handle& element, Runner* session) {
  const Port port = element.checked().port;
  if (session == nullptr) {
    const StackFrame<Runner*>* innermost = thread_context().sessions;
    if (innermost == nullptr) {
      fail(Code::InvalidArgument, "cannot run '", port,
           "': there is no default session; pass one, or use session.as_default()");
    }
    session = innermost->value();
  }
  if (session->graph_state() != element.graph) {
    fail(Code::InvalidArgument, "cannot run '", port, "': the session has another graph");
  }
  return *session;
}

}  // namespace detail

/// Makes a session this thread's default while it lives. The session must outlive it.
class [[nodiscard]] SessionGuard {
 public:
  explicit SessionGuard(detail::Runner& session) : frame_(detail::thread_context().sessions, &session) {}

 private:
  detail::StackFrame<detail::Runner*> frame_;
};

}  // namespace fuseflow
