// How the CPU back end divides a batch of matmuls among its threads.
#pragma once

#include <span>

#include "backend/backend.h"
#include "backend/cpu/kernels.h"
#include "base/thread_pool.h"

namespace sluice::cpu {

// Implements Backend::MatMul. It packs each distinct input once into `packed`, and then shares out
// the weight rows of all matmuls among the threads. `workspaces` has one entry for each thread.
void MatMulInParallel(std::span<const MatMulArgs> matmuls, const Kernels& kernels, ThreadPool& pool,
                      Workspace& packed, std::span<Workspace> workspaces);

}  // namespace sluice::cpu
