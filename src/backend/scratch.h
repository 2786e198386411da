// A stack allocator for the temporaries of one step. They are cut from one buffer whose size was
// planned, so a step allocates nothing. Only the thread that uses the back end may call it.
#pragma once

#include <cstddef>

#include "backend/backend.h"

namespace sluice {

class Scratch {
 public:
  // Frees, when it is destroyed, all temporaries that were taken during its life.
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

  // Makes room for tensors of `floats` in all, besides the gaps that align them.
  Scratch(Backend& backend, size_t floats);

  // Returns a contiguous temporary, which is not zeroed.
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
