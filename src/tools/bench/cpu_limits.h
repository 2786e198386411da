#pragma once

#include <cstddef>

#include "backend/cpu/cpu_backend.h"

// The ceilings that a benchmark sets its figures against. Each takes a second or a few.
namespace sluice {

// Bytes a second that all threads read from `bytes` of memory, by the best of several patterns.
double MeasureMemoryBandwidth(const CpuOptions& options, size_t bytes);

// Float32 operations a second in fused multiply-adds on registers, two for each.
double MeasurePeakFlops(const CpuOptions& options);

}  // namespace sluice
