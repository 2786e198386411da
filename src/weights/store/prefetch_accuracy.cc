#include "weights/store/prefetch_accuracy.h"

#include <algorithm>
#include <bit>

namespace sluice {
namespace {

// A wrong prefetch uses only idle drives, but its bytes take memory bandwidth and power, and the
// read that is under way when the router decides delays the needed ones.
constexpr float kMinPrecision = 0.6f, kMinStarvedPrecision = 0.35f;
// Every tally starts with this many wrong predictions, since two lucky ones are no evidence.
constexpr float kPriorWrong = 2;
constexpr float kDecay = 0.995f;
constexpr size_t kWarmUpLayers = 32;
// The period is a prime, so that the samples go through all layers.
constexpr size_t kSamplePeriod = 17;

}  // namespace

bool PrefetchAccuracy::Tally::good(bool starved) const {
  return correct >= (starved ? kMinStarvedPrecision : kMinPrecision) * (all + kPriorWrong);
}

size_t PrefetchAccuracy::SizeClass(size_t rows) {
  return std::min<size_t>(std::bit_width(rows), std::tuple_size_v<decltype(sizes_)>) - 1;
}

bool PrefetchAccuracy::WorthPredicting(size_t rows, bool starved) {
  PassSize& size = sizes_[SizeClass(rows)];
  ++size.layers_seen;
  return size.layers_seen <= kWarmUpLayers || size.layers_seen % kSamplePeriod == 0 ||
         std::ranges::any_of(size.by_rank, [&](const Tally& tally) { return tally.good(starved); });
}

bool PrefetchAccuracy::WorthReading(size_t rows, size_t rank, size_t count, bool presumed,
                                    bool starved) const {
  const Tally& tally = sizes_[SizeClass(rows)].by_rank[rank * kRankBuckets / count];
  return tally.all == 0 ? presumed : tally.good(starved);
}

void PrefetchAccuracy::Note(size_t rows, size_t rank, size_t count, bool needed) {
  Tally& tally = sizes_[SizeClass(rows)].by_rank[rank * kRankBuckets / count];
  tally = {kDecay * tally.correct + (needed ? 1.0f : 0.0f), kDecay * tally.all + 1};
}

}  // namespace sluice
