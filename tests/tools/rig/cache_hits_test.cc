// The cache's policy on real and fitted routes, against the figures published for it.

#include <set>

#include <fmt/ranges.h>

#include "engine/scheduler/decode_batch_policy.h"
#include "support/files.h"
#include "tools/rig/fitted_router.h"
#include "weights/store/cache_policy.h"

namespace sluice::test {
namespace {

constexpr double kTokenGigabytes = 25.83;  // K3's experts for one token.

class CacheReplay {
 public:
  // Another shape gets as many tokens' worth of experts as K3 would.
  CacheReplay(const RouteShape& shape, double gigabytes, Ranks ranks = Ranks::kKnown)
      : shape_(shape),
        capacity_(static_cast<size_t>(gigabytes / kTokenGigabytes *
                                      static_cast<double>(shape.per_token()))),
        policy_(shape.layers, shape.experts, ranks) {}

  // One pass, in which each text has so many rows from its own position on.
  ExpertTraffic Pass(std::span<const RouteTrace> sequences, std::span<const size_t> positions,
                     size_t rows = 1) {
    ExpertTraffic traffic;
    for (size_t layer = 0; layer < shape_.layers; ++layer) {
      std::vector<uint32_t> chosen;
      for (size_t row = 0; row < sequences.size() * rows; ++row) {
        std::ranges::copy(sequences[row / rows].At(positions[row / rows] + row % rows, layer),
                          std::back_inserter(chosen));
      }
      policy_.Observe(layer, chosen, shape_.top_k, std::vector(sequences.size(), rows));
      std::vector<size_t> missing;
      for (const uint32_t expert : std::set(chosen.begin(), chosen.end())) {
        const size_t key = policy_.Key(layer, expert);
        policy_.kept(key) ? void(++traffic.hits) : missing.push_back(key);
      }
      for (const size_t key : missing) policy_.Offer(key, capacity_);
      traffic.misses += missing.size();
    }
    return traffic;
  }

  // Returns the percentage of hits.
  double Play(const RouteTrace& routes, size_t first, size_t end, size_t pass_rows = 1) {
    double hits = 0, uses = 0;
    for (size_t at = first; at < end; at += pass_rows) {
      const ExpertTraffic traffic = Pass({&routes, 1}, {&at, 1}, pass_rows);
      hits += static_cast<double>(traffic.hits);
      uses += static_cast<double>(traffic.hits + traffic.misses);
    }
    return 100 * hits / uses;
  }

