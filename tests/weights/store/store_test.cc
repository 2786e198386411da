#include "weights/store/store.h"

#include <cstring>
#include <numeric>
#include <random>

#include "support/errors.h"
#include "support/faulty_storage.h"
#include "support/files.h"
#include "weights/store/expert_request.h"

namespace sluice::test {
namespace {

using testing::ElementsAre;

// One file of random bytes, cut into a spine and experts at offsets that fit no page.
class StoreTest : public testing::Test {
 protected:
  static constexpr size_t kLayers = 6, kExperts = 24;

  StoreTest() {
    for (const uint32_t rows : {90, 30, 60, 30, 60, 10, 60, 30}) spine_.push_back(Cut(rows, 200));
    experts_.resize(kLayers * kExperts);
    for (MlpWeights& e : experts_)
      e = {WeightRef::Bf16(Cut(8, 100)), WeightRef::Bf16(Cut(8, 100)),
           WeightRef::Bf16(Cut(100, 8))};
    std::mt19937 random(1);
    for (char& byte : bytes_) byte = static_cast<char>(random());
    WriteFile(dir_.path() / "shard", bytes_);
  }

  TensorRef Cut(uint32_t rows, uint32_t cols) {
    const TensorRef tensor = {bytes_.size(), rows, cols, 0, DType::kBf16};
    bytes_.resize(bytes_.size() + tensor.bytes());
    return tensor;
  }

