// Encodes the images of one pass with the vision tower, straight into the pass's input rows. It
// takes one image at a time, and encodes an image that several sequences of a scope have only once.
#pragma once

#include <deque>

#include "engine/cache_scope.h"
#include "engine/model_runner.h"
#include "model/vision/image_encoder.h"

namespace sluice {

class ImageQueue {
 public:
  // The memory that encoding `image` takes, which serves for any smaller images in the queue too.
  static MemorySize Size(const ModelRunner& runner, const PreprocessedImage& image);

  explicit ImageQueue(ModelRunner& runner) : runner_(runner) {}

  // Queues `image`, whose embeddings from index `first` on are to fill `rows` of `sequence`. The
  // image, the rows and the sequence must outlive the queue.
  void Add(const PreprocessedImage& image, const CacheScope& scope, size_t first, Tensor rows,
           const Sequence& sequence);
  void Drop(const Sequence& sequence);

  bool done() const { return tasks_.empty(); }
  // Works for a fraction of a second. If it throws kInput, the next image is damaged.
  void Step();
  // Whether the next image is one that `sequence` needs.
  bool NextIsFor(const Sequence& sequence) const;

  const MemorySize& size() const { return size_; }
  double flops_done() const { return flops_done_; }
  double flops_total() const { return flops_total_; }

 private:
  struct Destination {
    size_t first;
    Tensor rows;
    const Sequence* sequence;
  };
  struct Task {
    const PreprocessedImage* image;
    CacheScope scope;
    std::vector<Destination> destinations;
  };

  void Deliver(size_t first, const Tensor& embeddings);

  ModelRunner& runner_;
  std::deque<Task> tasks_;
  std::optional<ImageEncoder> encoder_;  // The encoder of the first task, once that has begun.
  MemorySize size_;
  double flops_done_ = 0;
  double flops_total_ = 0;
};

}  // namespace sluice
