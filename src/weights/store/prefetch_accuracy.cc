#include "weights/store/prefetch_accuracy.h"

#include <algorithm>
#include <bit>

namespace sluice {
namespace {

// A wrong guess uses only idle drives, but its checksums take the processor, and the read that is
// under way when the router decides delays the right ones.
constexpr float kMinPrecision = 0.6f;
// Counted as wrong from the start: two lucky guesses are no evidence.
constexpr float kDoubts = 2;
constexpr float kKeptPerPrediction = 0.995f;
constexpr size_t kFirstOccasions = 32;
// A prime, so that the samples go through all layers.
constexpr size_t kSamplePeriod = 17;

}  // namespace

bool PrefetchAccuracy::Tally::good() const { return right >= kMinPrecision * (all + kDoubts); }

size_t PrefetchAccuracy::SizeClass(size_t rows) {
  return std::min<size_t>(std::bit_width(rows), std::tuple_size_v<decltype(sizes_)>) - 1;
}

bool PrefetchAccuracy::WorthPredicting(size_t rows) {
  PassSize& size = sizes_[SizeClass(rows)];
  ++size.occasions;
  return size.occasions <= kFirstOccasions || size.occasions % kSamplePeriod == 0 ||
         std::ranges::any_of(size.places, &Tally::good);
}

bool PrefetchAccuracy::WorthReading(size_t rows, size_t rank, size_t count, bool presumed) const {
  const Tally& tally = sizes_[SizeClass(rows)].places[rank * kPlaces / count];
  return tally.all == 0 ? presumed : tally.good();
}

void PrefetchAccuracy::Note(size_t rows, size_t rank, size_t count, bool needed) {
  Tally& tally = sizes_[SizeClass(rows)].places[rank * kPlaces / count];
  tally = {kKeptPerPrediction * tally.right + (needed ? 1.0f : 0.0f),
           kKeptPerPrediction * tally.all + 1};
}

}  // namespace sluice
