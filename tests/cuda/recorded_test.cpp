// Every op on a GPU, against the results that were recorded from TensorFlow.
#include <cstdlib>

#include "support/catalog.hpp"

TEST_CASE("ops on a GPU give TensorFlow's results") {
  // FUSEFLOW_SHARD=2/8 runs the third eighth of them.
  const char* const shard = std::getenv("FUSEFLOW_SHARD");
  const std::string words = shard != nullptr ? shard : "0/1";
  const int shards = std::stoi(words.substr(words.find('/') + 1));
  for (int number = 0; const auto& [name, def] : support::read_cases()) {
    INFO(std::string(name));
    // The inputs are constants, so an optimized plan would compute everything on the CPU beforehand.
    if (number++ % shards == std::stoi(words))
      support::check_case(def, {.optimize = false, .device = "/gpu:0"});
  }
}
