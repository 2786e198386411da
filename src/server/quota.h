#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

namespace sluice::server {

// A limited amount, of which any thread may hold a part.
class Quota {
 public:
  // Returned when it ends. It must not outlive the quota.
  class Part {
   public:
    explicit Part(Quota& quota) : quota_(&quota) {}
    Part(Part&& other) noexcept : quota_(other.quota_), size_(std::exchange(other.size_, 0)) {}
    Part& operator=(Part&& other) noexcept {
      std::swap(quota_, other.quota_);
      std::swap(size_, other.size_);
      return *this;
    }
    ~Part() { quota_->used_ -= size_; }

    // False, and no change, if that would pass the limit.
    bool Grow(size_t more) {
      size_t used = quota_->used_;
      do {
        if (more > quota_->limit_ - used) return false;
      } while (!quota_->used_.compare_exchange_weak(used, used + more));
      size_ += more;
      return true;
    }

   private:
    Quota* quota_;
    size_t size_ = 0;
  };

  explicit Quota(size_t limit) : limit_(limit) {}

  size_t limit() const { return limit_; }
  size_t used() const { return used_; }

 private:
  const size_t limit_;
  std::atomic<size_t> used_ = 0;
};

}  // namespace sluice::server
