// Loops that only read memory or only multiply, with which the CPU's limits are measured.
#pragma once

#include <span>

#include "backend/cpu/kernels.h"

namespace sluice::cpu {

// Their results only keep the work from being optimised away.
struct Probes {
  float (*read_memory)(std::span<const std::byte> bytes, size_t streams, size_t prefetch_bytes);
  float (*fused_multiply_adds)(size_t count);
};

// Returns those for the instruction set that KernelsFor(isa) chooses.
const Probes& ProbesFor(std::optional<Isa> isa);

}  // namespace sluice::cpu
