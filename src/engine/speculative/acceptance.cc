#include "engine/speculative/acceptance.h"

#include <algorithm>
#include <bit>

namespace sluice {
namespace {

constexpr uint8_t kFirstGuessed = 1, kFirstCopied = 4, kFirstModelled = 10;
// Before any record. A source that has had nothing right yet is not trusted with a row.
constexpr std::array<double, draft_kind::kCount> kFirstChances = {
    1,                                                           // Forced.
    0.1,  0.8,  0.97,                                            // Guessed.
    0.05, 0.15, 0.4,  0.65, 0.85, 0.95,                          // Copied.
    0.05, 0.15, 0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.85, 0.95,  // Modelled.
};
// How many drafts the belief counts as, and about how many are remembered: by one text, and by all.
constexpr double kOwnBelief = 2, kOwnMemory = 64;
constexpr double kWiderBelief = 8, kWiderMemory = 512;

}  // namespace

uint8_t draft_kind::Guessed(size_t agreed) { return kFirstGuessed + std::min<size_t>(agreed, 2); }

uint8_t draft_kind::Copied(size_t agreed) {
  return kFirstCopied + std::bit_width(std::clamp<size_t>(agreed, 1, 32)) - 1;
}

uint8_t draft_kind::Modelled(float confidence) {
  return kFirstModelled + (confidence > 0 ? std::min(static_cast<int>(confidence * 10), 9) : 0);
}

double Acceptance::Chance(uint8_t kind) const {
  const double belief = wider_ ? kOwnBelief : kWiderBelief;
  const double believed = wider_ ? wider_->Chance(kind) : kFirstChances[kind];
  return (tallies_[kind].right + belief * believed) / (tallies_[kind].all + belief);
}

void Acceptance::Note(uint8_t kind, bool right) {
  const double kept = 1 - 1 / (wider_ ? kOwnMemory : kWiderMemory);
  Tally& tally = tallies_[kind];
  tally = {kept * tally.right + (right ? 1 : 0), kept * tally.all + 1};
  if (wider_) wider_->Note(kind, right);
}

}  // namespace sluice
