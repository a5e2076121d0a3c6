// `--compile`: writes a model as a C++ header.
#pragma once

#include "../command.hpp"

namespace runner {

class Model;

/// Throws, and leaves every file as it was, if some op cannot be compiled.
void compile(const Command& command, Model& model);

}  // namespace runner
