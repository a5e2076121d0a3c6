// With FUSEFLOW_DISPATCH, compiles the header named by FUSEFLOW_REPEATED again for each wider instruction set,
// in a namespace of its own. Such a header ends by including this, and only then says `#pragma once`.
//
// Ops have no instruction set, and call the functions of whichever Packs they are given. Compilers refuse to
// force a function with more instructions inline there, so each function inlines its callees instead.
#if FUSEFLOW_WIDER_SETS
#pragma push_macro("FUSEFLOW_BY_SET")
#pragma push_macro("FUSEFLOW_INLINE")
#undef FUSEFLOW_INLINE
#define FUSEFLOW_INLINE [[FUSEFLOW_WIDER_ATTRIBUTES]] inline

#undef FUSEFLOW_BY_SET
#define FUSEFLOW_BY_SET(own, for_avx2, for_avx512) for_avx2
FUSEFLOW_BEGIN_TARGET
#include FUSEFLOW_REPEATED
FUSEFLOW_END_TARGET

#undef FUSEFLOW_BY_SET
#define FUSEFLOW_BY_SET(own, for_avx2, for_avx512) for_avx512
FUSEFLOW_BEGIN_TARGET
#include FUSEFLOW_REPEATED
FUSEFLOW_END_TARGET

#pragma pop_macro("FUSEFLOW_INLINE")
#pragma pop_macro("FUSEFLOW_BY_SET")
#endif
#undef FUSEFLOW_REPEATED
