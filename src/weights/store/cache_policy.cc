#include "weights/store/cache_policy.h"

#include <algorithm>

namespace sluice {
namespace {

// A new expert must score this many times as much as the one that it evicts, since that one may
// still be needed in this pass.
constexpr float kAdmissionMargin = 1.1f;

}  // namespace

void CachePolicy::Observe(size_t layer, std::span<const uint32_t> chosen, size_t top_k,
                          std::span<const size_t> sequences) {
  scores_.Observe(layer, chosen, top_k, sequences);
  for (auto& [score, key] : rankings_[layer]) score = Score(key);
  std::ranges::sort(rankings_[layer]);
}

void CachePolicy::Evict(const Ranked& expert) {
  std::vector<Ranked>& ranking = rankings_[expert.second / experts_];
  states_[expert.second].kept = false;
  ranking.erase(std::ranges::lower_bound(ranking, expert));
  --size_;
}

std::optional<size_t> CachePolicy::EvictWorst(const Filter& among, float below) {
  Ranked worst = {below, 0};
  for (const std::vector<Ranked>& ranking : rankings_) {
    for (auto each = ranking.begin(); each != ranking.end() && *each < worst; ++each) {
      if (states_[each->second].pins == 0 && among(each->second)) worst = *each;
    }
  }
  if (worst.first == below) return std::nullopt;
  Evict(worst);
  return worst.second;
}

std::vector<size_t> CachePolicy::EvictAll(const Filter& among) {
  std::vector<size_t> keys;
  for (const std::vector<Ranked>& ranking : rankings_) {
    for (const auto& [score, key] : ranking) {
      if (states_[key].pins == 0 && among(key)) keys.push_back(key);
    }
  }
  for (const size_t key : keys) Evict({Score(key), key});
  return keys;
}

size_t CachePolicy::Best(const Filter& among) const {
  Ranked best = {-INFINITY, 0};
  for (const std::vector<Ranked>& ranking : rankings_) {
    for (auto each = ranking.rbegin(); each != ranking.rend() && *each > best; ++each) {
      if (among(each->second)) best = *each;
    }
  }
  return best.second;
}

CachePolicy::Admission CachePolicy::Offer(size_t key, size_t capacity) {
  if (kept(key)) return {};
  Admission admission = {.kept = true};
  if (size() >= capacity) {
    admission.evicted = EvictWorst([](size_t) { return true; }, Score(key) / kAdmissionMargin);
    if (!admission.evicted) return {};
  }
  states_[key].kept = true;
  std::vector<Ranked>& ranking = rankings_[key / experts_];
  const Ranked expert = {Score(key), key};
  ranking.insert(std::ranges::lower_bound(ranking, expert), expert);
  ++size_;
  return admission;
}

}  // namespace sluice
