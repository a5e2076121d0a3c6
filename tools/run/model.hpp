// The model that a command names, whatever its format, and the names of its tensors.
#pragma once

#include <fuseflow/train/saved_model.hpp>

#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "command.hpp"

namespace runner {

namespace ff = fuseflow;

class Model {
 public:
  Model(const Command& command, const ff::OpSet& ops) {
    const std::filesystem::path path = command.graph;
    std::error_code unreadable;
    const bool is_folder = is_directory(path, unreadable);
    if (is_folder || path.filename() == "saved_model.pb" || path.filename() == "saved_model.pbtxt") {
      if (command.checkpoint) throw UsageError("a SavedModel has its own variables, and takes no --restore");
      const std::filesystem::path folder = is_folder ? path : absolute(path).parent_path();
      sources_ = {folder / "saved_model.pb", folder / "saved_model.pbtxt",
                  folder / "variables/variables.index"};
      saved_.emplace(folder, ops,
                     ff::SavedModelOptions{.tags = command.tags, .session = session_options(command)});
      signature_name_ = command.signature;
      if (!signature_name_.empty()) signature();
      return;
    }
    if (!command.signature.empty()) throw UsageError("only a SavedModel takes --signature");
    const ff::Graph graph;
    session_.emplace(graph, session_options(command));
    const std::string checkpoint =
        command.checkpoint.value_or(std::filesystem::path(path).replace_extension());
    sources_ = {path, checkpoint, checkpoint + ".index"};
    if (path.extension() == ".meta") {
      const ff::train::Saver saver = ff::train::import_meta_graph(graph, path, ops);
      if (command.checkpoint || ff::detail::is_checkpoint(checkpoint)) saver.restore(session(), checkpoint);
    } else {
      ff::import_graph_def(graph, ff::read_graph_def(path), ops);
      if (command.checkpoint) ff::train::Saver(graph).restore(session(), checkpoint);
    }
  }

  ff::Session& session() { return saved_ ? saved_->session() : *session_; }
  ff::Graph graph() const { return saved_ ? saved_->graph() : session_->graph(); }
  const std::optional<ff::SavedModel>& saved() const { return saved_; }

  /// Files of which one changes whenever the model does. A checkpoint's index has checksums of its values.
  std::vector<std::filesystem::path> sources() const {
    std::vector<std::filesystem::path> files = sources_;
    std::erase_if(files, [](const std::filesystem::path& file) { return !is_regular_file(file); });
    return files;
  }

  /// The one that the command chose, or the default. Throws if there is none.
  const ff::SignatureDef& signature() const {
    if (!saved_) throw UsageError("expected --fetch, --gradient, --run, --list or --dot");
    return saved_->signature(signature_name_);
  }

  bool has_signature() const {
    return saved_ && (!signature_name_.empty() || saved_->signatures().size() == 1 ||
                      saved_->signatures().contains("serving_default"));
  }

  std::vector<ff::GraphElement> outputs_of(const ff::SignatureDef& signature) const {
    std::vector<ff::GraphElement> outputs;
    outputs.reserve(signature.outputs.size());
    for (const auto& [key, name] : signature.outputs) outputs.push_back(graph().as_graph_element(name));
    return outputs;
  }

  /// The signature's outputs, or without one all the operations.
  std::vector<ff::GraphElement> ends() const {
    if (has_signature()) return outputs_of(signature());
    const std::vector<ff::Operation> all = graph().get_operations();
    return {all.begin(), all.end()};
  }

  /// By a key of the signature, by its name, or by the end of its name in a function. An input and an output
  /// may have the same key.
  ff::AnyTensor tensor(const std::string& word, bool is_fed = false) const {
    if (!has_signature()) return ff::find_tensor(graph(), word, ends());
    const ff::SignatureDef& chosen = signature();
    for (const auto* keys :
         {is_fed ? &chosen.inputs : &chosen.outputs, is_fed ? &chosen.outputs : &chosen.inputs}) {
      if (keys->contains(word)) return graph().get_tensor_by_name(keys->at(word));
    }
    try {
      return ff::find_tensor(graph(), word, ends());
    } catch (const ff::Error& error) {
      if (error.code() != ff::Code::NotFound) throw;
      std::string keys;
      for (const auto& [key, name] : is_fed ? chosen.inputs : chosen.outputs) keys += " '" + key + "'";
      throw ff::Error(error.code(), error.what() + std::string("; the signature's ") +
                                        (is_fed ? "inputs" : "outputs") + " are" + keys);
    }
  }

  /// What to call the tensor that `word` names.
  std::string title(const std::string& word) const {
    return has_signature() && (signature().outputs.contains(word) || signature().inputs.contains(word))
               ? word
               : tensor(word).name();
  }

  /// A run's error, with the key of each input of the signature that it speaks of.
  ff::Error explained(const ff::Error& error) const {
    if (!has_signature()) return error;
    std::string message = error.what();
    for (const auto& [key, name] : signature().inputs) {
      const std::string node = "node '" + name.substr(0, name.find(':')) + "'";
      if (const std::size_t at = message.find(node); at != message.npos)
        message.insert(at, "input '" + key + "', ");
    }
    return saved_->explained({error.code(), message});
  }

 private:
  static ff::SessionOptions session_options(const Command& command) {
    ff::SessionOptions options{.threads = command.threads,
                               .optimize = command.optimize,
                               .allow_soft_placement = true,
                               .timeout = std::chrono::ceil<std::chrono::nanoseconds>(command.timeout),
                               .device = command.device,
                               .log_device_placement = command.log_placement,
                               .allow_tf32 = command.allow_tf32};
    options.memory_limit = command.memory_limit.value_or(options.memory_limit);
    return options;
  }

  // It has one of these.
  std::optional<ff::SavedModel> saved_;
  std::optional<ff::Session> session_;
  std::string signature_name_;
  std::vector<std::filesystem::path> sources_;
};

}  // namespace runner
