// The scheduler goes on while the prefix cache's reads and writes are held up. A step that waited
// for one of them would hang these tests.

#include <gmock/gmock.h>

#include "engine/crowd.h"
#include "engine/requests.h"
#include "os/forwarding.h"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;

// Holds the threads that pass it while it is closed.
class Latch {
 public:
  void Close() { Set(true); }
  void Open() { Set(false); }
  int arrivals() const { return arrivals_; }

  void Pass() {
    MutexLock lock(mutex_);
    ++arrivals_;
    while (closed_) lock.Wait(changed_);
  }

 private:
  void Set(bool closed) {
    const MutexLock lock(mutex_);
    closed_ = closed;
    arrivals_ = 0;
    changed_.notify_all();
  }

  Mutex mutex_;
  std::condition_variable changed_;
  bool closed_ SLUICE_GUARDED_BY(mutex_) = false;
  std::atomic<int> arrivals_ = 0;
};

// Only a prefix's own file passes the latches, and not its header or the files of its KV blocks.
class LatchedStorage final : public ForwardingStorage {
 public:
  std::unique_ptr<File> Open(const fs::path& path) override {
    std::unique_ptr<File> file = ForwardingStorage::Open(path);
    if (!file || path.extension() != ".prefix") return file;
    return std::make_unique<LatchedFile>(std::move(file), reads);
  }

  std::unique_ptr<StagedFile> Stage(const fs::path& path) override {
    if (path.extension() == ".prefix") writes.Pass();
    return ForwardingStorage::Stage(path);
  }

  Latch reads, writes;

 private:
  class LatchedFile final : public ForwardingFile {
   public:
    LatchedFile(std::unique_ptr<File> file, Latch& latch)
        : ForwardingFile(std::move(file)), latch_(latch) {}

    void ReadPages(uint64_t offset, std::span<std::byte> out) const override {
      if (!std::exchange(passed_, true)) latch_.Pass();
      ForwardingFile::ReadPages(offset, out);
    }

   private:
    Latch& latch_;
    mutable bool passed_ = false;
  };
};

class PrefixIoTest : public testing::Test {
 protected:
  void TearDown() override {
    storage_.reads.Open();
    storage_.writes.Open();
    scheduler_.reset();
  }

  void Open(PrefixOptions prefixes = {}) {
    engine_.emplace(Tiny(), EngineOptions{
                                .threads = 2,
                                .always_share = true,
                                .drafts = false,
                                .prefixes = prefixes,
                                .state_dir = state_.path(),
                                .store = {.packing = Packing::kOff},
                                .storage = &storage_,
                                .warn = [this](const auto& text) { warnings_.push_back(text); },
                            });
    scheduler_.emplace(*engine_);
  }

  // Leaves the prefix of `saved_` on disk and not in memory, and holds up its next read.
  void OpenWithHeldRead() {
    Open();
    Await(Submit(saved_));
    scheduler_.emplace(*engine_);
    storage_.reads.Close();
  }

  struct Call {
    Request request;
    Scheduler::Ticket ticket;
    size_t tokens = 0;
    std::optional<Answer> answer;

    Job::State state() const { return ticket.lock()->state(); }
  };

  Call& Submit(Request request) {
    Call& call = calls_.emplace_back(Call{request});
    request.on_token = [&call](TokenId) { ++call.tokens; };
    call.ticket = scheduler_->Submit(std::move(request),
                                     [&call](Answer answer) { call.answer = std::move(answer); });
    return call;
  }

  void StepUntil(const std::function<bool()>& done) {
    while (!done()) scheduler_->Step();
  }

  // Expects the answer that the request has alone, and returns its cached tokens.
  size_t Await(Call& call) {
    StepUntil([&] { return call.answer.has_value(); });
    EXPECT_EQ(call.answer->tokens, Alone(reference_, call.request));
    return call.answer->cached_tokens;
  }

  // Returns a request that has begun to decode.
  Call& Decoding() {
    Call& call = Submit(Ask({1, 2, 3}, 8));
    StepUntil([&] { return call.tokens > 0; });
    return call;
  }

