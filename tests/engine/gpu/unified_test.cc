// Whole models on the simulated GPU with unified memory, which reads weights in place and late.
#include <gmock/gmock.h>

#include "backend/cpu/cpu_backend.h"
#include "engine/crowd.h"
#include "engine/requests.h"
#include "model/decoder.h"
#include "model/expert_runner.h"
#include "model/oracle/golden.h"
#include "support/bits.h"
#include "support/faulty_storage.h"
#include "support/files.h"
#include "support/simulated_gpu.h"

namespace sluice::test {
namespace {

class UnifiedMemory : public testing::Test {
 protected:
  Engine Open(EngineOptions options, const std::filesystem::path& model = Tiny()) {
    options.make_backend = [this] { return MakeSimulatedGpu(gpu_); };
    return {model, std::move(options)};
  }

  static std::vector<float> CpuLogits(const Request& request, SpineForm spine = SpineForm::kExact,
                                      const std::filesystem::path& model = Tiny()) {
    Engine engine(model, {.device = "cpu", .spine = spine, .threads = 1});
    return LogitsOf(engine, request);
  }

  GpuSimulation gpu_ = {.unified = true};
  // With no cache, every buffer takes another read as soon as its fence allows.
  const StoreOptions streaming_ = {.spine_cache_bytes = 0, .expert_cache_bytes = 0};
};

TEST_F(UnifiedMemory, MatchesTheGoldensWithNoWeightCopied) {
  const Golden golden(Tiny());
  Engine engine = Open({.store = streaming_});
  for (const std::string prompt : {"p0.", "p1.", "p2.", "p3."}) {
    const Tokens greedy = golden.Ints(prompt + "greedy_tokens");
    const std::vector<float> expected = golden.Floats(prompt + "logits");
    Answer answer;
    Request request = Ask(golden.Ints(prompt + "tokens"), greedy.size());
    request.sampling.temperature = 0;
    std::vector<float> logits = LogitsOf(engine, request, &answer);
    logits.resize(expected.size());
    EXPECT_THAT(logits, testing::Pointwise(testing::FloatNear(1e-3f), expected));
    EXPECT_EQ(answer.tokens, greedy);
  }
  const PhaseStats totals = engine.runner().Totals();
  EXPECT_GE(gpu_.in_place_bytes, totals.experts.bytes_read - totals.experts.wasted_bytes);
  EXPECT_EQ(gpu_.sent_bytes + totals.host_weights.sent, 0);
  EXPECT_LE(gpu_.slabs, 2);
}

TEST_F(UnifiedMemory, HasTheCpusBitsWhateverTheStoreHolds) {
  const Request request = Ask(RandomTokens(70, 1), 3);
  const std::vector<float> expected = CpuLogits(request);
  const TempDir state;
  for (const Packing packing : {Packing::kAuto, Packing::kMemory, Packing::kOff}) {
    for (const uint64_t cache : {0, 1'000'000, 100'000'000}) {
      Engine engine = Open({.state_dir = state.path(), .store = {cache, cache, packing}});
      EXPECT_TRUE(SameBits(LogitsOf(engine, request), expected)) << cache;
    }
  }
}

TEST_F(UnifiedMemory, AndInOtherFamiliesWithEitherSpine) {
  const Request request = Ask({3, 1, 4, 1, 5, 9, 2, 6}, 3);
  for (const char* family : {"llama", "qwen3_moe", "granitemoe"}) {
    const std::filesystem::path model = DataDir() / "families" / family;
    for (const SpineForm spine : {SpineForm::kExact, SpineForm::kInt8}) {
      Engine engine = Open({.spine = spine, .store = streaming_}, model);
      EXPECT_TRUE(SameBits(LogitsOf(engine, request), CpuLogits(request, spine, model))) << family;
    }
  }
}

TEST_F(UnifiedMemory, ACrowdHasTheCpusBitsWhileEverythingStreams) {
  Engine engine = Open({.store = streaming_});
  EXPECT_GT(RunCrowd(engine, 0, 12).finished, 11);
}

// Counts what a driver would have allocated.
class CountedMemory final : public BackendMemory {
 public:
  struct Source final : PageSource {
    std::byte* Map(size_t bytes) override {
      ++allocations;
      held_bytes += bytes;
      return PageSource::Map(bytes);
    }
    void Unmap(std::byte* data, size_t bytes) override {
      --allocations;
      held_bytes -= bytes;
      PageSource::Unmap(data, bytes);
    }

    std::atomic<size_t> allocations = 0, held_bytes = 0;
  };

  MemoryKind kind() const override { return MemoryKind::kUnified; }
  Pages AllocatePages(size_t bytes) override { return Pages(bytes, source); }
  size_t slab_bytes() const override { return 500'000; }

  const std::shared_ptr<Source> source = std::make_shared<Source>();
};

class ExpertSlabsOfACache : public testing::Test {
 protected:
  void Use(size_t layer) {
    std::vector<uint32_t> experts(cache_.experts_per_layer());
    std::iota(experts.begin(), experts.end(), 0);
    ExpertRequest request(cache_, layer, experts);
    for (size_t i = 0; i < experts.size();)
      request.Get(i) ? request.Release(i++) : store_.reader().AwaitAny(1);
  }
  size_t held_buffers() const { return memory_.source->held_bytes / cache_.buffer_bytes(); }

