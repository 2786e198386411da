#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "backend/backend.h"
#include "backend/cpu/isa.h"

namespace sluice {

struct CpuOptions {
  size_t threads = 1;
  std::optional<Isa> isa;  // By default the fastest that the processor has.
};

// Its tensors are ordinary memory. Throws kUsage if the processor lacks the instruction set.
std::unique_ptr<Backend> MakeCpuBackend(const CpuOptions& options);

}  // namespace sluice
