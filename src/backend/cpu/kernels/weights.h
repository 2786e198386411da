// Part of kernels.cc: exact decoding of weights to floats, a block of 32 columns at a time.
//
// Each format has a Stream, whose Read gives a stretch of one row, of at most kMaxCols columns, as
// a Row that decodes it. The Row lasts until the stream's next call. Place is where a weight lies,
// for prefetching. A format whose rows have a fixed length needs only a Row, and uses PlainStream.

// How far ahead a row that is read straight through is requested from memory.
constexpr size_t kPrefetchBytes = 1024;
constexpr size_t kLineBytes = 64;

// Each kind of row has its own loop over blocks, unrolled so that `step` is a constant.
struct BlockIndex {
  size_t number;
  size_t step = 0;
  size_t group = 0;  // These two are for packed rows.
  size_t pair = 0;
};

// The weights that one vector of chains takes from a block: its even and its odd columns.
struct WeightPair {
  Vec even, odd;
};

// A BF16 value is the high half of its float, so a word of two needs only a shift and a mask.
HWY_INLINE WeightPair SplitBf16(hn::Vec<Words> pairs) {
  return {hn::BitCast(Floats(), hn::ShiftLeft<16>(pairs)),
          hn::BitCast(Floats(), hn::And(pairs, hn::Set(Words(), 0xffff0000)))};
}

struct Bf16Row {
  static constexpr size_t kBlockBytes = kBlockCols * 2;
  // Whether a row may end within a block. Only rows of BF16 may, since PaddedEnds copies those.
  static constexpr bool kMayBeRagged = true;
  // Rows to read at once for one input: one core draws more from memory over several streams.
  static constexpr size_t kStreams = kWide ? 8 : 4;

  static Bf16Row Of(const Matrix& matrix, size_t row, size_t col) {
    return {matrix.data + (row * matrix.cols + col) * 2};
  }

  template <typename Fn>
  HWY_INLINE static void ForEachBlock(size_t blocks, const Fn& fn) {
    for (size_t block = 0; block < blocks; ++block) fn(BlockIndex{block});
  }

  HWY_INLINE WeightPair Decode(BlockIndex block, size_t part) const {
    const auto* bytes = reinterpret_cast<const uint8_t*>(data) + block.number * kBlockBytes;
    const hn::Repartition<uint8_t, Floats> as_bytes;
    return SplitBf16(hn::BitCast(Words(), hn::LoadU(as_bytes, bytes + part * kLanes * 4)));
  }

  HWY_INLINE void PrefetchAfter(BlockIndex block) const {
    PrefetchNear(data, block.number * kBlockBytes + kPrefetchBytes);
  }

  const std::byte* data;
};

// Returns the float32 bits of an E2M1 code times an E8M0 scale. Scale 0 is 2^-127 and 255 is NaN.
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

#if HWY_TARGET == HWY_AVX3

// The table has one vector for each scale, which a lane shuffle indexes by code.
alignas(64) constexpr auto kMxfp4Tables = [] {
  std::array<uint32_t, 256 * kLanes> tables{};
  for (uint32_t i = 0; i < tables.size(); ++i) tables[i] = Mxfp4Bits(i / kLanes, i % kLanes);
  return tables;
}();

HWY_INLINE WeightPair DecodeMxfp4(const uint8_t* block, size_t scale, size_t /*part*/) {
  const auto pairs = hn::PromoteTo(Words(), hn::LoadU(hn::Rebind<uint8_t, Floats>(), block));
  const auto table = hn::Load(Words(), &kMxfp4Tables[scale * kLanes]);
  // x86 ignores an index's high bits, which IndicesFromVec would make us mask.
  using Indices = decltype(hn::IndicesFromVec(Words(), pairs));
  const auto even = hn::TableLookupLanes(table, Indices{pairs.raw});
  const auto odd = hn::TableLookupLanes(table, Indices{hn::ShiftRight<4>(pairs).raw});
  return {hn::BitCast(Floats(), even), hn::BitCast(Floats(), odd)};
}

#else

