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

// Packs or rounds a BF16 matrix that arrives in pieces. The bytes depend on the weights alone.
class MatrixPacker {
 public:
  // `format` is kPacked or kInt8. `out` is aligned to 4 bytes, and has room for the most that the
  // format takes. It touches no more of that than it needs.
  MatrixPacker(size_t weights, std::byte* out, std::optional<Isa> isa = {},
               WeightFormat format = WeightFormat::kPacked);

  // The next bytes of the matrix, however many.
  void Append(std::span<const std::byte> bf16, ThreadPool& pool);

  size_t missing_bytes() const { return missing_bytes_; }
  // Once nothing is missing, its size. Until then, that if the rest is as usual.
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
