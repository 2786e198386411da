// Measures the CPU's ceilings, against which benchmarks set their figures. Each measurement takes
// up to a few seconds.
#pragma once

#include <cstddef>

#include "backend/cpu/cpu_backend.h"

namespace sluice {

// Returns the bytes a second that all threads together read from a buffer of `bytes`, with the best
// of several access patterns.
double MeasureMemoryBandwidth(const CpuOptions& options, size_t bytes);

// Returns the float32 operations a second of fused multiply-adds on registers. Each counts as two.
double MeasurePeakFlops(const CpuOptions& options);

}  // namespace sluice
