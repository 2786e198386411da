#include "backend/scratch.h"

#include "base/rounding.h"

namespace sluice {
namespace {

constexpr size_t kAlignmentFloats = 16;
constexpr size_t kMostTensors = 64;

}  // namespace

Scratch::Scratch(Backend& backend, size_t floats)
    : buffer_(backend.Allocate(1, floats + kMostTensors * kAlignmentFloats)) {}

Tensor Scratch::Take(size_t rows, size_t cols) {
  const Tensor taken{buffer_.Cols(used_, rows * cols).data, rows, cols, cols};
  used_ += RoundUp(rows * cols, kAlignmentFloats);
  return taken;
}

}  // namespace sluice
