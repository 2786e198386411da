// The expert cache's admission and eviction policy: decides whether an expert that has just been
// read is cached, and which one is evicted for it. Change those rules here. They compare the
// experts' scores, and how a score is computed is decided in expert_scores.h.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "weights/store/expert_scores.h"

namespace sluice {

// An expert is named by its key, layer * experts + expert. The policy holds none of the experts'
// bytes, so a test can replay recorded routes through it. Not thread-safe.
class CachePolicy {
 public:
  using Filter = std::function<bool(size_t key)>;
  // Whether an offered expert was admitted, and the key that was evicted for it, if any.
  struct Admission {
    bool kept = false;
    std::optional<size_t> evicted;
  };

  CachePolicy(size_t layers, size_t experts, Ranks ranks = Ranks::kKnown)
      : experts_(experts),
        scores_(layers, experts, ranks),
        states_(layers * experts),
        rankings_(layers) {}

  size_t Key(size_t layer, size_t expert) const { return layer * experts_ + expert; }
  bool kept(size_t key) const { return states_[key].kept; }
  size_t size() const { return size_; }

  // A pinned expert is not evicted.
  void Pin(size_t key) { ++states_[key].pins; }
  void Unpin(size_t key) { --states_[key].pins; }

  // Updates the scores with a layer's routing. ExpertScores::Observe describes the arguments.
  void Observe(size_t layer, std::span<const uint32_t> chosen, size_t top_k,
               std::span<const size_t> sequences = {});
  // Decides on an expert that has just been read. It is admitted if fewer than `capacity` are
  // cached, or if it clearly outscores the worst unpinned one, which is then evicted.
  Admission Offer(size_t key, size_t capacity);
  // Evicts the lowest-scoring unpinned expert that `among` accepts, and returns its key. Returns
  // nothing if there is none that scores less than `below`.
  std::optional<size_t> EvictWorst(const Filter& among, float below = INFINITY);
  // Evicts every unpinned expert that `among` accepts, and returns their keys.
  std::vector<size_t> EvictAll(const Filter& among);
  // The highest-scoring cached expert that `among` accepts. There must be one.
  size_t Best(const Filter& among) const;

 private:
  struct State {
    bool kept = false;
    uint32_t pins = 0;
  };

  using Ranked = std::pair<float, size_t>;  // A score and a key.

  void Evict(const Ranked& expert);
  float Score(size_t key) const { return scores_(key / experts_, key % experts_); }

  size_t experts_;
  ExpertScores scores_;
  std::vector<State> states_;
  // Each layer's cached experts, the worst first. A routing changes all scores of one layer, so one
  // ranking of all layers would cost far more to keep in order.
  std::vector<std::vector<Ranked>> rankings_;
  size_t size_ = 0;
};

}  // namespace sluice
