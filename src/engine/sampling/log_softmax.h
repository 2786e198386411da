// The log probability of each token, from one row of logits.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace sluice {

// The logits must outlive it.
class LogSoftmax {
 public:
  explicit LogSoftmax(std::span<const float> logits)
      : logits_(logits), largest_(std::ranges::max(logits)) {
    double sum = 0;
    for (const float logit : logits) sum += std::exp(logit - largest_);
    log_sum_ = std::log(sum);
  }

  double operator[](size_t id) const { return logits_[id] - largest_ - log_sum_; }

 private:
  std::span<const float> logits_;
  double largest_;
  double log_sum_ = 0;
};

}  // namespace sluice
