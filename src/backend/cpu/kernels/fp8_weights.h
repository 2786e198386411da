// Part of kernels.cc: decoding of the format kFp8, as backend/formats/fp8.h describes it. weights.h
// says what a Stream and a Row provide.

struct Fp8Row {
  static constexpr size_t kBlockBytes = kBlockCols;
  static constexpr bool kMayBeRagged = false;
  static constexpr size_t kStreams = 4;

  template <typename Fn>
  HWY_INLINE static void ForEachBlock(size_t blocks, const Fn& fn) {
    size_t block = 0;
    for (; block + 2 <= blocks; block += 2) {
      fn(BlockIndex{block, 0});
      fn(BlockIndex{block + 1, 1});
    }
    if (block < blocks) fn(BlockIndex{block});
  }

  HWY_INLINE WeightPair Decode(BlockIndex block, size_t part) const {
    const hn::Rebind<int16_t, Floats> shorts;
    const hn::Repartition<uint8_t, decltype(shorts)> bytes;
    const auto* codes = reinterpret_cast<const uint8_t*>(data) + block.number * kBlockBytes;
    const auto pairs = hn::BitCast(shorts, hn::LoadU(bytes, codes + 2 * part * kLanes));
    const Vec factor = Splat(factors[block.number]);
    // The shift copies the sign into the exponent's highest bit, which the mask clears.
    const auto high_bytes = [&](auto both) SLUICE_INLINE_LAMBDA {
      const auto halves = hn::And(hn::ShiftRight<1>(both), hn::Set(shorts, ~0x407f));
      const auto as_floats = hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), halves);
      return hn::Mul(hn::PromoteTo(Floats(), as_floats), factor);
    };
    return {high_bytes(hn::ShiftLeft<8>(pairs)), high_bytes(pairs)};
  }

  HWY_INLINE void PrefetchAfter(BlockIndex block) const {
    if (block.step == 0) PrefetchNear(data, block.number * kBlockBytes + kPrefetchBytes);
  }

  const std::byte* data;
  const float* factors;  // One for each block of kBlockCols columns.
};

// Neighbouring rows mostly have the same scales, so a stream keeps those that it converted last.
class Fp8Stream {
 public:
  using Row = Fp8Row;
  static constexpr size_t kMaxCols = 8192;
  static constexpr size_t kStoredBlockBytes = Row::kBlockBytes;

  static const std::byte* Place(const Matrix& matrix, size_t row, size_t col) {
    return matrix.data + row * matrix.cols + col;
  }

  HWY_INLINE Row Read(const Matrix& matrix, size_t row, size_t col, size_t count) {
    const std::byte* scales = matrix.scales + matrix.blocks.ScalesOffset(row, matrix.cols);
    if (scales != scales_ || col != col_) Convert(matrix.blocks, scales, col, count);
    return {Place(matrix, row, col), factors_};
  }

 private:
  HWY_NOINLINE void Convert(fp8::Blocks blocks, const std::byte* scales, size_t col, size_t count) {
    scales_ = scales;
    col_ = col;
    for (size_t at = 0; at < count; at += kBlockCols) {
      const std::byte* scale = scales + ((col + at) >> blocks.log_cols) * blocks.scale_bytes();
      uint32_t bits = 0;
      for (size_t i = 0; i < blocks.scale_bytes(); ++i)
        bits |= static_cast<uint32_t>(scale[i]) << 8 * i;
      factors_[at / kBlockCols] = fp8::Factor(bits, blocks.type);
    }
  }

  const std::byte* scales_ = nullptr;
  size_t col_ = 0;
  float factors_[kMaxCols / kBlockCols];
};
