#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/matrix_packer.h"
#include "weights/drives/reader.h"
#include "weights/store/block.h"

namespace sluice {

struct PackedBlock {
  Pages memory;
  PackedLayout layout;
  uint64_t source_hash = 0;  // Of the bytes that it was made from.
};

// What PackedBlock::source_hash is if the shards were read right. Absent without their sums.
std::optional<uint64_t> RecordedHashOf(const Block& block, const Sources& shards);

// Reads a block a stripe at a time, and packs its BF16 matrices. Its arguments must outlive it.
class BlockPacker {
 public:
  static size_t TypicalBytes(const Block& block);
  static size_t MaxBytes(const Block& block);
  // What it takes besides the result.
  static size_t BufferBytes(const Block& block);

  BlockPacker(Reader& reader, const Sources& shards, const Block& block, const CpuOptions& cpu,
              BackendMemory& memory);

  // Packs what has arrived. True once that is all; otherwise reads are under way.
  bool Step();
  // The result's size, if the rest is as usual.
  size_t bytes() const;
  PackedBlock Take() &&;

 private:
  struct Reading {
    PageRead read;
    std::unique_ptr<Transfer> transfer;
  };

  void StartRead(Pages buffer);
  void Pack(const PageRead& read, const std::byte* bytes);

  Reader& reader_;
  const Block& block_;
  std::optional<Isa> isa_;
  ThreadPool pool_;
  std::vector<PageRead> reads_;
  size_t reads_started_ = 0;
  std::deque<Reading> readings_;

  const Sources& shards_;
  PackedBlock result_;
  size_t tensors_done_ = 0;
  size_t end_ = 0;            // Of those, in the result.
  uint64_t taken_bytes_ = 0;  // Of the tensor after those.
  std::optional<MatrixPacker>
      matrix_;  // Empty for a tensor that is not BF16, which is copied as it is.
};

}  // namespace sluice
