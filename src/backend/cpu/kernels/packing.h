// Part of kernels.cc: compresses a tile of BF16 into the form of backend/formats/packed.h.

// Counts the weights of a tile that have none of `bits` set once `base` is subtracted.
size_t CountWithout(const uint16_t* weights, unsigned base, unsigned bits) {
  HalfVec counts = hn::Zero(Halves());
  for (size_t at = 0; at < packed::kTileWeights; at += kHalfLanes) {
    const HalfVec rest = hn::Sub(hn::Load(Halves(), weights + at), SplatHalf(base));
    const auto without = hn::Eq(hn::And(rest, SplatHalf(bits)), hn::Zero(Halves()));
    counts = hn::Sub(counts, hn::VecFromMask(Halves(), without));
  }
  const uint32_t sums = hn::GetLane(hn::SumOfLanes(Words(), hn::BitCast(Words(), counts)));
  return (sums & 0xffff) + (sums >> 16);
}

// Returns the mask of the far bits that `planes` planes leave to escapes.
constexpr unsigned EscapedBits(int planes) {
  return 0x7fffu >> (packed::kFarShift + planes) << (packed::kFarShift + planes);
}

// Tries several bases and numbers of planes, and returns those that make the extras shortest, as
// the extras' first word.
uint16_t ChooseBase(const uint16_t* weights) {
  constexpr unsigned kBinade = 128;
  unsigned median = 0;  // The median magnitude, which is found bit by bit.
  size_t below = 0;
  for (unsigned step = 0x4000; step >= kBinade / 4; step /= 2) {
    const size_t within = CountWithout(weights, median, 0x8000 - step);
    if (below + within > packed::kTileWeights / 2) continue;
    below += within;
    median += step;
  }
  uint16_t best = packed::kFarBits;
  size_t best_words = packed::kFarBits * packed::kPlaneWords;
  for (int planes = 0; planes * packed::kPlaneWords < best_words; ++planes) {
    // Bell-shaped weights want a quarter of the span above their median; heavy tails want half.
    const unsigned span = 8 * kBinade << planes;
    for (unsigned above = span / 4; above <= span / 2; above += span / 16) {
      const unsigned base = (median + above - span) & 0x7fff;
      const size_t words = planes * packed::kPlaneWords + packed::kTileWeights -
                           CountWithout(weights, base, EscapedBits(planes));
      if (words >= best_words) continue;
      best_words = words;
      best = static_cast<uint16_t>(base | planes);
    }
  }
  return best;
}

// Writes the near bits of a group's 16 slices into its 11 lines, as ThirdSlice will read them.
void WriteGroup(const uint16_t* distances, uint16_t* lines) {
  const HalfVec near = SplatHalf(packed::kNearBits), far = hn::Not(near);
  for (size_t at = 0; at < packed::kSliceWeights; at += kHalfLanes) {
    const auto slice = [&](size_t i) HWY_ATTR {
      return hn::And(hn::Load(Halves(), distances + i * packed::kSliceWeights + at), near);
    };
    const auto put = [&](size_t line, HalfVec bits) HWY_ATTR {
      hn::StoreU(bits, Halves(), lines + line * packed::kSliceWeights + at);
    };
    HalfVec signs = slice(0);
    for (size_t i = 0; i < packed::kFarBits; ++i) {
      const HalfVec low = slice(3 * i + 1), high = slice(3 * i + 2);
      const HalfVec owed = hn::Xor(slice(3 * i + 3), ThirdSlice(low, high, slice(0), i));
      put(2 * i + 1, hn::Or(low, hn::And(hn::ShiftLeft<10>(owed), far)));
      put(2 * i + 2, hn::Or(high, hn::And(hn::ShiftLeft<5>(owed), far)));
      const int bit = static_cast<int>(packed::kFarShift + i);
      signs = hn::Or(signs, hn::ShiftLeftSame(hn::ShiftRight<15>(owed), bit));
    }
    put(0, signs);
  }
}

void WritePlane(const uint16_t* distances, int bit, uint16_t* plane) {
  for (size_t at = 0; at < packed::kPlaneWords; at += kHalfLanes) {
    HalfVec bits = hn::Zero(Halves());
    for (size_t row = 0; row < 16; ++row) {
      const HalfVec distance = hn::Load(Halves(), distances + row * packed::kPlaneWords + at);
      bits = hn::Or(bits, hn::IfThenElseZero(hn::TestBit(distance, SplatHalf(1u << bit)),
                                             SplatHalf(1u << row)));
    }
    hn::StoreU(bits, Halves(), plane + at);
  }
}

size_t PackWeights(std::span<const std::byte> bf16, std::byte* lines, uint16_t* extras) {
  alignas(64) uint16_t words[packed::kTileWeights];
  std::memcpy(words, bf16.data(), bf16.size());
  // Repeating a short tile keeps its spread, and so its cost.
  for (size_t i = bf16.size() / 2; i < packed::kTileWeights; ++i) {
    words[i] = words[i - bf16.size() / 2];
  }
  uint16_t* extra = extras;
  *extra++ = ChooseBase(words);
  const HalfVec base = SplatHalf(extras[0] & ~packed::kPlaneCountBits);
  const int planes = extras[0] & packed::kPlaneCountBits;
  for (size_t at = 0; at < packed::kTileWeights; at += kHalfLanes) {
    hn::Store(hn::Sub(hn::Load(Halves(), words + at), base), Halves(), words + at);
  }

  for (size_t group = 0; group < packed::kTileGroups; ++group) {
    WriteGroup(words + group * packed::kGroupSlices * packed::kSliceWeights,
               reinterpret_cast<uint16_t*>(lines + group * packed::kGroupLines * kLineBytes));
  }
  for (int i = 0; i < planes; ++i, extra += packed::kPlaneWords) {
    WritePlane(words, packed::kFarShift + i, extra);
  }
  const unsigned escaped = EscapedBits(planes);
  for (size_t first = 0; first < packed::kTileWeights; first += 64) {
    uint8_t kept[8 + 8];  // StoreMaskBits may write eight bytes.
    for (size_t at = 0; at < 64; at += kHalfLanes) {
      const HalfVec far = hn::And(hn::Load(Halves(), words + first + at), SplatHalf(escaped));
      hn::StoreMaskBits(Halves(), hn::Eq(far, hn::Zero(Halves())), kept + at / 8);
    }
    uint64_t places = 0;
    std::memcpy(&places, kept, sizeof(places));
    for (places = ~places; places != 0; places &= places - 1) {
      const size_t place = first + std::countr_zero(places);
      *extra++ = static_cast<uint16_t>(place | (words[place] & escaped));
    }
  }
  return extra - extras;
}