  // Leaves the scheduler's claim no room to grow beyond `bytes`.
  void LeaveRoom(uint64_t bytes) {
    others_.emplace(engine_->memory().budget());
    others_->Resize({others_->room().host - bytes});
  }

  TempDir state_;
  LatchedStorage storage_;
  std::vector<std::string> warnings_;
  std::deque<Call> calls_;
  Engine reference_{Tiny(), {.threads = 1}};
  std::optional<Engine> engine_;
  std::optional<MemoryBudget::Claim> others_;
  std::optional<Scheduler> scheduler_;
  const Request saved_ = Ask(RandomTokens(kKvBlockPositions + 6, 1), 1);
  const Request longer_ = Ask(saved_.prompt + Tokens{7, 7}, 3);
};

// Copies and preemptions then often find their memory held by a write, and have to wait for it.
TEST(SlowPrefixWrites, ChangeNoBitOfACrowdThatIsShortOfMemory) {
  struct SlowStorage final : ForwardingStorage {
    std::unique_ptr<StagedFile> Stage(const fs::path& path) override {
      if (path.extension() == ".prefix") std::this_thread::sleep_for(std::chrono::milliseconds(15));
      return ForwardingStorage::Stage(path);
    }
  } storage;
  for (const uint64_t room : {3'000'000, 5'000'000}) {
    const TempDir state;
    Engine engine(Tiny(), {.threads = 2,
                           .prefixes = {.interval = 32},
                           .state_dir = state.path(),
                           .storage = &storage});
    MemoryBudget::Claim others(engine.memory().budget());
    others.Resize({others.room().host - room});
    const CrowdTally tally = RunCrowd(engine, 0, 16);
    EXPECT_EQ(tally.finished, 16);
    EXPECT_GT(tally.cached_tokens, 0);
  }
}

TEST_F(PrefixIoTest, RequestsThatLoadTogetherKeepTheirPrefixesInATightBudget) {
  Open();
  std::vector<Request> requests;
  for (uint32_t seed = 0; seed < 6; ++seed)
    Await(Submit(requests.emplace_back(Ask(RandomTokens(20, seed), 1))));
  scheduler_.reset();
  LeaveRoom(8'000'000);
  scheduler_.emplace(*engine_);
  std::vector<Call*> calls;
  for (Request& request : requests) {
    request.prompt.push_back(7);
    request.prompt_result_bytes = 2'000'000;
    calls.push_back(&Submit(request));
  }
  for (Call* call : calls) EXPECT_EQ(Await(*call), 20);
}

TEST_F(PrefixIoTest, OthersFinishWhileAReadIsHeld) {
  OpenWithHeldRead();
  Call &other = Decoding(), &first = Submit(longer_), &second = Submit(saved_);
  StepUntil([&] { return storage_.reads.arrivals() > 0; });
  Await(other);
  // A new prompt is prefilled too, once it has waited a few seconds for the others to join it.
  Await(Submit(Ask({4, 5, 6})));
  EXPECT_EQ(first.state(), Job::State::kLoadingPrefix);
  EXPECT_EQ(second.state(), Job::State::kLoadingPrefix);

  storage_.reads.Open();
  EXPECT_EQ(Await(first), saved_.prompt.size());
  EXPECT_EQ(Await(second), saved_.prompt.size());
  EXPECT_EQ(storage_.reads.arrivals(), 0) << "both requests share the one read";
}

TEST_F(PrefixIoTest, AReadsMemoryIsClaimedBeforeItStarts) {
  OpenWithHeldRead();
  const uint64_t before = engine_->memory().budget().unclaimed().host;
  Submit(saved_);
  StepUntil([&] { return storage_.reads.arrivals() > 0; });
  EXPECT_GE(before - engine_->memory().budget().unclaimed().host,
            engine_->model().state.Size(engine_->backend(), saved_.prompt.size()).host);
}

TEST_F(PrefixIoTest, PromptsThatArriveTogetherShareAPassDespiteARead) {
  OpenWithHeldRead();
  Call &cached = Submit(Ask(longer_.prompt, 1)), &other = Submit(Ask({4, 5, 6}, 1));
  scheduler_->Step();
  storage_.reads.Open();
  scheduler_->prefixes().Flush();
  EXPECT_EQ(Await(cached), saved_.prompt.size());
  Await(other);
  EXPECT_EQ(scheduler_->passes(), 1);
}

