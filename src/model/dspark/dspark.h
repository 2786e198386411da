// The DSpark drafter for speculative decoding: a small dense model that reads the target model's
// residual stream, and proposes several tokens in one step. Its KV cache is further layers in the
// target's Sequence. Only the thread that uses the back end may call it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "model/decoder.h"
#include "model/dspark/dspark_checkpoint.h"
#include "model/layers/rope.h"
#include "model/model.h"
#include "weights/store/held_weights.h"
#include "weights/store/store.h"

namespace sluice {

class Dspark {
 public:
  static constexpr size_t kSlots = 7;         // The tokens that it proposes for a sequence.
  static constexpr size_t kMaxSequences = 4;  // The sequences that one call of Propose takes.

  // What to draft for: a settled sequence, the token that follows it (the anchor), and a function
  // that chooses each further token from its logits.
  struct Draftee {
    const Sequence* sequence;
    TokenId anchor;
    std::function<TokenId(std::span<float> logits)> choose;
  };
  struct Slot {
    TokenId token;
    float confidence;  // The probability that the token is accepted, if those before it are.
  };
  using Proposal = std::array<Slot, kSlots>;

  static uint64_t WeightBytes(const DsparkCheckpoint& checkpoint);

  // Reads the drafter's weights into `place`. `store` is the target's. The last three arguments
  // must outlive the drafter.
  Dspark(DsparkCheckpoint checkpoint, Place place, const Checkpoint& target, Store& store,
         Backend& backend);
  Dspark(const Dspark&) = delete;
  Dspark& operator=(const Dspark&) = delete;

  // The target's Model must be made with these taps, which fill the drafter's KV cache.
  Taps taps() const;
  uint64_t identity() const { return checkpoint_.identity; }

  // Returns a proposal for each of `sequences`. It waits for the target's head if that is streamed.
  std::vector<Proposal> Propose(std::span<const Draftee> sequences);

 private:
  struct DraftLayer {
    Buffer attention_gain, q_gain, kv_gain, mlp_gain;
    Matrix q_a, q_b, kv_a, kv_b, out, gate, up, down;
    size_t from_end;  // Its layer of the KV cache, counted from the last, which is 1.
  };

  size_t StepFloats() const;
  void FillKvCache(const Tile& tile) const;

  Tensor Normed(const Tensor& x, const Tensor& gain);
  Tensor Inputs(std::span<const Draftee> sequences);
  // Norms the latent and rotates the key in `entries`, which kv_a gave, making them KV cache rows.
  void FinishEntries(const DraftLayer& layer, const Tensor& cos_sin, const Tensor& entries) const;
  Tensor Attend(const DraftLayer& layer, std::span<const Draftee> sequences, const Tensor& cos_sin,
                const Tensor& x);
  Tensor Mlp(const DraftLayer& layer, const Tensor& x);
  Proposal Choose(const Draftee& draftee, const Tensor& hidden, const Tensor& logits);

  DsparkCheckpoint checkpoint_;
  const DsparkConfig& config_;
  const Checkpoint& target_;
  Store& store_;
  Backend& ops_;
  HeldWeights weights_;
  RopeTable rope_table_;
  Scratch scratch_;

  std::vector<DraftLayer> layers_;
  Matrix context_, markov_in_, markov_out_;
  Buffer context_gain_, final_gain_;
  std::vector<float> confidence_;  // Its weights, then its bias.
};

}  // namespace sluice
