#include "weights/store/held_weights.h"

namespace sluice {

Matrix HeldWeights::Read(const TensorRef& tensor, Pages& memory) const {
  const Block block({tensor});
  memory = Pages(block.memory_bytes());
  for (const auto& [shard, pages, at] : block.runs()) {
    shards_[shard]->ReadPages(pages.offset, {memory.data() + at, pages.bytes});
  }
  return Weights(block, memory.data())(tensor);
}

Matrix HeldWeights::OnHost(const TensorRef& tensor) {
  const Matrix matrix = Read(tensor, on_host_.emplace_back());
  if (device_ != nullptr) device_->Pin(on_host_.back());
  return matrix;
}

Matrix HeldWeights::OnDevice(const TensorRef& tensor) {
  Pages memory;
  const Matrix matrix = Read(tensor, memory);
  const DeviceBlock& copy = on_device_.emplace_back(*device_, std::span(&matrix, 1));
  copy.AwaitArrival();
  return copy.matrices().front();
}

std::vector<float> HeldWeights::Floats(const TensorRef& tensor) const {
  Pages memory;
  return Widened(Read(tensor, memory));
}

}  // namespace sluice
