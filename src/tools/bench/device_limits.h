#pragma once

#include "backend/backend.h"

namespace sluice {

// The ceilings that a benchmark sets a GPU's figures against.
struct DeviceLimits {
  double memory_bytes_per_second = 0;  // Read and written by a large copy.
  double pcie_bytes_per_second = 0;    // From pinned memory.
  double flops = 0;                    // Of a large BF16 product, by the back end's own kernels.
};

// `backend` has a device. With less than 1 GB to spare, its cache flatters the memory.
DeviceLimits MeasureDevice(Backend& backend);

}  // namespace sluice
