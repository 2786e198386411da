// A limited amount, such as bytes of request memory or slots in the queue, of which any thread may
// lease a part without waiting.
#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

namespace sluice::server {

class Quota {
 public:
  // A part of the quota, which is returned when the lease is destroyed. It must not outlive the
  // quota.
  class Lease {
   public:
    explicit Lease(Quota& quota) : quota_(&quota) {}
    Lease(Lease&& other) noexcept : quota_(other.quota_), size_(std::exchange(other.size_, 0)) {}
    Lease& operator=(Lease&& other) noexcept {
      std::swap(quota_, other.quota_);
      std::swap(size_, other.size_);
      return *this;
    }
    ~Lease() { quota_->used_ -= size_; }

    size_t size() const { return size_; }
    size_t limit() const { return quota_->limit_; }

    // Returns false, and changes nothing, if all leases together would exceed the limit.
    bool Resize(size_t size) {
      size_t used = quota_->used_;
      do {
        if (size > limit() - (used - size_)) return false;
      } while (!quota_->used_.compare_exchange_weak(used, used - size_ + size));
      size_ = size;
      return true;
    }

   private:
    Quota* quota_;
    size_t size_ = 0;
  };

  explicit Quota(size_t limit = 0) : limit_(limit) {}

  // Call it only before the first lease is made.
  void set_limit(size_t limit) { limit_ = limit; }
  size_t limit() const { return limit_; }
  size_t used() const { return used_; }

 private:
  size_t limit_;
  std::atomic<size_t> used_ = 0;
};

}  // namespace sluice::server
