#include "backend/vulkan/queue/timeline.h"

namespace sluice::vulkan {
namespace {

VkResult WaitFor(VkDevice device, VkSemaphore semaphore, uint64_t value) {
  const VkSemaphoreWaitInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                    .semaphoreCount = 1,
                                    .pSemaphores = &semaphore,
                                    .pValues = &value};
  return vkWaitSemaphores(device, &info, UINT64_MAX);
}

}  // namespace

bool TimelinePoint::Passed() const { return timeline_->Passed(number_); }

void TimelinePoint::Wait() { timeline_->Wait(number_); }

Timeline::Timeline(std::shared_ptr<Context> context, const Context::Queue& queue, size_t slots,
                   std::string_view track)
    : context_(std::move(context)), queue_(queue), buffers_(slots), track_(track) {
  pool_ = context_->Make(vkCreateCommandPool, vkDestroyCommandPool,
                         {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                          .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                          .queueFamilyIndex = queue.family},
                         "starting");
  const VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                          .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  semaphore_ = context_->Make(vkCreateSemaphore, vkDestroySemaphore,
                              {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type}, "starting");
  const VkCommandBufferAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = pool_.get(),
                                            .commandBufferCount = static_cast<uint32_t>(slots)};
  Check(vkAllocateCommandBuffers(context_->device(), &info, buffers_.data()), "starting");
}

// On a lost device this returns at once.
Timeline::~Timeline() { WaitFor(context_->device(), semaphore_.get(), submitted_); }

void Timeline::Note(VkResult result) {
  if (result != VK_SUCCESS) failure_ = result;
  Check(failure_, "computing");
}

VkCommandBuffer Timeline::Begin() {
  Wait(submitted_ + 1 - std::min<uint64_t>(submitted_ + 1, buffers_.size()));
  const VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                         .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
  Note(vkBeginCommandBuffer(buffers_[slot()], &info));
  recording_ = true;
  return buffers_[slot()];
}

void Timeline::Submit(const FencePtr& after) {
  recording_ = false;
  Note(vkEndCommandBuffer(buffers_[slot()]));
  const auto* point = static_cast<const TimelinePoint*>(after.get());
  const uint32_t waits = point != nullptr ? 1 : 0;
  const uint64_t number = submitted_ + 1;
  VkSemaphore awaited = point != nullptr ? point->timeline_->semaphore_.get() : nullptr;
  VkSemaphore own = semaphore_.get();
  const VkPipelineStageFlags stages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  const VkTimelineSemaphoreSubmitInfo values = {
      .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
      .waitSemaphoreValueCount = waits,
      .pWaitSemaphoreValues = point != nullptr ? &point->number_ : nullptr,
      .signalSemaphoreValueCount = 1,
      .pSignalSemaphoreValues = &number};
  Note(context_->Submit(queue_, {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                 .pNext = &values,
                                 .waitSemaphoreCount = waits,
                                 .pWaitSemaphores = &awaited,
                                 .pWaitDstStageMask = &stages,
                                 .commandBufferCount = 1,
                                 .pCommandBuffers = &buffers_[slot()],
                                 .signalSemaphoreCount = 1,
                                 .pSignalSemaphores = &own}));
  submitted_ = number;
  if (trace::Recording()) TraceSubmission(after);
}

// Few drivers can relate their timestamps to the host's clock, so a thread watches the semaphores.
void Timeline::TraceSubmission(const FencePtr& after) {
  const auto watch = [this, after, number = submitted_.load(), submitted_at = trace::Now()] {
    const auto* point = static_cast<const TimelinePoint*>(after.get());
    if (point != nullptr)
      WaitFor(context_->device(), point->timeline_->semaphore_.get(), point->number_);
    const double begin = point != nullptr ? trace::Now() : submitted_at;
    WaitFor(context_->device(), semaphore_.get(), number);
    return trace::Event{std::string(track_), "submission", begin, trace::Now()};
  };
  trace::AddLater([event = traced_.emplace_back(std::async(std::launch::async, watch))] {
    return event.get();
  });
}

bool Timeline::Passed(uint64_t number) {
  if (number <= completed_ || failure_ != VK_SUCCESS) return true;
  uint64_t reached = 0;
  const VkResult result =
      vkGetSemaphoreCounterValue(context_->device(), semaphore_.get(), &reached);
  // Some drivers show a lost device only by setting every semaphore to its highest value.
  if (result != VK_SUCCESS || reached == UINT64_MAX) {
    failure_ = result != VK_SUCCESS ? result : VK_ERROR_DEVICE_LOST;
    return true;
  }
  completed_ = reached;
  return number <= reached;
}

void Timeline::Wait(uint64_t number) {
  if (!Passed(number)) {
    ++waits_;
    Note(WaitFor(context_->device(), semaphore_.get(), number));
    Passed(number);
  }
  Check(failure_, "computing");
}

}  // namespace sluice::vulkan
