// TensorFlow's SavedModel: a folder with MetaGraphs and a checkpoint. This header needs protozero.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "fuseflow/tf/variables.hpp"
#include "fuseflow/train/saver.hpp"

namespace fuseflow {

struct SavedModelOptions {
  /// Exactly those of the MetaGraph to load. By default it is the only one, or else that with the tag
  /// "serve".
  std::vector<std::string> tags = {};

  SessionOptions session = {.allow_soft_placement = true};
  GraphDefLimits limits = {};
};

/// A model of TensorFlow 1 or 2, in a graph and a session of its own, with its variables restored.
class SavedModel {
 public:
  SavedModel(const std::filesystem::path& folder, const OpSet& ops, const SavedModelOptions& options = {})
      : session_(Graph(), options.session) {
    using namespace detail;
    const std::filesystem::path file = folder / "saved_model.pb";
    std::error_code error;
    if (!exists(file, error) && exists(folder / "saved_model.pbtxt", error))
      fail(Code::Unimplemented, "the SavedModel in '", folder.string(),
           "' is text; save it in the binary format");
    const std::string bytes = read_file(file, options.limits.max_file_bytes);
    const OpSet with_variables =
        op_set<OpList<VariableOp<false>, VariableOp<true>, VarHandleOp, ReadVariableOp>>() + ops;
    naming_file(file, [&] {
      proto::guarded([&] {
        const MetaGraph chosen = choose(bytes, {options.tags.begin(), options.tags.end()});
        chosen.import_into(graph(), with_variables, options.limits);
        tags_.assign(chosen.tags.begin(), chosen.tags.end());
        signatures_ = chosen.signatures;
      });
    });
    if (!saved_variables(graph()).empty())
      train::Saver(graph()).restore(session_, folder / "variables" / "variables");
    initialize();
  }

  Graph graph() const { return session_.graph(); }
  Session& session() { return session_; }
  const std::vector<std::string>& tags() const { return tags_; }
  const std::map<std::string, SignatureDef>& signatures() const { return signatures_; }

  /// Runs a signature on a value for each of its inputs, and gives all its outputs.
  std::map<std::string, AnyArray> run(const std::map<std::string, AnyArray>& inputs,
                                      const std::string& signature = "serving_default") {
    const SignatureDef& chosen = entry_of(signatures_, signature, "signature");
    Feeds feeds;
    for (const auto& [key, value] : inputs) feeds.emplace_back(entry_of(chosen.inputs, key, "input"), value);
    return session_.run(chosen.outputs, feeds);
  }

 private:
  template <class T>
  static const T& entry_of(const std::map<std::string, T>& entries, const std::string& key,
                           const char* kind) {
    if (entries.contains(key)) return entries.at(key);
    std::string known;
    for (const auto& entry : entries) known += detail::text(" '", entry.first, "'");
    detail::fail(Code::NotFound, "the model has no ", kind, " '", key, "'; it has",
                 known.empty() ? " none" : known);
  }

  static detail::MetaGraph choose(std::string_view bytes, std::set<std::string> tags) {
    std::vector<detail::MetaGraph> graphs;
    for (detail::proto::Reader reader(detail::proto::Type::SavedModel, bytes); reader.next();)
      graphs.emplace_back(reader.bytes());
    if (graphs.empty()) detail::fail(Code::InvalidArgument, "it is not a SavedModel, or has no graph");
    if (tags.empty()) tags = graphs.size() == 1 ? graphs[0].tags : std::set<std::string>{"serve"};
    std::string known;
    for (const detail::MetaGraph& each : graphs) {
      if (each.tags == tags) return each;
      known += known.empty() ? "" : ";";
      for (const std::string& tag : each.tags) known += " " + tag;
    }
    detail::fail(Code::NotFound, "no graph has exactly the tags asked for; theirs are", known);
  }

  /// An initializer that lacks kernels is for tables, which a run that needs them will report.
  void initialize() {
    std::vector<GraphElement> steps = graph().get_collection("saved_model_main_op");
    if (steps.empty()) steps = graph().get_collection("legacy_init_op");
    if (const auto own = signatures_.extract("__saved_model_init_op"); own && !own.mapped().outputs.empty())
      steps = {graph().as_graph_element(own.mapped().outputs.begin()->second)};
    try {
      for (const GraphElement& step : steps) session_.run(step.op());
    } catch (const Error& error) {
      if (error.code() != Code::Unimplemented) throw;
    }
  }

  Session session_;
  std::vector<std::string> tags_;
  std::map<std::string, SignatureDef> signatures_;
};

}  // namespace fuseflow
