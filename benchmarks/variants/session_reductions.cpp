#include "problems/reductions.hpp"
#include "variants/session.hpp"

namespace bench {

const Registration registration = session_variants(Reductions{});

}  // namespace bench
