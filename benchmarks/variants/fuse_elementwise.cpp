#include "problems/elementwise.hpp"
#include "variants/fuse.hpp"

namespace bench {

const Registration registration = fuse_variants(Elementwise{});

}  // namespace bench
