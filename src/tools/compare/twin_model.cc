#include "tools/compare/twin_model.h"

#include "backend/cpu/matrix_packer.h"
#include "model/decoder.h"
#include "weights/store/block_packer.h"

namespace sluice {

TwinModel::TwinModel(Engine& engine, SpineForm form)
    : backend_(engine.backend()),
      catalog_(MakeCatalog(engine.checkpoint(), form)),
      model_(engine.model()) {
  for (const Block& block : catalog_.spine) {
    if (form != SpineForm::kExact)
      memory_bytes_ = std::max<uint64_t>(memory_bytes_, BlockPacker::TypicalBytes(block));
  }
  // Every stage but the routed experts' is doubled, and the copy runs on converted weights.
  for (Stage& stage : std::exchange(model_.stages, {})) {
    if (stage.kind == StageKind::kPrefetch) continue;
    Stage& first = model_.stages.emplace_back(stage);
    if (stage.kind == StageKind::kExperts) continue;
    // The experts' reads start only once both forms have chosen theirs.
    if (stage.kind == StageKind::kRouting) first.kind = StageKind::kRows;
    stage.variant = 1;
    stage.run = [this, run = stage.run, block = stage.block](const Tile& tile) {
      const Weights weights = Converted(block, tile.weights);
      run({tile.ops, tile.scratch, tile.activations, weights, tile.runs, tile.rows});
    };
    model_.stages.push_back(std::move(stage));
  }
}

Weights TwinModel::Converted(size_t block, const Weights& exact) {
  if (memory_.size() < memory_bytes_) {
    memory_ = backend_.memory().AllocatePages(memory_bytes_);
    backend_.memory().Pin(memory_);
  }
  const bool fresh = std::exchange(converted_block_, block) != block;
  // Queued operations may still be reading the block that is about to be overwritten.
  if (const FencePtr fence = fresh ? backend_.memory().FenceWeights() : nullptr) fence->Wait();
  matrices_.clear();
  std::byte* at = memory_.data();
  for (const WeightRef& weights : catalog_.spine[block].matrices()) {
    Matrix& matrix = matrices_.emplace_back(exact(weights));
    const TensorRef& tensor = weights.codes;
    if (!tensor.rounded) continue;
    if (fresh)
      MatrixPacker(tensor.elements(), at, {}, WeightFormat::kInt8)
          .Append({matrix.data, tensor.bytes()}, *backend_.threads());
    matrix = Int8Matrix(tensor, at);
    at += int8::Bytes(tensor.elements());
  }
  return {catalog_.spine[block], matrices_};
}

}  // namespace sluice
