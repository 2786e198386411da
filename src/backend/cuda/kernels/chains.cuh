#pragma once

#include "backend/cuda/kernels/panel.cuh"

// Products in float32, with the CPU's bits. Each function takes at most Batch::kMostJobs.
namespace sluice::cuda {

// Whether its shape and alignment let the weights go straight from memory into registers.
bool CanMultiplyDirectly(const Product& product);
// All have one format.
void MultiplyDirectly(const Queue& queue, std::span<const Product> products);

void MultiplyFromPanels(const Queue& queue, std::span<const PanelProduct> products,
                        Orientation orientation);

}  // namespace sluice::cuda
