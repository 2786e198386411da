#include "engine/cluster/launch.h"

#include "base/environment.h"
#include "base/error.h"
#include "os/system.h"

namespace sluice::cluster {

std::unique_ptr<Link> JoinLaunch() {
  const std::string open_mpi_ranks = Variable("OMPI_COMM_WORLD_SIZE");
  // Open MPI binds a rank to one core or socket, even if it is the only rank.
  if (open_mpi_ranks == "1") UseAllCores();
  // PMI_SIZE is set by MPICH's and Intel's launchers.
  for (const std::string& ranks : {open_mpi_ranks, Variable("PMI_SIZE")}) {
    if (ranks.empty() || ranks == "1") continue;
    std::unique_ptr<Link> link = MakeMpiLink();
    if (link->ranks() > 1) return link;
    Fail(ErrorKind::kUsage,
         "this was started as one of several ranks, but finds no other. Use the mpirun of the MPI "
         "that Sluice was built with.");
  }
  return nullptr;
}

}  // namespace sluice::cluster
