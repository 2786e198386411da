#include "engine/picture_queue.h"

#include <algorithm>

namespace sluice {

MemorySize PictureQueue::Size(Engine& engine, const Picture& picture) {
  return ImageEncoder::Size(engine.checkpoint().sight.config(), engine.backend(), picture);
}

void PictureQueue::Add(const Picture& picture, const CacheScope& scope, size_t first, Tensor rows,
                       const Sequence& sequence) {
  auto task = std::ranges::find_if(tasks_, [&](const Task& each) {
    return each.picture->digest == picture.digest && each.scope == scope;
  });
  if (task == tasks_.end()) {
    task = tasks_.insert(task, {&picture, scope});
    size_ = Larger(size_, Size(engine_, picture));
    flops_total_ += ImageEncoder::Flops(engine_.checkpoint().sight.config(), picture);
  }
  task->destinations.push_back({first, rows, &sequence});
}

void PictureQueue::Drop(const Sequence& sequence) {
  for (Task& task : tasks_)
    std::erase_if(task.destinations,
                  [&](const Destination& each) { return each.sequence == &sequence; });
  if (!done() && tasks_.front().destinations.empty()) encoder_.reset();
  std::erase_if(tasks_, [](const Task& task) { return task.destinations.empty(); });
}

bool PictureQueue::NextIsFor(const Sequence& sequence) const {
  return std::ranges::count(tasks_.front().destinations, &sequence, &Destination::sequence) > 0;
}

void PictureQueue::Step() {
  if (!encoder_) {
    encoder_.emplace(
        engine_.vision(), engine_.backend(), *tasks_.front().picture, engine_.prompt_precision(),
        [this](size_t first, Tensor, Tensor embeddings) { Deliver(first, embeddings); });
  }
  flops_done_ += engine_.Pace([this](double flops) { return encoder_->Step(flops); });
  if (!encoder_->done()) return;
  encoder_.reset();
  tasks_.pop_front();
}

void PictureQueue::Deliver(size_t first, const Tensor& embeddings) {
  for (const Destination& to : tasks_.front().destinations) {
    const size_t begin = std::max(first, to.first),
                 end = std::min(first + embeddings.rows, to.first + to.rows.rows);
    if (begin < end)
      engine_.backend().Copy(embeddings.Rows(begin - first, end - begin),
                             to.rows.Rows(begin - to.first, end - begin));
  }
}

}  // namespace sluice
