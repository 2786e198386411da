// Finds out whether a launcher such as mpirun started this process, and joins the other ranks.
#pragma once

#include <memory>

#include "engine/cluster/link.h"

namespace sluice::cluster {

// Returns null unless this process is one of several ranks. Call it before any thread is started.
// Throws kUsage in a build without MPI.
//
// Destroying the coordinator's link dismisses the workers. A rank that falls silent ends the job.
std::unique_ptr<Link> JoinLaunch();

// Only JoinLaunch calls this. It is defined in mpi_link.cc, or in no_mpi.cc in a build without MPI.
std::unique_ptr<Link> MakeMpiLink();

}  // namespace sluice::cluster
