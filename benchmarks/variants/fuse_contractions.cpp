#include "problems/contractions.hpp"
#include "variants/fuse.hpp"

namespace bench {

const Registration registration = fuse_variants(Contractions{});

}  // namespace bench
