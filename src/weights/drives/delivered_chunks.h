// The chunks of one request that have all arrived, and that a matmul checks as it reads them.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backend/pending_checks.h"
#include "weights/drives/read_job.h"

namespace sluice {

class DeliveredChunks final : public PendingChecks {
 public:
  // `jobs` name the chunks, which all lie in one buffer.
  explicit DeliveredChunks(std::vector<ReadJob> jobs);

  size_t BytesToNextChunk(const std::byte* at) const override;
  void CheckChunksStartingIn(std::span<const std::byte> bytes) override;

  // Returns those of the job's chunks that were found to be good.
  ChunkSet GoodOf(const ReadJob& job) const;

 private:
  struct Chunk {
    const std::byte* start;
    size_t job;
    size_t number;  // Within the job's stripe.
    bool good = false;
  };

  std::vector<ReadJob> jobs_;
  std::vector<Chunk> chunks_;  // In the order of their addresses.
};

}  // namespace sluice