// Shuffles across lanes are slow or narrow here. Every value is exact in BF16, so byte shuffles
// look up its two bytes: for each scale the 16 codes' low bytes, then their high ones.
alignas(64) constexpr auto kMxfp4Tables = [] {
  std::array<uint8_t, 256 * 32> tables{};
  for (uint32_t i = 0; i < tables.size(); ++i) {
    tables[i] = static_cast<uint8_t>(Mxfp4Bits(i / 32, i % 16) >> (i % 32 < 16 ? 16 : 24));
  }
  return tables;
}();

#if HWY_TARGET == HWY_AVX2

// The two parts share all but the last step, which the compiler sees.
HWY_INLINE WeightPair DecodeMxfp4(const uint8_t* block, size_t scale, size_t part) {
  // Each lane gets its chain of both parts; once for the even columns, and once for the odd ones.
  alignas(32) static constexpr uint8_t kOrder[] = {0, 8,  1,  9,  2,  10, 3,  11, 0,  8, 1,
                                                   9, 2,  10, 3,  11, 4,  12, 5,  13, 6, 14,
                                                   7, 15, 4,  12, 5,  13, 6,  14, 7,  15};
  alignas(32) static constexpr uint64_t kShifts[] = {0, 4, 0, 4};
  const hn::Repartition<uint8_t, Floats> bytes;
  const hn::Repartition<uint64_t, Floats> quads;
  const auto pairs = hn::TableLookupBytes(hn::LoadDup128(bytes, block), hn::Load(bytes, kOrder));
  const auto shifted = hn::Shr(hn::BitCast(quads, pairs), hn::Load(quads, kShifts));
  const auto codes = hn::And(hn::BitCast(bytes, shifted), hn::Set(bytes, 15));
  const uint8_t* table = &kMxfp4Tables[scale * 32];
  const auto low = hn::TableLookupBytes(hn::LoadDup128(bytes, table), codes);
  const auto high = hn::TableLookupBytes(hn::LoadDup128(bytes, table + 16), codes);
  const WeightPair even = SplitBf16(hn::BitCast(Words(), hn::InterleaveLower(bytes, low, high)));
  const WeightPair odd = SplitBf16(hn::BitCast(Words(), hn::InterleaveUpper(bytes, low, high)));
  return part == 0 ? WeightPair{even.even, odd.even} : WeightPair{even.odd, odd.odd};
}

#else

// The four parts share the look-ups.
HWY_INLINE WeightPair DecodeMxfp4(const uint8_t* block, size_t scale, size_t part) {
  // Each word gets its chain of two parts.
  alignas(16) static constexpr uint8_t kOrder[] = {0, 4,  1, 5,  2,  6,  3,  7,
                                                   8, 12, 9, 13, 10, 14, 11, 15};
  const hn::Repartition<uint8_t, Floats> bytes;
  const auto pairs = hn::TableLookupBytes(hn::LoadU(bytes, block), hn::Load(bytes, kOrder));
  const uint8_t* table = &kMxfp4Tables[scale * 32];
  const auto values = [&](auto codes) SLUICE_INLINE_LAMBDA {
    const auto low = hn::TableLookupBytes(hn::Load(bytes, table), codes);
    const auto high = hn::TableLookupBytes(hn::Load(bytes, table + 16), codes);
    const WeightPair both =
        SplitBf16(hn::BitCast(Words(), part < 2 ? hn::InterleaveLower(bytes, low, high)
                                                : hn::InterleaveUpper(bytes, low, high)));
    return part % 2 == 0 ? both.even : both.odd;
  };
  return {values(hn::And(pairs, hn::Set(bytes, 15))), values(hn::ShiftRight<4>(pairs))};
}

#endif  // HWY_AVX2

#endif

struct Mxfp4Row {
  static constexpr size_t kBlockBytes = kBlockCols / 2;
  static constexpr bool kMayBeRagged = false;
  static constexpr size_t kStreams = 4;

  static Mxfp4Row Of(const Matrix& matrix, size_t row, size_t col) {
    return {matrix.data + (row * matrix.cols + col) / 2,
            matrix.scales + (row * matrix.cols + col) / kMxfp4GroupColumns};
  }

