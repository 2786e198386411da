#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "backend/cpu/isa.h"
#include "backend/packed.h"
#include "base/thread_pool.h"

namespace sluice {

// Packs a BF16 matrix that arrives in pieces. The bytes depend on the weights alone.
class MatrixPacker {
 public:
  // `out` is aligned to 4 bytes, and has room for packed::Parts::most_bytes. It touches no more of
  // them than it needs.
  MatrixPacker(size_t weights, std::byte* out, std::optional<Isa> isa = {});

  // The next bytes of the matrix, however many.
  void Append(std::span<const std::byte> bf16, ThreadPool& pool);

  size_t missing_bytes() const { return missing_bytes_; }
  // Once nothing is missing, its size. Until then, that if the rest is as usual.
  size_t bytes() const;

 private:
  void PackTiles(std::span<const std::byte> bf16, ThreadPool& pool);

  packed::Parts parts_;
  std::byte* out_;
  std::optional<Isa> isa_;
  size_t missing_bytes_;
  size_t tiles_ = 0;
  size_t extra_words_ = 0;
  std::vector<std::byte> partial_tile_;
};

}  // namespace sluice
