#include "weights/drives/delivered_chunks.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace sluice {

DeliveredChunks::DeliveredChunks(std::vector<ReadJob> jobs) : jobs_(std::move(jobs)) {
  for (size_t job = 0; job < jobs_.size(); ++job) {
    for (ChunkSet left = jobs_[job].chunks; left != 0; left &= left - 1) {
      const size_t number = std::countr_zero(left);
      chunks_.push_back({jobs_[job].PlaceOf(number, 1).data(), job, number});
    }
  }
  std::ranges::sort(chunks_, {}, &Chunk::start);
}

size_t DeliveredChunks::BytesToNextChunk(const std::byte* at) const {
  const auto next = std::ranges::lower_bound(chunks_, at, {}, &Chunk::start);
  return next == chunks_.end() ? SIZE_MAX : static_cast<size_t>(next->start - at);
}

void DeliveredChunks::CheckChunksStartingIn(std::span<const std::byte> bytes) {
  const auto from = [&](const std::byte* at) {
    return std::ranges::lower_bound(chunks_, at, {}, &Chunk::start);
  };
  for (Chunk& chunk : std::span(from(bytes.data()), from(bytes.data() + bytes.size())))
    chunk.good = jobs_[chunk.job].IsGood(chunk.number, ChecksumOfCached);
}

ChunkSet DeliveredChunks::GoodOf(const ReadJob& job) const {
  ChunkSet good = 0;
  for (ChunkSet left = job.chunks; left != 0; left &= left - 1) {
    const size_t number = std::countr_zero(left);
    const std::byte* start = job.PlaceOf(number, 1).data();
    const auto chunk = std::ranges::lower_bound(chunks_, start, {}, &Chunk::start);
    if (chunk != chunks_.end() && chunk->start == start && chunk->good) good |= ChunkRun(number, 1);
  }
  return good;
}

}  // namespace sluice
