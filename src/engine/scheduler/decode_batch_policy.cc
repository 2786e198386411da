#include "engine/scheduler/decode_batch_policy.h"

namespace sluice {
namespace {

// The fraction of the time that trying batches may lose. Moving sequences on and off a GPU is not
// charged, and can cost as much again.
constexpr double kAllowedLoss = 0.005;
// A batch of more than this many times the last one's size does not wait for that one's loss.
constexpr size_t kGrowthFactor = 3;
constexpr size_t kEnoughSamples = 8;
constexpr size_t kRememberedSamples = 128;
// After this many batched tokens, the time of one sequence alone is measured again.
constexpr size_t kStaleTokens = 5000;
constexpr double kCacheHalfLifeTokens = 8;
constexpr double kSettledShare = 0.95;

// Returns the part of the expert cache's contents that is still there after `tokens` more.
double CacheRemainder(size_t tokens) {
  return std::exp2(-static_cast<double>(tokens) / kCacheHalfLifeTokens);
}

bool HitsCache(const PhaseStats& pass) { return 10 * pass.experts.hits > pass.experts.misses; }

}  // namespace

bool DecodeBatchPolicy::together() const {
  return !cache_matters_ || (alone_samples_ >= kEnoughSamples && credit_seconds_ >= 0);
}

double DecodeBatchPolicy::PassesAlone() const {
  if (together()) return 0;
  const double settling =
      kCacheHalfLifeTokens * std::log2((1 - alone_share_) / (1 - kSettledShare));
  const double repaying = alone_samples_ < kEnoughSamples
                              ? static_cast<double>(kEnoughSamples - alone_samples_)
                              : -credit_seconds_ / (kAllowedLoss * alone_seconds_);
  return std::max(settling, 0.0) + repaying;
}

void DecodeBatchPolicy::NoteReady(size_t sequences) {
  if (sequences > kGrowthFactor * together_sequences_)
    credit_seconds_ = std::max(credit_seconds_, 0.0);
}

void DecodeBatchPolicy::Note(size_t sequences, size_t tokens, const PhaseStats& pass) {
  if (tokens == 0) return;
  if (sequences > 1) together_sequences_ = sequences;
  sequences == 1 ? NoteAlone(tokens, pass) : NoteTogether(tokens, pass);
}

void DecodeBatchPolicy::NoteAlone(size_t tokens, const PhaseStats& pass) {
  const double seconds = pass.seconds / static_cast<double>(tokens);
  const double computing = (pass.seconds - pass.waiting_seconds) / static_cast<double>(tokens);
  const bool settled = alone_share_ > kSettledShare;
  alone_share_ = 1 - (1 - alone_share_) * CacheRemainder(tokens);
  tokens_since_alone_ = 0;
  alone_hits_cache_ = HitsCache(pass);
  if (alone_samples_ < kEnoughSamples && cache_matters_ && computing > together_seconds_) {
    // The arithmetic alone is slower than a batch, which no cache hits could make up for.
    alone_seconds_ = seconds;
    alone_samples_ = kEnoughSamples;
  } else if (settled) {
    alone_samples_ = std::min(alone_samples_ + 1, kRememberedSamples);
    alone_seconds_ += (seconds - alone_seconds_) / static_cast<double>(alone_samples_);
    credit_seconds_ = std::min(credit_seconds_ + kAllowedLoss * pass.seconds, 0.0);
  } else {
    // This pass still pays for the experts that the other sequences evicted.
    Charge(tokens, pass.seconds);
  }
}

void DecodeBatchPolicy::NoteTogether(size_t tokens, const PhaseStats& pass) {
  // A batch that follows one sequence's turn finds few of its experts, however large the cache is.
  cache_matters_ =
      pass.waiting_seconds > 0.1 * pass.seconds && (alone_hits_cache_ || HitsCache(pass));
  together_seconds_ = pass.seconds / static_cast<double>(tokens);
  alone_share_ *= CacheRemainder(tokens);
  tokens_since_alone_ += tokens;
  if (tokens_since_alone_ > kStaleTokens) alone_samples_ = 0;
  Charge(tokens, pass.seconds);
}

void DecodeBatchPolicy::Charge(size_t tokens, double seconds) {
  if (!cache_matters_ || alone_samples_ < kEnoughSamples) {
    credit_seconds_ = 0;
    return;
  }
  const double allowed = (1 + kAllowedLoss) * alone_seconds_ * static_cast<double>(tokens);
  // One pass's debt and all credit have the same bound. So batches that have been gaining survive
  // one stall, and their gains excuse no more than one losing pass.
  const double bound = 0.5 * allowed;
  credit_seconds_ = std::min(credit_seconds_ + std::max(allowed - seconds, -bound), bound);
}

}  // namespace sluice
