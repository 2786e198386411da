#include "engine/scheduler/image_queue.h"

namespace sluice {

MemorySize ImageQueue::Size(const ModelRunner& runner, const PreprocessedImage& image) {
  return ImageEncoder::Size(runner.checkpoint().vision_support.config(), runner.backend(), image);
}

void ImageQueue::Add(const PreprocessedImage& image, const CacheScope& scope, size_t first,
                     Tensor rows, const Sequence& sequence) {
  auto task = std::ranges::find_if(tasks_, [&](const Task& each) {
    return each.image->digest == image.digest && each.scope == scope;
  });
  if (task == tasks_.end()) {
    task = tasks_.insert(task, {&image, scope});
    size_ = Larger(size_, Size(runner_, image));
    flops_total_ += ImageEncoder::Flops(runner_.checkpoint().vision_support.config(), image);
  }
  task->destinations.push_back({first, rows, &sequence});
}

void ImageQueue::Drop(const Sequence& sequence) {
  const auto dropped = [&](const Destination& each) { return each.sequence == &sequence; };
  for (Task& task : tasks_) std::erase_if(task.destinations, dropped);
  if (!done() && tasks_.front().destinations.empty()) encoder_.reset();
  std::erase_if(tasks_, [](const Task& task) { return task.destinations.empty(); });
}

bool ImageQueue::NextIsFor(const Sequence& sequence) const {
  return std::ranges::count(tasks_.front().destinations, &sequence, &Destination::sequence) > 0;
}

void ImageQueue::Step() {
  if (!encoder_) {
    encoder_.emplace(
        runner_.vision(), runner_.backend(), *tasks_.front().image, runner_.prompt_precision(),
        [this](size_t first, Tensor, Tensor embeddings) { Deliver(first, embeddings); });
  }
  flops_done_ += runner_.Pace([this](double flops) { return encoder_->Step(flops); });
  if (!encoder_->done()) return;
  encoder_.reset();
  tasks_.pop_front();
}

void ImageQueue::Deliver(size_t first, const Tensor& embeddings) {
  for (const Destination& to : tasks_.front().destinations) {
    const size_t begin = std::max(first, to.first),
                 end = std::min(first + embeddings.rows, to.first + to.rows.rows);
    if (begin < end)
      runner_.backend().Copy(embeddings.Rows(begin - first, end - begin),
                             to.rows.Rows(begin - to.first, end - begin));
  }
}

}  // namespace sluice
