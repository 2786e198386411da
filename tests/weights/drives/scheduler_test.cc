// In simulated time: these measure the scheduler's decisions, not the machine.

#include <numeric>

#include <gmock/gmock.h>

#include "weights/drives/simulation.h"

namespace sluice::test {
namespace {

using testing::AllOf, testing::ElementsAre, testing::HasSubstr, testing::IsEmpty;

const std::vector<double> kFourDrives = {400e6, 200e6, 200e6, 160e6};

double Sum(const std::vector<double>& rates) {
  return std::accumulate(rates.begin(), rates.end(), 0.0);
}

TEST(ReadScheduler, DrawsNearlyTheSumOfUnequalDrives) {
  for (const std::vector<double>& rates : {kFourDrives,
                                           {13.6e9, 7.1e9, 7.1e9, 5.7e9},
                                           {7e9, 7e9},
                                           {100e6, 3e9},
                                           {100e6, 3e9, 2e9},
                                           {7e9, 150e6}}) {
    DriveSimulation drives(rates);
    drives.Decode(2e9 / Sum(rates));
    EXPECT_GT(drives.Decode(10e9 / Sum(rates)), 0.98 * Sum(rates)) << rates[0];
    EXPECT_GT(drives.Decode(2e9 / Sum(rates), /*misses=*/1), 0.94 * Sum(rates)) << rates[0];
    EXPECT_THAT(drives.scheduler.TakeWarnings(), IsEmpty());
  }
}

TEST(ReadScheduler, SmallReadsLeaveTheQueueToLargeOnes) {
  const auto reads_at_once = [](size_t pages) {
    DriveSimulation drives({100e9});
    drives.Decode(0.5);
    for (size_t i = 0; i < pages; ++i) drives.AskForPage();
    for (size_t i = 0; i < 20; ++i) drives.Ask();
    size_t reads = 0;
    while (drives.scheduler.NextJob(drives.now)) ++reads;
    return reads;
  };
  EXPECT_EQ(reads_at_once(0), 8);
  EXPECT_EQ(reads_at_once(12), 12 + 8);
  EXPECT_EQ(reads_at_once(100), 16);
}

TEST(ReadScheduler, ASlowHomeGainsFromHalfACopy) {
  DriveSimulation drives({100e6, 3e9},
                         DriveSimulation::kExperts * DriveSimulation::kExpertBytes / 2.0);
  EXPECT_GT(drives.Decode(30), 0.98 * 200e6);
}

TEST(ReadScheduler, FollowsADriveThatSlowsDownAndRecovers) {
  DriveSimulation drives(kFourDrives);
  drives.Decode(5);
  drives.rates[1] /= 4;
  drives.Decode(2);
  EXPECT_GT(drives.Decode(3), 0.95 * Sum(drives.rates));
  drives.rates = kFourDrives;
  drives.Decode(3);
  EXPECT_GT(drives.Decode(3), 0.95 * Sum(drives.rates));
  EXPECT_THAT(drives.scheduler.TakeWarnings(), IsEmpty());
}

TEST(ReadScheduler, DoesWithoutADriveThatHangsAndTakesItBack) {
  DriveSimulation drives(kFourDrives);
  drives.Decode(5);
  drives.rates[2] = 100e3;  // Its two reads take about 75 s.
  drives.Decode(3);
  EXPECT_GT(drives.Decode(20), 0.95 * Sum(drives.rates));
  drives.rates = kFourDrives;
  drives.Decode(240);
  EXPECT_GT(drives.Decode(5), 0.95 * Sum(drives.rates));
  EXPECT_THAT(drives.scheduler.TakeWarnings(),
              ElementsAre(AllOf(HasSubstr("drive-2"), HasSubstr("no answer"))));
}

TEST(ReadScheduler, AReadThatHangsKeepsItsOwnMemory) {
  DriveSimulation hanging({400e6, 400e6});
  hanging.rates[1] = 1;
  const std::shared_ptr<ReadRequest> request = hanging.Ask();
  const std::shared_ptr<Pages> first = request->memory;
  hanging.Await(*request);
  EXPECT_FALSE(request->error);
  EXPECT_NE(request->memory->data(), first->data());
  EXPECT_GT(first.use_count(), 1);
}

TEST(ReadScheduler, WaitsLongForTheOnlyCopyButNotForEver) {
  DriveSimulation drives({400e6});
  drives.rates[0] = 1e6;
  const std::shared_ptr<ReadRequest> slow = drives.Ask();
  drives.Await(*slow);
  EXPECT_FALSE(slow->error);
  EXPECT_THAT(drives.scheduler.TakeWarnings(), IsEmpty());

  drives.rates[0] = 1;
  const std::vector requests = {drives.Ask(), drives.Ask(), drives.Ask(), drives.Ask(),
                                drives.Ask()};
  const double start = drives.now;
  drives.Await(*requests[0]);
  EXPECT_NEAR(drives.now - start, IoTimeouts().give_up_seconds, 0.1);
  for (const auto& request : requests) {
    drives.Await(*request);
    EXPECT_THAT(request->error.value_or(Error({}, "")).what(),
                AllOf(HasSubstr("0/shard"), HasSubstr("offset")));
  }
}

TEST(ReadScheduler, OneStuckReadFailsOnlyItself) {
  DriveSimulation drives({400e6});
  drives.lose_next_read = true;
  const std::shared_ptr<ReadRequest> stuck = drives.Ask();
  drives.Await(*stuck);
  EXPECT_TRUE(stuck->error);
  EXPECT_GT(drives.Decode(200), 0.98 * 400e6);
}

TEST(ReadScheduler, ASuspendedProcessBlamesNoDrive) {
  DriveSimulation drives(kFourDrives);
  const std::shared_ptr<ReadRequest> request = drives.Ask();
  drives.Step();
  drives.scheduler.Watch(drives.now + 3600);
  EXPECT_THAT(drives.scheduler.TakeWarnings(), IsEmpty());
}

TEST(ReadScheduler, NeededReadsOvertakeOthersAndPrefetchesGiveWayAtOnce) {
  DriveSimulation drives(kFourDrives);
  drives.Decode(2);
  const double one_expert = DriveSimulation::kExpertBytes / Sum(kFourDrives);
  for (const auto& [urgency, max_delay] :
       {std::pair(Urgency::kPrefetch, 0.008), {Urgency::kAhead, 2.2 * one_expert}}) {
    std::vector<std::shared_ptr<ReadRequest>> others(10);
    std::ranges::generate(others, [&, kind = urgency] { return drives.Ask(kind); });
    for (int i = 0; i < 5; ++i) drives.Step();
    const double start = drives.now;
    drives.Await(*drives.Ask());
    EXPECT_LT(drives.now - start, 1.1 * one_expert + max_delay);

    drives.scheduler.Prioritize(others.back());
    drives.Await(*others.back());
    EXPECT_FALSE(others[6]->ended());
    for (const auto& other : others) drives.scheduler.Cancel(*other);
    for (int i = 0; i < 20; ++i) drives.Step();
    EXPECT_EQ(others[8]->bytes_begun, 0);
  }
}

}  // namespace
}  // namespace sluice::test
