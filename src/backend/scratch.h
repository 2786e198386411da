#pragma once

#include <cstddef>

#include "backend/backend.h"

namespace sluice {

// The temporaries of one step, cut from one buffer whose size was planned. Not thread-safe.
class Scratch {
 public:
  // Gives back all that was taken during its life.
  class Scope {
   public:
    explicit Scope(Scratch& scratch) : scratch_(scratch), used_(scratch.used_) {}
    ~Scope() { scratch_.used_ = used_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Scratch& scratch_;
    size_t used_;
  };

  static MemorySize Size(const Backend& backend, size_t floats);

  // Holds tensors of `floats` in all, besides the gaps that align them.
  Scratch(Backend& backend, size_t floats);

  // Contiguous, and not zeroed.
  Tensor Take(size_t rows, size_t cols);
  // Returns a temporary that holds `floats`, cut into `rows` rows.
  Tensor Upload(std::span<const float> floats, size_t rows);
  // Returns a temporary that holds weights * x for each row of `x`.
  Tensor Project(const Matrix& weights, const Tensor& x, Precision precision = Precision::kFloat32);

 private:
  Backend& backend_;
  Buffer buffer_;
  size_t used_ = 0;
};

}  // namespace sluice
