#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "engine/cache_scope.h"
#include "engine/engine.h"
#include "engine/placed_image.h"
#include "model/vision/image_encoder.h"

namespace sluice {

// Encodes the pictures of one pass, one at a time and each once in a scope, straight into the
// pass's rows.
class ImageQueue {
 public:
  // What it takes for that picture, and so for any smaller ones beside it.
  static MemorySize Size(Engine& engine, const PreprocessedImage& preprocessed);

  explicit ImageQueue(Engine& engine) : engine_(engine) {}

  // `rows` of `sequence` are to be the picture's embeddings from `first` on. All must outlive it.
  void Add(const PreprocessedImage& preprocessed, const CacheScope& scope, size_t first,
           Tensor rows, const Sequence& sequence);
  void Drop(const Sequence& sequence);

  bool done() const { return tasks_.empty(); }
  // Works for a fraction of a second. If it throws kInput, the next picture is damaged.
  void Step();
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
    const PreprocessedImage* preprocessed;
    CacheScope scope;
    std::vector<Destination> destinations;
  };

  void Deliver(size_t first, const Tensor& embeddings);

  Engine& engine_;
  std::deque<Task> tasks_;
  std::optional<ImageEncoder> encoder_;  // Of the first.
  MemorySize size_;
  double flops_done_ = 0;
  double flops_total_ = 0;
};

}  // namespace sluice
