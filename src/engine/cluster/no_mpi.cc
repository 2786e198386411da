#include "base/error.h"
#include "engine/cluster/launch.h"

namespace sluice::cluster {

std::unique_ptr<Link> MakeMpiLink() {
  Fail(ErrorKind::kUsage,
       "this is one of several ranks, but was built without MPI. Build it with SLUICE_MPI=ON ./dev "
       "build.");
}

}  // namespace sluice::cluster
