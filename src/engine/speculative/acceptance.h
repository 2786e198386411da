// The acceptance rates of speculative decoding: how often each kind of draft token has lately been
// right, given that the drafts before it were.
#pragma once

#include <array>

#include "base/token.h"

namespace sluice {

// A proposed token, and its class among drafts that are about equally often right.
struct Draft {
  TokenId token;
  uint8_t kind;
};

namespace draft_kind {

inline constexpr uint8_t kForced = 0;  // The only token that the logits processor allows.
// `agreed` is the number of tokens just before the draft that its source has had right.
uint8_t FromCaller(size_t agreed);
uint8_t FromContext(size_t agreed);
uint8_t FromModel(float confidence);

inline constexpr size_t kCount = 20;

}  // namespace draft_kind

class Acceptance {
 public:
  // One request's rates start from `wider`, the rates over all requests, and Note updates both.
  explicit Acceptance(Acceptance* wider = nullptr) : wider_(wider) {}

  double Chance(uint8_t kind) const;
  void Note(uint8_t kind, bool right);

 private:
  struct Tally {
    double right = 0;
    double all = 0;
  };

  Acceptance* wider_;
  std::array<Tally, draft_kind::kCount> tallies_;
};

}  // namespace sluice
