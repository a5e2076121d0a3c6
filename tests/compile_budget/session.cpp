// The minimal Session, which must not so much as instantiate the code of the features that it does not use.
#include "../../benchmarks/compile_time/session.cpp"  // NOLINT(bugprone-suspicious-include)

// Each of these makes it an error to instantiate the class, here or at the end of the file.
namespace fuseflow::detail {

template <>
class SteppedProgram<void>;

template <>
struct FlowMemory<void>;

template <>
class Backprop<void>;

template <>
class Mirrors<void>;

}  // namespace fuseflow::detail
