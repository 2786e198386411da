#pragma once

#include <cstdint>
#include <memory>

#include "backend/backend.h"

namespace sluice::test {

// What a test sets and sees of a simulated GPU. It must outlive it.
struct GpuSimulation {
  uint64_t budget_bytes = 0;
  // Work is always put off for as long as the rules allow. Shipments are too, unless this is set:
  // then they go as early as they may.
  bool eager_uploads = false;
  bool failing = false;
  bool integrated = false;

  uint64_t sent_bytes = 0;
  uint64_t unpinned_bytes = 0;  // Of those.
};

// A back end with a Device, on the CPU's kernels, so that a missing wait gives wrong numbers.
std::unique_ptr<Backend> MakeSimulatedGpu(GpuSimulation& simulation);

}  // namespace sluice::test
