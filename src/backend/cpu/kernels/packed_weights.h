// Part of kernels.cc: decoding the form of backend/formats/packed.h.
//
// A weight is its near bits plus an offset: the tile's base and the weight's far bits. A tile's
// offsets are laid out in L1 first, so that its lines can then be read in order with no branch.

using Halves = hn::Repartition<uint16_t, Floats>;
using HalfVec = hn::Vec<Halves>;
constexpr size_t kHalfLanes = 2 * kLanes;
static_assert(packed::kSliceWeights == kBlockCols && 2 * kBlockCols == kLineBytes);

HWY_INLINE HalfVec SplatHalf(unsigned value) {
  return hn::Set(Halves(), static_cast<uint16_t>(value));
}

// In a group, line 0 holds slice 0. Each of the five pairs of lines after it holds two slices, and
// a third that is made of their spare bits and one of line 0's. The shifts also bring in near bits,
// which the packer has cancelled beforehand.
HWY_INLINE HalfVec ThirdSlice(HalfVec low, HalfVec high, HalfVec signs, size_t pair) {
  const HalfVec sign = hn::ShiftLeftSame(signs, static_cast<int>(packed::kFarBits - pair));
  return hn::Xor(hn::Xor(hn::ShiftRight<10>(low), hn::ShiftRight<5>(high)), sign);
}

// Calls fn for each slice of a tile. Step 0 is a group's first slice, and steps 1 to 3 are those of
// a pair of lines. Unrolling the pairs too would overflow the CPU's cache of decoded instructions.
template <typename Fn>
HWY_INLINE void ForEachSlice(const Fn& fn) {
  _Pragma("GCC unroll 1") for (size_t group = 0; group < packed::kTileGroups; ++group) {
    const size_t first = group * packed::kGroupSlices;
    fn(BlockIndex{first, 0, group});
    _Pragma("GCC unroll 1") for (size_t pair = 0; pair < packed::kFarBits; ++pair) {
      SLUICE_UNROLL for (size_t step = 1; step <= 3; ++step) {
        fn(BlockIndex{first + 3 * pair + step, step, group, pair});
      }
    }
  }
}

HWY_INLINE size_t LineOffset(BlockIndex slice, size_t step) {
  return (slice.group * packed::kGroupLines + (step == 0 ? 0 : 2 * slice.pair + step)) * kLineBytes;
}

HWY_INLINE HalfVec NearBits(const std::byte* tile, BlockIndex slice, size_t part) {
  const auto line = [&](size_t step) SLUICE_INLINE_LAMBDA {
    const auto* words = reinterpret_cast<const uint16_t*>(tile + LineOffset(slice, step));
    return hn::LoadU(Halves(), words + part * kHalfLanes);
  };
  const HalfVec bits =
      slice.step == 3 ? ThirdSlice(line(1), line(2), line(0), slice.pair) : line(slice.step);
  return hn::And(bits, SplatHalf(packed::kNearBits));
}

// The extras of one tile: a word with the base and the number of planes, the planes, the escapes.
struct TileExtras {
  TileExtras(const Matrix& matrix, size_t tile) {
    const packed::Parts parts = {matrix.tiles};
    const auto* starts = reinterpret_cast<const uint32_t*>(matrix.data + parts.starts_offset());
    const auto* all = reinterpret_cast<const uint16_t*>(matrix.data + parts.extras_offset());
    begin = all + (starts[tile] - matrix.first_extra);
    end = all + (starts[tile + 1] - matrix.first_extra);
    PrefetchNear(starts + tile, 2 * kLineBytes);
    PrefetchNear(end, 3 * kLineBytes);
  }

  static unsigned BaseOf(uint16_t first_word) { return first_word & ~packed::kPlaneCountBits; }

  void FillWithBase(uint16_t* offsets) const {
    SLUICE_UNROLL for (size_t at = 0; at < packed::kTileWeights; at += kHalfLanes) {
      hn::Store(SplatHalf(BaseOf(*begin)), Halves(), offsets + at);
    }
  }

  HWY_INLINE void AddFarBits(uint16_t* offsets) const {
    const int planes = *begin & packed::kPlaneCountBits;
    const uint16_t* extra = begin + 1;
    for (int i = 0; HWY_UNLIKELY(i < planes); ++i, extra += packed::kPlaneWords) {
      AddPlane(extra, packed::kFarShift + i, offsets);
    }
    // An escape has a weight's place in its low ten bits, and the remaining far bits in theirs.
    for (const uint16_t* const last = end; extra != last; ++extra) {
      const unsigned escape = *extra;
      offsets[escape % packed::kTileWeights] += escape & ~packed::kNearBits;
    }
  }

  // Bit r of a plane's word j belongs to weight 64 r + j.
  HWY_NOINLINE static void AddPlane(const uint16_t* plane, int bit, uint16_t* offsets) {
    for (size_t at = 0; at < packed::kPlaneWords; at += kHalfLanes) {
      const HalfVec bits = hn::LoadU(Halves(), plane + at);
      SLUICE_UNROLL for (size_t row = 0; row < 16; ++row) {
        uint16_t* to = offsets + row * packed::kPlaneWords + at;
        const HalfVec added =
            hn::IfThenElseZero(hn::TestBit(bits, SplatHalf(1u << row)), SplatHalf(1u << bit));
        hn::Store(hn::Add(hn::Load(Halves(), to), added), Halves(), to);
      }
    }
  }

