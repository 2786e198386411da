#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/token.h"

namespace sluice {

// A proposed token, and its class among drafts that are about equally often right.
struct Draft {
  TokenId token;
  uint8_t kind;
};

namespace draft_kind {

inline constexpr uint8_t kForced = 0;
// `agreed`: how many tokens before it the source has had right.
uint8_t Guessed(size_t agreed);
uint8_t Copied(size_t agreed);
uint8_t Modelled(float confidence);

inline constexpr size_t kCount = 20;

}  // namespace draft_kind

// How often each kind of draft has lately been right, when those before it were.
class Acceptance {
 public:
  // Until it has a record of its own, it believes `wider`, which also hears all that it does.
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
