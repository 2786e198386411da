#include "weights/store/device_spine.h"

#include <algorithm>
#include <utility>

namespace sluice {

std::vector<BlockSizes> DeviceSpine::Sizes(uint64_t max_streamed_bytes) const {
  std::vector<BlockSizes> sizes;
  sizes.reserve(blocks_.size());
  for (size_t block = 0; block < blocks_.size(); ++block) {
    const BlockSizes& on_host = host_.sizes()[block];
    const auto max_bytes = [&](size_t bytes) {
      return DeviceBlock::MaxBytes(device_, bytes, blocks_[block].tensors().size());
    };
    const uint64_t resident = max_bytes(on_host.resident);
    const uint64_t streamed = std::max(resident, max_bytes(on_host.streamed));
    sizes.push_back({on_host.published,
                     std::max(resident, resident_[block] ? resident_[block]->bytes() : 0),
                     streamed <= max_streamed_bytes ? streamed : 0});
  }
  return sizes;
}

void DeviceSpine::Plan(uint64_t allowance_bytes, bool stream_blocks) {
  plan_is_stale_ = false;
  // The matmuls of a block that cannot be streamed whole upload their weights in parts.
  std::vector<BlockSizes> sizes = Sizes(stream_blocks ? allowance_bytes : 0);
  if (allowance_bytes == allowance_bytes_ && sizes == sizes_) return;
  allowance_bytes_ = allowance_bytes;
  sizes_ = std::move(sizes);
  plan_ = PlanSpine(sizes_, allowance_bytes);

  streamed_.clear();
  for (size_t block = 0; block < blocks_.size(); ++block) {
    if (!plan_.resident[block]) resident_[block].reset();
  }
}

void DeviceSpine::UploadLoadedBlocks() {
  for (size_t block = 0; block < blocks_.size(); ++block) {
    if (!plan_.resident[block] || resident_[block]) continue;
    if (const std::optional<Weights> weights = host_.Peek(block)) MakeResident(block, *weights);
  }
  UpdateHostTiers();
}

void DeviceSpine::UpdateHostTiers() {
  std::vector<Spine::Tier> tiers(blocks_.size(), Spine::Tier::kHost);
  for (size_t block = 0; block < blocks_.size(); ++block) {
    if (plan_.resident[block])
      tiers[block] = resident_[block] ? Spine::Tier::kDevice : Spine::Tier::kAwaitingUpload;
  }
  host_.SetTiers(tiers);
}

bool DeviceSpine::MakeResident(size_t block, const Weights& weights) {
  const std::vector<Matrix> matrices = weights.All();
  if (DeviceBlock::Bytes(device_, matrices) > sizes_[block].resident) return false;
  DeviceBlock copy(device_, matrices);
  copy.AwaitArrival();
  resident_[block] = std::move(copy);
  return true;
}

bool DeviceSpine::Promote(size_t block) {
  if (!plan_.resident[block] || resident_[block]) return true;
  const std::optional<Weights> weights = host_.GetForUpload(block);
  if (!weights) return false;
  plan_is_stale_ = !MakeResident(block, *weights);
  if (plan_is_stale_) return false;
  UpdateHostTiers();
  return true;
}

Spine::Progress DeviceSpine::Load() {
  const auto on_device = static_cast<double>(plan_.resident_bytes);
  const auto on_host = static_cast<double>(host_.plan().resident_bytes);
  const double all = std::max(on_device + on_host, 1.0);
  double arrived = 0;
  for (size_t block = 0; block < blocks_.size(); ++block) {
    if (!plan_.resident[block]) continue;
    if (!resident_[block]) return {.fraction_done = arrived / all, .waiting = !Promote(block)};
    arrived += static_cast<double>(sizes_[block].resident);
  }
  Spine::Progress progress = host_.Load();
  progress.fraction_done = (on_device + progress.fraction_done * on_host) / all;
  return progress;
}

void DeviceSpine::StartUpload(size_t block, const Weights& weights) {
  if (streamed_.contains(block)) return;
  const std::vector<Matrix> matrices = weights.All();
  uint64_t bytes = DeviceBlock::Bytes(device_, matrices);
  for (const auto& [other, copy] : streamed_) bytes += copy.bytes();
  if (bytes <= plan_.buffer_bytes) streamed_.try_emplace(block, device_, matrices);
}

std::optional<Weights> DeviceSpine::GetStreamed(size_t block) {
  const size_t next = std::find(plan_.resident.begin() + static_cast<ptrdiff_t>(block) + 1,
                                plan_.resident.end(), false) -
                      plan_.resident.begin();
  std::erase_if(streamed_,
                [&](const auto& each) { return each.first != block && each.first != next; });
  // This call also makes the host read ahead, so it is made for the GPU's resident blocks too.
  std::optional<Weights> weights = host_.Get(block);
  if (plan_.buffer_bytes == 0) return weights;
  if (weights) StartUpload(block, *weights);
  // Only a block that is resident on the host is sure to stay in place during its upload.
  const std::optional<Weights> ahead = next < blocks_.size() ? host_.Peek(next) : std::nullopt;
  if (ahead && (weights || resident_[block])) StartUpload(next, *ahead);

  const auto copy = streamed_.find(block);
  if (copy == streamed_.end()) return weights;
  copy->second.AwaitArrival();
  return Weights(blocks_[block], copy->second.matrices());
}

std::optional<Weights> DeviceSpine::Get(size_t block) {
  if (!Promote(block)) return std::nullopt;
  const std::optional<Weights> weights = GetStreamed(block);
  return resident_[block] ? Peek(block) : weights;
}

std::optional<Weights> DeviceSpine::Peek(size_t block) const {
  if (!resident_[block]) return host_.Peek(block);
  return Weights(blocks_[block], resident_[block]->matrices());
}

}  // namespace sluice
