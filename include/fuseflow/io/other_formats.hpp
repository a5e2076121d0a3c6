// Files that users take for a graph or a checkpoint, and what to do with each.
#pragma once

#include <string_view>

#include "fuseflow/core/error.hpp"

namespace fuseflow::detail {

inline constexpr std::string_view export_from_keras =
    R"(export it as a SavedModel, with keras.models.load_model(PATH).export("saved_model"))";

/// Throws if the bytes are of a known format that fuseflow does not read. No GraphDef or MetaGraph starts as
/// one of these does.
inline void refuse_other_formats(std::string_view bytes) {
  const auto refuse = [](const auto&... words) { fail(Code::InvalidArgument, "it is ", words...); };
  const bool is_zip = bytes.starts_with("PK\x03\x04");
  if (is_zip && bytes.find("model.weights.") != bytes.npos) refuse("a Keras model; ", export_from_keras);
  if (is_zip || bytes.starts_with("\x1f\x8b")) refuse("an archive; unpack it, and give the model inside");
  if (bytes.starts_with("\x89HDF")) refuse("an HDF5 file; if it is a Keras model, ", export_from_keras);
  if (bytes.size() >= 8 && bytes.substr(4, 4) == "TFL3")
    refuse("a TensorFlow Lite model; give the SavedModel that it was converted from");
  // Its first field is the version of the format, which in a SavedModel is 1.
  if (bytes.size() > 2 && bytes[0] == '\x08' && bytes[1] > 1 && bytes[1] < ' ')
    refuse("an ONNX model; give the SavedModel that it was converted from, or convert it to one");
  if (bytes.starts_with("version https://git-lfs"))
    refuse("only a pointer of Git LFS; fetch the file itself with `git lfs pull`");
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    refuse("text in UTF-16; save it as UTF-8");
}

}  // namespace fuseflow::detail
