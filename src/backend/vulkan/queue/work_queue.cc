#include "backend/vulkan/queue/work_queue.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backend/vulkan/shaders/jobs.h"
#include "base/error.h"
#include "base/rounding.h"

namespace sluice::vulkan {
namespace {

// Operations wait for others to share their submission until they add up to this much. An idle GPU
// gets them sooner.
constexpr double kBusyBatchSeconds = 2e-3, kIdleBatchSeconds = 50e-6;
// Every GPU allows so many workgroups in a dispatch.
constexpr uint32_t kMaxGroups = 65535;

// The bytes that a job takes in a submission's arguments, with its entry in the table.
size_t BytesOf(const Job& job) { return 8 + RoundUp(job.arguments.size(), 8); }

Allocator::Allocation AllocateArguments(Allocator& allocator) {
  constexpr size_t kBytes = WorkQueue::kSlots * WorkQueue::kSlotBytes;
  try {
    return allocator.Allocate(kBytes, MemoryUse::kArguments);
  } catch (const Error&) {
    // The CPU reaches only 256 MB of an older card's memory, and other programs may have filled it.
    return allocator.Allocate(kBytes, MemoryUse::kShared);
  }
}

}  // namespace

WorkQueue::WorkQueue(std::shared_ptr<Allocator> allocator)
    : allocator_(std::move(allocator)),
      arguments_(AllocateArguments(*allocator_)),
      arguments_address_(allocator_->Find(arguments_.get()).value().address),
      timeline_(std::make_shared<Timeline>(Context::Shared(allocator_->context().gpu()),
                                           allocator_->context().work_queue(), kSlots,
                                           trace::kGpu)) {}

uint64_t WorkQueue::Add(Operation operation) {
  for (const Job& job : operation.jobs) {
    SLUICE_CHECK(job.groups > 0 && job.seconds > 0 && job.arguments.size() <= kMaxJobBytes);
    // A shader that does not compile must fail here, where no earlier operation is lost by it.
    allocator_->context().PipelineOf(job.shader);
  }
  const MutexLock lock(mutex_);
  const double waiting = schedule_.seconds();
  if (waiting >= kBusyBatchSeconds ||
      (waiting >= kIdleBatchSeconds && timeline_->Passed(timeline_->submitted())))
    SubmitScheduled(/*to_host=*/false);
  // A submission sees all that was written by those which the host has seen to end.
  if (schedule_.empty() && timeline_->known_idle()) schedule_.ForgetTaken();
  visible_to_host_ = false;
  return schedule_.Add(std::move(operation));
}

bool WorkQueue::Retract(uint64_t number) {
  const MutexLock lock(mutex_);
  return schedule_.Retract(number);
}

void WorkQueue::WorkAfter(const FencePtr& fence) {
  const MutexLock lock(mutex_);
  SubmitScheduled(/*to_host=*/false);
  // A submission waits for one fence, so an earlier one gets an empty submission.
  if (after_) {
    Commands();
    SubmitRecorded();
  }
  after_ = fence;
}

FencePtr WorkQueue::Flush() {
  const MutexLock lock(mutex_);
  SubmitScheduled(/*to_host=*/false);
  return std::make_shared<TimelinePoint>(timeline_, timeline_->submitted());
}

FencePtr WorkQueue::FlushToHost() {
  const MutexLock lock(mutex_);
  SubmitScheduled(/*to_host=*/!std::exchange(visible_to_host_, true));
  return std::make_shared<TimelinePoint>(timeline_, timeline_->submitted());
}

GpuCounters WorkQueue::counters() const {
  const MutexLock lock(mutex_);
  return {timeline_->waits(), counters_.barriers, counters_.dispatches, timeline_->submitted()};
}

void WorkQueue::SubmitScheduled(bool to_host) {
  bool first = true;
  for (std::vector<Job>& level : schedule_.Take()) {
    if (!std::exchange(first, false)) {
      RecordBarrier(VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                    VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
    }
    for (auto next = level.begin(); next != level.end();) {
      const auto end = std::stable_partition(
          next, level.end(),
          [shader = next->shader](const Job& job) { return job.shader == shader; });
      Record({&*next, static_cast<size_t>(end - next)});
      next = end;
    }
  }
  if (to_host) RecordBarrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  if (timeline_->recording()) SubmitRecorded();
}

void WorkQueue::Record(std::span<const Job> jobs) {
  uint32_t done = 0;  // The workgroups of the first job that earlier dispatches have taken.
  while (!jobs.empty()) {
    Commands();
    size_t count = 0, bytes = recorded_bytes_;
    uint32_t groups = 0, done_of_last = 0;
    bool whole = true;
    while (whole && count < jobs.size() && (bytes += BytesOf(jobs[count])) <= kSlotBytes) {
      const Job& job = jobs[count];
      const uint32_t before = count == 0 ? done : 0;
      const double group_seconds = job.seconds / job.groups;
      const double in_time = (kMaxSubmissionSeconds - recorded_seconds_) / group_seconds;
      const uint32_t most = std::min(job.groups - before, kMaxGroups - groups);
      const auto taken = static_cast<uint32_t>(
          std::min<double>(std::max(in_time, recorded_seconds_ == 0 ? 1.0 : 0.0), most));
      if (taken == 0) break;
      recorded_seconds_ += taken * group_seconds;
      groups += taken;
      done_of_last = before + taken;
      whole = done_of_last == job.groups;
      ++count;
    }
    if (count == 0) {
      SubmitRecorded();
      continue;
    }
    RecordDispatch(jobs.first(count), done, groups);
    jobs = jobs.subspan(whole ? count : count - 1);
    done = whole ? 0 : done_of_last;
  }
}

void WorkQueue::RecordDispatch(std::span<const Job> jobs, uint32_t first_group, uint32_t groups) {
  const size_t start = timeline_->slot() * kSlotBytes + recorded_bytes_;
  std::byte* const table = arguments_.get() + start;
  uint32_t end_group = 0, offset = 8 * jobs.size();
  for (size_t i = 0; i < jobs.size(); ++i) {
    const uint32_t entry[] = {end_group += jobs[i].groups, offset};
    std::memcpy(table + 8 * i, entry, sizeof(entry));
    std::ranges::copy(jobs[i].arguments, table + offset);
    offset += BytesOf(jobs[i]) - 8;
  }
  recorded_bytes_ += offset;

  Context& context = allocator_->context();
  const Dispatch constants = {arguments_address_ + start, static_cast<uint32_t>(jobs.size()),
                              first_group, 1.0f, -0.0f};
  vkCmdBindPipeline(commands_, VK_PIPELINE_BIND_POINT_COMPUTE,
                    context.PipelineOf(jobs.front().shader));
  vkCmdPushConstants(commands_, context.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(constants),
                     &constants);
  vkCmdDispatch(commands_, groups, 1, 1);
  ++counters_.dispatches;
}

void WorkQueue::RecordBarrier(VkPipelineStageFlags stages, VkAccessFlags access) {
  const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr,
                                   VK_ACCESS_SHADER_WRITE_BIT, access};
  vkCmdPipelineBarrier(Commands(), VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, stages, 0, 1, &barrier, 0,
                       nullptr, 0, nullptr);
  ++counters_.barriers;
}

VkCommandBuffer WorkQueue::Commands() {
  if (timeline_->recording()) return commands_;
  recorded_bytes_ = 0;
  recorded_seconds_ = 0;
  return commands_ = timeline_->Begin();
}

void WorkQueue::SubmitRecorded() { timeline_->Submit(std::exchange(after_, nullptr)); }

}  // namespace sluice::vulkan
