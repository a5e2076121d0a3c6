// A second file that includes the same models.
#include "dense.hpp"
#include "keyword.hpp"

const void* dense_weights_elsewhere() { return dense::generated::Source::weights; }
const void* keyword_weights_elsewhere() { return keyword::generated::Source::weights; }
