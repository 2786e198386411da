#include "engine/scheduler/image_queue.h"

#include <algorithm>

namespace sluice {

MemorySize ImageQueue::Size(Engine& engine, const PreprocessedImage& preprocessed) {
  return ImageEncoder::Size(engine.checkpoint().vision_support.config(), engine.backend(),
                            preprocessed);
}

void ImageQueue::Add(const PreprocessedImage& preprocessed, const CacheScope& scope, size_t first,
                     Tensor rows, const Sequence& sequence) {
  auto task = std::ranges::find_if(tasks_, [&](const Task& each) {
    return each.preprocessed->digest == preprocessed.digest && each.scope == scope;
  });
  if (task == tasks_.end()) {
    task = tasks_.insert(task, {&preprocessed, scope});
    size_ = Larger(size_, Size(engine_, preprocessed));
    flops_total_ += ImageEncoder::Flops(engine_.checkpoint().vision_support.config(), preprocessed);
  }
  task->destinations.push_back({first, rows, &sequence});
}

void ImageQueue::Drop(const Sequence& sequence) {
  for (Task& task : tasks_)
    std::erase_if(task.destinations,
                  [&](const Destination& each) { return each.sequence == &sequence; });
  if (!done() && tasks_.front().destinations.empty()) encoder_.reset();
  std::erase_if(tasks_, [](const Task& task) { return task.destinations.empty(); });
}

bool ImageQueue::NextIsFor(const Sequence& sequence) const {
  return std::ranges::count(tasks_.front().destinations, &sequence, &Destination::sequence) > 0;
}

void ImageQueue::Step() {
  if (!encoder_) {
    encoder_.emplace(
        engine_.runner().vision(), engine_.backend(), *tasks_.front().preprocessed,
        engine_.runner().prompt_precision(),
        [this](size_t first, Tensor, Tensor embeddings) { Deliver(first, embeddings); });
  }
  flops_done_ += engine_.runner().Pace([this](double flops) { return encoder_->Step(flops); });
  if (!encoder_->done()) return;
  encoder_.reset();
  tasks_.pop_front();
}

void ImageQueue::Deliver(size_t first, const Tensor& embeddings) {
  for (const Destination& to : tasks_.front().destinations) {
    const size_t begin = std::max(first, to.first),
                 end = std::min(first + embeddings.rows, to.first + to.rows.rows);
    if (begin < end)
      engine_.backend().Copy(embeddings.Rows(begin - first, end - begin),
                             to.rows.Rows(begin - to.first, end - begin));
  }
}

}  // namespace sluice
