// Submits command buffers to one queue, and tells when each is done. Submissions are numbered from
// 1, and take turns with a fixed number of slots.
#pragma once

#include <atomic>
#include <cstdint>
#include <future>
#include <memory>
#include <string_view>
#include <vector>

#include "backend/memory.h"
#include "backend/vulkan/driver/context.h"
#include "base/trace.h"

namespace sluice::vulkan {

class Timeline;

// The fence at the end of one submission.
class TimelinePoint : public Fence {
 public:
  TimelinePoint(std::shared_ptr<Timeline> timeline, uint64_t number)
      : timeline_(std::move(timeline)), number_(number) {}

  bool Passed() const override;
  void Wait() override;
  double copy_seconds() const override { return 0; }

 private:
  friend class Timeline;

  std::shared_ptr<Timeline> timeline_;
  uint64_t number_;
};

// One thread at a time may record and submit, and any may wait. Once the driver has reported a
// failure, every call that can throw reports it again.
class Timeline {
 public:
  // While a trace is recorded, each submission is an event on `track`.
  Timeline(std::shared_ptr<Context> context, const Context::Queue& queue, size_t slots,
           std::string_view track);
  // Waits for all submissions.
  ~Timeline();

  // The slot of the submission that is being recorded, or will be next.
  size_t slot() const { return submitted_ % buffers_.size(); }
  bool recording() const { return recording_; }
  // Starts recording, once the slot's last submission is done.
  VkCommandBuffer Begin();
  // Submits what was recorded, to start after `after`, which is a TimelinePoint or null.
  void Submit(const FencePtr& after);

  uint64_t submitted() const { return submitted_; }
  // Whether the host has seen that all submissions are done. It does not ask the driver.
  bool known_idle() const { return completed_ >= submitted_; }
  // After a failure everything has passed, so that callers go on to a call that throws.
  bool Passed(uint64_t number);
  // Sleeps until the submission is done.
  void Wait(uint64_t number);
  // The calls of Wait that had to sleep.
  uint64_t waits() const { return waits_; }

 private:
  void Note(VkResult result);
  void TraceSubmission(const FencePtr& after);

  std::shared_ptr<Context> context_;
  Context::Queue queue_;
  Owned<VkCommandPool> pool_;
  Owned<VkSemaphore> semaphore_;
  std::vector<VkCommandBuffer> buffers_;
  std::string_view track_;
  // The traced submissions' waiting threads, which must end before the semaphore does.
  std::vector<std::shared_future<trace::Event>> traced_;
  bool recording_ = false;
  std::atomic<uint64_t> submitted_ = 0, completed_ = 0, waits_ = 0;
  std::atomic<VkResult> failure_ = VK_SUCCESS;
};

}  // namespace sluice::vulkan
