#include "weights/store/device_spine.h"

#include <algorithm>
#include <utility>

namespace sluice {

std::vector<BlockSizes> DeviceSpine::Sizes(uint64_t max_visitor_bytes) const {
  std::vector<BlockSizes> sizes;
  sizes.reserve(blocks_.size());
  for (size_t block = 0; block < blocks_.size(); ++block) {
    const BlockSizes& on_host = host_.sizes()[block];
    const auto most = [&](size_t bytes) {
      return DeviceBlock::MaxBytes(device_, bytes, blocks_[block].tensors().size());
    };
    const uint64_t resident = most(on_host.resident);
    const uint64_t visitor = std::max(resident, most(on_host.streamed));
    sizes.push_back({on_host.published,
                     std::max(resident, kept_[block] ? kept_[block]->bytes() : 0),
                     visitor <= max_visitor_bytes ? visitor : 0});
  }
  return sizes;
}

void DeviceSpine::Plan(uint64_t allowance_bytes, bool with_visits) {
  plan_is_stale_ = false;
  // The products of a block that cannot visit send their weights in pieces.
  std::vector<BlockSizes> sizes = Sizes(with_visits ? allowance_bytes : 0);
  if (allowance_bytes == allowance_bytes_ && sizes == sizes_) return;
  allowance_bytes_ = allowance_bytes;
  sizes_ = std::move(sizes);
  plan_ = PlanSpine(sizes_, allowance_bytes);

  visitors_.clear();
  for (size_t block = 0; block < blocks_.size(); ++block) {
    if (!plan_.resident[block]) kept_[block].reset();
  }
}

void DeviceSpine::Settle() {
  for (size_t block = 0; block < blocks_.size(); ++block) {
    if (!plan_.resident[block] || kept_[block]) continue;
    if (const std::optional<Weights> weights = host_.Peek(block)) Keep(block, *weights);
  }
  TellHost();
}

void DeviceSpine::TellHost() {
  std::vector<Spine::Home> homes(blocks_.size(), Spine::Home::kHost);
  for (size_t block = 0; block < blocks_.size(); ++block) {
    if (plan_.resident[block])
      homes[block] = kept_[block] ? Spine::Home::kDevice : Spine::Home::kOwed;
  }
  host_.SetHomes(homes);
}

bool DeviceSpine::Keep(size_t block, const Weights& weights) {
  const std::vector<Matrix> matrices = weights.All();
  if (DeviceBlock::Bytes(device_, matrices) > sizes_[block].resident) return false;
  DeviceBlock copy(device_, matrices);
  copy.AwaitArrival();
  kept_[block] = std::move(copy);
  return true;
}

bool DeviceSpine::Promote(size_t block) {
  if (!plan_.resident[block] || kept_[block]) return true;
  const std::optional<Weights> weights = host_.Lend(block);
  if (!weights) return false;
  plan_is_stale_ = !Keep(block, *weights);
  if (plan_is_stale_) return false;
  TellHost();
  return true;
}

Spine::Progress DeviceSpine::Load() {
  const auto on_device = static_cast<double>(plan_.resident_bytes);
  const auto on_host = static_cast<double>(host_.plan().resident_bytes);
  const double all = std::max(on_device + on_host, 1.0);
  double arrived = 0;
  for (size_t block = 0; block < blocks_.size(); ++block) {
    if (!plan_.resident[block]) continue;
    if (!kept_[block]) return {.fraction_done = arrived / all, .waiting = !Promote(block)};
    arrived += static_cast<double>(sizes_[block].resident);
  }
  Spine::Progress progress = host_.Load();
  progress.fraction_done = (on_device + progress.fraction_done * on_host) / all;
  return progress;
}

void DeviceSpine::Invite(size_t block, const Weights& weights) {
  if (visitors_.contains(block)) return;
  const std::vector<Matrix> matrices = weights.All();
  uint64_t bytes = DeviceBlock::Bytes(device_, matrices);
  for (const auto& [other, visitor] : visitors_) bytes += visitor.bytes();
  if (bytes <= plan_.transit_bytes) visitors_.try_emplace(block, device_, matrices);
}

std::optional<Weights> DeviceSpine::Visit(size_t block) {
  const size_t next = std::find(plan_.resident.begin() + static_cast<ptrdiff_t>(block) + 1,
                                plan_.resident.end(), false) -
                      plan_.resident.begin();
  std::erase_if(visitors_,
                [&](const auto& each) { return each.first != block && each.first != next; });
  // This also has the host read ahead.
  std::optional<Weights> weights = host_.Get(block);
  if (plan_.transit_bytes == 0) return weights;
  if (weights) Invite(block, *weights);
  // Only a resident block is sure to stay as it is while it is sent.
  const std::optional<Weights> ahead = next < blocks_.size() ? host_.Peek(next) : std::nullopt;
  if (ahead && (weights || kept_[block])) Invite(next, *ahead);

  const auto visitor = visitors_.find(block);
  if (visitor == visitors_.end()) return weights;
  visitor->second.AwaitArrival();
  return Weights(blocks_[block], visitor->second.matrices());
}

std::optional<Weights> DeviceSpine::Get(size_t block) {
  if (!Promote(block)) return std::nullopt;
  const std::optional<Weights> weights = Visit(block);
  return kept_[block] ? Peek(block) : weights;
}

std::optional<Weights> DeviceSpine::Peek(size_t block) const {
  if (!kept_[block]) return host_.Peek(block);
  return Weights(blocks_[block], kept_[block]->matrices());
}

}  // namespace sluice