  FaultyStorage storage_;
  const Checkpoint checkpoint_ = OpenCheckpoint(storage_, Tiny());
  CountedMemory memory_;
  Store store_{MakeCatalog(checkpoint_),
               {.holds_spine = false, .timeouts = {.hang_seconds = 0.05}},
               {.storage = &storage_, .memory = &memory_}};
  ExpertCache& cache_ = store_.experts();
};

TEST_F(ExpertSlabsOfACache, AreFewAndNeverHoldMoreThanItsCapacity) {
  std::mt19937 random(1);
  for (int round = 0; round < 20; ++round) {
    const size_t capacity = round == 0 ? 300 : random() % 300;
    cache_.Fit(capacity, 4);
    EXPECT_LE(held_buffers(), capacity + 4);
    for (size_t layer = 1; layer < cache_.table().size(); ++layer) Use(layer);
    EXPECT_LE(held_buffers(), capacity + 4);
    EXPECT_EQ(cache_.size(), capacity);
    EXPECT_LT(memory_.source->allocations, 10 + capacity / 5);
  }
}

TEST_F(ExpertSlabsOfACache, LoseFewExpertsToASmallShrink) {
  cache_.Fit(300, 4);
  for (size_t layer = 1; layer < cache_.table().size(); ++layer) Use(layer);
  cache_.Fit(297, 4);
  EXPECT_GE(cache_.size(), 294);
}

TEST_F(ExpertSlabsOfACache, OutlastAShrinkOnlyWhileAnExpertIsPinned) {
  cache_.Fit(100, 4);
  Use(1);
  {
    ExpertRequest request(cache_, 1, std::array{5U});
    cache_.Fit(0, 2);
    EXPECT_TRUE(request.Get(0).has_value());
    EXPECT_GT(held_buffers(), 2);
  }
  EXPECT_LE(held_buffers(), 2);
}

TEST_F(ExpertSlabsOfACache, GetTheirBuffersBackFromReadsThatHung) {
  cache_.Fit(20, 4);
  Use(1);
  ASSERT_EQ(held_buffers(), 24);
  for (size_t layer = 2; layer < 5; ++layer) {
    storage_.stalled = true;
    const uint64_t reads_before = storage_.reads;
    {
      const ExpertRequest cancelled(cache_, layer, std::array{5U});
      while (storage_.reads == reads_before) std::this_thread::yield();
    }
    while (held_buffers() == 24) store_.reader().AwaitAny(0.01);
    storage_.stalled = false;
    // Nothing signals that the hung read's thread has released its buffer, so the test polls.
    for (int attempt = 0; attempt < 1000 && held_buffers() > 24; ++attempt) {
      store_.reader().AwaitAny(0.01);
      Use(layer);
    }
    ASSERT_EQ(held_buffers(), 24);
    Use(layer);
    EXPECT_EQ(cache_.size(), 20);
  }
}

// The two tests below show that the fences are what keeps the weights intact.

TEST_F(UnifiedMemory, AStreamedSpineBlockIsOverwrittenWithoutItsFence) {
  gpu_.fences_pass_at_once = true;
  const Request request = Ask(RandomTokens(12, 1), 1);
  Engine engine = Open({.store = {.spine_cache_bytes = 0}});
  try {
    EXPECT_FALSE(SameBits(LogitsOf(engine, request), CpuLogits(request)));
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), testing::HasSubstr("not finite"));
  }
}

// Takes one row through all experts of a layer, with the two read buffers of the smallest budget.
std::vector<float> ThroughAllExperts(Backend& backend) {
  const Checkpoint checkpoint = OpenCheckpoint(SystemStorage(), Tiny());
  Store store(MakeCatalog(checkpoint), {.holds_spine = false}, {.memory = &backend.memory()});
  store.Fit({store.min_bytes()});
  ExpertShape shape = ExpertShapeOf(checkpoint.config);
  shape.top_k = checkpoint.config.moe.experts;
  Routing routing = {.rows = {0}, .experts = std::vector<uint32_t>(shape.top_k)};
  std::iota(routing.experts.begin(), routing.experts.end(), 0);
  const Precision precision = Precision::kFloat32;
  const Buffer in = backend.Allocate(1, shape.io_width),
               out = backend.Allocate(shape.top_k, shape.io_width);
  backend.Upload(std::vector(shape.io_width, 1.0f), in);
  Scratch scratch(backend, shape.top_k * shape.use_scratch_floats());
  for (ExpertRunner runner(backend, store.experts(), shape, 1, routing, {&precision, 1});
       !runner.done();) {
    const Scratch::Scope scope(scratch);
    if (runner
            .Step(in, shape.top_k, shape.top_k, scratch,
                  [&](size_t first, size_t count) { return out.Rows(first, count); })
            .empty())
      store.reader().AwaitAny(1);
  }
  std::vector<float> results(out.rows * out.cols);
  backend.Download(out, results);
  return results;
}

TEST_F(UnifiedMemory, AnExpertIsOverwrittenOnlyWithoutItsFence) {
  const std::vector<float> expected = ThroughAllExperts(*MakeCpuBackend({.threads = 1}));
  EXPECT_TRUE(SameBits(ThroughAllExperts(*MakeSimulatedGpu(gpu_)), expected));
  gpu_.fences_pass_at_once = true;
  EXPECT_FALSE(SameBits(ThroughAllExperts(*MakeSimulatedGpu(gpu_)), expected));
}

}  // namespace
}  // namespace sluice::test
