#include "backend/scratch.h"

#include "base/rounding.h"

namespace sluice {
namespace {

constexpr size_t kAlignmentFloats = 16;
constexpr size_t kGapFloats = 64 * kAlignmentFloats;  // Enough to align 64 tensors.

}  // namespace

MemorySize Scratch::Size(const Backend& backend, size_t floats) {
  return backend.BufferSize(1, floats + kGapFloats);
}

Scratch::Scratch(Backend& backend, size_t floats)
    : backend_(backend), buffer_(backend.Allocate(1, floats + kGapFloats)) {}

Tensor Scratch::Take(size_t rows, size_t cols) {
  const Tensor taken{buffer_.Cols(used_, rows * cols).data, rows, cols, cols};
  used_ += RoundUp(rows * cols, kAlignmentFloats);
  return taken;
}

Tensor Scratch::Upload(std::span<const float> floats, size_t rows) {
  const Tensor out = Take(rows, floats.size() / rows);
  backend_.Upload(floats, out);
  return out;
}

Tensor Scratch::Project(const Matrix& weights, const Tensor& x, Precision precision) {
  const Tensor out = Take(x.rows, weights.rows);
  backend_.MatMul({{weights, x, out, precision}});
  return out;
}

}  // namespace sluice
