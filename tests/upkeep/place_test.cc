#include <sys/wait.h>
#include <unistd.h>

#include "io/simulated_drives.h"
#include "upkeep/placed_model.h"

namespace sluice::test {
namespace {

using testing::AllOf, testing::Contains, testing::ElementsAre, testing::HasSubstr, testing::IsEmpty;

class PlaceTest : public PlacedModel {
 protected:
  uint64_t BytesFrom(const fs::path& folder) const {
    const auto drive = std::ranges::find(drives_, folder.string(), &DriveTraffic::path);
    return drive == drives_.end() ? 0 : drive->bytes;
  }

  static uint64_t SizeOf(const fs::path& folder) {
    uint64_t bytes = 0;
    for (const auto& [path, contents] : Contents(folder)) bytes += contents.size();
    return bytes;
  }
};

TEST_F(PlaceTest, EveryLayoutGivesTheSameLogitsAndLeavesTheOriginals) {
  const auto originals = Contents(model_);
  for (const bool streamed : {false, true}) {
    for (const Packing packing : {Packing::kAuto, Packing::kOff}) {
      options_.store.packing = packing;
      if (streamed) options_.store.spine_cache_bytes = 0;
      for (size_t count = 1; count <= targets_.size(); ++count) {
        EXPECT_EQ(PlaceOn({&targets_[count - 1], 1}).spine_shared, streamed);
        EXPECT_THAT(warnings_, Contains(HasSubstr("same device")));
        EXPECT_TRUE(RunsRight());
        EXPECT_THAT(warnings_, IsEmpty());
        for (size_t i = 0; i < count; ++i) EXPECT_GT(BytesFrom(targets_[i].folder), 0);
      }
      const fs::path spine_share = packing == Packing::kOff
                                       ? ShareOfShard(0, 1)
                                       : ShareOfShard(0, 1).replace_filename("spine.share");
      EXPECT_EQ(fs::exists(spine_share), streamed);
      EXPECT_GT(RemoveShares(model_, {}, options_), 0);
      for (const PlaceTarget& target : targets_) EXPECT_TRUE(fs::is_empty(target.folder));
    }
  }
  EXPECT_TRUE(RunsRight());
  EXPECT_THAT(warnings_, IsEmpty());
  EXPECT_TRUE(Contents(model_) == originals);
}

TEST_F(PlaceTest, RunAgainItWritesOnlyWhatIsMissing) {
  const uint64_t written = PlaceOn(targets_).written_bytes;
  EXPECT_EQ(written, SizeOf(shares_));
  EXPECT_EQ(PlaceOn({}).written_bytes, 0);
  const uint64_t lost = fs::file_size(ShareOfShard(1, 3));
  fs::remove(ShareOfShard(1, 3));
  EXPECT_EQ(PlaceOn(targets_).written_bytes, lost);
}

TEST_F(PlaceTest, ADriveThatIsGoneIsLeftOutAndOneCanBeRemoved) {
  PlaceOn(targets_);
  fs::remove_all(targets_[0].folder);
  EXPECT_TRUE(RunsRight());
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr(targets_[0].folder.string())));
  EXPECT_EQ(PlaceOn({}).drives.size(), 3);
  WriteFile(ShareOfShard(1, 2).replace_filename("notes.txt"), "the user's");
  RemoveShares(model_, {&targets_[1].folder, 1}, options_);
  EXPECT_EQ(SizeOf(targets_[1].folder), 10);
  EXPECT_TRUE(RunsRight());
  EXPECT_THAT(warnings_, IsEmpty());
  EXPECT_GT(BytesFrom(targets_[2].folder), 0);
}

