#include "problems/reductions.hpp"
#include "variants/fuse.hpp"

namespace bench {

const Registration registration = fuse_variants(Reductions{});

}  // namespace bench
