#include <chrono>

#include <gmock/gmock.h>

#include "engine/modes_ignored.h"
#include "engine/requests.h"
#include "os/forwarding.h"
#include "weights/drives/record.h"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre, testing::HasSubstr, testing::IsEmpty;

// As a drive that is full, and either says so or only fails the writes.
class FullStorage final : public ForwardingStorage {
 public:
  explicit FullStorage(bool says_so) : says_so_(says_so) {}

  Space SpaceAt(const fs::path& path) override {
    Space space = ForwardingStorage::SpaceAt(path);
    if (says_so_) space.free_bytes = 1000;
    return space;
  }

  std::unique_ptr<StagedFile> Stage(const fs::path& path) override {
    struct Failing final : StagedFile {
      void Write(uint64_t, std::span<const std::byte>) override {
        Fail(ErrorKind::kIo, "No space left on device.");
      }
      void Commit() override { ADD_FAILURE(); }
      std::unique_ptr<StagedFile> file;
    };
    auto failing = std::make_unique<Failing>();
    failing->file = ForwardingStorage::Stage(path);
    return failing;
  }

 private:
  bool says_so_;
};

class PrefixCacheTest : public testing::Test {
 protected:
  // In an engine of its own, as after a restart. Returns the tokens that it did not compute.
  size_t Kept(const Request& request, EngineOptions options = {}) {
    options.threads = 2;
    options.state_dir = state_.path();
    options.store.packing = Packing::kOff;
    options.warn = [this](const std::string& text) { warnings_.push_back(text); };
    Engine engine(model_, options);
    folder_ = engine.state()->folder() / "prefixes";
    Session session(engine);
    const Answer answer = session.Generate(request);
    EXPECT_EQ(answer.tokens, Alone(reference_, request));
    session.scheduler().prefixes().Flush();
    written_ = session.scheduler().prefixes().bytes_written();
    return answer.cached_tokens;
  }

  std::vector<fs::path> Files(std::string_view extension = "") const {
    std::vector<fs::path> files;
    std::error_code absent;
    for (const auto& entry : fs::directory_iterator(folder_, absent)) {
      if (entry.path().string().ends_with(extension)) files.push_back(entry.path());
    }
    return files;
  }

  uint64_t StoredBytes() const {
    uint64_t bytes = 0;
    for (const fs::path& path : Files()) bytes += fs::file_size(path);
    return bytes;
  }

  TempDir state_;
  fs::path model_ = Tiny(), folder_;
  Engine reference_{Tiny(), {.threads = 1}};
  std::vector<std::string> warnings_;
  uint64_t written_ = 0;
  const Tokens long_ = RandomTokens(kKvBlockPositions + 6, 1);
  const Tokens short_ = RandomTokens(12, 2);
};

