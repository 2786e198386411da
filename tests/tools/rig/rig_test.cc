#include "tools/rig/rig.h"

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
