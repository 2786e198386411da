// A simulated GPU's queue. It runs a step only when something waits for it, which is as late as a
// real GPU may, so that a missing wait gives wrong numbers every time.
#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "backend/memory.h"

namespace sluice::test {

class LazyQueue {
 public:
  void Add(std::function<void()> step) { steps_.push_back(std::move(step)); }
  size_t end() const { return done_ + steps_.size(); }

  void RunTo(size_t point) {
    while (done_ < point) {
      const std::function<void()> step = std::move(steps_.front());
      steps_.pop_front();
      ++done_;
      step();
    }
  }
  void Drain() { RunTo(end()); }

  FencePtr FenceAtEnd() { return std::make_shared<Point>(*this); }

 private:
  struct Point : Fence {
    explicit Point(LazyQueue& of) : queue(of), place(of.end()) {}
    bool Passed() const override { return queue.done_ >= place; }
    void Wait() override { queue.RunTo(place); }
    double copy_seconds() const override { return 2e-5; }

    LazyQueue& queue;
    size_t place;
  };

  std::deque<std::function<void()>> steps_;
  size_t done_ = 0;
};

}  // namespace sluice::test
