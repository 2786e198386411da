#include "tools/rig/rig.h"

#include <numeric>
#include <set>

#include <gmock/gmock.h>

#include "engine/session.h"
#include "support/errors.h"
#include "support/files.h"
#include "tools/rig/fitted_router.h"
#include "tools/rig/warm_cache.h"
#include "weights/store/expert_request.h"

namespace sluice::test {
namespace {

// A whole pass takes gigabytes, and is left to the benchmark.
TEST(Rig, ServesCheckedExpertsOfTheRealSizeFromAllDrives) {
  Rig rig({.layers = 3, .drives = {{2e9, 1'000'000'000}, {2e9, 1'000'000'000}, {1e9}}, .homes = 2},
          {.warn = [](const std::string& warning) { ADD_FAILURE() << warning; }});
  EXPECT_THAT(rig.advice(), testing::HasSubstr("would give"));
  Store& store = rig.engine().store();
  store.experts().Fit(0, 2);
  const std::vector<uint32_t> experts = {0, 1, 77, 400, 895};
  for (const size_t layer : {1, 2}) {
    ExpertRequest request(store.experts(), layer, experts);
    for (size_t i = 0; i < experts.size(); request.Release(i++)) {
      while (!request.Get(i)) store.reader().AwaitAny(1);
    }
  }
  EXPECT_EQ(store.experts().traffic().bytes_read, 10 * 17'547'264);
  for (const std::shared_ptr<Source>& shard : store.shards()) EXPECT_FALSE(shard->sums.empty());
  EXPECT_THAT(store.reader().traffic(),
              testing::AllOf(testing::SizeIs(5),
                             testing::Each(testing::Field(&DriveTraffic::bytes, testing::Gt(0)))));
}

TEST(WarmCache, LeavesTheHitsThatGeneratingWould) {
  const auto hits = [](bool replayed) {
    Engine engine(DataDir() / "k3-tiny",
                  {.store = {.expert_cache_bytes = 1'000'000, .prefetch = false}});
    const RouteTrace routes = FittedRoutes(engine.runner().route_shape(), 60, 1),
                     rest = routes.After(40);
    if (replayed) {
      WarmCache(engine, routes, 40, {});
    } else {
      Session(engine).Generate({.prompt = {1}, .max_tokens = 40, .forced_routes = &routes});
    }
    const Answer answer =
        Session(engine).Generate({.prompt = {1}, .max_tokens = 10, .forced_routes = &rest});
    return static_cast<double>(answer.prefill.experts.hits + answer.decode.experts.hits);
  };
  // The order in which reads end decides a few admissions.
  EXPECT_NEAR(hits(true), hits(false), 12);
}

// Published for K3: 92 to 95 % for the first, under 30 % for the last, and 56 to 59 % on average.
TEST(FittedRouter, PredictsAsOftenAsPublishedAndNoMore) {
  constexpr RouteShape kShape = {.layers = 10, .experts = 896, .top_k = 16};
  constexpr size_t kTokens = 400;
  const RouteTrace routes = FittedRoutes(kShape, kTokens, 1);
  std::vector<double> right(kShape.top_k);
  for (size_t i = 0; i < kTokens * kShape.layers; ++i) {
    const auto chosen = routes.At(i / kShape.layers, i % kShape.layers);
    const auto predicted = routes.PredictionAt(i / kShape.layers, i % kShape.layers);
    ASSERT_EQ(std::set(predicted.begin(), predicted.end()).size(), kShape.top_k);
    for (size_t rank = 0; rank < kShape.top_k; ++rank) {
      right[rank] += static_cast<double>(std::ranges::count(chosen, predicted[rank])) /
                     (kTokens * kShape.layers);
    }
  }
  EXPECT_THAT(right.front(), testing::AllOf(testing::Gt(0.90), testing::Lt(0.95)));
  EXPECT_LT(right.back(), 0.30);
  EXPECT_NEAR(std::reduce(right.begin(), right.end()) / kShape.top_k, 0.575, 0.015);
}

TEST(FittedRouter, ItsPredictionsReachPrefetchAtAnyPosition) {
  Engine engine(DataDir() / "k3-tiny", {.store = {.expert_cache_bytes = 0}});
  const RouteTrace routes = FittedRoutes(engine.runner().route_shape(), 50, 1);
  const RouteTrace moved = routes.After(9).StartingAt(1000);
  EXPECT_THAT(moved.At(1002, 3), testing::ElementsAreArray(routes.At(11, 3)));
  EXPECT_THAT(moved.PredictionAt(1002, 3), testing::ElementsAreArray(routes.PredictionAt(11, 3)));
  const ExpertTraffic traffic =
      Session(engine)
          .Generate({.prompt = {1}, .max_tokens = 40, .forced_routes = &moved})
          .decode.experts;
  EXPECT_GT(traffic.prefetch_hits, traffic.misses / 3);
}

TEST(Rig, RefusesMoreHomesThanDrives) {
  EXPECT_THAT([] { Rig({.layers = 3, .drives = {{1e9}}, .homes = 2}, {}); },
              FailsWith(ErrorKind::kUsage, "2 of 1"));
}

TEST(SimulatedDrive, BooksReadsOneAfterAnotherWithNoCredit) {
  using namespace std::chrono_literals;
  SimulatedDrive drive(0, 1000);
  const auto before = std::chrono::steady_clock::now();
  const auto first = drive.Book(3'600'000);
  EXPECT_GE(first, before + 1h);
  EXPECT_EQ(drive.Book(60'000), first + 1min);
}

}  // namespace
}  // namespace sluice::test
