#include "engine/speculative/acceptance.h"

#include <algorithm>
#include <bit>

namespace sluice {
namespace {

constexpr uint8_t kFirstCaller = 1, kFirstContext = 4, kFirstModel = 10;
// The prior for each kind. A source that has had nothing right yet is not trusted with a row.
constexpr std::array<double, draft_kind::kCount> kPriorChances = {
    1,                                                           // Forced.
    0.1,  0.8,  0.97,                                            // From the caller.
    0.05, 0.15, 0.4,  0.65, 0.85, 0.95,                          // From the context.
    0.05, 0.15, 0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.85, 0.95,  // From the model.
};
// How many drafts the prior counts as, and about how many drafts are remembered. The first pair is
// for one request's rates, and the second for those over all requests.
constexpr double kOwnPriorWeight = 2, kOwnMemory = 64;
constexpr double kWiderPriorWeight = 8, kWiderMemory = 512;

}  // namespace

uint8_t draft_kind::FromCaller(size_t agreed) { return kFirstCaller + std::min<size_t>(agreed, 2); }

uint8_t draft_kind::FromContext(size_t agreed) {
  return kFirstContext + std::bit_width(std::clamp<size_t>(agreed, 1, 32)) - 1;
}

uint8_t draft_kind::FromModel(float confidence) {
  return kFirstModel + (confidence > 0 ? std::min(static_cast<int>(confidence * 10), 9) : 0);
}

double Acceptance::Chance(uint8_t kind) const {
  const double weight = wider_ ? kOwnPriorWeight : kWiderPriorWeight;
  const double prior = wider_ ? wider_->Chance(kind) : kPriorChances[kind];
  return (tallies_[kind].right + weight * prior) / (tallies_[kind].all + weight);
}

void Acceptance::Note(uint8_t kind, bool right) {
  const double kept = 1 - 1 / (wider_ ? kOwnMemory : kWiderMemory);
  Tally& tally = tallies_[kind];
  tally = {kept * tally.right + (right ? 1 : 0), kept * tally.all + 1};
  if (wider_) wider_->Note(kind, right);
}

}  // namespace sluice
