#pragma once

#include <span>

#include "backend/backend.h"
#include "backend/cpu/kernels.h"
#include "base/thread_pool.h"

namespace sluice::cpu {

// Backend::MatMul: packs each distinct input once into `packed`, then shares out the weight rows
// of all products among the threads. `workspaces` has one entry a thread.
void MultiplyInParallel(std::span<const MatMulArgs> matmuls, const Kernels& kernels,
                        ThreadPool& pool, Workspace& packed, std::span<Workspace> workspaces);

}  // namespace sluice::cpu
