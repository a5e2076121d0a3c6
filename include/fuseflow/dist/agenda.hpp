// What identifies a run, so that ranks can compare theirs by a hash.
#pragma once

#include <cstdint>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/graph/device_name.hpp"
#include "fuseflow/plan/instruction.hpp"

namespace fuseflow::detail::mpi {

/// FNV-1a of some text, which is the same on every machine.
class Digest {
 public:
  Digest& add(std::initializer_list<Part> parts) {
    for (const Part& part : parts) {
      Sink(this, [](void* self, std::string_view letters) {
        std::uint64_t& hash = static_cast<Digest*>(self)->value;
        for (const char letter : letters) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
      })({part, "\n"});
    }
    return *this;
  }

  /// Tensors are left out, so that a constant may hold the rank or its own initial values.
  void add(const AttrValue& attr) {
    using enum AttrValue::Kind;
    if (attr.kind() == Boolean) add({attr.as_bool() ? "true" : "false"});
    if (attr.kind() == Integer) add({attr.as_int()});
    if (attr.kind() == Real) add({to_bits(attr.as_float())});
    if (attr.kind() == String) add({attr.as_string()});
    if (attr.kind() != List) return;
    for (const AttrValue& item : attr.as_list()) add(item);
  }

  void add(const Node& node) {
    add({node.name, node.type, split_device_name(node.device).task});
    for (const Port source : node.sources()) add({source});
    for (const Node* control : node.control_inputs) add({"^", control->name});
    for (const OutputType& output : node.outputs) add({output.dtype, output.shape});
    for (const auto& [name, attr] : node.attrs) {
      if (!name.starts_with('_') && !name.starts_with("seed")) add({name}).add(attr);
    }
  }

  std::uint64_t value = 0xcbf29ce484222325;
};

/// Covers the feeds, the fetches and every node between them. The graph must be locked.
inline Agenda agenda_of(const Request& request) {
  Digest digest;
  std::string words = "a run of";
  std::set<std::pair<const Node*, int>> fed;
  std::set<const Node*> seen;
  std::vector<const Node*> pending;
  const auto need = [&](Port port) {
    if (!fed.contains({port.node, port.index}) && seen.insert(port.node).second) pending.push_back(port.node);
  };
  for (const Port feed : request.feeds) fed.emplace(feed.node, feed.index);
  for (const Port fetch : request.fetches) {
    words += text(" '", fetch, "'");
    need(fetch);
  }
  words += request.feeds.empty() ? "" : " that feeds";
  for (const Port feed : request.feeds) words += text(" '", feed, "'");
  words += request.planning == Planning::Optimized   ? ""
           : request.planning == Planning::AsWritten ? ", unoptimized"
                                                     : ", watched";
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    digest.add(node);
    for (const Port source : node.sources()) need(source);
    for (Node* control : node.control_inputs) need({control, Port::no_output});
  }
  return {digest.add({words}).value, words};
}

}  // namespace fuseflow::detail::mpi
