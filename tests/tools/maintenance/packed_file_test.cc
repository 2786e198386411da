#include "os/forwarding.h"
#include "tools/maintenance/placed_model.h"

namespace sluice::test {
namespace {

using testing::ElementsAre, testing::HasSubstr, testing::IsEmpty;

class PackedFile : public PlacedModel {
 protected:
  uint64_t SpineBytesOfARun() {
    EXPECT_TRUE(RunsRight());
    return answer_.load.spine_bytes + answer_.prefill.spine_bytes + answer_.decode.spine_bytes;
  }

  const fs::path path_ = PackedSpinePath(State());
};

TEST_F(PackedFile, LaterStartsAndStreamingReadLess) {
  const uint64_t published = SpineBytesOfARun();
  const auto written = fs::last_write_time(path_);
  const uint64_t packed = SpineBytesOfARun();
  EXPECT_LT(packed, published * 8 / 10);
  options_.store.spine_cache_bytes = 0;
  EXPECT_EQ(SpineBytesOfARun(), 3 * packed);
  EXPECT_EQ(fs::last_write_time(path_), written);
  options_.store.packing = Packing::kMemory;
  EXPECT_EQ(SpineBytesOfARun(), 3 * published);
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(PackedFile, DamageAnywhereChangesNoLogitAndIsMended) {
  ASSERT_TRUE(RunsRight());
  const std::string good = ReadFile(path_);
  for (uint64_t offset = 3; offset < good.size(); offset += 9001) {
    options_.store.spine_cache_bytes = offset % 2 == 0 ? 0 : 1'000'000;
    FlipBit(path_, offset);
    EXPECT_TRUE(RunsRight());
    EXPECT_THAT(warnings_, testing::AnyOf(IsEmpty(), ElementsAre(HasSubstr(path_.string()))));
    EXPECT_TRUE(RunsRight());
    EXPECT_TRUE(ReadFile(path_) == good) << offset;
  }
  FlipBit(path_, good.size() / 2);
  EXPECT_TRUE(Check().packed_spine_removed);
}

TEST_F(PackedFile, IsWrittenAnewBeforeItIsSharedIfItIsDamaged) {
  options_.store.spine_cache_bytes = 0;
  ASSERT_TRUE(RunsRight());
  const std::string good = ReadFile(path_);
  FlipBit(path_, good.size() / 2);
  EXPECT_TRUE(PlaceOn(targets_).spine_shared);
  EXPECT_TRUE(ReadFile(path_) == good);
  EXPECT_TRUE(Check().sound());
  EXPECT_TRUE(RunsRight());
}

TEST_F(PackedFile, IsNotUsedForAModelThatTookItsPlace) {
  ASSERT_TRUE(RunsRight());
  WriteRandomCheckpoint(model_, kSmallConfig, {.seed = 1});
  plain_logits_ = LogitsWith({});
  EXPECT_TRUE(RunsRight());
}

TEST_F(PackedFile, CoversForAShardThatDecaysAndOutlivesVerify) {
  ASSERT_TRUE(RunsRight());
  // This byte is not among the few that every start samples, where a change refuses the shard.
  storage_.Decay(
      Shard(4),
      BitAt(OpenCheckpoint(SystemStorage(), model_).architecture.head.codes.offset + 8001));
  const VerifyReport report = Check();
  EXPECT_TRUE(!report.sound() && !report.packed_spine_removed);
  EXPECT_TRUE(RunsRight());
}

TEST_F(PackedFile, IsDoneWithoutWhereItCannotBeKept) {
  struct Full : ForwardingStorage {
    Space SpaceAt(const fs::path&) override { return {.free_bytes = 100'000}; }
  } full;
  options_.storage = &full;
  EXPECT_TRUE(RunsRight());
  EXPECT_FALSE(fs::exists(path_));
  EXPECT_THAT(warnings_, IsEmpty());

  WriteFile(dir_.path() / "a file", "");
  options_.state_dir = dir_.path() / "a file" / "state";
  EXPECT_TRUE(RunsRight());
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("checksums cannot"), HasSubstr("--state-dir"),
                                     HasSubstr("prefixes")));
}

TEST_F(PackedFile, WritingCanBeStoppedAtAnyStepAndGoesOn) {
  Engine engine(model_, options_);
  Scheduler scheduler(engine);
  int stops = 0;
  while (!scheduler.Load(1, {.stop_requested = [] { return true; }})) {
    scheduler.Plan(1 + stops++ % 50);
    engine.store().reader().AwaitAny(0.001);
  }
  EXPECT_GT(stops, 5);
  EXPECT_TRUE(fs::exists(path_));
  EXPECT_TRUE(RunsRight());
  EXPECT_THAT(warnings_, IsEmpty());
}

}  // namespace
}  // namespace sluice::test
