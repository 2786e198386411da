#include "engine/engine.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/rounding.h"
#include "base/stopwatch.h"
#include "base/units.h"
#include "engine/setup.h"
#include "model/checked_model.h"
#include "model/decoder.h"
#include "os/system.h"
#include "weights/safetensors/model_folder.h"

namespace sluice {
namespace {

// Long enough for tiles that multiply at full speed, short enough to stop within a second.
constexpr double kStepSeconds = 0.4;
constexpr double kPollSeconds = 0.05;

// Rounded up past what one run's own size differs from the next's.
uint64_t EnoughMegabytes(uint64_t bytes) {
  bytes += 2'000'000;
  return RoundUp(bytes, bytes < 1'000'000'000 ? 1'000'000 : 100'000'000) / 1'000'000;
}

std::filesystem::path DrafterFolder(const Checkpoint& checkpoint, const EngineOptions& options) {
  const std::filesystem::path usual = checkpoint.folder / kDrafterFolder;
  std::error_code ignored;
  return options.drafter.value_or(std::filesystem::is_directory(usual, ignored) ? usual : "");
}

}  // namespace

Engine::Engine(const std::filesystem::path& model, EngineOptions options)
    : options_(std::move(options)),
      files_(CheckedModel::Open(model, OpenOptionsOf(options_))),
      checkpoint_(files_->checkpoint()),
      backend_(MakeBackend(options_)),
      memory_bytes_(ClaimBudget(options_, checkpoint_, claim_)),
      state_(files_->State()),
      store_(decoder::MakeCatalog(checkpoint_, options_.spine),
             StoreOptionsOf(checkpoint_, options_),
             StoreSettingOf(state_, options_, *backend_, files_->shards())),
      model_(decoder::MakeModel(checkpoint_, store_, *backend_)) {
  WarnOfSlowReads(checkpoint_, options_);
  if (options_.spine != SpineForm::kExact)
    options_.warn(
        "the spine is rounded to int8, so answers are not exact. `sluice compare` measures the "
        "cost.");
  const std::filesystem::path drafter = options_.drafts ? DrafterFolder(checkpoint_, options_) : "";
  if (!drafter.empty()) LoadDrafter(drafter);
  if (!options_.make_peers) return;
  peers_ = options_.make_peers(*this);
  model_.peers = peers_.get();
  options_.pass_rows =
      std::min(options_.pass_rows != 0 ? options_.pass_rows : SIZE_MAX, peers_->max_rows());
}

Engine::~Engine() = default;

uint64_t Engine::identity() const { return files_->identity(); }

// Its bytes are used once a pass, like the spine's, so a GPU that is short of room gains nothing
// by holding them.
Place Engine::PlaceForDrafter(uint64_t bytes) const {
  const Device* device = backend_->device();
  const bool on_device =
      device != nullptr && 4 * bytes < device->budget_bytes() - device->used_bytes();
  if (!on_device && ResidentBytes() + bytes + store_.min_bytes() > memory_bytes_) {
    Fail(ErrorKind::kMemory,
         "a memory budget of {} has no room for the drafter's {}. Raise --memory, or pass --draft "
         "copy.",
         FormatSize(memory_bytes_), FormatSize(bytes));
  }
  return on_device ? Place::kBackend : Place::kHost;
}

void Engine::LoadDrafter(const std::filesystem::path& folder) {
  if (IsDspark(*options_.storage, folder)) {
    DsparkCheckpoint drafter = files_->OpenDspark(folder);
    const Place place = PlaceForDrafter(Dspark::WeightBytes(drafter));
    drafter_ = std::make_unique<Dspark>(std::move(drafter), place, model_, store_, *backend_);
    return;
  }
  small_drafter_ = std::make_unique<SmallDrafter>(folder, checkpoint_, options_, *backend_);
  small_drafter_->Load(PlaceForDrafter(small_drafter_->weight_bytes()));
}

const VisionCheckpoint& Engine::vision() {
  return vision_ ? *vision_ : vision_.emplace(files_->OpenVision());
}

PhaseStats Engine::Totals() {
  PhaseStats totals = {age_.seconds(),
                       store_.reader().waited_seconds(),
                       /*passes=*/0,
                       flops_,
                       store_.spine().bytes_read(),
                       store_.experts().traffic(),
                       backend_->traffic(),
                       store_.reader().traffic()};
  if (peers_) peers_->AddTraffic(totals.experts, totals.drives);
  return totals;
}

RouteShape Engine::route_shape() const {
  return {model_.moe_layers, checkpoint_.config.moe.experts, checkpoint_.config.moe.top_k};
}

Precision Engine::prompt_precision() const {
  return backend_->device() != nullptr && !options_.strict ? Precision::kBf16 : Precision::kFloat32;
}

MemoryBudget& Engine::budget() {
  if (budget_) return *budget_;
  // Code not yet run, stacks, the heap's small things, and embedding rows on their way.
  const uint64_t scratch_bytes = Pass::LargestScratchBytes(model_, *backend_);
  const uint64_t loose_bytes = 8'000'000 + scratch_bytes / 4;
  const MemorySize drafting = small_drafter_ ? small_drafter_->working_size() : MemorySize();
  fixed_.host = ResidentBytes() + drafting.host + loose_bytes +
                backend_->OverheadBytes(Pass::LargestInputBytes(model_, *backend_));
  MemorySize left = {memory_bytes_ - std::min(fixed_.host + store_.min_bytes(), memory_bytes_)};
  if (const Device* device = backend_->device()) {
    // Twice the files is more than their weights and all buffers.
    uint64_t file_bytes = 0;
    for (const std::shared_ptr<const File>& shard : checkpoint_.shards) file_bytes += shard->size();
    fixed_.device =
        device->used_bytes() + drafting.device +
        device->PinFootprint(std::min(memory_bytes_, 2 * file_bytes + store_.min_bytes()));
    left.device = device->budget_bytes() - std::min(fixed_.device, device->budget_bytes());
  }
  return budget_.emplace(left);
}

void Engine::CheckRoom(const MemoryBudget::Claim& claim, const MemorySize& size,
                       const std::string& purpose) {
  if (size.Within(claim.room())) return;
  const MemorySize program = fixed_ + budget().total() - claim.room();
  if (const Device* device = backend_->device(); device != nullptr && device->integrated()) {
    const uint64_t gpu_megabytes = EnoughMegabytes(
        size.device > claim.room().device ? device->BudgetFor(program.device + size.device)
                                          : device->budget_bytes());
    Fail(ErrorKind::kMemory,
         "a memory budget of {}, of which the integrated GPU has {}, is too small for {}. Give it "
         "at least --memory {}M --gpu-memory {}M, or pass --device cpu.",
         FormatSize(memory_bytes_ + device->budget_bytes()), FormatSize(device->budget_bytes()),
         purpose, EnoughMegabytes(program.host + store_.min_bytes() + size.host) + gpu_megabytes,
         gpu_megabytes);
  }
  if (size.host > claim.room().host) {
    Fail(
        ErrorKind::kMemory,
        "a memory budget of {} is too small: weights in transit need {}, {} {} and the program {}. "
        "Give it at least --memory {}M, and close other programs if that much is not free.{}",
        FormatSize(memory_bytes_), FormatSize(store_.min_bytes()), purpose, FormatSize(size.host),
        FormatSize(program.host), EnoughMegabytes(program.host + store_.min_bytes() + size.host),
        backend_->device() != nullptr ? " --device cpu needs less for weights in transit." : "");
  }
  Fail(ErrorKind::kMemory,
       "a GPU memory budget of {} is too small: {} needs {} and the program {}. Give it at least "
       "--gpu-memory {}M if that much is free, or pass --device cpu.",
       FormatSize(backend_->device()->budget_bytes()), purpose, FormatSize(size.device),
       FormatSize(program.device),
       EnoughMegabytes(backend_->device()->BudgetFor(program.device + size.device)));
}

void Engine::Resize(MemoryBudget::Claim& claim, const MemorySize& size, size_t pass_rows) {
  claim.Resize(size);
  store_.Fit(budget().unclaimed() + MemorySize{.host = store_.min_bytes()},
             Pass::Outline(model_, *backend_, pass_rows));
}

bool Engine::WriteSpine(const Watcher& watcher) {
  return Repeat(Task::kPacking, watcher, [&] { return store_.WriteSpine(); });
}

bool Engine::Load(const Watcher& watcher) {
  if (!WriteSpine(watcher)) return false;
  if (!Repeat(Task::kSpine, watcher, [&] { return store_.LoadSpine(); })) return false;
  if (!options_.preload_experts || preloaded_) return true;
  preloaded_ = Preload(watcher);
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

bool Engine::Preload(const Watcher& watcher) {
  std::vector<std::vector<uint32_t>> experts;
  size_t room = store_.experts().capacity();
  for (const auto& layer : store_.experts().table()) {
    std::vector<uint32_t>& first = experts.emplace_back();
    for (uint32_t expert = 0; expert < layer.size() && first.size() < room; ++expert) {
      if (store_.experts().owns(expert)) first.push_back(expert);
    }
    room -= first.size();
  }
  return LoadExperts(experts, watcher);
}

bool Engine::LoadExperts(std::span<const std::vector<uint32_t>> experts, const Watcher& watcher) {
  double loaded = 0, all = 0;
  for (const std::vector<uint32_t>& layer : experts) all += static_cast<double>(layer.size());
  for (size_t layer = 0; layer < experts.size(); ++layer) {
    ExpertRequest request(store_.experts(), layer, experts[layer]);
    for (size_t i = 0; i < experts[layer].size();) {
      watcher.progress(Task::kExperts, (loaded + static_cast<double>(i)) / all);
      if (watcher.stop_requested()) return false;
      request.Get(i) ? request.Release(i++) : store_.reader().AwaitAny(kPollSeconds);
    }
    loaded += static_cast<double>(experts[layer].size());
  }
  return true;
}

bool Engine::Step(Pass& pass) {
  bool worked = false;
  Pace([&](double flops) {
    const double before = pass.flops_done();
    worked = pass.Step(flops);
    return pass.flops_done() - before;
  });
  if (!worked) store_.reader().AwaitAny(kPollSeconds);
  if (pass.done()) store_.reader().Report();
  return worked;
}

double Engine::Pace(const std::function<double(double)>& work) {
  const Stopwatch watch;
  const double flops = work(kStepSeconds * recent_flops_ / recent_seconds_);
  if (flops <= 0) return 0;
  const double seconds = watch.seconds(), kept = std::exp(-seconds / kStepSeconds);
  recent_flops_ = kept * recent_flops_ + flops;
  recent_seconds_ = kept * recent_seconds_ + seconds;
  flops_ += flops;
  return flops;
}

}  // namespace sluice