TEST_F(PrefixCacheTest, OutliveTheProcessPrivatelyAndCountTheirBytes) {
  EXPECT_EQ(Kept(Ask(long_)), 0);
  EXPECT_EQ(written_, StoredBytes());
  EXPECT_EQ(Files(".prefix").size(), 2);
  EXPECT_EQ(Files(".block").size(), 1);
  for (const fs::path& path : Files()) EXPECT_EQ(fs::status(path).permissions(), fs::perms{0600});
  EXPECT_EQ(fs::status(folder_).permissions(), fs::perms{0700});

  EXPECT_EQ(Kept(Ask(long_)), long_.size());
  EXPECT_EQ(written_, 0);
  EXPECT_EQ(Kept(Ask(long_ + Alone(reference_, Ask(long_)) + short_)), long_.size() + 5);
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(PrefixCacheTest, AreLeftAtBreakpointsAndAtIntervals) {
  Request request = Ask(RandomTokens(50, 3));
  request.breakpoints = {9};
  Kept(request, {.prefixes = {.interval = 20}});
  for (const auto& [common, kept] : {std::pair(15, 9), {39, 20}, {47, 40}, {8, 0}}) {
    EXPECT_EQ(
        Kept(Ask(Tokens(request.prompt.begin(), request.prompt.begin() + common) + Tokens{300})),
        kept);
  }
}

TEST_F(PrefixCacheTest, ARequestMayLeaveOnlyItsBreakpoints) {
  Request request = Ask(short_);
  request.breakpoints = {9};
  request.keep_ends = false;
  Kept(request);
  EXPECT_EQ(Files().size(), 1);
  EXPECT_EQ(Kept(request), 9);
}

TEST_F(PrefixCacheTest, CanBeSwitchedOff) {
  const EngineOptions off = {.prefixes = {.memory_bytes = 0, .disk_bytes = 0}};
  Kept(Ask(short_), off);
  EXPECT_THAT(Files(), IsEmpty());
  Kept(Ask(short_));
  EXPECT_EQ(Kept(Ask(short_), off), 0);
}

TEST_F(PrefixCacheTest, TheCapRemovesThoseUnusedForLongest) {
  const auto request = [](uint64_t text) { return Ask(RandomTokens(12, text), 1); };
  Kept(request(0));
  const EngineOptions capped = {.prefixes = {.disk_bytes = 2 * StoredBytes()}};
  for (const uint64_t text : {1, 0, 2}) Kept(request(text), capped);
  EXPECT_EQ(StoredBytes(), capped.prefixes.disk_bytes);
  EXPECT_EQ(Kept(request(0), capped), 12);
  EXPECT_EQ(Kept(request(1), capped), 0);
}

TEST_F(PrefixCacheTest, AnyDamageIsIgnoredWithAWarningAndMended) {
  const std::function<void(std::string&)> damages[] = {
      [](std::string& bytes) { bytes[20] ^= 1; },
      [](std::string& bytes) { bytes[200] ^= 1; },
      [](std::string& bytes) { bytes[bytes.size() / 2] ^= 1; },
      [](std::string& bytes) { bytes.back() ^= 1; },
      [](std::string& bytes) { bytes.resize(bytes.size() - kPageBytes); },
      [](std::string& bytes) { bytes.clear(); },
      [](std::string& bytes) { bytes = "not ours"; }};
  const Request request = Ask(long_, 1);
  Kept(request);
  for (const char* kind : {".prefix", ".block"}) {
    for (const auto& damage : damages) {
      const fs::path path = Files(kind).at(0);
      std::string bytes = ReadFile(path);
      damage(bytes);
      WriteFile(path, bytes);
      EXPECT_EQ(Kept(request), 0);
      EXPECT_THAT(std::exchange(warnings_, {}), ElementsAre(HasSubstr(path.string())));
    }
  }
  EXPECT_EQ(Kept(request), long_.size());
}

TEST_F(PrefixCacheTest, OneWarningServesAllThatShareADamagedBlock) {
  const Request request = Ask(long_, 3);
  Kept(request);
  ASSERT_GT(Files(".prefix").size(), 1);
  WriteFile(Files(".block").at(0), "");
  EXPECT_EQ(Kept(Ask(long_ + Alone(reference_, request) + Tokens{1})), 0);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("is damaged")));
}

TEST_F(PrefixCacheTest, ThoseOfAnotherConfigAreRemoved) {
  const TempDir copy;
  fs::copy(Tiny(), model_ = copy.path() / "model");
  Kept(Ask(short_));
  std::string config = TinyConfigJson();
  WriteFile(model_ / "config.json", config.insert(config.find('{') + 1, R"("changed": 1, )"));
  Kept(Ask(long_, 1));
  EXPECT_EQ(Files(".prefix").size(), 1);
  EXPECT_EQ(Kept(Ask(short_)), 0);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("It was edited")));
}

