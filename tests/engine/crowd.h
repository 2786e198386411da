#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/scheduler/scheduler.h"

namespace sluice::test {

struct CrowdTally {
  size_t max_running = 0;
  size_t finished = 0;
  size_t cancelled = 0;
  size_t cached_tokens = 0;
  size_t accepted_tokens = 0;
  size_t rejected_tokens = 0;
};

// Drives seeded arrivals, cancels and evictions through a scheduler on `engine`. Expects every
// token and logit to have the bits that the request has alone on the CPU, cold and without drafts.
// Many prompts begin alike, some go on from answers, and half are sampled.
CrowdTally RunCrowd(Engine& engine, uint64_t seed, size_t requests = 32);

}  // namespace sluice::test
