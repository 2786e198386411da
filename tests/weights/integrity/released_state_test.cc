// Opens the state folder and the share that release 0.1.0 wrote, from tests/data/release-0.1.0.

#include <fcntl.h>
#include <sys/stat.h>

#include "os/paths.h"
#include "tools/maintenance/placed_model.h"
#include "weights/integrity/version_1.h"

namespace sluice::test {
namespace {

using testing::IsEmpty;

class ReleasedState : public PlacedModel {
 protected:
  ReleasedState() {
    model_ = dir_.path() / "qwen3_moe";
    fs::copy(DataDir() / "families/qwen3_moe", model_);
    const timespec times[2] = {{1'700'000'000, 500'000'000}, {1'700'000'000, 500'000'000}};
    SLUICE_CHECK(utimensat(AT_FDCWD, shard().c_str(), times, 0) == 0);
    plain_logits_ = LogitsWith({});
    options_.store.spine_cache_bytes = 0;
  }

  fs::path shard() const { return model_ / "model.safetensors"; }

  // Lays out the stored files as the release would have for a model in `model_folder`.
  StateDir Restore(const fs::path& model_folder) {
    const fs::path stored = DataDir() / "release-0.1.0", folder = Resolved(targets_[0].folder);
    StateDir state = Version1State(Resolved(options_.state_dir), model_folder);
    fs::create_directories(options_.state_dir);
    fs::copy(ListFolder(stored / "state").at(0), state.folder(), fs::copy_options::recursive);
    fs::copy(ListFolder(stored / "share").at(0), state.ShareFolder(folder));
    Placement placement = LoadPlacement(SystemStorage(), state);
    placement.folders.at(0).path = folder;
    placement.folders.at(0).mount = SystemStorage().SpaceAt(folder).mount;
    SavePlacement(SystemStorage(), state, placement);
    return state;
  }

  void ExpectAdopted(const StateDir& state) {
    const auto times = [&] {
      std::vector<fs::file_time_type> all = {fs::last_write_time(PackedSpinePath(state))};
      for (const fs::path& path : ListFolder(state.ShareFolder(targets_[0].folder)))
        all.push_back(fs::last_write_time(path));
      return all;
    };
    const auto before = times();
    EXPECT_EQ(Engine(model_, options_).state()->folder(), state.folder());
    EXPECT_THAT(ListFolder(state.folder() / "prefixes"), IsEmpty());
    EXPECT_TRUE(RunsRightUntil([&] {
      EXPECT_THAT(warnings_, IsEmpty());
      const auto share =
          std::ranges::find(drives_, Resolved(targets_[0].folder).string(), &DriveTraffic::path);
      return share != drives_.end() && share->bytes > 0;
    }));
    const VerifyReport report = Check();
    EXPECT_TRUE(report.sound() && report.shares.at(0).files > 0 && report.shares[0].repaired == 0);
    EXPECT_TRUE(times() == before);
  }
};

TEST_F(ReleasedState, IsNamedAsTheReleaseNamedIt) {
  EXPECT_EQ(Version1State("", "/models/qwen3_moe").folder(),
            ListFolder(DataDir() / "release-0.1.0/state").at(0).filename());
}

TEST_F(ReleasedState, IsAdoptedWithoutWritingSharesOrTheSpineAgain) {
  ExpectAdopted(Restore(model_));
}

TEST_F(ReleasedState, IsAdoptedAlsoIfTheModelHasMovedSince) {
  ExpectAdopted(Restore("/models/qwen3_moe"));
}

TEST_F(ReleasedState, StillTellsDamageIfTheModelHasMovedSince) {
  Restore("/models/qwen3_moe");
  RewriteKeepingTime(shard(), BitAt(fs::file_size(shard()) - 9));
  EXPECT_THAT([&] { RunsRight(); }, FailsWith(ErrorKind::kCheckpoint, shard().string()));
}

TEST_F(ReleasedState, ItsChecksumsOrItsPackedSpineAloneOutweighThePresentBytes) {
  const StateDir state = Restore(model_);
  const Edit damage = BitAt(OpenCheckpoint(SystemStorage(), model_)
                                .architecture.layers[0]
                                .attention.matrices[0]
                                .codes.offset +
                            1);
  RewriteKeepingTime(shard(), damage);
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT([&] { RunsRight(); }, FailsWith(ErrorKind::kCheckpoint, shard().string()));
    EXPECT_EQ(Check().originals.at(0).verdict, Verdict::kDamaged);
    EXPECT_TRUE(fs::exists(PackedSpinePath(state)));
    fs::remove(state.folder() / "shard-001.sums");
    fs::remove_all(options_.state_dir / "registry");
  }
  RewriteKeepingTime(shard(), damage);
  ExpectAdopted(state);
}

}  // namespace
}  // namespace sluice::test
