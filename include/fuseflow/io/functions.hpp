// A GraphDef's library of functions.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/flow/roles.hpp"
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

  /// Once `check_calls` has passed, for a function that `has`.
  const proto::FunctionDef& at(std::string_view name) const { return functions_.at(name).def; }

  /// Throws if the nodes' calls recurse, nest too deep, or would write out too many nodes. Returns how many.
  std::int64_t check_calls(const std::vector<NodeDef>& nodes, int depth = 0) {
    std::int64_t count = 0;
    for (const NodeDef& node : nodes) {
      count += 1 + size_of(node.op, node, depth);
      for (const char* attr : {"f", "then_branch", "else_branch", "branches", "cond", "body"}) {
        for (const std::string_view name : named_by(node.attr.find(attr)))
          count = lesser(count + size_of(name, node, depth), limit_ + 1);
      }
      if (count > limit_)
        fail(Code::ResourceExhausted,
             "with its function calls written out, the graph has more nodes than the limit of ", limit_);
    }
    return count;
  }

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
  struct Function {
    std::string_view bytes;
    proto::FunctionDef def;
    std::int64_t size = -1;
  };

  std::int64_t size_of(std::string_view name, const NodeDef& caller, int depth) {
    const auto found = functions_.find(name);
    if (found == functions_.end()) return 0;
    Function& function = found->second;
    if (function.size >= 0) return function.size;
    if (!function.def.name.empty())
      fail(Code::InvalidArgument, "node '", caller.name, "' calls '", name, "', which calls itself");
    if (depth == max_nesting)
      fail(Code::InvalidArgument, "node '", caller.name, "': function calls may nest at most ", max_nesting,
           " deep");
    function.def = decoder_.function({proto::Type::FunctionDef, function.bytes});
    return function.size = check_calls(function.def.nodes, depth + 1);
  }

  std::int64_t limit_;
  proto::Decoder decoder_;
  std::map<std::string_view, Function> functions_;
};

}  // namespace fuseflow::detail