TEST_F(PlaceTest, KeepsWithinAnySizeAndSaysWhatMoreWouldBuy) {
  for (const uint64_t limit : {60'000, 30'000, 9'000, 1, 0}) {
    const PlaceTarget target = {targets_[0].folder, limit};
    EXPECT_THAT(PlaceOn({&target, 1}).advice, HasSubstr("more in " + target.folder.string()));
    EXPECT_LE(SizeOf(shares_), limit);
    EXPECT_GE(SizeOf(shares_) + 24'000, limit);
    EXPECT_TRUE(RunsRight());
  }
  EXPECT_THAT(PlaceOn({&targets_[0], 1}).advice, IsEmpty());
}

// Two folders are drives with little room left.
class NearlyFull final : public ForwardingStorage {
 public:
  using ForwardingStorage::ForwardingStorage;

  Space SpaceAt(const fs::path& path) override {
    Space space = ForwardingStorage::SpaceAt(path);
    space.free_bytes = space.capacity_bytes = 70'000;
    return space;
  }
};

TEST_F(PlaceTest, ShardsOnTwoNearlyFullDrivesShareWithEachOther) {
  const fs::path second = targets_[1].folder / "model", first = targets_[0].folder / "model";
  fs::rename(model_, first);
  fs::create_directory(second);
  fs::rename(first / Shard(3).filename(), second / Shard(3).filename());
  model_ = first;
  EXPECT_THAT([&] { RunsRight(); },
              FailsWith(ErrorKind::kCheckpoint, "model-00003", "/a/model:/b/model"));
  model_ = second.string() + ":" + first.string();

  SimulatedDrives drives;
  drives.Add(targets_[0].folder, 20e6);
  drives.Add(targets_[1].folder, 20e6);
  NearlyFull storage(drives);
  options_.storage = &storage;
  options_.store.packing = Packing::kMemory;
  const PlaceTarget cramped[] = {{targets_[0].folder, 32'000}, {targets_[1].folder, 32'000}};
  const PlaceReport report = PlaceOn(cramped);
  EXPECT_THAT(warnings_, IsEmpty());
  ASSERT_EQ(report.drives.size(), 2);
  for (const PlaceReport::Drive& drive : report.drives) {
    EXPECT_THAT(drive.share_bytes, AllOf(testing::Gt(16'000), testing::Le(32'000)));
  }
  EXPECT_GT(report.bytes_per_second, report.unshared_bytes_per_second);
  EXPECT_THAT(report.advice, HasSubstr("would give"));
  EXPECT_TRUE(RunsRight());
  EXPECT_EQ(drives_.size(), 4);
}

TEST_F(PlaceTest, RefusesBadFoldersAndASecondProcess) {
  const auto place_on = [&](const fs::path& folder) {
    return [this, folder] { PlaceOn(std::vector<PlaceTarget>{{folder}}); };
  };
  EXPECT_THAT(place_on(model_ / "shares"),
              FailsWith(ErrorKind::kUsage, "within the model's folder"));
  EXPECT_THAT(place_on(dir_.path() / "a/b"), FailsWith(ErrorKind::kInput, "mounted"));
  WriteFile(dir_.path() / "file", "");
  EXPECT_THAT(place_on(dir_.path() / "file"), FailsWith(ErrorKind::kInput, "not a folder"));
  EXPECT_THAT([&] { PlaceOn({}); }, FailsWith(ErrorKind::kUsage, "no shares yet"));
  const auto lock = LockUpkeep(State());
  EXPECT_THAT(place_on(shares_), FailsWith(ErrorKind::kIo, "another"));
}

// Calls `strike` before every change to the drives from the so-manyth on.
class StrikingStorage final : public ForwardingStorage {
 public:
  StrikingStorage(int spared, std::function<void(bool writes)> strike)
      : spared_(spared), strike_(std::move(strike)) {}

  std::unique_ptr<StagedFile> Stage(const fs::path& path) override {
    Count(true);
    return std::make_unique<Striking>(*this, ForwardingStorage::Stage(path));
  }
  void Remove(const fs::path& path) override {
    Count(false);
    ForwardingStorage::Remove(path);
  }
  bool struck() const { return spared_ < 0; }

 private:
  struct Striking final : StagedFile {
    Striking(StrikingStorage& owner, std::unique_ptr<StagedFile> real)
        : storage(owner), file(std::move(real)) {}

    void Write(uint64_t offset, std::span<const std::byte> bytes) override {
      file->Write(offset, bytes.first(bytes.size() / 2));
      storage.Count(true);
      file->Write(offset, bytes);
    }
    void Commit() override {
      storage.Count(true);
      file->Commit();
    }

    StrikingStorage& storage;
    std::unique_ptr<StagedFile> file;
  };

  void Count(bool writes) {
    if (--spared_ < 0) strike_(writes);
  }

  int spared_;
  std::function<void(bool)> strike_;
};

// From no shares, and from one share to two, which replaces that one.
class AtEveryWrite : public PlacedModel, public testing::WithParamInterface<bool> {
 protected:
  // `attempt` returns whether it was struck.
  void Sweep(const std::function<bool(int spared)>& attempt) {
    options_.store.spine_cache_bytes = 0;
    targets_.pop_back();
    int spared = 0;
    for (; !HasFailure(); ++spared) {
      SCOPED_TRACE(spared);
      fs::remove_all(options_.state_dir);
      for (const PlaceTarget& target : targets_) fs::remove_all(State().ShareFolder(target.folder));
      if (GetParam()) PlaceOn({&targets_[0], 1});
      if (!attempt(spared)) break;

      EXPECT_TRUE(RunsRight());
      EXPECT_THAT(warnings_, testing::AnyOf(IsEmpty(), ElementsAre(HasSubstr("not all written"))));
      PlaceOn(targets_);
      const VerifyReport report = Check();
      EXPECT_TRUE(report.sound() &&
                  report.shares.at(0).repaired + report.shares.at(1).repaired == 0);
      for (const auto& [path, contents] : Contents(dir_.path()))
        EXPECT_NE(path.extension(), kStagedSuffix) << path;
    }
    EXPECT_GT(spared, 60);
  }

  void PlaceThrough(Storage& storage) {
    EngineOptions options = options_;
    options.storage = &storage;
    Place(model_, targets_, {options});
  }
};
INSTANTIATE_TEST_SUITE_P(Again, AtEveryWrite, testing::Bool());

TEST_P(AtEveryWrite, PlaceCanBeKilled) {
  constexpr int kKilled = 9;
  Sweep([&](int spared) {
    const pid_t child = fork();
    if (child == 0) {
      StrikingStorage storage(spared, [](bool) { _exit(kKilled); });
      PlaceThrough(storage);
      _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_TRUE(WIFEXITED(status) && (WEXITSTATUS(status) == kKilled || WEXITSTATUS(status) == 0));
    return status != 0;
  });
}

TEST_P(AtEveryWrite, PlaceCanRunOutOfSpace) {
  Sweep([&](int spared) {
    StrikingStorage storage(spared, [](bool writes) {
      if (writes) Fail(ErrorKind::kIo, "No space left on device.");
    });
    try {
      PlaceThrough(storage);
      EXPECT_FALSE(storage.struck());
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("No space"));
    }
    for (const auto& [path, contents] : Contents(dir_.path()))
      EXPECT_NE(path.extension(), kStagedSuffix) << path;
    return storage.struck();
  });
}

}  // namespace
}  // namespace sluice::test
