// Optimizers, clipping, dropout, checkpoints and SavedModels. This header needs protozero.
#pragma once

// Some standard headers do not survive these macros of <windows.h>.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "fuseflow/catalog/nn.hpp"
#include "fuseflow/catalog/random.hpp"
#include "fuseflow/fuseflow.hpp"
#include "fuseflow/train/clip.hpp"
#include "fuseflow/train/freeze.hpp"
#include "fuseflow/train/optimizers.hpp"
#include "fuseflow/train/saved_model.hpp"
#include "fuseflow/train/schedule.hpp"

#pragma pop_macro("max")
#pragma pop_macro("min")
