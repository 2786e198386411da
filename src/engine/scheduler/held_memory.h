// Tells a scheduler of memory that requests hold beside their sequences, such as their answers. The
// scheduler makes room for it before its next pass.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

namespace sluice {

// Only the engine's thread may resize it, but any thread may destroy it, also after the scheduler
// is gone.
class HeldMemory {
 public:
  using Total = std::shared_ptr<std::atomic<uint64_t>>;

  explicit HeldMemory(Total total) : total_(std::move(total)) {}
  ~HeldMemory() { Resize(0); }
  HeldMemory(const HeldMemory&) = delete;
  HeldMemory& operator=(const HeldMemory&) = delete;

  uint64_t bytes() const { return bytes_; }
  void Resize(uint64_t bytes) { *total_ += bytes - std::exchange(bytes_, bytes); }

 private:
  Total total_;
  uint64_t bytes_ = 0;
};

}  // namespace sluice
