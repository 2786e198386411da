// Converts a BF16 matrix to the format kPacked or kInt8 while it is being read. The result depends
// on the weights alone, and not on how they were cut into calls or on the CPU. Not thread-safe.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "backend/cpu/isa.h"
#include "backend/formats/packed.h"
#include "backend/formats/weight_format.h"
#include "base/thread_pool.h"

namespace sluice {

class MatrixPacker {
 public:
  // `format` is kPacked or kInt8. `out` is aligned to 4 bytes, and has room for the largest size
  // that `weights` weights can take in it. The packer touches no more of `out` than it needs.
  MatrixPacker(size_t weights, std::byte* out, std::optional<Isa> isa = {},
               WeightFormat format = WeightFormat::kPacked);

  // Takes the next bytes of the matrix, which may end anywhere.
  void Append(std::span<const std::byte> bf16, ThreadPool& pool);

  size_t missing_bytes() const { return missing_bytes_; }
  // The size of the result. While bytes are missing, it assumes that they pack as typical ones do.
  size_t bytes() const;

 private:
  void PackTiles(std::span<const std::byte> bf16, ThreadPool& pool);

  void RoundTiles(std::span<const std::byte> bf16, ThreadPool& pool);

  size_t weights_;
  WeightFormat format_;
  packed::Parts parts_;
  std::byte* out_;
  std::optional<Isa> isa_;
  size_t missing_bytes_;
  size_t tiles_ = 0;
  size_t extra_words_ = 0;
  std::vector<std::byte> partial_tile_;
};

}  // namespace sluice
