#pragma once

#include <memory>

#include "engine/cluster/link.h"

namespace sluice::cluster {

// Null unless a launcher such as mpirun has started this process among others. Call it before any
// thread is started. Throws kUsage in a build without MPI.
//
// Destroying the first rank's link dismisses the others. A rank that falls silent ends the job.
std::unique_ptr<Link> JoinLaunch();

// For that function.
std::unique_ptr<Link> MakeMpiLink();

}  // namespace sluice::cluster