 private:
  RouteShape shape_;
  size_t capacity_;
  CachePolicy policy_;
};

// For caches of 8, 16, 32 ... GB. The tokens before `first` warm them.
void ExpectHits(const RouteTrace& routes, const RouteShape& shape, size_t first,
                const std::vector<double>& published, Ranks ranks = Ranks::kKnown) {
  std::vector<double> hits;
  for (size_t i = 0; i < published.size(); ++i) {
    CacheReplay cache(shape, 8 << i, ranks);
    cache.Play(routes, 0, first);
    hits.push_back(cache.Play(routes, first, routes.tokens()));
    EXPECT_GE(hits[i], published[i] - 1) << (8 << i) << " GB";
  }
  fmt::print("hits: {:.1f}\n", fmt::join(hits, " "));
}

RouteTrace RealRoutes(const std::string& name, const RouteShape& shape) {
  return {ReadFile(ReferenceDir() / "traces" / name), name, shape};
}

TEST(CacheHits, OnK3) {
  SLUICE_NEED_REFERENCE();
  const RouteShape shape = {92, 896, 16};
  ExpectHits(RealRoutes("kimi-k3-12.jsonl", shape), shape, 5, {18, 29, 42, 52, 57, 58});
}

TEST(CacheHits, OnKimiLinear) {
  SLUICE_NEED_REFERENCE();
  const RouteShape shape = {26, 256, 8};
  ExpectHits(RealRoutes("kimi-linear-48b-300.jsonl", shape), shape, 100, {18, 29, 40, 52, 65, 80},
             Ranks::kLost);
}

TEST(CacheHits, OnTheFittedRouter) {
  const RouteShape shape = {23, 896, 16};
  ExpectHits(FittedRoutes(shape, 700, 1), shape, 200, {14, 23, 35, 48, 59, 72});
}

TEST(CacheHits, SurviveAnotherTextsLongPrompt) {
  const RouteShape shape = {4, 896, 16};
  const RouteTrace text = FittedRoutes(shape, 208, 1), prompt = FittedRoutes(shape, 2000, 2);
  const auto hits_after = [&](size_t prompt_rows) {
    CacheReplay cache(shape, 128);
    cache.Play(text, 0, 200);
    cache.Play(prompt, 0, prompt_rows, prompt_rows);
    return cache.Play(text, 200, 208);
  };
  fmt::print("hits: {:.1f} undisturbed, {:.1f} after the prompt\n", hits_after(0),
             hits_after(2000));
  EXPECT_GT(hits_after(2000), 0.85 * hits_after(0));
}

TEST(FittedRouter, WindowsShareExpertsAsK3sDo) {
  const RouteShape shape = {23, 896, 16};
  const RouteTrace routes = FittedRoutes(shape, 128, 3);
  for (const auto& [window, published] :
       {std::pair(2, 26.8), {8, 76.0}, {32, 201.0}, {128, 444.0}}) {
    double distinct = 0;
    for (size_t layer = 0; layer < shape.layers; ++layer) {
      std::set<std::pair<int, uint32_t>> seen;
      for (int token = 0; token < 128; ++token) {
        for (const uint32_t expert : routes.At(token, layer)) seen.emplace(token / window, expert);
      }
      distinct += static_cast<double>(seen.size()) * window / 128 / 23;
    }
    EXPECT_NEAR(distinct, published, 0.03 * published) << window;
  }
}

// Simulated tokens a second, with K3's spine on a fast GPU, a cache of 110 GB and drives of 25
// GB/s.
double RateOfTexts(const RouteShape& shape, std::span<const RouteTrace> sequences, size_t tokens,
                   bool take_turns) {
  CacheReplay cache(shape, 110);
  std::vector<size_t> positions(sequences.size());
  cache.Play(sequences[0], 0, positions[0] = 200);
  DecodeBatchPolicy turns;
  double seconds = 0;
  size_t done = 0;
  // The first text has been alone before.
  for (int pass = -32; done < tokens; ++pass) {
    const size_t count = pass >= 0 && (turns.together() || !take_turns) ? sequences.size() : 1;
    PhaseStats stats = {.experts = cache.Pass(sequences.first(count), positions)};
    stats.waiting_seconds = kTokenGigabytes / 25 * static_cast<double>(stats.experts.misses) /
                            static_cast<double>(shape.per_token());
    stats.seconds = stats.waiting_seconds + 0.05;
    turns.Note(count, count, stats);
    for (size_t& position : std::span(positions).first(count)) ++position;
    if (pass < 0) continue;
    seconds += stats.seconds;
    done += count;
  }
  return static_cast<double>(done) / seconds;
}

TEST(CacheHits, OnTextsThatTakeTurns) {
  constexpr size_t kTokens = 1000;
  const RouteShape shape = {.layers = 12, .experts = 896, .top_k = 16};
  std::vector<RouteTrace> sequences = {FittedRoutes(shape, 300 + kTokens, 1)};
  while (sequences.size() < 64) {
    sequences.push_back(FittedRoutes(shape, kTokens / sequences.size() + 1, 1 + sequences.size()));
  }
  const double serial = RateOfTexts(shape, std::span(sequences).first(1), kTokens, false);
  const auto speedup = [&](size_t count, bool take_turns) {
    const double ratio =
        RateOfTexts(shape, std::span(sequences).first(count), kTokens, take_turns) / serial;
    fmt::print("{} texts, {}: {:.3f}\n", count, take_turns ? "in turns" : "always together", ratio);
    return ratio;
  };
  EXPECT_LT(speedup(8, false), 0.9);
  for (const size_t count : {2, 8, 16}) EXPECT_GT(speedup(count, true), 0.98);
  EXPECT_GT(speedup(64, true), 1.25);
}

}  // namespace
}  // namespace sluice::test
