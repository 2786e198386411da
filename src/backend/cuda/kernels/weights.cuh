// Exact decoding of each weight format in a GPU's registers. A pair is two BF16 values in one word,
// with the even column in the low half.
#pragma once

#include <cstdint>

#include <cuda_fp16.h>

#include "backend/cuda/kernels/arithmetic.cuh"
#include "backend/cuda/kernels/launch.cuh"
#include "backend/formats/packed.h"

namespace sluice::cuda {

__device__ inline float EvenOf(uint32_t pair) { return __uint_as_float(pair << 16); }
__device__ inline float OddOf(uint32_t pair) { return __uint_as_float(pair & 0xffff0000); }

constexpr uint32_t Both(uint32_t half) { return (half & 0xffff) * 0x10001; }

// Weights are read once, and must leave L1 to the inputs.
__device__ inline uint32_t LoadOnce(const uint32_t* from) {
  uint32_t word;
  asm("ld.global.nc.L1::no_allocate.L2::256B.u32 %0, [%1];" : "=r"(word) : "l"(from));
  return word;
}

__device__ inline uint4 LoadOnce(const uint4* from) {
  uint4 words;
  asm("ld.global.nc.L1::no_allocate.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
      : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
      : "l"(from));
  return words;
}

// Scale 0 is 2^-127 and scale 255 is NaN.
__device__ inline float Mxfp4Scale(uint32_t scale) {
  return __uint_as_float(scale << 23 | (scale == 0 || scale == 255 ? 0x400000 : 0));
}

// Decodes code `index` of the eight in `codes`. Its bits, placed at the low end of a float's
// exponent, are its value times 2^-126. That and the scale may be subnormal, so these two
// multiplications must not flush. Both are exact, or overflow as the value does.
__device__ inline float Mxfp4Weight(uint32_t codes, uint32_t index, float scale) {
  const int32_t spread = static_cast<int32_t>(codes << (28 - 4 * index)) >> 6;
  float weight = __uint_as_float(spread & 0x81c00000);
  asm("mul.rn.f32 %0, %0, 0f7e800000; mul.rn.f32 %0, %0, %1;" : "+f"(weight) : "f"(scale));
  return weight;
}

// Returns the scale of weight number `place` of an int8 matrix, counted row after row.
__device__ inline float Int8Scale(const Matrix& matrix, size_t place) {
  return EvenOf(
      __ldg(reinterpret_cast<const uint16_t*>(matrix.scales) + place / int8::kGroupWeights));
}

// Returns the scale of the block that has column `col`, from those of its row, as fp8::Factor takes
// it.
__device__ inline uint32_t Fp8ScaleBits(const fp8::Blocks& blocks, const std::byte* scales,
                                        uint32_t col) {
  const uint32_t index = col >> blocks.log_cols;
  if (blocks.type == fp8::ScaleType::kE8m0)
    return __ldg(reinterpret_cast<const uint8_t*>(scales) + index);
  if (blocks.type == fp8::ScaleType::kBf16)
    return __ldg(reinterpret_cast<const uint16_t*>(scales) + index);
  return __ldg(reinterpret_cast<const uint32_t*>(scales) + index);
}

// Decodes the four FP8 codes in `codes`.
__device__ inline float4 Fp8Weights(uint32_t codes, float factor) {
  const auto high_bytes = [](uint32_t pair) {
    const uint32_t halves = fp8::HalvesOf(pair);
    return __half22float2(reinterpret_cast<const __half2&>(halves));
  };
  const float2 even = high_bytes(codes << 8), odd = high_bytes(codes);
  return {even.x * factor, odd.x * factor, even.y * factor, odd.y * factor};
}

// The rest decodes the form of backend/formats/packed.h. Half a warp decodes a group, and thread j
// gets the pair in columns 2j and 2j + 1 of each slice, which are its chain's.
inline constexpr uint32_t kGroupWeights = packed::kGroupSlices * packed::kSliceWeights;

// Where a tile's extras are.
struct ExtrasRange {
  uint32_t begin, end;
};

// What a thread loads of a group.
struct GroupWords {
  uint32_t lines[packed::kGroupLines];
  ExtrasRange extras;
  uint32_t head;          // The first word of the extras: the base and the number of planes.
  uint32_t first_escape;  // This thread's first escape, if there are no planes.
};

// A thread's weights of one group. Even and Odd add the base to each half of a pair separately,
// since a sum must not carry from one half into the other.
struct DecodedGroup {
  __device__ float Even(uint32_t slice) const {
    return __uint_as_float(pairs[slice] * 0x10000 + high_base);
  }
  __device__ float Odd(uint32_t slice) const {
    return __uint_as_float((pairs[slice] & 0xffff0000) + high_base);
  }

  uint32_t pairs[packed::kGroupSlices];
  uint32_t high_base;
};

// A table in shared memory that takes escapes from the threads that load them to the threads whose
// weights they are. Between groups it is all zero.
struct EscapeTable {
  __device__ void Clear() {
    for (uint4(&slices)[kChains] : far) slices[Chain()] = {};
    __syncwarp();
  }
  __device__ uint16_t& At(uint32_t place) {
    const uint32_t slice = place / packed::kSliceWeights % packed::kGroupSlices;
    return reinterpret_cast<uint16_t*>(
        &far[slice / 4][place / 2 % kChains])[slice % 4 * 2 + place % 2];
  }

