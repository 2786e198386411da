// Backend::ChooseKeys on the CPU: the threads score ranges of the keys, and then each takes the
// best of one row's scores.
#pragma once

#include <span>

#include "backend/cpu/kernels.h"
#include "base/thread_pool.h"

namespace sluice::cpu {

// `shared` takes the scores, and `workspaces` has one for each thread of `pool`.
void ChooseKeysInParallel(const IndexerArgs& args, const Kernels& kernels, ThreadPool& pool,
                          Workspace& shared, std::span<Workspace> workspaces);

}  // namespace sluice::cpu
