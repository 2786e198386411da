#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "backend/scratch.h"
#include "model/vision/positions.h"
#include "model/vision/vision_checkpoint.h"
#include "weights/store/held_weights.h"

namespace sluice {

// Takes one picture through the vision tower and the projector, a tile of rows at a time. It reads
// each layer's weights when it gets there, and lets them go after, so text never pays for them.
class ImageEncoder {
 public:
  // Gets the rows of tokens from `first` on, before and after the projector, for the call.
  using Sink = std::function<void(size_t first, Tensor merged, Tensor embeddings)>;

  static MemorySize Size(const VisionConfig& config, Backend& backend,
                         const PreprocessedImage& preprocessed);
  static double Flops(const VisionConfig& config, const PreprocessedImage& preprocessed);

  // The checkpoint and the back end must outlive it. Throws kInput if the picture is damaged.
  ImageEncoder(const VisionCheckpoint& checkpoint, Backend& backend,
               const PreprocessedImage& preprocessed, Precision precision, Sink sink);

  // Does about `flops` of the work, and returns how many it was. Throws kIo or kMemory.
  double Step(double flops);
  bool done() const { return stage_ == Stage::kDone; }

 private:
  // All patches finish one before any starts the next. The middle two repeat for each layer.
  enum class Stage { kEmbed, kRemember, kAttend, kProject, kDone };
  static double PatchFlops(const VisionConfig& config, size_t patches, Stage stage);

  void Embed(size_t count);
  void Remember(size_t count);
  void Attend(size_t count);
  void Project(size_t count);
  void NextStage();

  void Hold(std::initializer_list<TensorRef> matrices, std::initializer_list<TensorRef> gains);
  Tensor Times(const Matrix& w, const Tensor& x) { return scratch_.Project(w, x, precision_); }
  Tensor Normed(const Tensor& x, const Tensor& gain);
  void Turn(const Tensor& heads);

  const VisionCheckpoint& checkpoint_;
  const VisionConfig& config_;
  Backend& ops_;
  ImageSize grid_;
  Precision precision_;
  Sink sink_;
  vision::RopeTable2d rope_table_;
  std::vector<float> patches_, table_;  // Until they are embedded.
  Buffer hidden_;
  Buffer cache_;  // For each patch and head, its value and then its key.
  Scratch scratch_;
  std::optional<HeldWeights> weights_;  // Of this stage, as are the next two.
  std::vector<Matrix> matrices_;
  std::vector<Buffer> gains_;
  Stage stage_ = Stage::kEmbed;
  size_t layer_ = 0;
  size_t next_ = 0;  // Of the patches.
};

}  // namespace sluice
