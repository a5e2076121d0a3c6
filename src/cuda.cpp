// Linking this file lets a program's Sessions use GPUs.
#include <fuseflow/cuda.hpp>
