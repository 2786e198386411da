#include "weights/store/block.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <tuple>

#include "backend/formats/packed.h"
#include "base/rounding.h"

namespace sluice {

Block::Block(std::vector<TensorRef> tensors) : tensors_(std::move(tensors)) {
  std::erase_if(tensors_, [](const TensorRef& tensor) { return !tensor; });
  std::ranges::sort(tensors_, {}, [](const TensorRef& t) { return std::tie(t.shard, t.offset); });
  for (const TensorRef& tensor : tensors_) {
    const uint64_t begin = RoundDown(tensor.offset, kPageBytes);
    const uint64_t end = RoundUp(tensor.offset + tensor.bytes(), kPageBytes);
    if (runs_.empty() || runs_.back().shard != tensor.shard || runs_.back().pages.end() < begin) {
      runs_.push_back({tensor.shard, {begin, 0}, memory_bytes_});
    }
    Run& run = runs_.back();
    run.pages.bytes = std::max(run.pages.bytes, end - run.pages.offset);
    memory_bytes_ = run.memory_offset + run.pages.bytes;
    tensor_bytes_ += tensor.bytes();
  }
}

Block Block::OfMatrices(std::vector<WeightRef> matrices) {
  std::erase_if(matrices, [](const WeightRef& each) { return !each; });
  std::vector<TensorRef> tensors;
  for (const WeightRef& each : matrices) tensors.insert(tensors.end(), {each.codes, each.scales});
  Block block(std::move(tensors));
  block.matrices_ = std::move(matrices);
  return block;
}

std::vector<PageRead> Block::Reads(const Sources& shards) const {
  std::vector<PageRead> reads;
  reads.reserve(runs_.size());
  for (const Run& run : runs_) reads.push_back({shards[run.shard], run.pages, run.memory_offset});
  return reads;
}

size_t Block::OffsetOf(const TensorRef& tensor) const {
  const auto run = std::find_if(runs_.begin(), runs_.end(), [&](const Run& candidate) {
    return candidate.shard == tensor.shard && candidate.pages.offset <= tensor.offset &&
           tensor.offset + tensor.bytes() <= candidate.pages.end();
  });
  SLUICE_CHECK(tensor && run != runs_.end());
  return run->memory_offset + (tensor.offset - run->pages.offset);
}

size_t Block::IndexOf(const TensorRef& tensor) const {
  const auto found =
      std::ranges::find_if(tensors_, [&](const TensorRef& each) { return each.SamePlace(tensor); });
  SLUICE_CHECK(found != tensors_.end());
  return found - tensors_.begin();
}

const std::byte* Weights::DataOf(const TensorRef& tensor) const {
  if (!tensor) return nullptr;
  return memory_ + (packed_ != nullptr ? packed_->offsets[block_->IndexOf(tensor)]
                                       : block_->OffsetOf(tensor));
}

Matrix Weights::operator()(const WeightRef& weights) const {
  const TensorRef& codes = weights.codes;
  for (size_t i = 0; i < matrices_.size(); ++i) {
    if (block_->matrices()[i].codes.SamePlace(codes)) return matrices_[i];
  }
  SLUICE_CHECK(matrices_.empty());
  Matrix matrix = {weights.format, DataOf(codes), DataOf(weights.scales), weights.rows,
                   weights.cols};
  matrix.blocks = weights.blocks;
  if (packed_ == nullptr || weights.format != WeightFormat::kBf16) return matrix;
  if (block_->tensors()[block_->IndexOf(codes)].rounded) return Int8Matrix(codes, matrix.data);
  matrix.format = WeightFormat::kPacked;
  matrix.tiles = packed::Parts::For(codes.elements()).tiles;
  return matrix;
}

std::vector<Matrix> Weights::All() const {
  std::vector<Matrix> matrices;
  for (const WeightRef& each : block_->matrices()) matrices.push_back((*this)(each));
  return matrices;
}

Matrix Int8Matrix(const TensorRef& tensor, const std::byte* data) {
  return {WeightFormat::kInt8, data, data + tensor.elements(), tensor.rows, tensor.cols};
}

std::vector<float> Widened(const Matrix& matrix) {
  SLUICE_CHECK(matrix.format == WeightFormat::kBf16 && !matrix.on_device);
  std::vector<float> floats(matrix.rows * matrix.cols);
  for (size_t i = 0; i < floats.size(); ++i) {
    uint16_t high_half = 0;
    std::memcpy(&high_half, matrix.data + 2 * i, 2);
    floats[i] = std::bit_cast<float>(uint32_t{high_half} << 16);
  }
  return floats;
}

}  // namespace sluice
