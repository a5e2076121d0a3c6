// A GraphDef's library of functions.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/flow/roles.hpp"
#include "fuseflow/io/large_stack.hpp"
#include "fuseflow/io/messages.hpp"

namespace fuseflow::detail {

/// Only the functions that are called get decoded.
class FunctionLibrary {
 public:
  FunctionLibrary(std::string_view library, const GraphDefLimits& limits)
      : limit_(limits.max_nodes), decoder_(limits) {
    proto::ConstantBudget(limits).count({proto::Type::Library, library});
    for (proto::Reader reader(proto::Type::Library, library); reader.next();) {
      if (!reader.is("function")) continue;
      const std::string_view bytes = reader.bytes();
      functions_[proto::Decoder::name_in({proto::Type::FunctionDef, bytes})].bytes = bytes;
    }
  }

  /// For importing `def`, which must outlive it. Throws if the calls recurse, nest too deep, or would write
  /// out too many nodes.
  FunctionLibrary(const GraphDef& def, const GraphDefLimits& limits) : FunctionLibrary(def.library, limits) {
    nesting_ = measure(def.node, 0).nesting;
  }

  /// How deep the GraphDef's calls nest.
  int nesting() const { return nesting_; }

  bool has(std::string_view name) const { return functions_.contains(name); }

  /// The function, or the list of them, that an attribute names.
  static std::vector<std::string_view> named_by(const AttrValue* attr) {
    std::vector<std::string_view> names;
    if (attr == nullptr || attr->kind() != AttrValue::Kind::Opaque) return names;
    const auto note = [&](proto::Reader& reader) {
      if (reader.is("func")) names.push_back(proto::Decoder::name_in(reader.message()));
    };
    for (proto::Reader reader(proto::Type::Attr, attr->as_opaque()); reader.next(); note(reader)) {
      if (!reader.is("list")) continue;
      for (proto::Reader list = reader.message(); list.next();) note(list);
    }
    return names;
  }

  /// For a function that is called.
  const proto::FunctionDef& at(std::string_view name) const { return functions_.at(name).def; }

  /// What `library` needs to hold these functions too. Throws if it has another function of one's name.
  std::string additions_to(std::string_view library, std::string_view own) const {
    if (library.empty()) return std::string(own);
    const FunctionLibrary earlier(library, {.max_constant_bytes = max_buffer_bytes});
    proto::Writer added(proto::Type::Library);
    for (const auto& [name, function] : functions_) {
      if (!earlier.has(name)) {
        added.bytes("function", function.bytes);
      } else if (earlier.functions_.at(name).bytes != function.bytes) {
        fail(Code::InvalidArgument, "the graph already has another function named '", name, "'");
      }
    }
    return std::move(added.data);
  }

 private:
  /// Of some nodes, with their calls written out.
  struct Size {
    std::int64_t nodes = 0;
    int nesting = 0;
  };

  struct Function {
    std::string_view bytes;
    proto::FunctionDef def;
    std::optional<Size> size;
  };

  Size measure(const std::vector<NodeDef>& nodes, int depth) {
    Size total;
    for (const NodeDef& node : nodes) {
      const auto add_call = [&](std::string_view name) {
        if (!has(name)) return;
        const Size called = size_of(name, node, depth);
        total = {lesser(total.nodes + called.nodes, limit_ + 1),
                 greater_of(total.nesting, called.nesting + 1)};
      };
      add_call(node.op);
      for (const char* attr : {"f", "then_branch", "else_branch", "branches", "cond", "body"}) {
        for (const std::string_view name : named_by(node.attr.find(attr))) add_call(name);
      }
      if (++total.nodes > limit_)
        fail(Code::ResourceExhausted,
             "with its function calls written out, the graph has more nodes than the limit of ", limit_);
    }
    return total;
  }

  Size size_of(std::string_view name, const NodeDef& caller, int depth) {
    Function& function = functions_.at(name);
    if (function.size) return *function.size;
    if (!function.def.name.empty())
      fail(Code::InvalidArgument, "node '", caller.name, "' calls '", name, "', which calls itself");
    if (depth == max_nesting)
      fail(Code::InvalidArgument, "node '", caller.name, "': function calls may nest at most ", max_nesting,
           " deep");
    function.def = decoder_.function({proto::Type::FunctionDef, function.bytes});
    Size size;
    descend(depth, [&] { size = measure(function.def.nodes, depth + 1); });
    return function.size.emplace(size);
  }

  std::int64_t limit_;
  int nesting_ = 0;
  proto::Decoder decoder_;
  std::map<std::string_view, Function> functions_;
};

}  // namespace fuseflow::detail
