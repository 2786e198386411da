#include <random>

#include <gmock/gmock.h>

#include "support/files.h"
#include "weights/drives/record.h"
#include "weights/drives/share_plan.h"
#include "weights/drives/source.h"

namespace sluice::test {
namespace {

constexpr uint64_t kExpertPages = 4285;

ByteRange PageRange(uint64_t first, uint64_t count) {
  return {first * kPageBytes, count * kPageBytes};
}

// Each has a page in common with the next, as K3's have.
ChunkMap K3Experts(size_t count) {
  std::vector<Region> regions;
  regions.reserve(count);
  for (size_t i = 0; i < count; ++i)
    regions.push_back({PageRange(i * (kExpertPages - 1), kExpertPages), Use::kExpert});
  return ChunkMap(regions);
}

TEST(Chunks, CoverAnyBytesOfRegionsThatOverlapOrNest) {
  const std::vector<Region> regions = {
      {PageRange(0, 3), Use::kLookup},        {PageRange(2, 10'000), Use::kSpine},
      {PageRange(50, 2), Use::kLookup},       {PageRange(2, 1), Use::kExpert},
      {PageRange(10'001, 900), Use::kLookup}, {PageRange(2, 10'000), Use::kLookup}};
  const ChunkMap map(regions);
  std::mt19937 random(1);
  for (const Region& region : regions) {
    EXPECT_EQ(map.Widen(region.pages).bytes, region.pages.bytes);
    for (int i = 0; i < 200; ++i) {
      const uint64_t skipped = random() % region.pages.bytes;
      const ByteRange bytes = {region.pages.offset + skipped,
                               1 + random() % (region.pages.bytes - skipped)};
      const ByteRange wide = map.Widen(bytes);
      ASSERT_TRUE(wide.offset <= bytes.offset && bytes.end() <= wide.end());
      ASSERT_LT(wide.bytes - bytes.bytes, 2 * ChunkMap::kLargestStripeBytes / kStripeChunks);
      uint64_t at = wide.offset;
      for (const StripePart& part : map.Cover(wide)) {
        ASSERT_EQ(map.PagesOf(part).offset, at);
        at = map.PagesOf(part).end();
      }
      ASSERT_EQ(at, wide.end());
    }
  }
}

TEST(Shares, OfFourDrivesAreApartAndUnderThreeQuarters) {
  const PlannedDrive drives[] = {{400}, {200, 1e15}, {200, 1e15}, {160, 1e15}};
  const Load load = {0, Use::kExpert, 1e9, 1};
  const SharePlan plan = PlanShares(drives, {&load, 1});
  EXPECT_NEAR(1 / SecondsPerToken(drives, {&load, 1}, plan), 960, 0.1);

  const ChunkMap map = K3Experts(192);
  std::vector<ChunkSet> held(192);
  uint64_t bytes = 0;
  for (const Arc& arc : plan[0]) {
    const ShareMap share(map, {arc});
    bytes += share.file_bytes();
    for (size_t i = 0; i < held.size(); ++i) {
      EXPECT_EQ(held[i] & share[i].chunks, 0);
      held[i] |= share[i].chunks;
    }
  }
  EXPECT_THAT(static_cast<double>(bytes) / (192 * 17'547'264.0), testing::DoubleNear(0.73, 0.01));
}

TEST(Shares, ASmallFastDriveTakesWhatItCanOffASlowHomeAndTheSpineFirst) {
  const PlannedDrive drives[] = {{100}, {3000, 550}};
  const Load loads[] = {{0, Use::kExpert, 1000, 20}, {0, Use::kSpine, 50, 50}};
  const SharePlan plan = PlanShares(drives, loads);
  EXPECT_EQ(plan[1][1].length, Arc::kWhole);
  EXPECT_NEAR(plan[0][1].fraction(), 0.5, 0.001);
  EXPECT_NEAR(SecondsPerToken(drives, loads, plan), 10.0 / 100 + 50.0 / 3100, 0.001);
}

TEST(Shares, OthersMakeUpForADriveWithLittleRoom) {
  const PlannedDrive drives[] = {{100}, {100, 1e8}, {100, 1e12}};
  const Load load = {0, Use::kExpert, 1e9, 1};
  const SharePlan plan = PlanShares(drives, {&load, 1});
  EXPECT_NEAR(plan[0][1].fraction(), 0.1, 0.001);
  EXPECT_NEAR(plan[0][2].fraction(), 1.25 * 0.45, 0.001);
}

TEST(Shares, AnArcGoesOnAtTheStart) {
  const ChunkMap map = K3Experts(1);
  const ShareMap share(map, {{Arc::kWhole * 3 / 4, Arc::kWhole / 2}});
  EXPECT_EQ(share[0].chunks, ChunkRun(48, 16) | ChunkRun(0, 16));
  EXPECT_EQ(share[0].OffsetOf(map.stripes()[0], 1), kPageBytes + 17 * 67 * kPageBytes);
}

TEST(Record, AnyChangedOrMissingByteIsNoticed) {
  const TempDir dir;
  const std::vector<uint64_t> words = {3, 1, 4};
  const std::string good = EncodeRecord("SLtest01", words);
  const auto read = [&](const std::string& bytes, std::string_view tag = "SLtest01") {
    WriteFile(dir.path() / "record", bytes);
    return ReadRecord(*SystemStorage().Open(dir.path() / "record"), 0, tag);
  };
  EXPECT_EQ(read(good), words);
  EXPECT_FALSE(read(good, "SLtest02"));
  for (size_t i = 0; i < good.size(); ++i) {
    std::string changed = good;
    changed[i] ^= 1;
    EXPECT_FALSE(read(changed) || read(good.substr(0, i))) << i;
  }
}

}  // namespace
}  // namespace sluice::test