  uint4 far[packed::kGroupSlices / 4][kChains];
};

class PackedGroups {
 public:
  __device__ explicit PackedGroups(const Matrix& matrix)
      : lines_(reinterpret_cast<const uint32_t*>(matrix.data)),
        starts_(lines_ + packed::Parts{matrix.tiles}.starts_offset() / 4),
        extras_(reinterpret_cast<const uint16_t*>(starts_ + matrix.tiles + 1) -
                matrix.first_extra) {}

  // A group is read in three steps: Locate, Load and Decode. Each needs the loads of the one
  // before, so callers take the first steps of later groups early.
  __device__ ExtrasRange Locate(uint32_t group) const {
    const uint32_t* start = starts_ + group / packed::kTileGroups;
    return {__ldg(start), __ldg(start + 1)};
  }

  __device__ GroupWords Load(uint32_t group, ExtrasRange extras) const {
    GroupWords words;
    const uint32_t* first = lines_ + size_t{group} * (packed::kGroupLines * kChains) + Chain();
#pragma unroll
    for (uint32_t i = 0; i < packed::kGroupLines; ++i)
      words.lines[i] = LoadOnce(first + i * kChains);
    words.extras = extras;
    words.head = __ldg(extras_ + extras.begin);
    words.first_escape = __ldg(extras_ + min(extras.begin + 1 + Chain(), extras.end - 1));
    return words;
  }

  // The whole warp must call it.
  __device__ DecodedGroup Decode(uint32_t group, const GroupWords& words,
                                 EscapeTable& table) const {
    DecodedGroup decoded;
    decoded.high_base = (words.head & ~uint32_t{packed::kPlaneCountBits}) << 16;
    TakeFarBits(group % packed::kTileGroups, words, table, decoded.pairs);
    constexpr uint32_t kNear = Both(packed::kNearBits);
    const uint32_t signs = words.lines[0];
    decoded.pairs[0] |= signs & kNear;
#pragma unroll
    for (uint32_t p = 0; p < packed::kFarBits; ++p) {
      const uint32_t low = words.lines[2 * p + 1], high = words.lines[2 * p + 2];
      const uint32_t shift = packed::kFarBits - p;
      decoded.pairs[3 * p + 1] |= low & kNear;
      decoded.pairs[3 * p + 2] |= high & kNear;
      decoded.pairs[3 * p + 3] ^= (low >> 10 & Both(0x3f)) ^ (high >> 5 & Both(0x3ff)) ^
                                  (signs << shift & Both(0xffff << shift) & kNear);
    }
    return decoded;
  }

 private:
  __device__ void TakeFarBits(uint32_t half, const GroupWords& words, EscapeTable& table,
                              uint32_t (&far)[packed::kGroupSlices]) const {
    const uint32_t planes = words.head & packed::kPlaneCountBits;
    const uint32_t first = words.extras.begin + 1 + planes * packed::kPlaneWords + Chain();
    const auto for_each_escape = [&](const auto& fn) {
      const auto in_group = [&](uint32_t escape) {
        if (escape / kGroupWeights % packed::kTileGroups == half) fn(escape);
      };
      if (planes == 0 && first < words.extras.end) in_group(words.first_escape);
#pragma unroll 1
      for (uint32_t i = first + (planes == 0 ? kChains : 0); i < words.extras.end; i += kChains) {
        in_group(__ldg(extras_ + i));
      }
      __syncwarp();
    };
    for_each_escape([&](uint32_t escape) { table.At(escape) = escape & ~packed::kNearBits; });
#pragma unroll
    for (uint32_t i = 0; i < packed::kGroupSlices; i += 4) {
      const uint4 four = table.far[i / 4][Chain()];
      far[i] = four.x, far[i + 1] = four.y, far[i + 2] = four.z, far[i + 3] = four.w;
    }
    __syncwarp();
    for_each_escape([&](uint32_t escape) { table.At(escape) = 0; });

    // Bit r of a plane's word j belongs to weight 64 r + j.
#pragma unroll 1
    for (uint32_t i = 0; i < planes; ++i) {
      const uint16_t* plane = extras_ + words.extras.begin + 1 + i * packed::kPlaneWords;
#pragma unroll
      for (uint32_t odd = 0; odd < 2; ++odd) {
        const uint16_t* pair = plane + odd * packed::kSliceWeights + 2 * Chain();
        const uint32_t bits = (pair[0] | uint32_t{pair[1]} << 16) >> (8 * half);
#pragma unroll
        for (uint32_t r = 0; r < 8; ++r) {
          far[2 * r + odd] |= (bits >> r & Both(1)) << (packed::kFarShift + i);
        }
      }
    }
  }

  const uint32_t* lines_;
  const uint32_t* starts_;
  const uint16_t* extras_;
};

}  // namespace sluice::cuda
