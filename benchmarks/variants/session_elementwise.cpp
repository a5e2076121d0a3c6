#include "problems/elementwise.hpp"
#include "variants/session.hpp"

namespace bench {

const Registration registration = session_variants(Elementwise{});

}  // namespace bench
