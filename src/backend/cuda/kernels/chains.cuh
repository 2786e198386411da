#pragma once

#include "backend/cuda/kernels/panel.cuh"

// Products in float32, with the CPU's bits. Each function takes at most Batch::kMaxJobs.
namespace sluice::cuda {

// Whether its shape and alignment let the weights go straight from memory into registers.
bool CanMultiplyDirectly(const MatMulArgs& matmul);
// All have one format.
void MultiplyDirectly(const Queue& queue, std::span<const MatMulArgs> matmuls);

void MultiplyFromPanels(const Queue& queue, std::span<const PanelMatMul> matmuls,
                        Orientation orientation);

}  // namespace sluice::cuda
