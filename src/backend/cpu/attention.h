// Divides causal attention among the threads: by queries where there are enough of them, and in
// decode also by positions.
#pragma once

#include <span>

#include "backend/cpu/kernels.h"
#include "base/thread_pool.h"

namespace sluice::cpu {

// `shared` takes what the threads hand to each other, and `workspaces` has one for each thread.
void AttentionInParallel(const AttentionArgs& args, const Kernels& kernels, ThreadPool& pool,
                         Workspace& shared, std::span<Workspace> workspaces);

}  // namespace sluice::cpu
