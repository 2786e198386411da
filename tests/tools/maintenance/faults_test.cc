// Seeded schedules of faults under whole runs, on real threads.

#include <condition_variable>
#include <random>
#include <thread>

#include "base/mutex.h"
#include "os/forwarding.h"
#include "os/paths.h"
#include "support/simulated_gpu.h"
#include "tools/maintenance/placed_model.h"

namespace sluice::test {
namespace {

using testing::AllOf, testing::HasSubstr;

enum class Fault {
  kNone,
  kMissing,
  kVanishes,
  kErrorsNowAndThen,
  kZeros,
  kFlippedBit,
  kForeign,
  kHangs,
  kHangsAtOpen
};
constexpr unsigned kFaultKinds = 9;

// What goes wrong below one folder, from its so-manyth read on.
struct Trouble {
  fs::path folder;
  Fault fault = Fault::kNone;
  uint64_t good_reads = 0;
  ByteRange bad_bytes = {0, UINT64_MAX};
  std::atomic<uint64_t> reads = 0;
  std::atomic<bool> struck = false;
};

// It lives as long as any of its files: reads that hang outlast the engine.
class TroubledStorage final : public ForwardingStorage,
                              public std::enable_shared_from_this<TroubledStorage> {
 public:
  std::array<Trouble, 4> troubles;

  std::unique_ptr<File> Open(const fs::path& path) override {
    const auto trouble = std::ranges::find_if(troubles, [&](const Trouble& t) {
      return t.fault != Fault::kNone && LiesWithin(path, t.folder);
    });
    if (trouble == troubles.end()) return ForwardingStorage::Open(path);
    auto file =
        std::make_unique<TroubledFile>(ForwardingStorage::Open(path), shared_from_this(), *trouble);
    if (trouble->fault == Fault::kMissing || trouble->fault == Fault::kHangsAtOpen) {
      trouble->struck = true;
      if (trouble->fault == Fault::kMissing) return nullptr;
      Hang();
    }
    return file;
  }

  // Lets the hanging calls go on.
  void Release() {
    const MutexLock lock(mutex_);
    released_ = true;
    changed_.notify_all();
  }

 private:
  class TroubledFile final : public ForwardingFile {
   public:
    TroubledFile(std::unique_ptr<File> file, std::shared_ptr<TroubledStorage> storage,
                 Trouble& trouble)
        : ForwardingFile(std::move(file)), storage_(std::move(storage)), trouble_(trouble) {}

    void ReadPages(uint64_t offset, std::span<std::byte> out) const override {
      const uint64_t number = trouble_.reads++;
      ForwardingFile::ReadPages(offset, out);
      if (number < trouble_.good_reads || offset >= trouble_.bad_bytes.end() ||
          offset + out.size() <= trouble_.bad_bytes.offset) {
        return;
      }
      if (trouble_.fault == Fault::kErrorsNowAndThen && number % 3 != 0) return;
      trouble_.struck = true;
      switch (trouble_.fault) {
        case Fault::kZeros:
          return std::fill(out.begin(), out.end(), std::byte{0});
        case Fault::kFlippedBit:
          out[std::max(offset, trouble_.bad_bytes.offset) - offset] ^= std::byte{16};
          return;
        case Fault::kForeign:
          return std::reverse(out.begin(), out.end());
        case Fault::kHangs:
          // Then it writes nonsense, to memory that must by now be nobody's.
          storage_->Hang();
          return std::fill(out.begin(), out.end(), std::byte{0xff});
        default:
          Fail(ErrorKind::kIo, "cannot read {} at offset {}.", path().string(), offset);
      }
    }

   private:
    std::shared_ptr<TroubledStorage> storage_;
    Trouble& trouble_;
  };

  void Hang() {
    MutexLock lock(mutex_);
    while (!released_) lock.Wait(changed_);
  }

  Mutex mutex_;
  std::condition_variable changed_;
  bool released_ SLUICE_GUARDED_BY(mutex_) = false;
};

constexpr uint32_t kSchedulesEach = 125;

class FaultSchedules : public PlacedModel, public testing::WithParamInterface<uint32_t> {
 protected:
  void Run(uint32_t seed) {
    std::mt19937 random(seed);
    const auto storage = std::make_shared<TroubledStorage>();
    int hangs = 0;
    for (size_t i = 0; i < targets_.size(); ++i) {
      Trouble& trouble = storage->troubles[i];
      trouble.folder = targets_[i].folder;
      trouble.fault = random() % 3 == 0 ? Fault::kNone : static_cast<Fault>(random() % kFaultKinds);
      // These take real time.
      if (trouble.fault >= Fault::kHangs && random() % 3 != 0) trouble.fault = Fault::kFlippedBit;
      trouble.good_reads = random() % 2 == 0 ? 0 : random() % 20;
      hangs += trouble.fault >= Fault::kHangs ? 1 : 0;
    }
    EngineOptions options = options_;
    options.storage = storage.get();
    options.store.timeouts.hang_seconds = hangs > 0 ? 0.02 : 60;
    options.store.prefetch = false;  // A fault that strikes a read nobody wants need not be told.
    if (random() % 2 == 0) options.store.spine_cache_bytes.reset();
    if (random() % 4 == 0) options.store.expert_cache_bytes.reset();
    // In some, the read that hung comes back while the run goes on.
    const bool comes_back = random() % 2 == 0;
    options.warn = [&](const std::string& warning) {
      warnings_.push_back(warning);
      const auto waits = [&](const Trouble& t) {
        return t.fault >= Fault::kHangs && WarningsAbout(t.folder) == 0;
      };
      if (comes_back && std::ranges::none_of(storage->troubles, waits)) storage->Release();
    };

    warnings_.clear();
    EXPECT_TRUE(LogitsWith(options) == plain_logits_);
    for (const Trouble& trouble : std::span(storage->troubles).first(targets_.size())) {
      const size_t count = WarningsAbout(trouble.folder);
      // With so little patience, a busy machine can make a sound share seem to hang, or hide a
      // fault in a read that is given up.
      EXPECT_TRUE(hangs > 0 ? count <= 1 : count == (trouble.struck ? 1 : 0))
          << trouble.folder << count;
      // Of two that hang, the later may be given up with the earlier, and outlast the run
      // unnoticed.
      if (hangs == 1 && trouble.fault >= Fault::kHangs && trouble.struck) {
        EXPECT_EQ(count, 1);
      }
      struck_ += trouble.struck ? 1 : 0;
    }
    storage->Release();
    // The threads that were left behind hold its files until they end.
    while (storage.use_count() > 1) std::this_thread::yield();
  }

