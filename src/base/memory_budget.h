// Accounts for the one memory budget that all parts of the engine share. It allocates nothing, and
// is not thread-safe.
#pragma once

#include "base/check.h"
#include "base/memory_size.h"

namespace sluice {

class MemoryBudget {
 public:
  // A part of the budget, which its destructor gives back. It must not outlive the budget.
  class Claim {
   public:
    explicit Claim(MemoryBudget& budget) : budget_(budget) {}
    ~Claim() { Resize({}); }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;

    const MemorySize& size() const { return size_; }
    // Returns the largest size that Resize would accept now.
    MemorySize room() const { return size_ + budget_.unclaimed(); }

    void Resize(const MemorySize& size) {
      SLUICE_CHECK(size.Within(room()));
      budget_.claimed_ = budget_.claimed_ - size_ + size;
      size_ = size;
    }

   private:
    MemoryBudget& budget_;
    MemorySize size_;
  };

  explicit MemoryBudget(const MemorySize& total) : total_(total) {}

  MemorySize total() const { return total_; }
  MemorySize unclaimed() const { return total_ - claimed_; }

 private:
  MemorySize total_;
  MemorySize claimed_;
};

}  // namespace sluice
