// The memory that holds sequences: the paged KV cache, in blocks of kKvBlockPositions positions,
// and the recurrent state of layers such as KDA. Blocks are reference-counted, so sequences and the
// prefix cache share those of a common prefix. model/sequence.h says which blocks a sequence has.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "base/token.h"

namespace sluice {

// One layer of the KV cache. It has an entry of `width` floats for each `period` positions.
struct KvLayer {
  size_t width = 0;
  size_t period = 1;
  size_t most_read = SIZE_MAX;  // A token reads no more of the entries than this.

  size_t block_rows() const { return (kKvBlockPositions - 1) / period + 1; }
};

// The sizes of what a model keeps for each sequence. Each layer adds its part as it is loaded.
struct StateShape {
  size_t recurrent_floats = 0;  // The recurrent state, which every position overwrites.
  std::vector<KvLayer> kv_layers;
  size_t lookahead = 0;  // KV cache rows past a sequence's end, for a drafter.
  // For speculative rows: room for a copy of the largest layer's recurrent state, one row's
  // inputs to all recurrent layers, and the widest of their outputs, which a replay discards.
  size_t scratch_state_floats = 0;
  size_t replay_log_floats = 0;
  size_t replay_output_floats = 0;

  // Returns the number of the new layer.
  size_t AddKvLayer(const KvLayer& layer);

  // A block has the entries of kKvBlockPositions positions, layer after layer.
  size_t block_floats() const { return OffsetInBlock(kv_layers.size()); }
  size_t OffsetInBlock(size_t kv_layer) const;
  // The floats of the KV cache that a token reads after `positions` others.
  size_t KvFloatsRead(size_t positions) const;
  size_t SpeculationFloats(size_t speculative_rows) const;
  size_t Blocks(size_t positions) const;

  MemorySize RecurrentSize(const Backend& backend) const;
  MemorySize BlockSize(const Backend& backend) const;
  // The whole state of a sequence of `positions` tokens.
  MemorySize Size(const Backend& backend, size_t positions) const;
  // The size of a snapshot in the host's memory: the recurrent state and `blocks` KV blocks.
  MemorySize SnapshotSize(size_t blocks) const;
  MemorySize SpeculationSize(const Backend& backend, size_t speculative_rows) const;
};

// Where a block lies. On the CPU back end the two are the same.
enum class Place : uint8_t { kBackend, kHost };

// One allocation of state: a block of the KV cache, a recurrent state, or a row of logits.
class StateBlock {
 public:
  StateBlock(Buffer floats, bool on_device) : floats_(std::move(floats)), on_device_(on_device) {}

  const Tensor& floats() const { return floats_; }
  bool on_device() const { return on_device_; }
  // These two need a block on the host. `pages` is rounded up to whole pages, for direct reads.
  std::span<std::byte> bytes() const;
  std::span<std::byte> pages() const;

 private:
  friend class StateMemory;

  Buffer floats_;
  bool on_device_;
  std::weak_ptr<StateBlock> twin_;  // The same floats in the other place.
};

using StateBlockPtr = std::shared_ptr<StateBlock>;

// A sequence's state in the host's memory, as the prefix cache keeps it. Its blocks do not change.
struct Snapshot {
  std::vector<TokenId> tokens;
  StateBlockPtr recurrent;
  std::vector<StateBlockPtr> blocks;
  StateBlockPtr logits;  // The logits after the last token. It may be null.
};

// Allocates state blocks, and counts the bytes of those that live. It must outlive them. Any thread
// may release a block that is on the host; all else is for the back end's thread.
class StateMemory {
 public:
  StateMemory(Backend& backend, const StateShape& shape) : backend_(backend), shape_(shape) {}

  Backend& backend() const { return backend_; }
  const StateShape& shape() const { return shape_; }
  // Whether the back end computes on blocks where the host keeps them, so that both can share one.
  bool backend_is_host() const { return backend_.memory().kind() == MemoryKind::kHost; }
  MemorySize used() const { return {host_bytes_, device_bytes_}; }
  static uint64_t HostBytes(size_t floats);

  // Returns a zeroed block. Throws kMemory.
  StateBlockPtr New(size_t floats, Place place);
  // Returns `block` if it is in `place` and nobody else holds it, and otherwise a copy there.
  StateBlockPtr Own(StateBlockPtr block, Place place);
  // Returns `block` in `place`, for reading only. While a copy in the other place lives, it is used
  // again, so the block must no longer change.
  StateBlockPtr Share(const StateBlockPtr& block, Place place);

 private:
  bool OnDevice(Place place) const { return place == Place::kBackend && !backend_is_host(); }
  StateBlockPtr Copy(const StateBlock& block, Place place);

  Backend& backend_;
  StateShape shape_;
  std::atomic<uint64_t> host_bytes_ = 0;
  std::atomic<uint64_t> device_bytes_ = 0;
};

}  // namespace sluice
