#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "weights/store/expert_scores.h"

namespace sluice {

// Which experts to keep, by key: layer * experts + expert. It holds none of their bytes.
class CachePolicy {
 public:
  using Filter = std::function<bool(size_t key)>;
  struct Admission {
    bool kept = false;
    std::optional<size_t> evicted;
  };

  CachePolicy(size_t layers, size_t experts, Ranks ranks = Ranks::kKnown)
      : experts_(experts), scores_(layers, experts, ranks), states_(layers * experts) {}

  size_t Key(size_t layer, size_t expert) const { return layer * experts_ + expert; }
  bool kept(size_t key) const { return states_[key].kept; }
  size_t size() const { return ranking_.size(); }

  // A pinned expert is not evicted.
  void Pin(size_t key) { ++states_[key].pins; }
  void Unpin(size_t key) { --states_[key].pins; }

  // A layer's routing, as ExpertScores takes it.
  void Observe(size_t layer, std::span<const uint32_t> chosen, size_t top_k,
               std::span<const size_t> sequences = {});
  // Of an expert that has just been read: it is kept if there is room, or it beats the worst.
  Admission Offer(size_t key, size_t capacity);
  // Of the keys that `among` accepts. Absent if all those are pinned.
  std::optional<size_t> EvictWorst(const Filter& among, float below = INFINITY);
  // It must accept one that is kept.
  size_t Best(const Filter& among) const;

 private:
  struct State {
    bool kept = false;
    uint32_t pins = 0;
  };

  float Score(size_t key) const { return scores_(key / experts_, key % experts_); }

  size_t experts_;
  ExpertScores scores_;
  std::vector<State> states_;
  std::set<std::pair<float, size_t>> ranking_;  // Score and key of those kept.
};

}  // namespace sluice
