#include "problems/contractions.hpp"
#include "variants/session.hpp"

namespace bench {

const Registration registration = session_variants(Contractions{});

}  // namespace bench