  template <typename Fn>
  HWY_INLINE static void ForEachBlock(size_t blocks, const Fn& fn) {
    constexpr size_t kLineBlocks = kLineBytes / kBlockBytes;
    size_t block = 0;
    for (; block + kLineBlocks <= blocks; block += kLineBlocks) {
      SLUICE_UNROLL for (size_t i = 0; i < kLineBlocks; ++i) fn(BlockIndex{block + i, i});
    }
    for (; block < blocks; ++block) fn(BlockIndex{block});
  }

  HWY_INLINE WeightPair Decode(BlockIndex block, size_t part) const {
    const auto* bytes = reinterpret_cast<const uint8_t*>(data) + block.number * kBlockBytes;
    return DecodeMxfp4(bytes, static_cast<size_t>(scales[block.number]), part);
  }

  HWY_INLINE void PrefetchAfter(BlockIndex block) const {
    if (block.step != 0) return;
    PrefetchNear(data, block.number * kBlockBytes + kPrefetchBytes);
    PrefetchNear(scales, block.number + 2 * kPrefetchBytes / kBlockBytes);
  }

  const std::byte* data;
  const std::byte* scales;
};

struct Int8Row {
  static constexpr size_t kBlockBytes = kBlockCols;
  static constexpr bool kMayBeRagged = false;
  static constexpr size_t kStreams = 4;

  static Int8Row Of(const Matrix& matrix, size_t row, size_t col) {
    return {matrix.data + row * matrix.cols + col,
            matrix.scales + int8::ScaleBytes(row * matrix.cols + col)};
  }

  template <typename Fn>
  HWY_INLINE static void ForEachBlock(size_t blocks, const Fn& fn) {
    Bf16Row::ForEachBlock(blocks, fn);
  }

  HWY_INLINE WeightPair Decode(BlockIndex block, size_t part) const {
    const hn::RebindToSigned<Floats> wide;
    const auto* codes = reinterpret_cast<const int16_t*>(data + block.number * kBlockBytes);
    const auto pairs =
        hn::PromoteTo(wide, hn::LoadU(hn::Rebind<int16_t, Floats>(), codes + part * kLanes));
    const uint32_t bits = reinterpret_cast<const uint16_t*>(scales)[block.number];
    const Vec scale = hn::BitCast(Floats(), hn::Set(Words(), bits << 16));
    return {hn::Mul(hn::ConvertTo(Floats(), hn::ShiftRight<24>(hn::ShiftLeft<24>(pairs))), scale),
            hn::Mul(hn::ConvertTo(Floats(), hn::ShiftRight<8>(pairs)), scale)};
  }

  HWY_INLINE void PrefetchAfter(BlockIndex block) const {
    PrefetchNear(data, block.number * kBlockBytes + kPrefetchBytes);
  }

  const std::byte* data;
  const std::byte* scales;
};

template <typename RowType>
struct PlainStream {
  using Row = RowType;
  static constexpr size_t kMaxCols = size_t{1} << 32;
  static constexpr size_t kStoredBlockBytes = Row::kBlockBytes;

  static const std::byte* Place(const Matrix& matrix, size_t row, size_t col) {
    return Row::Of(matrix, row, col).data;
  }
  HWY_INLINE Row Read(const Matrix& matrix, size_t row, size_t col, size_t /*count*/) const {
    return Row::Of(matrix, row, col);
  }
};

// Copies of the last, partial block of some rows, filled up with zeros.
template <size_t kRows>
struct PaddedEnds {
  template <typename Row>
  PaddedEnds(const Row (&whole)[kRows], size_t cols) {
    for (size_t i = 0; i < kRows; ++i) {
      std::memcpy(bytes[i], whole[i].data + RoundDown(cols, kBlockCols) * 2, cols % kBlockCols * 2);
      rows[i].data = bytes[i];
    }
  }

  std::byte bytes[kRows][Bf16Row::kBlockBytes] = {};
  Bf16Row rows[kRows];
};
