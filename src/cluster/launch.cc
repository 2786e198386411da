#include "cluster/launch.h"

#include "base/environment.h"
#include "io/system.h"

namespace sluice::cluster {

std::unique_ptr<Link> JoinLaunch() {
  const std::string open_mpi_ranks = Variable("OMPI_COMM_WORLD_SIZE");
  if (open_mpi_ranks == "1") UseAllCores();  // As for any rank that is alone on its machine.
  // The others are from MPICH's and Intel's launcher, and from Slurm's.
  for (const std::string& ranks :
       {open_mpi_ranks, Variable("PMI_SIZE"), Variable("SLURM_STEP_NUM_TASKS")}) {
    if (!ranks.empty()) return ranks == "1" ? nullptr : MakeMpiLink();
  }
  return nullptr;
}

}  // namespace sluice::cluster
