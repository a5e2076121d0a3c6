// The family of ops on strings.
#pragma once

#include "fuseflow/tf/text/format.hpp"
#include "fuseflow/tf/text/regex.hpp"
#include "fuseflow/tf/text/strings.hpp"
#include "fuseflow/tf/text/tokens.hpp"

namespace fuseflow {

/// Ops that hash, split, match and format strings.
using TextOps = OpList<detail::StringOps, detail::TokenOps, detail::RegexOps, detail::FormattingOps>;

}  // namespace fuseflow
