#pragma once

#include <cstddef>
#include <optional>

#include "engine/stats.h"

namespace sluice {

// Texts that share a pass share the spine, but also the expert cache, and where drives are the
// limit a few of them can be slower than one. Then the oldest gets passes alone in between: just
// so many that all together stay close to the speed of one text after another.
class DecodeBatchPolicy {
 public:
  // Whether the next pass should take all texts.
  bool together() const;

  // Of a pass that had no prompt rows.
  void Note(size_t sequences, size_t tokens, const PhaseStats& pass);

 private:
  void NoteAlone(size_t tokens, const PhaseStats& pass);
  void NoteTogether(size_t tokens, const PhaseStats& pass);
  void Charge(size_t tokens, double seconds);

  bool cache_matters_ = false;
  double together_seconds_ = 0;  // For a token, as is the next.
  double alone_seconds_ = 0;
  size_t alone_samples_ = 0;
  size_t tokens_since_alone_ = 0;
  double alone_share_ = 1;  // Of recent tokens, and so of what the cache holds.
  double credit_seconds_ = 0;
};

}  // namespace sluice
