// Part of kernels.cc: exact decoding of published weights, a block of 32 columns at a time.

// How far ahead a row that is read straight through is requested from memory.
constexpr size_t kPrefetchBytes = 1024;

// What the chains of one part take from a block.
struct WeightPair {
  Vec even, odd;
};

// A BF16 value is the high half of its float, so a word of two needs only a shift and a mask.
struct Bf16Row {
  static constexpr size_t kBlockBytes = kBlockCols * 2;
  static constexpr bool kMayBeRagged = true;
  // Rows to read at once for one input: one core draws more from memory over several streams.
  static constexpr size_t kStreams = kWide ? 8 : 6;

  static Bf16Row Of(const Matrix& matrix, size_t row) {
    return {matrix.data + row * matrix.row_bytes()};
  }

  HWY_INLINE WeightPair Decode(size_t block, size_t part) const {
    const auto* bytes = reinterpret_cast<const uint8_t*>(data) + block * kBlockBytes;
    const hn::Repartition<uint8_t, Floats> as_bytes;
    const auto pairs = hn::BitCast(Words(), hn::LoadU(as_bytes, bytes + part * kLanes * 4));
    return {hn::BitCast(Floats(), hn::ShiftLeft<16>(pairs)),
            hn::BitCast(Floats(), hn::And(pairs, hn::Set(Words(), 0xffff0000)))};
  }

  HWY_INLINE void PrefetchAfter(size_t block) const {
    Prefetch(data, block * kBlockBytes + kPrefetchBytes);
  }

  const std::byte* data;
};

// The bits of what a code stands for. Scale 0 is 2^-127 and scale 255 is NaN.
constexpr uint32_t Mxfp4Bits(uint32_t scale, uint32_t code) {
  const uint32_t sign = (code & 8) << 28;
  if (scale == 255) return sign | 0x7fc00000;
  const uint32_t magnitude = code & 7;  // 0, 0.5, 1, 1.5, 2, 3, 4, 6
  if (magnitude == 0) return sign;
  const int exponent = static_cast<int>(scale + (magnitude >> 1)) - 1;
  const uint32_t fraction = magnitude == 1 ? 0 : (magnitude & 1) << 22;
  if (exponent >= 255) return sign | 0x7f800000;
  if (exponent <= 0) return sign | (0x800000 | fraction) >> (1 - exponent);
  return sign | static_cast<uint32_t>(exponent) << 23 | fraction;
}

// A vector for each scale, which a lane shuffle indexes by code. A narrow vector holds only the
// magnitudes. The sign then comes from xor with code << 28, whose other bits the table cancels.
alignas(64) constexpr auto kMxfp4Tables = [] {
  std::array<uint32_t, 256 * kLanes> tables{};
  for (uint32_t i = 0; i < tables.size(); ++i) {
    const uint32_t code = i % kLanes;
    tables[i] = Mxfp4Bits(i / kLanes, code) ^ (kWide ? 0 : code << 28);
  }
  return tables;
}();

struct Mxfp4Row {
  static constexpr size_t kBlockBytes = kBlockCols / 2;
  static constexpr bool kMayBeRagged = false;
  static constexpr size_t kStreams = 4;

  static Mxfp4Row Of(const Matrix& matrix, size_t row) {
    return {matrix.data + row * matrix.row_bytes(), matrix.scales + row * matrix.row_scales()};
  }

  HWY_INLINE WeightPair Decode(size_t block, size_t part) const {
    const auto* bytes = reinterpret_cast<const uint8_t*>(data) + block * kBlockBytes;
    const hn::Rebind<uint8_t, Floats> as_bytes;
    const auto pairs = hn::PromoteTo(Words(), hn::LoadU(as_bytes, bytes + part * kLanes));
    const auto table =
        hn::Load(Words(), &kMxfp4Tables[static_cast<size_t>(scales[block]) * kLanes]);
    return {LookUp(table, pairs), LookUp(table, hn::ShiftRight<4>(pairs))};
  }

  HWY_INLINE void PrefetchAfter(size_t block) const {
    Prefetch(data, block * kBlockBytes + kPrefetchBytes);
    Prefetch(scales, block + 2 * kPrefetchBytes / kBlockBytes);
  }

  // Only the low four bits of each lane count.
  static HWY_INLINE Vec LookUp(hn::Vec<Words> table, hn::Vec<Words> codes) {
    // x86 ignores an index's high bits, which IndicesFromVec would make us mask.
    using Indices = decltype(hn::IndicesFromVec(Words(), codes));
    const auto found = hn::TableLookupLanes(table, Indices{codes.raw});
    return hn::BitCast(Floats(), kWide ? found : hn::Xor(found, hn::ShiftLeft<28>(codes)));
  }

  const std::byte* data;
  const std::byte* scales;
};

// Copies of the last, partial block of some rows, filled up with zeros.
template <size_t kRows>
struct PaddedEnds {
  PaddedEnds(const Bf16Row (&whole)[kRows], size_t cols) {
    for (size_t i = 0; i < kRows; ++i) {
      std::memcpy(bytes[i], whole[i].data + RoundDown(cols, kBlockCols) * 2, cols % kBlockCols * 2);
      rows[i].data = bytes[i];
    }
  }

  std::byte bytes[kRows][Bf16Row::kBlockBytes] = {};
  Bf16Row rows[kRows];
};
