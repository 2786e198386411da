#pragma once

#include <string_view>
#include <vector>

namespace sluice {

// The instruction sets that have kernels. All give the same bits.
enum class Isa { kAvx512, kAvx2, kNeon };

constexpr std::string_view IsaName(Isa isa) {
  return isa == Isa::kAvx512 ? "avx512" : isa == Isa::kAvx2 ? "avx2" : "neon";
}

// Those that this processor has, the fastest first.
std::vector<Isa> SupportedIsas();

}  // namespace sluice