  Store& Open(StoreOptions options = {}, Packing packing = Packing::kOff) {
    options.packing = packing;
    Catalog catalog = {.shards = {storage_.Open(dir_.path() / "shard")}};
    for (const TensorRef& tensor : spine_)
      catalog.spine.push_back(Block::OfMatrices({WeightRef::Bf16(tensor)}));
    for (size_t layer = 0; layer < kLayers; ++layer) {
      catalog.experts.emplace_back(&experts_[layer * kExperts], kExperts);
    }
    Store& store = store_.emplace(std::move(catalog), options);
    store.Fit({1'000'000'000});
    return store;
  }

  void ExpectHolds(const Matrix& matrix, const TensorRef& tensor) {
    const auto published = std::as_bytes(std::span(bytes_)).subspan(tensor.offset, tensor.bytes());
    std::vector<std::byte> expected(published.begin(), published.end());
    if (matrix.format == WeightFormat::kPacked) {
      expected.resize(packed::Parts::For(tensor.elements()).max_bytes());
      MatrixPacker packer(tensor.elements(), expected.data());
      ThreadPool pool(1);
      packer.Append(published, pool);
      expected.resize(packer.bytes());
    }
    EXPECT_EQ(std::memcmp(matrix.data, expected.data(), expected.size()), 0);
  }

  void UseBlock(size_t block) {
    while (!store_->GetSpine(block)) store_->reader().AwaitAny(1);
    ExpectHolds((*store_->GetSpine(block))(WeightRef::Bf16(spine_[block])), spine_[block]);
  }

  uint64_t SpineBytes() const {
    uint64_t bytes = 0;
    for (const TensorRef& tensor : spine_) bytes += tensor.bytes();
    return bytes;
  }

  void SweepSpine() {
    for (size_t block = 0; block < spine_.size(); ++block) UseBlock(block);
  }

  void Finish(ExpertRequest& request, size_t layer, const std::vector<uint32_t>& experts) {
    for (size_t i = 0; i < experts.size(); ++i) {
      while (!request.Get(i)) store_->reader().AwaitAny(1);
      const MlpWeights& tensors = experts_[layer * kExperts + experts[i]];
      ExpectHolds(request.Get(i)->gate, tensors.gate.codes);
      ExpectHolds(request.Get(i)->down, tensors.down.codes);
      request.Release(i);
    }
  }

  // Returns the hits.
  uint64_t UseToken(const std::vector<uint32_t>& experts) {
    ExpertCache& cache = store_->experts();
    const uint64_t before = cache.traffic().hits;
    for (size_t layer = 0; layer < kLayers; ++layer) {
      cache.Observe(layer, experts, experts.size());
      ExpertRequest request(cache, layer, experts);
      Finish(request, layer, experts);
    }
    return cache.traffic().hits - before;
  }

  TempDir dir_;
  FaultyStorage storage_;
  std::string bytes_ = "a header";
  std::vector<TensorRef> spine_;
  std::vector<MlpWeights> experts_;
  std::optional<Store> store_;
};

TEST_F(StoreTest, PackingLeavesASpineMatrixWithScalesAsItIs) {
  const TensorRef bf16 = spine_[0];
  const WeightRef mxfp4 = {WeightFormat::kMxfp4,
                           90,
                           64,
                           {spine_[1].offset, 90, 32, 0, DType::kU8},
                           {spine_[2].offset, 90, 2, 0, DType::kU8}};
  for (const Packing packing : {Packing::kOff, Packing::kMemory}) {
    Store store({{storage_.Open(dir_.path() / "shard")},
                 {Block::OfMatrices({mxfp4, WeightRef::Bf16(bf16)})}},
                {.packing = packing});
    store.Fit({1'000'000'000});
    while (!store.GetSpine(0)) store.reader().AwaitAny(1);
    const std::vector<Matrix> matrices = store.GetSpine(0)->All();
    EXPECT_EQ(matrices[0].format, WeightFormat::kMxfp4);
    ExpectHolds(matrices[0], mxfp4.codes);
    ExpectHolds({.data = matrices[0].scales}, mxfp4.scales);
    EXPECT_EQ(matrices[1].format,
              packing == Packing::kOff ? WeightFormat::kBf16 : WeightFormat::kPacked);
    ExpectHolds(matrices[1], bf16);
  }
}

TEST_F(StoreTest, TheSpineReadsWhatItsPlanStreamsAndNoMore) {
  storage_.max_delay_microseconds = 200;
  for (uint64_t cap = 0; cap < 200'000; cap += 13'000) {
    const Spine& spine = Open({.spine_cache_bytes = cap}).spine();
    EXPECT_LE(spine.plan().memory_bytes(), std::max<uint64_t>(cap, spine.min_bytes()));
    SweepSpine();
    EXPECT_EQ(spine.bytes_read(), SpineBytes());
    SweepSpine();
    EXPECT_EQ(spine.bytes_read(), SpineBytes() + spine.streamed_tensor_bytes()) << cap;
  }
}

TEST_F(StoreTest, TheSpineReadsAhead) {
  const Spine& spine = Open({.spine_cache_bytes = 80'000}).spine();
  ASSERT_FALSE(spine.plan().resident[1]);
  UseBlock(0);
  EXPECT_GE(spine.bytes_read(), spine_[0].bytes() + spine_[1].bytes());
}

TEST_F(StoreTest, TheSpineSurvivesJumpsAndNewAllowances) {
  storage_.max_delay_microseconds = 100;
  // Random bytes pack worse than the plan expects, so it changes under way too.
  for (const Packing packing : {Packing::kOff, Packing::kMemory}) {
    Store& store = Open({}, packing);
    std::mt19937 random(2);
    for (int i = 0; i < 300; ++i) {
      const uint64_t allowance = store.min_bytes() + random() % 250'000;
      if (i % 7 == 0) store.Fit({allowance});
      UseBlock(random() % spine_.size());
      if (i % 7 == 0) {
        EXPECT_LE(store.spine().memory_bytes(), allowance);
      }
    }
  }
}

TEST_F(StoreTest, AFailedReadIsReportedAndLaterTriedAgain) {
  for (const auto& [cap, packing] :
       {std::pair(0, Packing::kOff), {1'000'000, Packing::kOff}, {1'000'000, Packing::kMemory}}) {
    Open({.spine_cache_bytes = cap}, packing);
    storage_.failing = true;
    EXPECT_THAT([&] { SweepSpine(); }, FailsWith(ErrorKind::kIo, "shard"));
    EXPECT_THAT([&] { UseToken({1, 2, 3}); }, FailsWith(ErrorKind::kIo, "shard"));
    storage_.failing = false;
    SweepSpine();
    EXPECT_EQ(UseToken({1, 2, 3}), 0);
  }
}

TEST_F(StoreTest, ACacheOfZeroKeepsNothing) {
  Open({.expert_cache_bytes = 0});
  EXPECT_THAT((std::vector{UseToken({1, 2}), UseToken({1, 2})}), ElementsAre(0, 0));
  EXPECT_EQ(store_->experts().traffic().bytes_read, 4 * kLayers * 3 * 1600);
}

TEST_F(StoreTest, ACacheSmallerThanOneTokenStillHits) {
  Open().experts().Fit(/*capacity=*/10, /*read_buffers=*/2);
  UseToken({0, 1, 2, 3});  // 24 experts in all, of which recency alone would hit none.
  for (int token = 0; token < 4; ++token) EXPECT_GE(UseToken({0, 1, 2, 3}), 5);
  for (int token = 0; token < 4; ++token) EXPECT_EQ(UseToken({0, 1, 2, 3}), 10);
}

TEST_F(StoreTest, TheCacheFollowsAChangeOfSequence) {
  Open().experts().Fit(2 * kLayers, 2);
  for (int token = 0; token < 50; ++token) UseToken({0, 1});
  for (int token = 0; token < 50; ++token) UseToken({7, 8});
  EXPECT_EQ(UseToken({7, 8}), 2 * kLayers);
}

TEST_F(StoreTest, AWaitingRequestKeepsItsExpertsAndBlocksNoOther) {
  ExpertCache& cache = Open().experts();
  cache.Fit(2 * kLayers, 2);
  UseToken({0, 1});
  std::vector<uint32_t> all(kExperts);
  std::iota(all.begin(), all.end(), 0);
  ExpertRequest waiting(cache, 0, all);
  cache.Fit(0, 2);
  UseToken({5, 6, 7});
  Finish(waiting, 0, all);
}

TEST_F(StoreTest, TheSpineGetsMemoryBeforeTheCache) {
  Store& store = Open();
  const uint64_t spine_bytes = store.spine().plan().resident_bytes;
  for (uint64_t bytes = store.min_bytes(); bytes < 3'000'000; bytes += 20'011) {
    store.Fit({bytes});
    const uint64_t cache_bytes = store.experts().capacity() * store.experts().buffer_bytes();
    EXPECT_LE(store.spine().plan().memory_bytes() + cache_bytes, bytes);
    if (cache_bytes > 0) {
      EXPECT_EQ(store.spine().plan().resident_bytes, spine_bytes);
    }
  }
  EXPECT_EQ(store.experts().capacity(), kLayers * kExperts);
}

TEST_F(StoreTest, PrefetchesOnlyWhilePredictionsComeTrue) {
  ExpertCache& cache = Open({.expert_cache_bytes = 0}).experts();
  // Returns the experts that were read ahead and used.
  const auto prefetch_and_use = [&](const std::vector<uint32_t>& used) {
    const uint64_t before = cache.traffic().prefetch_hits;
    cache.Prefetch(0, 1, std::vector<uint32_t>{1, 2, 3, 4});
    ExpertRequest request(cache, 0, used);
    Finish(request, 0, used);
    return cache.traffic().prefetch_hits - before;
  };
  EXPECT_EQ(prefetch_and_use({1, 2, 8, 9}), 0);
  for (int i = 0; i < 10; ++i) prefetch_and_use({1, 2, 8, 9});
  EXPECT_EQ(prefetch_and_use({1, 2, 3, 4}), 2);
  EXPECT_EQ(cache.traffic().wasted_bytes, 0);

  for (int i = 0; i < 20; ++i) prefetch_and_use({6, 7, 8, 9});
  const uint64_t wasted = cache.traffic().wasted_bytes;
  EXPECT_GT(wasted, 0);
  for (int i = 0; i < 40; ++i) prefetch_and_use({6, 7, 8, 9});
  EXPECT_EQ(cache.traffic().wasted_bytes, wasted);
  int predictions = 0;
  for (int i = 0; i < 1000; ++i) predictions += cache.WantsPrefetch(0, 1) ? 1 : 0;
  EXPECT_THAT(predictions, testing::AllOf(testing::Gt(40), testing::Lt(100)));
}

TEST_F(StoreTest, CancellingWaitsForNoDrive) {
  // A drive takes eight reads of this size at once, so half of the abandoned ones never begin.
  for (MlpWeights& e : experts_)
    e = {WeightRef::Bf16(Cut(80, 100)), WeightRef::Bf16(Cut(80, 100)),
         WeightRef::Bf16(Cut(100, 80))};
  WriteFile(dir_.path() / "shard", bytes_);
  std::vector<uint32_t> sixteen(16);
  std::iota(sixteen.begin(), sixteen.end(), 0);
  ExpertCache& cache = Open({.expert_cache_bytes = 0}).experts();
  storage_.stalled = true;
  { const ExpertRequest abandoned(cache, 0, sixteen); }
  storage_.stalled = false;
  UseToken({19, 20});
  EXPECT_LE(storage_.reads, 8 + 2 * kLayers);
}

TEST(SpinePlan, K3InSixteenGigabytesKeepsMostOfThemAndSpreadsThem) {
  std::vector<BlockSizes> sizes;
  const auto add = [&](size_t bytes) { sizes.push_back({bytes, bytes, bytes}); };
  for (size_t layer = 0; layer < 93; ++layer) {
    add(layer % 4 == 3 ? 464'000'000 : 887'000'000);
    add(layer == 0 ? 1'453'000'000 : 380'000'000);
  }
  add(2'349'000'000);
  const SpinePlan plan = PlanSpine(sizes, 15'000'000'000);
  EXPECT_EQ(plan.buffer_bytes, 2 * 887'000'000);
  EXPECT_LE(plan.memory_bytes(), 15'000'000'000);
  EXPECT_GT(plan.memory_bytes(), 15'000'000'000 - 380'000'000);
  for (size_t third = 0; third < 3; ++third) {
    const auto begin = plan.resident.begin() + static_cast<ptrdiff_t>(62 * third);
    EXPECT_GE(std::count(begin, begin + 62, true), 2);
  }
}

}  // namespace
}  // namespace sluice::test