TEST_F(PrefixIoTest, ACancelDuringAHeldReadIsAnsweredByTheNextStep) {
  OpenWithHeldRead();
  const Call& call = Submit(longer_);
  StepUntil([&] { return storage_.reads.arrivals() > 0; });
  Scheduler::Cancel(call.ticket);
  scheduler_->Step();
  ASSERT_TRUE(call.answer);
  EXPECT_EQ(call.answer->finish, Finish::kInterrupted);
  EXPECT_TRUE(scheduler_->idle());
  Await(Submit(Ask({4, 5, 6})));

  storage_.reads.Open();
  EXPECT_EQ(Await(Submit(longer_)), saved_.prompt.size());
}

TEST_F(PrefixIoTest, ADamagedFileMakesAllWhoWaitForItCompute) {
  OpenWithHeldRead();
  for (const auto& file : fs::directory_iterator(engine_->state()->folder() / "prefixes")) {
    if (file.path().extension() != ".block") continue;
    std::string bytes = ReadFile(file.path());
    bytes[9] ^= 1;
    WriteFile(file.path(), bytes);
  }
  Call &first = Submit(longer_), &second = Submit(saved_);
  StepUntil([&] { return storage_.reads.arrivals() > 0; });
  storage_.reads.Open();
  EXPECT_EQ(Await(first), 0);
  EXPECT_EQ(Await(second), 0);
  EXPECT_THAT(warnings_, testing::ElementsAre(testing::HasSubstr("is damaged")));
}

TEST_F(PrefixIoTest, OthersFinishAndHitThePrefixWhileItsWriteIsHeld) {
  Open();
  storage_.writes.Close();
  Await(Submit(saved_));
  StepUntil([&] { return storage_.writes.arrivals() > 0; });
  EXPECT_FALSE(scheduler_->prefixes().Evict());
  Await(Submit(Ask({4, 5, 6})));
  EXPECT_EQ(Await(Submit(longer_)), saved_.prompt.size());
}

TEST_F(PrefixIoTest, AHeldWriteOverTheCapDelaysOnlyNewRequests) {
  Open({.memory_bytes = 0});
  storage_.writes.Close();
  Call &running = Decoding(), &waiting = Submit(Ask({1, 2, 3, 4}));
  Await(running);
  EXPECT_EQ(waiting.state(), Job::State::kWaiting);
  storage_.writes.Open();
  EXPECT_EQ(Await(waiting), 3);
}

TEST_F(PrefixIoTest, ButNotAShortOneBesideAnotherClientsLongOne) {
  Open({.memory_bytes = 0});
  storage_.writes.Close();
  Await(Submit(Ask({1, 2, 3}, 1)));
  Request longer = Ask(RandomTokens(300, 2), 1), shorter = Ask({4, 5, 6}, 1);
  longer.group = scheduler_->NewGroup();
  shorter.group = scheduler_->NewGroup();
  const Call& waiting = Submit(longer);
  scheduler_->Step();
  Await(Submit(shorter));
  EXPECT_EQ(waiting.state(), Job::State::kWaiting);
}

// The budget holds only a few states, so the held writes soon have all that is left.
TEST_F(PrefixIoTest, RequestsWaitForMemoryThatOnlyAWriteCanFree) {
  Open();
  LeaveRoom(Pass::Size(engine_->model(), engine_->backend(), 3).host +
            4 * engine_->model().state.Size(engine_->backend(), 1).host);
  storage_.writes.Close();
  const auto request = [](TokenId id) { return Ask({id, 1, 2}, 2); };
  for (TokenId id = 0; id < 6; ++id) Submit(request(id));
  for (int step = 0; step < 1000; ++step) scheduler_->Step();
  EXPECT_TRUE(calls_.front().answer);
  EXPECT_FALSE(calls_.back().answer);

  storage_.writes.Open();
  for (Call& call : calls_) Await(call);
  for (TokenId id = 0; id < 6; ++id)
    EXPECT_EQ(Await(Submit(request(id))), 3) << "no prefix is lost";
}

}  // namespace
}  // namespace sluice::test
