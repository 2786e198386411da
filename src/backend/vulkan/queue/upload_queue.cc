#include "backend/vulkan/queue/upload_queue.h"

#include <algorithm>
#include <utility>

#include "base/rounding.h"
#include "base/stopwatch.h"

namespace sluice::vulkan {

class UploadQueue::SentPoint final : public TimelinePoint {
 public:
  SentPoint(UploadQueue& queue, std::shared_ptr<double> gpu_seconds, double cpu_seconds)
      : TimelinePoint(queue.timeline_, queue.timeline_->submitted()),
        queue_(queue),
        gpu_seconds_(std::move(gpu_seconds)),
        cpu_seconds_(cpu_seconds) {}

  // The CPU fills one slot of the ring while the GPU empties another.
  double copy_seconds() const override {
    queue_.CollectTimings();
    return std::max(*gpu_seconds_, cpu_seconds_);
  }

 private:
  UploadQueue& queue_;
  std::shared_ptr<double> gpu_seconds_;
  double cpu_seconds_;
};

UploadQueue::UploadQueue(std::shared_ptr<Allocator> allocator, std::shared_ptr<ThreadPool> threads)
    : allocator_(std::move(allocator)),
      threads_(std::move(threads)),
      ring_(allocator_->Allocate(kSlots * kSlotBytes, MemoryUse::kShared)),
      timestamps_(allocator_->context().Make(vkCreateQueryPool, vkDestroyQueryPool,
                                             {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                              .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                              .queryCount = 2 * kSlots},
                                             "starting")),
      timeline_(std::make_shared<Timeline>(Context::Shared(allocator_->context().gpu()),
                                           allocator_->context().upload_queue(), kSlots,
                                           trace::kLink)) {}

FencePtr UploadQueue::Send(std::span<const HostToDeviceCopy> uploads, const FencePtr& after) {
  const auto gpu_seconds = std::make_shared<double>(0);
  double cpu_seconds = 0;
  size_t done = 0;  // The bytes of the first upload that earlier submissions have taken.
  do {
    VkCommandBuffer commands = timeline_->Begin();
    const size_t slot = timeline_->slot();
    if (timings_[slot].seconds) CollectTimings();
    vkResetQueryPool(allocator_->context().device(), timestamps_.get(), 2 * slot, 2);
    vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps_.get(),
                        2 * slot);
    for (size_t staged = 0; !uploads.empty() && staged < kSlotBytes;) {
      std::span<const std::byte> from = uploads.front().from.subspan(done);
      std::optional<Location> source = allocator_->Find(from.data());
      if (!source) {
        from = from.first(std::min(from.size(), kSlotBytes - staged));
        std::byte* const room = ring_.get() + slot * kSlotBytes + staged;
        const Stopwatch watch;
        Stage(from, room);
        cpu_seconds += watch.seconds();
        staged += RoundUp(from.size(), 64);
        source = allocator_->Find(room);
      }
      const Location target = allocator_->Find(uploads.front().to + done).value();
      const VkBufferCopy copy = {source.value().offset, target.offset, from.size()};
      vkCmdCopyBuffer(commands, source->buffer, target.buffer, 1, &copy);
      done += from.size();
      if (done < uploads.front().from.size()) continue;
      uploads = uploads.subspan(1);
      done = 0;
    }
    vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps_.get(),
                        2 * slot + 1);
    timeline_->Submit(after);
    timings_[slot] = {timeline_->submitted(), gpu_seconds};
  } while (!uploads.empty());
  return std::make_shared<SentPoint>(*this, gpu_seconds, cpu_seconds);
}

void UploadQueue::Stage(std::span<const std::byte> from, std::byte* to) {
  constexpr size_t kTaskBytes = 512 << 10;
  threads_->Run(DivideUp(from.size(), kTaskBytes), [&](size_t task, size_t) {
    const std::span<const std::byte> rest = from.subspan(task * kTaskBytes);
    std::ranges::copy(rest.first(std::min(rest.size(), kTaskBytes)), to + task * kTaskBytes);
  });
}

void UploadQueue::CollectTimings() {
  const Context& context = allocator_->context();
  const uint32_t bits = context.gpu().families[context.upload_queue().family].timestampValidBits;
  for (size_t slot = 0; slot < kSlots; ++slot) {
    if (!timings_[slot].seconds || !timeline_->Passed(timings_[slot].number)) continue;
    uint64_t stamps[2] = {};
    const VkResult result =
        vkGetQueryPoolResults(context.device(), timestamps_.get(), 2 * slot, 2, sizeof(stamps),
                              stamps, 8, VK_QUERY_RESULT_64_BIT);
    const std::shared_ptr<double> total = std::exchange(timings_[slot].seconds, nullptr);
    if (result != VK_SUCCESS) continue;
    const uint64_t ticks = (stamps[1] - stamps[0]) & UINT64_MAX >> (64 - bits);
    *total += 1e-9 * static_cast<double>(ticks) * context.gpu().properties.limits.timestampPeriod;
  }
}

}  // namespace sluice::vulkan
