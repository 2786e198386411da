// Part of kernels.cc: matmuls whose vectors run along the outputs, for attention and for transposed
// weights. Each output is one chain of multiply-adds in the order of the inputs, so its bits do not
// depend on the vector width.

constexpr size_t kOuterRows = kManyRegisters ? 8 : 4;
constexpr size_t kOuterVectors = 3;

// A matrix of floats that may be read along either dimension.
struct Strided {
  const float* data;
  size_t row_stride;
  size_t col_stride;
};

template <size_t kRows, size_t kVectors>
HWY_NOINLINE void OuterTile(Strided a, Tensor b, float* out, size_t out_stride) {
  Vec sums[kRows][kVectors];
  SLUICE_UNROLL for (size_t i = 0; i < kRows * kVectors; ++i) {
    sums[i / kVectors][i % kVectors] = Zeros();
  }
  for (size_t k = 0; k < b.rows; ++k) {
    Vec across[kVectors];
    SLUICE_UNROLL for (size_t v = 0; v < kVectors; ++v) across[v] = Load(b.row(k) + v * kLanes);
    SLUICE_UNROLL for (size_t i = 0; i < kRows; ++i) {
      const Vec factor = Splat(a.data[i * a.row_stride + k * a.col_stride]);
      SLUICE_UNROLL for (size_t v = 0; v < kVectors; ++v) {
        sums[i][v] = hn::MulAdd(factor, across[v], sums[i][v]);
      }
    }
  }
  SLUICE_UNROLL for (size_t i = 0; i < kRows * kVectors; ++i) {
    Store(sums[i / kVectors][i % kVectors],
          out + i / kVectors * out_stride + i % kVectors * kLanes);
  }
}

// out = a * b, where a is [out.rows, b.rows]. The columns must be whole vectors.
void OuterProduct(Strided a, Tensor b, Tensor out) {
  for (size_t col = 0; col < b.cols; col += kOuterVectors * kLanes) {
    const Tensor strip = b.Cols(col, std::min(kOuterVectors * kLanes, b.cols - col));
    WithConstant<kOuterVectors>(strip.cols / kLanes, [&](auto vectors) HWY_ATTR {
      for (size_t row = 0; row < out.rows;) {
        const Strided from = {a.data + row * a.row_stride, a.row_stride, a.col_stride};
        if (row + kOuterRows <= out.rows) {
          OuterTile<kOuterRows, vectors()>(from, strip, out.row(row) + col, out.stride);
          row += kOuterRows;
        } else {
          OuterTile<1, vectors()>(from, strip, out.row(row) + col, out.stride);
          row += 1;
        }
      }
    });
  }
}

// Converts `count` BF16 values to floats. It writes whole vectors, so `to` must be padded.
void WidenBf16(const std::byte* from, size_t count, float* to) {
  const hn::Rebind<uint16_t, Floats> as_halves;
  for (size_t i = 0; i < count; i += kLanes) {
    uint16_t halves[kLanes] = {};
    if (HWY_LIKELY(count - i >= kLanes)) {
      std::memcpy(halves, from + 2 * i, sizeof(halves));
    } else {
      std::memcpy(halves, from + 2 * i, 2 * (count - i));
    }
    const auto words = hn::PromoteTo(Words(), hn::LoadU(as_halves, halves));
    Store(hn::BitCast(Floats(), hn::ShiftLeft<16>(words)), to + i);
  }
}

template <typename Stream>
void WidenRows(const Matrix& weights, Tensor widened) {
  Stream stream;
  for (size_t row = 0; row < weights.rows; ++row) {
    for (size_t col = 0; col < weights.cols; col += Stream::kMaxCols) {
      const size_t count = std::min(Stream::kMaxCols, weights.cols - col);
      WidenBf16(stream.Read(weights, row, col, count).data, count, widened.row(row) + col);
    }
  }
}

// Widens the whole matrix to floats first.
void MatMulTransposed(const MatMulArgs& matmul, Workspace& workspace) {
  const auto& [weights, in, out, precision] = matmul;
  SLUICE_CHECK(weights.format == WeightFormat::kBf16 || weights.format == WeightFormat::kPacked);
  constexpr size_t kRowsAtOnce = 4 * kOuterRows;
  const size_t cols = RoundUp(weights.cols, kLanes);
  const size_t stride = cols + kChains;  // A power of two would crowd a column into few cache sets.
  float* memory = workspace.Floats((weights.rows + kRowsAtOnce) * stride);
  const Tensor widened = {memory, weights.rows, cols, stride};
  if (weights.format == WeightFormat::kPacked) {
    WidenRows<UnpackingStream>(weights, widened);
  } else {
    WidenRows<PlainStream<Bf16Row>>(weights, widened);
  }
  for (size_t first = 0; first < in.rows; first += kRowsAtOnce) {
    const size_t count = std::min(kRowsAtOnce, in.rows - first);
    const Tensor padded = {widened.row(weights.rows), count, cols, stride};
    OuterProduct({in.row(first), in.stride, 1}, widened, padded);
    for (size_t row = 0; row < count; ++row) {
      std::copy_n(padded.row(row), out.cols, out.row(first + row));
    }
  }
}
