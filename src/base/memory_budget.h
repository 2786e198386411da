#pragma once

#include <cstdint>

#include "base/error.h"

namespace sluice {

// Book-keeping for the one memory budget. It allocates nothing, and is not thread-safe.
class MemoryBudget {
 public:
  // A part of the budget, returned when it ends. It must not outlive the budget.
  class Claim {
   public:
    explicit Claim(MemoryBudget& budget) : budget_(budget) {}
    ~Claim() { Resize(0); }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;

    // The largest size that it could have now.
    uint64_t room() const { return bytes_ + budget_.unclaimed(); }

    void Resize(uint64_t bytes) {
      SLUICE_CHECK(bytes <= room());
      budget_.claimed_ = budget_.claimed_ - bytes_ + bytes;
      bytes_ = bytes;
    }

   private:
    MemoryBudget& budget_;
    uint64_t bytes_ = 0;
  };

  explicit MemoryBudget(uint64_t total) : total_(total) {}

  uint64_t total() const { return total_; }
  uint64_t unclaimed() const { return total_ - claimed_; }

 private:
  uint64_t total_;
  uint64_t claimed_ = 0;
};

}  // namespace sluice
