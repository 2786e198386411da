#include "store/drive_speed.h"

#include <algorithm>
#include <cstring>

#include "base/hash.h"
#include "base/stopwatch.h"
#include "io/pages.h"

namespace sluice {

double MeasureDriveSpeed(Shards shards, const ExpertTable& experts) {
  constexpr double kSecondsPerDepth = 1.2;
  std::vector<Block> blocks;
  size_t buffer_bytes = 0;
  for (const auto& layer : experts) {
    for (const ExpertTensors& expert : layer) {
      buffer_bytes = std::max(buffer_bytes, blocks.emplace_back(BlockOf(expert)).memory_bytes());
    }
  }
  if (blocks.empty()) return 0;

  double best = 0;
  uint64_t draws = 0;
  for (const size_t depth : {1, 2, 4, 8}) {
    // Twice as many are queued as are being read, so that no thread waits for this one.
    const size_t queued = 2 * depth;
    const Pages memory(queued * buffer_bytes);
    std::memset(memory.data(), 0, memory.size());
    Reader reader(depth);
    std::vector<std::unique_ptr<Transfer>> transfers(queued);
    uint64_t bytes = 0;
    const Stopwatch watch;
    for (size_t slot = 0; watch.seconds() < kSecondsPerDepth; slot = (slot + 1) % queued) {
      if (transfers[slot]) transfers[slot]->Wait();
      const Block& block = blocks[Scramble(draws++) % blocks.size()];
      transfers[slot] =
          reader.Start(block.Reads(shards, memory.data() + slot * buffer_bytes), Urgency::kNeeded);
      bytes += block.tensor_bytes();
    }
    for (const auto& transfer : transfers) {
      if (transfer) transfer->Wait();
    }
    best = std::max(best, static_cast<double>(bytes) / watch.seconds());
  }
  return best;
}

}  // namespace sluice
