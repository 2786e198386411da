#include "weights/store/store.h"

#include <algorithm>

#include "weights/drives/attach.h"

namespace sluice {
namespace {

// The minimum is one expert in use and one being read. The default holds all of a token's experts
// in one layer of K3.
constexpr size_t kMinReadBuffers = 2;
constexpr size_t kDefaultReadBuffers = 16;

}  // namespace

Store::Store(Catalog catalog, const StoreOptions& options, StoreSetting setting)
    : catalog_(std::move(catalog)),
      options_(options),
      setting_(std::move(setting)),
      shards_(setting_.shards.empty() ? SourcesOf(catalog_) : setting_.shards),
      reader_(setting_.warn, options_.timeouts, setting_.helpers),
      spine_(reader_, shards_, SpineBlocks(),
             options_.packing == Packing::kOff ? std::nullopt : std::optional(setting_.cpu),
             *setting_.memory),
      experts_(reader_, shards_, catalog_.experts, *setting_.memory) {
  if (setting_.memory->kind() == MemoryKind::kDiscrete && options_.keep_on_device)
    device_spine_.emplace(Device::Of(*setting_.memory), spine_, SpineBlocks());
  if (setting_.state) AttachDerived(*setting_.state);
}

void Store::AttachDerived(const StateDir& state) {
  Storage& storage = *setting_.storage;
  Placement placement;
  try {
    if (options_.use_shares) placement = LoadPlacement(storage, state);
  } catch (const Error& error) {
    setting_.warn(fmt::format("no shares are used: {}", error.what()));
  }
  advice_ = placement.advice;

  Sources sources = shards_;
  if (options_.packing == Packing::kAuto) {
    const auto holds_spine = [](const Placement::Folder& folder) {
      return folder.cuts.contains(std::string(PackedSpine::kSourceName));
    };
    keeper_.emplace(storage, state, catalog_, shards_, spine_, setting_.warn)
        .Open(std::ranges::any_of(placement.folders, holds_spine));
    // Shares hold parts of the exact packed spine only, and never of the int8 one.
    if (spine_.file() != nullptr && !spine_.rounded()) sources.push_back(spine_.file()->source);
  }
  AttachShares(storage, state, placement, sources, options_.timeouts, setting_.warn);
}

uint64_t Store::min_bytes() const {
  return spine_.min_bytes() + kMinReadBuffers * experts_.buffer_bytes();
}

size_t Store::MaxExperts() const {
  return std::min<uint64_t>(options_.expert_cache_bytes.value_or(UINT64_MAX) /
                                std::max<uint64_t>(experts_.buffer_bytes(), 1),
                            experts_.expert_count());
}

void Store::Fit(const MemorySize& allowance, const PassOutline& pass) {
  SLUICE_CHECK(allowance.host >= min_bytes());
  allowance_ = allowance;
  pass_ = pass;
  if (device_spine_) FitDevice();
  FitHost();
}

void Store::FitDevice() {
  device_spine_->Plan(allowance_.device, pass_.many_tiles);
  const uint64_t slots =
      (allowance_.device - device_spine_->memory_bytes()) / experts_.slot_bytes();
  experts_.FitDevice(std::min<uint64_t>(slots, MaxExperts()));
  device_spine_->UploadLoadedBlocks();
}

void Store::FitHost() {
  const uint64_t allowance_bytes = allowance_.host;
  const uint64_t buffer_bytes = std::max<uint64_t>(experts_.buffer_bytes(), 1);
  const size_t first_buffers = std::min<uint64_t>(
      kDefaultReadBuffers, kMinReadBuffers + (allowance_bytes - min_bytes()) / 4 / buffer_bytes);
  uint64_t left = allowance_bytes - first_buffers * experts_.buffer_bytes();

  const uint64_t spine_cap = options_.spine_cache_bytes.value_or(UINT64_MAX);
  spine_.Fit(left, spine_cap);
  // What is left beside a spine that had to stream is less than one block: too little to matter.
  const bool spine_wants_more = spine_.plan().streamed_bytes > 0 && spine_cap >= left;
  const size_t buffers = spine_wants_more ? 0 : (left - spine_.memory_bytes()) / buffer_bytes;
  const size_t capacity = std::min(buffers, MaxExperts() - experts_.device_capacity());

  // In prefill the drives can run up to a layer ahead of the matmuls. The buffers for that may
  // borrow the cache's empty part, or an eighth of the cache if that is more.
  const size_t wanted = std::min(pass_.uses_per_layer * 3 / 2, experts_.experts_per_layer());
  const size_t held = std::min(experts_.size() - experts_.device_size(), capacity);
  const size_t borrowed = std::min(std::max(wanted, first_buffers) - first_buffers,
                                   std::max(buffers - held, buffers / 8));
  experts_.Fit(std::min(capacity, buffers - borrowed), first_buffers + borrowed);
}

Spine::Progress Store::LoadSpine() {
  if (!device_spine_) return spine_.Load();
  Spine::Progress progress = device_spine_->Load();
  for (; device_spine_->plan_is_stale(); progress = device_spine_->Load()) Fit(allowance_, pass_);
  return progress;
}

std::optional<Weights> Store::GetSpine(size_t block) {
  if (!device_spine_) return spine_.Get(block);
  std::optional<Weights> weights = device_spine_->Get(block);
  for (; device_spine_->plan_is_stale(); weights = device_spine_->Get(block))
    Fit(allowance_, pass_);
  return weights;
}

std::optional<Weights> Store::PeekSpine(size_t block) {
  const std::optional<Weights> resident =
      device_spine_ ? device_spine_->Peek(block) : spine_.Peek(block);
  return resident ? resident : spine_.PeekStreamed(block);
}

Spine::Progress Store::WriteSpine() {
  return keeper_ ? keeper_->Write() : Spine::Progress{.done = true};
}

std::vector<float> Store::ReadFloats(std::span<const TensorRef> tensors) {
  Lookup lookup = NewLookup();
  return lookup.Floats(lookup.Add(tensors), tensors.size());
}

std::vector<int64_t> Store::ReadIntegers(const TensorRef& tensor) {
  Lookup lookup = NewLookup();
  return lookup.Integers(lookup.Add({&tensor, 1}), 1);
}

}  // namespace sluice
