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

// What a model remembers of a text.
struct StateShape {
  size_t recurrent_floats = 0;    // Of fixed size, and overwritten by every position.
  std::vector<size_t> kv_widths;  // Of the layers that keep a row for every position.
  size_t lookahead = 0;           // Cache rows past the text's end, which a drafter borrows.
  // For tentative rows: the largest layer's recurrent state, and each row's inputs to all layers.
  size_t scratch_state_floats = 0;
  size_t replay_log_floats = 0;

  // A block has kKvBlockPositions rows of every layer's cache.
  size_t block_floats() const;
  size_t Blocks(size_t positions) const;

  MemorySize RecurrentSize(const Backend& backend) const;
  MemorySize BlockSize(const Backend& backend) const;
  // The whole state of a text of that length.
  MemorySize Size(const Backend& backend, size_t positions) const;
  MemorySize SpeculationSize(const Backend& backend, size_t speculative_rows) const;
};

enum class Place : uint8_t { kBackend, kHost };

// One row of state, which texts with the same beginning may share.
class StateBlock {
 public:
  StateBlock(Buffer floats, bool on_device) : floats_(std::move(floats)), on_device_(on_device) {}

  const Tensor& floats() const { return floats_; }
  // These are for a piece on the host. The second is rounded up, for direct reads.
  std::span<std::byte> bytes() const;
  std::span<std::byte> pages() const;

 private:
  friend class StateMemory;

  Buffer floats_;
  bool on_device_;
  std::weak_ptr<StateBlock> twin_;  // The same floats in the other place.
};

using StateBlockPtr = std::shared_ptr<StateBlock>;

// A text's state, at rest in the host's memory. Its pieces do not change.
struct Snapshot {
  std::vector<TokenId> tokens;
  StateBlockPtr recurrent;
  std::vector<StateBlockPtr> blocks;
  StateBlockPtr logits;  // After the last token; may be null.
};

// Makes pieces, and counts those that live. Any thread may release one that is on the host; all
// else is for the back end's thread. It must outlive its pieces.
class StateMemory {
 public:
  StateMemory(Backend& backend, const StateShape& shape) : backend_(backend), shape_(shape) {}

  Backend& backend() const { return backend_; }
  const StateShape& shape() const { return shape_; }
  // Whether the back end computes on blocks where the host keeps them, so that both can share one.
  bool backend_is_host() const { return backend_.memory().kind() == MemoryKind::kHost; }
  MemorySize used() const { return {host_bytes_, device_bytes_}; }
  static uint64_t HostBytes(size_t floats);

  // Zeroed. Throws kMemory.
  StateBlockPtr New(size_t floats, Place place);
  // A piece in `place` that nobody else holds: the same one, if that is true of it.
  StateBlockPtr Own(StateBlockPtr block, Place place);
  // For a piece that no longer changes: it is copied at most once to the other place.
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