  void RunAll() {
    for (uint32_t seed = GetParam(); seed < GetParam() + kSchedulesEach && !HasFailure(); ++seed) {
      SCOPED_TRACE(seed);
      Run(seed);
    }
    EXPECT_GT(struck_, kSchedulesEach);
  }

  size_t WarningsAbout(const fs::path& folder) const {
    return std::ranges::count_if(
        warnings_, [&](auto& text) { return text.find(folder.string()) != text.npos; });
  }

  size_t struck_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Thousand, FaultSchedules, testing::Range(0u, 1000u, kSchedulesEach));

TEST_P(FaultSchedules, ChangeNoLogitAndWarnOnceOfEachShare) {
  options_.store.spine_cache_bytes = 0;
  PlaceOn(targets_);
  RunAll();
}

TEST_P(FaultSchedules, AndNoneOnAGpuThatReadsWeightsInPlace) {
  GpuSimulation gpu = {.unified = true};
  options_.store.spine_cache_bytes = 0;
  PlaceOn(targets_);
  options_.make_backend = [&gpu] { return MakeSimulatedGpu(gpu); };
  RunAll();
  EXPECT_GT(gpu.in_place_bytes, 0);
}

TEST_F(PlacedModel, ABadPageOfTheOriginalIsCoveredByAShareOrNamed) {
  PlaceOn(targets_);
  size_t covered = 0, failed = 0;
  const uint64_t size = fs::file_size(Shard(2));
  for (uint64_t page = size / kPageBytes - 20; page < size / kPageBytes; ++page) {
    for (const Fault fault : {Fault::kFlippedBit, Fault::kVanishes}) {
      const auto storage = std::make_shared<TroubledStorage>();
      Trouble& trouble = storage->troubles[0];
      trouble.folder = Shard(2);
      trouble.fault = fault;
      trouble.bad_bytes = {page * kPageBytes + 100, 1};
      options_.storage = storage.get();
      try {
        EXPECT_TRUE(RunsRight());
        EXPECT_EQ(warnings_.size(), trouble.struck ? 1 : 0);
        ++covered;
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), AllOf(HasSubstr(Shard(2).string()),
                                        HasSubstr(fmt::format("offset {}", page * kPageBytes))));
        ++failed;
      }
    }
  }
  EXPECT_GT(covered, 20);
  EXPECT_GT(failed, 0);
}

}  // namespace
}  // namespace sluice::test
