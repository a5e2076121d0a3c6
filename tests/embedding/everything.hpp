// Every public header that needs neither CUDA nor MPI.
#pragma once

#include <fuseflow/compiled.hpp>
#include <fuseflow/compiled/straight.hpp>
#include <fuseflow/debug.hpp>
#include <fuseflow/fuse.hpp>
#include <fuseflow/fuseflow.hpp>
#include <fuseflow/interop/dlpack.hpp>
#include <fuseflow/interop/eigen.hpp>
#include <fuseflow/interop/mdspan.hpp>
#include <fuseflow/interop/xtensor.hpp>
#include <fuseflow/io/dot.hpp>
#include <fuseflow/io/graph_def.hpp>
#include <fuseflow/io/npy.hpp>
#include <fuseflow/measure.hpp>
#include <fuseflow/ops/all.hpp>
#include <fuseflow/session.hpp>
#include <fuseflow/summary.hpp>
#include <fuseflow/train.hpp>
