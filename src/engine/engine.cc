#include "engine/engine.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/rounding.h"
#include "base/stopwatch.h"
#include "base/units.h"
#include "checkpoint/model_folder.h"
#include "io/system.h"
#include "model/kimi/kimi.h"

namespace sluice {
namespace {

// Long enough for tiles that multiply at full speed, short enough to stop within a second.
constexpr double kStepSeconds = 0.4;
constexpr double kPollSeconds = 0.05;

uint64_t ChooseBudget(const EngineOptions& options) {
  const uint64_t free = AvailableMemoryBytes();
  const uint64_t ours = ResidentBytes();
  // Running into swap is several times slower than a smaller cache, so leave others some room.
  const uint64_t usual = ours + free - std::min<uint64_t>(free / 10, 4'000'000'000);
  if (!options.memory_bytes) return usual;
  // Page tables are not part of the budget, but a cgroup counts them.
  const uint64_t most = ours + free - free / 100;
  if (*options.memory_bytes <= most) return *options.memory_bytes;
  options.warn(fmt::format("only {} of memory is available, not {}; using that.", FormatSize(most),
                           FormatSize(*options.memory_bytes)));
  return most;
}

void WarnOfCachedReads(const Checkpoint& checkpoint, const EngineOptions& options) {
  for (const std::shared_ptr<const File>& shard : checkpoint.shards) {
    if (shard->direct()) continue;
    options.warn(fmt::format(
        "the file system of {} offers no direct reads; falling back to the page cache, which is "
        "slower. ext4 and XFS offer them.",
        shard->path().string()));
    return;
  }
}

StoreOptions StoreOptionsOf(const Checkpoint& checkpoint, const EngineOptions& options) {
  StoreOptions store = options.store;
  // Its point is to take no room.
  if (checkpoint.stand_in == kHollowStandIn && store.packing == Packing::kAuto) {
    store.packing = Packing::kMemory;
  }
  return store;
}

StoreSetting SettingOf(const std::filesystem::path& model, const EngineOptions& options) {
  StoreSetting setting = {
      .storage = options.storage, .cpu = CpuOptionsOf(options), .warn = options.warn};
  if (!options.state_dir.empty()) setting.state = StateOf(model, options);
  return setting;
}

}  // namespace

ModelState StateOf(const std::filesystem::path& model, const EngineOptions& options) {
  if (options.state_dir.empty()) {
    Fail(ErrorKind::kUsage, "there is no folder for checksums. Set HOME, or pass --state-dir.");
  }
  CheckOutsideModel(options.state_dir, *options.storage, model, "Pass another --state-dir.");
  return {options.state_dir, ModelFolders(*options.storage, model).front()};
}

CpuOptions CpuOptionsOf(const EngineOptions& options) {
  return {options.threads != 0 ? options.threads : UsableCores(), options.isa};
}

Engine::Engine(const std::filesystem::path& model, EngineOptions options)
    : options_(std::move(options)),
      memory_bytes_(ChooseBudget(options_)),
      checkpoint_(OpenCheckpoint(*options_.storage, model, options_.checkpoint)),
      backend_(MakeCpuBackend(CpuOptionsOf(options_))),
      store_(kimi::MakeCatalog(checkpoint_), StoreOptionsOf(checkpoint_, options_),
             SettingOf(model, options_)),
      model_(kimi::MakeModel(checkpoint_, store_, *backend_)) {
  WarnOfCachedReads(checkpoint_, options_);
}

RouteShape Engine::route_shape() const {
  return {model_.moe_layers, checkpoint_.config.moe.experts, checkpoint_.config.moe.top_k};
}

MemoryBudget& Engine::budget() {
  if (budget_) return *budget_;
  // Code not yet run, stacks, the heap's small things, and embedding rows on their way.
  const uint64_t scratch_bytes = Pass::LargestScratchBytes(model_);
  const uint64_t loose_bytes = 8'000'000 + scratch_bytes / 4;
  fixed_bytes_ = ResidentBytes() + loose_bytes + backend_->OverheadBytes(scratch_bytes);
  const uint64_t needed = fixed_bytes_ + store_.least_bytes();
  return budget_.emplace(memory_bytes_ - std::min(needed, memory_bytes_));
}

void Engine::CheckRoom(const MemoryBudget::Claim& claim, uint64_t bytes,
                       const std::string& purpose) {
  if (bytes <= claim.room()) return;
  const uint64_t program_bytes = fixed_bytes_ + budget().total() - claim.room();
  // Rounded up past what one run's own size differs from the next's.
  const uint64_t needed = program_bytes + store_.least_bytes() + bytes + 2'000'000;
  const uint64_t unit = needed < 1'000'000'000 ? 1'000'000 : 100'000'000;
  Fail(ErrorKind::kMemory,
       "a memory budget of {} is too small: weights in transit need {}, {} {} and the program {}. "
       "Give it at least --memory {}M, and close other programs if that much is not free.",
       FormatSize(memory_bytes_), FormatSize(store_.least_bytes()), purpose, FormatSize(bytes),
       FormatSize(program_bytes), RoundUp(needed, unit) / 1'000'000);
}

void Engine::Resize(MemoryBudget::Claim& claim, uint64_t bytes, size_t pass_rows) {
  claim.Resize(bytes);
  store_.Fit(store_.least_bytes() + budget().unclaimed(), pass_rows * model_.experts.top_k);
}

bool Engine::WriteSpine(const Watcher& watcher) {
  return Repeat(Task::kPacking, watcher, [&] { return store_.WriteSpine(); });
}

bool Engine::Load(const Watcher& watcher) {
  if (!WriteSpine(watcher)) return false;
  if (!Repeat(Task::kSpine, watcher, [&] { return store_.spine().Load(); })) return false;
  if (!options_.preload_experts || preloaded_) return true;
  preloaded_ = LoadExperts(watcher);
  return preloaded_;
}

bool Engine::Repeat(Task task, const Watcher& watcher,
                    const std::function<Spine::Progress()>& step) {
  for (Spine::Progress progress = step(); !progress.done; progress = step()) {
    watcher.progress(task, progress.fraction_done);
    if (watcher.stop_requested()) return false;
    if (progress.waiting) store_.reader().AwaitAny(kPollSeconds);
  }
  return true;
}

bool Engine::LoadExperts(const Watcher& watcher) {
  ExpertCache& cache = store_.experts();
  size_t loaded = 0;
  for (size_t layer = 0; layer < cache.table().size(); ++layer) {
    std::vector<uint32_t> experts(std::min(cache.table()[layer].size(), cache.capacity() - loaded));
    std::iota(experts.begin(), experts.end(), 0);
    ExpertRequest request(cache, layer, experts);
    for (size_t i = 0; i < experts.size();) {
      watcher.progress(Task::kExperts,
                       static_cast<double>(loaded + i) / static_cast<double>(cache.capacity()));
      if (watcher.stop_requested()) return false;
      request.Get(i) ? request.Release(i++) : store_.reader().AwaitAny(kPollSeconds);
    }
    loaded += experts.size();
  }
  return true;
}

bool Engine::Run(Pass& pass, const Watcher& watcher, const std::function<void()>& after_step) {
  while (!pass.done()) {
    if (watcher.stop_requested()) return false;
    const double flops_before = pass.flops_done();
    const Stopwatch watch;
    if (!pass.Step(kStepSeconds * recent_flops_ / recent_seconds_)) {
      store_.reader().AwaitAny(kPollSeconds);
    } else if (pass.flops_done() > flops_before) {
      const double seconds = watch.seconds();
      const double kept = std::exp(-seconds / kStepSeconds);
      recent_flops_ = kept * recent_flops_ + (pass.flops_done() - flops_before);
      recent_seconds_ = kept * recent_seconds_ + seconds;
    }
    after_step();
  }
  store_.reader().Report();
  return true;
}

}  // namespace sluice
