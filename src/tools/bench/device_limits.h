// Measures a discrete GPU's ceilings, against which benchmarks set their figures.
#pragma once

#include "backend/backend.h"

namespace sluice {

struct DeviceLimits {
  double memory_bytes_per_second = 0;  // The bytes that a large copy reads plus those it writes.
  double pcie_bytes_per_second = 0;    // The speed of an upload from pinned memory.
  double flops = 0;  // The speed of a large BF16 matmul, with the back end's own kernels.
};

// The memory of `backend` must be a Device. If less than 1 GB of it is free, the buffers are small
// enough for the GPU's cache to inflate the memory bandwidth.
DeviceLimits MeasureDevice(Backend& backend);

}  // namespace sluice
