// Decides which predicted experts are worth prefetching, by how often such predictions have lately
// been right.
#pragma once

#include <array>
#include <cstddef>

namespace sluice {

// Accuracy is tracked by an expert's rank in the prediction and by the size of the pass. Every
// prediction is scored, whether it was read or not, so prefetching starts and stops by itself.
class PrefetchAccuracy {
 public:
  // Whether to predict a layer's experts for a pass of `rows`. A prediction costs a matmul with the
  // router, so while they are poor they are only sampled now and then.
  // While the pass is `starved`, which is waiting for the drives, poorer ones count as good.
  bool WorthPredicting(size_t rows, bool starved);
  // Whether to prefetch the expert at `rank` of `count` predicted ones. `presumed` is the answer
  // until that rank has been scored.
  bool WorthReading(size_t rows, size_t rank, size_t count, bool presumed, bool starved) const;
  // Records whether the expert at `rank` of `count` predicted ones turned out to be needed.
  void Note(size_t rows, size_t rank, size_t count, bool needed);

 private:
  static constexpr size_t kRankBuckets = 16;

  struct Tally {
    float correct = 0;
    float all = 0;

    bool good(bool starved) const;
  };
  struct PassSize {
    std::array<Tally, kRankBuckets> by_rank;
    size_t layers_seen = 0;
  };

  // The index into `sizes_`, which has a class for each power of two of `rows`.
  static size_t SizeClass(size_t rows);

  std::array<PassSize, 12> sizes_;
};

}  // namespace sluice
