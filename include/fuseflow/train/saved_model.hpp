// TensorFlow's SavedModel: a folder with MetaGraphs, a checkpoint and assets. This header needs protozero.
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

/// A model of TensorFlow 1 or 2, in a graph and a session of its own, with its variables restored and its
/// tables filled.
class SavedModel {
 public:
  SavedModel(const std::filesystem::path& folder, const OpSet& ops, const SavedModelOptions& options = {})
      : session_(Graph(), options.session) {
    using namespace detail;
    const std::filesystem::path file = file_in(folder, options.limits);
    const std::string bytes = read_file(file, options.limits.max_file_bytes);
    const OpSet with_variables =
        op_set<OpList<VariableOp<false>, VariableOp<true>, VarHandleOp, ReadVariableOp>>() + ops;
    Feeds assets;
    naming_file(file, [&] {
      proto::with_wire_format(proto::Type::SavedModel, bytes, [&](std::string_view message) {
        const MetaGraph chosen = choose(message, {options.tags.begin(), options.tags.end()});
        chosen.import_into(graph(), with_variables, options.limits);
        tags_.assign(chosen.tags.begin(), chosen.tags.end());
        signatures_ = chosen.signatures;
        for (const auto& [tensor, name] : chosen.assets)
          assets.emplace_back(
              graph().get_tensor_by_name(tensor),
              AnyArray(Array<std::string_view, Shape<>>{(folder / "assets" / name).native()}));
      });
    });
    const std::filesystem::path checkpoint = folder / "variables" / "variables";
    Saveables stored = restored_by(graph());
    if (stored.empty() && !graph().get_collection(GraphKeys::global_variables).empty() &&
        is_checkpoint(checkpoint))
      stored = saveables_of(graph());
    if (!stored.empty()) train::Saver(std::move(stored)).restore(session_, checkpoint);
    initialize(assets);
  }

  Graph graph() const { return session_.graph(); }
  Session& session() { return session_; }
  const std::vector<std::string>& tags() const { return tags_; }
  const std::map<std::string, SignatureDef>& signatures() const { return signatures_; }

  /// By default "serving_default", or else the only one.
  const SignatureDef& signature(const std::string& name = {}) const {
    if (name.empty() && signatures_.size() == 1) return signatures_.begin()->second;
    return entry_of(signatures_, name.empty() ? "serving_default" : name, "signature");
  }

  /// Runs a signature on a value for each of its inputs, and gives all its outputs.
  std::map<std::string, AnyArray> run(const std::map<std::string, AnyArray>& inputs,
                                      const std::string& signature_name = {}) {
    const SignatureDef& chosen = signature(signature_name);
    Feeds feeds;
    for (const auto& [key, value] : inputs) feeds.emplace_back(entry_of(chosen.inputs, key, "input"), value);
    try {
      return session_.run(chosen.outputs, feeds);
    } catch (const Error& error) {
      throw explained(error);
    }
  }

  /// The error of a run in `session()`, with its cause if that may be an initializer that lacked kernels.
  Error explained(const Error& error) const {
    if (error.code() != Code::FailedPrecondition || initializer_lacks_.empty()) return error;
    return {Code::Unimplemented,
            detail::text(error.what(), "; the model's initializer did not run: ", initializer_lacks_)};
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

  static std::filesystem::path file_in(const std::filesystem::path& folder, const GraphDefLimits& limits) {
    using namespace detail;
    std::error_code error;
    if (is_regular_file(folder, error)) {
      naming_file(folder, [bytes = read_file(folder, limits.max_file_bytes)] {
        refuse_other_formats(bytes);
        fail(Code::InvalidArgument, "it is a file, and a SavedModel is a folder");
      });
    }
    if (exists(folder / "saved_model.pb", error)) return folder / "saved_model.pb";
    if (exists(folder / "saved_model.pbtxt", error)) return folder / "saved_model.pbtxt";
    if (exists(folder / "model.weights.h5", error))
      fail(Code::InvalidArgument, "'", folder.string(), "' is a Keras model; ", export_from_keras);
    return folder / "saved_model.pb";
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

  /// An initializer that lacks kernels is an error only for a run that needs what it sets.
  void initialize(const Feeds& assets) {
    std::vector<GraphElement> steps = graph().get_collection("saved_model_main_op");
    if (steps.empty()) steps = graph().get_collection("legacy_init_op");
    if (const auto own = signatures_.extract("__saved_model_init_op"); own && !own.mapped().outputs.empty())
      steps = {graph().as_graph_element(own.mapped().outputs.begin()->second)};
    try {
      for (const GraphElement& step : steps) session_.run(step.op(), assets);
    } catch (const Error& error) {
      if (error.code() != Code::Unimplemented) throw;
      initializer_lacks_ = error.what();
    }
  }

  Session session_;
  std::vector<std::string> tags_;
  std::map<std::string, SignatureDef> signatures_;
  std::string initializer_lacks_;
};

}  // namespace fuseflow
