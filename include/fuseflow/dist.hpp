// Graphs and training across the ranks of an MPI communicator. Compile and link it as any MPI program.
#pragma once

#include "fuseflow/dist/collectives.hpp"
#include "fuseflow/dist/communicator.hpp"
#include "fuseflow/dist/data_parallel.hpp"
#include "fuseflow/fuseflow.hpp"