TEST_F(PrefixCacheTest, ThoseOfTheFirstFormatAreRemovedQuietlyWithTheirBlocks) {
  Kept(Ask(long_, 1));
  const std::vector<uint64_t> words(7, 1);
  WriteFile(Files(".prefix").at(0), EncodeRecord("SLPREFX1", words));
  Request request = Ask(short_);
  request.use_prefixes = false;
  Kept(request);
  EXPECT_THAT(Files(), IsEmpty());
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(PrefixCacheTest, EachScopeHasItsOwnAndItsOwnBlocks) {
  const CacheScope scopes[] = {
      {}, CacheScope().Within("a"), CacheScope().Within("b"), CacheScope().Within("a").Within("b")};
  Request request = Ask(long_, 1);
  std::optional<uint64_t> first_written;
  for (const CacheScope& scope : scopes) {
    request.scope = scope;
    EXPECT_EQ(Kept(request), 0);
    EXPECT_EQ(written_, first_written.value_or(written_));
    first_written = written_;
  }
  for (const CacheScope& scope : scopes) {
    request.scope = scope;
    EXPECT_EQ(Kept(request), long_.size());
  }
  EXPECT_EQ(Files(".block").size(), std::size(scopes));
}

TEST(CacheScope, HasATagThatDependsOnTheFolder) {
  const CacheScope scope = CacheScope().Within("secret");
  EXPECT_NE(scope.StoredTag("here"), scope.StoredTag("there"));
}

TEST_F(PrefixCacheTest, ExpireThirtyDaysAfterTheirLastUse) {
  const auto wait = [&](int days) {
    for (const fs::path& path : Files())
      fs::last_write_time(path, fs::last_write_time(path) - std::chrono::days(days));
  };
  const Request request = Ask(long_, 1);
  Kept(request);
  for (int use = 0; use < 2; ++use) {
    wait(29);
    EXPECT_EQ(Kept(request), long_.size());
    EXPECT_GE(fs::last_write_time(Files(".block").at(0)),
              fs::last_write_time(Files(".prefix").at(0)));
  }
  wait(31);
  EXPECT_EQ(Kept(request), 0);
  wait(31);
  Kept(Ask(short_, 1));
  EXPECT_EQ(Files().size(), 1);
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(PrefixCacheTest, ExpireInMemoryAndOnDiskWhileAProgramRuns) {
  Engine engine(Tiny(), {.threads = 2, .state_dir = state_.path()});
  folder_ = engine.state()->folder() / "prefixes";
  Session session(engine);
  session.Generate(Ask(long_, 1));
  PrefixCache& prefixes = session.scheduler().prefixes();
  for (const int days : {29, 31}) {
    prefixes.RemoveExpired(PrefixTime::clock::now() + std::chrono::days(days));
    prefixes.Flush();
    EXPECT_EQ(prefixes.Longest(long_), days < 30 ? long_.size() : 0);
    EXPECT_EQ(Files().size(), days < 30 ? 2 : 0);
  }
}

#ifdef __linux__
TEST_F(PrefixCacheTest, AreNotWrittenWhereModesAreIgnored) {
  const ModesIgnored ignored;
  EXPECT_EQ(Kept(Ask(long_)), 0);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("lets other users read")));
  EXPECT_THAT(Files(), IsEmpty());
  const fs::path path = state_.path() / "unfinished";
  EXPECT_THROW(StagePrivately(SystemStorage(), path), Error);
  EXPECT_FALSE(fs::exists(fs::path(path) += kStagedSuffix));
}
#endif

TEST_F(PrefixCacheTest, ADrafterHasItsOwn) {
  Kept(Ask(short_));
  EXPECT_EQ(Kept(Ask(short_), {.drafter = TinyDrafter()}), 0);
  EXPECT_EQ(Kept(Ask(short_), {.drafter = TinyDrafter()}), short_.size());
  EXPECT_EQ(Kept(Ask(short_)), short_.size());
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(PrefixCacheTest, AFullDiskStopsSavingButNotAnswering) {
  for (const bool says_so : {true, false}) {
    FullStorage storage(says_so);
    Kept(Ask(long_), {.storage = &storage});
    EXPECT_THAT(std::exchange(warnings_, {}), ElementsAre(HasSubstr("checksums cannot be recorded"),
                                                          HasSubstr("not saved on disk")));
    EXPECT_THAT(Files(), IsEmpty());
    EXPECT_EQ(written_, 0);
  }
}

}  // namespace
}  // namespace sluice::test
