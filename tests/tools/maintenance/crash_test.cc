#include <sys/wait.h>
#include <unistd.h>

#include "os/forwarding.h"
#include "tools/maintenance/placed_model.h"

namespace sluice::test {
namespace {

using testing::ElementsAre, testing::HasSubstr, testing::IsEmpty;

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
