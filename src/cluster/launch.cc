#include "cluster/launch.h"

#include "base/environment.h"

namespace sluice::cluster {

std::unique_ptr<Link> JoinLaunch() {
  // Open MPI's launcher; MPICH's and Intel's; Slurm's.
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const std::string size = Variable(name); !size.empty())
      return size == "1" ? nullptr : MakeMpiLink();
  }
  return nullptr;
}

}  // namespace sluice::cluster
