// Puts a weight matrix where a back end's own kernels multiply it, for checks and measurements that
// have no weight store.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backend/backend.h"
#include "backend/offload/device_block.h"

namespace sluice {

// It must not outlive the back end.
class PlacedMatrix {
 public:
  // Copies `matrix`, which is in the host's memory. In unified memory the copy is misaligned as the
  // original is, since there a kernel meets weights as they lie in their files.
  PlacedMatrix(Backend& backend, const Matrix& matrix);

  const Matrix& operator*() const { return view_; }

 private:
  Pages pages_;
  std::optional<DeviceBlock> block_;
  Matrix view_;
};

// Random weights of a bell-shaped distribution, which the seed decides, in the host's memory.
class RandomMatrix {
 public:
  // With `outliers`, some tiles of packed weights get planes, and others many escapes; and FP8
  // weights get scales that are no powers of two.
  RandomMatrix(WeightFormat format, size_t rows, size_t cols, uint64_t seed, bool outliers = false);

  const Matrix& operator*() const { return view_; }

 private:
  Pages bytes_;
  Matrix view_;
};

// Returns bell-shaped floats between -2 and 2, which the seed decides.
std::vector<float> RandomFloats(size_t count, uint64_t seed);

}  // namespace sluice