  const uint16_t* begin;
  const uint16_t* end;
};

// The Row for one whole tile. Decoding a slice leaves the next tile's base in place of its offsets,
// which saves filling them again.
struct TileRow {
  static constexpr bool kMayBeRagged = false;
  static constexpr size_t kStreams = kWide ? 4 : 2;

  template <typename Fn>
  HWY_INLINE static void ForEachBlock(size_t /*blocks*/, const Fn& fn) {
    ForEachSlice(fn);
  }

  HWY_INLINE WeightPair Decode(BlockIndex block, size_t part) const {
    uint16_t* at = offsets + block.number * kBlockCols + part * kHalfLanes;
    const HalfVec bf16 = hn::Add(NearBits(lines, block, part), hn::Load(Halves(), at));
    hn::Store(next_base, Halves(), at);
    return SplitBf16(hn::BitCast(Words(), bf16));
  }

  HWY_INLINE void PrefetchAfter(BlockIndex block) const {
    if (block.step == 3) return;
    PrefetchNear(lines, LineOffset(block, block.step) + 2 * kPrefetchBytes);
  }

  const std::byte* lines;
  uint16_t* offsets;
  HalfVec next_base;
};

// What the two Streams of packed weights share: where the tile of a weight lies.
struct PackedPlaces {
  static constexpr size_t kMaxCols = packed::kTileWeights;
  static constexpr size_t kStoredBlockBytes = packed::kTileBytes / packed::kTileSlices;

  static size_t WeightAt(const Matrix& matrix, size_t row, size_t col) {
    return matrix.first_weight + row * matrix.cols + col;
  }
  static const std::byte* Place(const Matrix& matrix, size_t row, size_t col) {
    return matrix.data + WeightAt(matrix, row, col) / packed::kTileWeights * packed::kTileBytes;
  }
};

// The Stream for rows of whole tiles, as nearly all of K3's are. It decodes from memory straight
// into registers.
class WholeTileStream : public PackedPlaces {
 public:
  using Row = TileRow;

  // The row must be decoded exactly once.
  HWY_INLINE Row Read(const Matrix& matrix, size_t row, size_t col, size_t /*count*/) {
    const size_t tile = WeightAt(matrix, row, col) / packed::kTileWeights;
    const TileExtras extras(matrix, tile);
    if (tile != based_tile_) extras.FillWithBase(offsets_);
    extras.AddFarBits(offsets_);
    based_tile_ = tile + 1;
    const unsigned next_base = based_tile_ < matrix.tiles ? TileExtras::BaseOf(*extras.end) : 0;
    return {Place(matrix, row, col), offsets_, SplatHalf(next_base)};
  }

 private:
  alignas(64) uint16_t offsets_[packed::kTileWeights];
  size_t based_tile_ = std::numeric_limits<size_t>::max();
};

// The Stream for rows of any length. It unpacks to BF16 in L1, and keeps two tiles there, since a
// stretch may begin in one and end in the next.
class UnpackingStream : public PackedPlaces {
 public:
  struct Row : Bf16Row {
    static constexpr size_t kStreams = 2;

    HWY_INLINE void PrefetchAfter(BlockIndex block) const {
      PrefetchNear(place, 2 * packed::kTileBytes + block.number * kStoredBlockBytes);
    }

    const std::byte* place;
  };

  HWY_NOINLINE Row Read(const Matrix& matrix, size_t row, size_t col, size_t count) {
    const size_t first = WeightAt(matrix, row, col);
    const size_t tile = first / packed::kTileWeights;
    const size_t end = DivideUp(first + count, packed::kTileWeights);
    if (tile < first_tile_ || tile >= end_tile_) {
      first_tile_ = end_tile_ = tile;
    } else if (end > first_tile_ + 2) {
      std::copy_n(weights_ + packed::kTileWeights, packed::kTileWeights, weights_);
      ++first_tile_;
    }
    for (; end_tile_ < end; ++end_tile_) {
      Unpack(matrix, end_tile_, weights_ + (end_tile_ - first_tile_) * packed::kTileWeights);
    }
    const size_t within = first - first_tile_ * packed::kTileWeights;
    return {{reinterpret_cast<const std::byte*>(weights_ + within)},
            matrix.data + (end - 1) * packed::kTileBytes};
  }

 private:
  static void Unpack(const Matrix& matrix, size_t tile, uint16_t* out) {
    const TileExtras extras(matrix, tile);
    const HalfVec base = SplatHalf(TileExtras::BaseOf(*extras.begin));
    const std::byte* lines = matrix.data + tile * packed::kTileBytes;
    ForEachSlice([&](BlockIndex slice) SLUICE_INLINE_LAMBDA {
      SLUICE_UNROLL for (size_t part = 0; part < kParts; ++part) {
        hn::Store(hn::Add(NearBits(lines, slice, part), base), Halves(),
                  out + slice.number * kBlockCols + part * kHalfLanes);
      }
    });
    extras.AddFarBits(out);
  }

  alignas(64) uint16_t weights_[2 * packed::kTileWeights];
  size_t first_tile_ = 0;
  size_t end_tile_ = 0;
};
