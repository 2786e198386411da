#include "model/kv_cache.h"

#include <algorithm>

#include "base/rounding.h"
#include "os/pages.h"
#include "os/storage.h"

namespace sluice {
namespace {

MemorySize RowSize(const Backend& backend, size_t floats) {
  const MemorySize size = backend.BufferSize(1, floats);
  return {RoundUp(size.host, kPageBytes), size.device};
}

Buffer HostRow(size_t floats) {
  const auto pages = std::make_shared<Pages>(StateMemory::HostBytes(floats));
  return {{reinterpret_cast<float*>(pages->data()), 1, floats, floats}, pages};
}

}  // namespace

size_t StateShape::AddKvLayer(const KvLayer& layer) {
  kv_layers.push_back(layer);
  return kv_layers.size() - 1;
}

size_t StateShape::OffsetInBlock(size_t kv_layer) const {
  size_t floats = 0;
  for (const KvLayer& layer : std::span(kv_layers).first(kv_layer))
    floats += layer.block_rows() * layer.width;
  return floats;
}

size_t StateShape::KvFloatsRead(size_t positions) const {
  size_t floats = 0;
  for (const KvLayer& layer : kv_layers)
    floats += std::min(positions / layer.period, layer.most_read) * layer.width;
  return floats;
}

size_t StateShape::SpeculationFloats(size_t speculative_rows) const {
  return scratch_state_floats + speculative_rows * (replay_log_floats + replay_output_floats);
}

size_t StateShape::Blocks(size_t positions) const {
  return DivideUp(positions + lookahead, kKvBlockPositions);
}

MemorySize StateShape::RecurrentSize(const Backend& backend) const {
  return RowSize(backend, recurrent_floats);
}

MemorySize StateShape::BlockSize(const Backend& backend) const {
  return RowSize(backend, block_floats());
}

MemorySize StateShape::Size(const Backend& backend, size_t positions) const {
  return RecurrentSize(backend) + BlockSize(backend) * Blocks(positions);
}

MemorySize StateShape::SnapshotSize(size_t blocks) const {
  return {StateMemory::HostBytes(recurrent_floats) +
          blocks * StateMemory::HostBytes(block_floats())};
}

MemorySize StateShape::SpeculationSize(const Backend& backend, size_t speculative_rows) const {
  if (speculative_rows == 0) return {};
  return RowSize(backend, SpeculationFloats(speculative_rows));
}

std::span<std::byte> StateBlock::bytes() const {
  SLUICE_CHECK(!on_device_);
  return std::as_writable_bytes(std::span(floats_.data, floats_.cols));
}

std::span<std::byte> StateBlock::pages() const {
  return {bytes().data(), StateMemory::HostBytes(floats_.cols)};
}

uint64_t StateMemory::HostBytes(size_t floats) {
  return RoundUp(floats * sizeof(float), kPageBytes);
}

StateBlockPtr StateMemory::New(size_t floats, Place place) {
  const bool on_device = OnDevice(place);
  auto block = std::make_unique<StateBlock>(
      on_device ? backend_.Allocate(1, floats) : HostRow(floats), on_device);
  const MemorySize size = on_device ? RowSize(backend_, floats) : MemorySize{HostBytes(floats)};
  host_bytes_ += size.host;
  device_bytes_ += size.device;
  return {block.release(), [this, size](const StateBlock* last) {
            delete last;
            host_bytes_ -= size.host;
            device_bytes_ -= size.device;
          }};
}

StateBlockPtr StateMemory::Own(StateBlockPtr block, Place place) {
  if (block.use_count() > 1 || block->on_device_ != OnDevice(place)) return Copy(*block, place);
  if (const StateBlockPtr twin = block->twin_.lock()) twin->twin_.reset();
  block->twin_.reset();
  return block;
}

StateBlockPtr StateMemory::Share(const StateBlockPtr& block, Place place) {
  if (block->on_device_ == OnDevice(place)) return block;
  StateBlockPtr twin = block->twin_.lock();
  if (twin) return twin;
  twin = Copy(*block, place);
  twin->twin_ = block;
  block->twin_ = twin;
  return twin;
}

StateBlockPtr StateMemory::Copy(const StateBlock& block, Place place) {
  const Tensor& from = block.floats();
  StateBlockPtr copy = New(from.cols, place);
  const Tensor& to = copy->floats();
  if (block.on_device_ == copy->on_device_) {
    backend_.Copy(from, to);
  } else if (copy->on_device_) {
    backend_.Upload({from.data, from.cols}, to);
  } else {
    backend_.Download(from, {to.data, to.cols});
  }
  return copy;
}

}  // namespace sluice
