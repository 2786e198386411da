// Takes one image through the vision tower and the projector, a tile of patches at a time. It reads
// each layer's weights when it gets there and frees them afterwards, so they take no memory while
// no image is encoded. Only the thread that uses the back end may call it.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "backend/scratch.h"
#include "model/vision/positions.h"
#include "model/vision/vision_checkpoint.h"
#include "weights/store/held_weights.h"

namespace sluice {

class ImageEncoder {
 public:
  // Receives the rows of the image's tokens from `first` on: `merged` before the projector, and
  // `embeddings` after it. Both are valid only during the call.
  using Sink = std::function<void(size_t first, Tensor merged, Tensor embeddings)>;

  static MemorySize Size(const VisionConfig& config, Backend& backend,
                         const PreprocessedImage& image);
  static double Flops(const VisionConfig& config, const PreprocessedImage& image);

  // The checkpoint and the back end must outlive the encoder. Throws kInput for a damaged image.
  ImageEncoder(const VisionCheckpoint& checkpoint, Backend& backend, const PreprocessedImage& image,
               Precision precision, Sink sink);

  // Does about `flops` of the work, and returns how many it was. Throws kIo or kMemory.
  double Step(double flops);
  bool done() const { return stage_ == Stage::kDone; }

 private:
  // All patches finish a stage before any starts the next. kFillKvCache and kAttend repeat for each
  // layer.
  enum class Stage { kEmbed, kFillKvCache, kAttend, kProject, kDone };
  static double PatchFlops(const VisionConfig& config, size_t patches, Stage stage);

  // Each of these four runs its stage on the next `count` patches.
  void Embed(size_t count);
  void FillKvCache(size_t count);
  void Attend(size_t count);
  void Project(size_t count);
  void NextStage();

  // Reads the weights of a stage into `matrices_` and `gains_`, in place of the last stage's.
  void LoadWeights(std::initializer_list<TensorRef> matrices,
                   std::initializer_list<TensorRef> gains);
  Tensor MatMul(const Matrix& w, const Tensor& x) { return scratch_.Project(w, x, precision_); }
  Tensor Normed(const Tensor& x, const Tensor& gain);
  void Rope(const Tensor& heads);

  const VisionCheckpoint& checkpoint_;
  const VisionConfig& config_;
  Backend& ops_;
  ImageSize grid_;
  Precision precision_;
  Sink sink_;
  vision::RopeTable2d rope_table_;
  // The pixels and the position table, until both are embedded.
  std::vector<float> patches_, table_;
  Buffer hidden_;
  Buffer cache_;  // For each patch and head, its value and then its key.
  Scratch scratch_;
  std::optional<HeldWeights> weights_;  // Owns the memory of `matrices_`.
  std::vector<Matrix> matrices_;
  std::vector<Buffer> gains_;
  Stage stage_ = Stage::kEmbed;
  size_t layer_ = 0;
  size_t next_ = 0;  // The first patch that this stage has not done.
};

}  // namespace sluice
