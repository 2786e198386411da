#version 460
// Multiplies BF16, int8, FP8 or MXFP4 weights by a few inputs in the fixed order. A thread takes
// one word of each block of 32 columns, and so has one, two or four chains. It does that for two
// lines, which share the loads of the inputs. FORMAT is a value of WeightFormat.

#define JOB MatVecJob
#include "common.glsl"
#include "arithmetic.glsl"
#include "weights.glsl"

layout(local_size_x = kMatVecThreads) in;

#if FORMAT == 0
const uint kOwnChains = 1, kScaleBytes = 0;
#define FOLD FOLD_16
#elif FORMAT == 3
const uint kOwnChains = 2, kScaleBytes = 2;
#define FOLD FOLD_8
#elif FORMAT == 4
const uint kOwnChains = 2, kScaleBytes = 0;
#define FOLD FOLD_8
#else
const uint kOwnChains = 4, kScaleBytes = 1;
#define FOLD FOLD_4
#endif
const uint kLineThreads = 16 / kOwnChains, kLines = 2 * kMatVecThreads / kLineThreads;
const uint kBlockBytes = 4 * kLineThreads;
// So many blocks are loaded at once, to keep the memory busy.
const uint kStepBlocks = INPUTS == 1 ? 8 : 4;
#include "matvec.glsl"

#define PART (THREAD % kLineThreads)

vec4 chains[2][INPUTS];

// A thread's columns of one block. Those that it does not have are unused.
struct Columns {
  vec4 low, high;
};

Columns Decode(uint word, uint scale) {
  Columns w = Columns(vec4(0), vec4(0));
  if (FORMAT == kFormatBf16) w.low.xy = Bf16Pair(word);
  if (FORMAT == kFormatInt8) w.low = Int8Weights(word, scale);
  if (FORMAT == kFormatFp8) w.low = Fp8Weights(word, scale);
  if (FORMAT == kFormatMxfp4) Mxfp4Weights(word, scale, w.low, w.high);
  return w;
}

void Accumulate(Columns w, Columns x, inout vec4 sums) {
  sums.x = fma(w.low.y, x.low.y, fma(w.low.x, x.low.x, sums.x));
  if (kOwnChains > 1) sums.y = fma(w.low.w, x.low.w, fma(w.low.z, x.low.z, sums.y));
  if (kOwnChains > 2) sums.zw = fma(w.high.yw, x.high.yw, fma(w.high.xz, x.high.xz, sums.zw));
}

Columns AlignedInputs(uint64_t address, uint block) {
  Columns x = Columns(vec4(0), vec4(0));
  if (kOwnChains == 1) x.low.xy = InFloats2(address).at[16 * block];
  if (kOwnChains > 1) x.low = InFloats4(address).at[8 * block];
  if (kOwnChains > 2) x.high = InFloats4(address).at[8 * block + 1];
  return x;
}

// Only rows of BF16 can end within a block. The `valid` columns are then followed by zeros.
Columns AnyInputs(uint64_t address, int valid) {
  InFloats from = InFloats(address);
  Columns x = Columns(vec4(0), vec4(0));
  [[unroll]] for (uint i = 0; i < 2 * kOwnChains; ++i) {
    if (i < 4 && (kOwnChains > 1 || int(i) < valid)) x.low[i % 4] = from.at[i];
    if (i >= 4) x.high[i % 4] = from.at[i];
  }
  return x;
}

void main() {
  StartJob();
  const uint blocks = DivideUp(job.cols, 32);
  uint64_t codes[2], scales[2], inputs[INPUTS];
  [[unroll]] for (uint l = 0; l < 2; ++l) {
    const uint line = THREAD / kLineThreads + l * kLines / 2;
    const uint64_t row = WeightRowOf(line);
    codes[l] = WeightsOf(line).codes + row * (job.cols * kBlockBytes / 32) + 4 * PART;
    scales[l] = WeightsOf(line).scales + row * (blocks * kScaleBytes);
    if (FORMAT == kFormatFp8) scales[l] = Fp8Scales(WeightsOf(line), uint(row), job.cols);
    [[unroll]] for (uint i = 0; i < INPUTS; ++i) chains[l][i] = vec4(0);
  }
  [[unroll]] for (uint i = 0; i < INPUTS; ++i) inputs[i] = InputRow(i) + 8 * kOwnChains * PART;

  const uint fast_blocks = job.aligned != 0 ? job.cols / 32 / kStepBlocks * kStepBlocks : 0;
  [[dont_unroll]] for (uint block = 0; block < fast_blocks; block += kStepBlocks) {
    uint words[2][kStepBlocks], scale_words[2][kStepBlocks];
    [[unroll]] for (uint l = 0; l < 2; ++l) {
      InWords own_codes = InWords(codes[l] + block * kBlockBytes);
      InWords own_scales = InWords(scales[l] + block * kScaleBytes);
      [[unroll]] for (uint b = 0; b < kStepBlocks; ++b) {
        words[l][b] = own_codes.at[b * kLineThreads];
        scale_words[l][b] = 0;
        if (4 * b < kStepBlocks * kScaleBytes) scale_words[l][b] = own_scales.at[b];
        // In aligned FP8 weights, each four blocks have one scale.
        if (FORMAT == kFormatFp8 && b % 4 == 0)
          scale_words[l][b] = Fp8Factor(job.weights, scales[l], 32 * (block + b));
      }
    }
    [[unroll]] for (uint b = 0; b < kStepBlocks; ++b) {
      Columns w[2];
      [[unroll]] for (uint l = 0; l < 2; ++l) {
        uint scale = scale_words[l][b * kScaleBytes / 4] >> 8 * (b * kScaleBytes % 4);
        if (FORMAT == kFormatFp8) scale = scale_words[l][b / 4 * 4];
        w[l] = Decode(words[l][b], kScaleBytes == 1 ? scale & 0xff : scale);
      }
      [[unroll]] for (uint i = 0; i < INPUTS; ++i) {
        const Columns x = AlignedInputs(inputs[i] + 128 * block, b);
        [[unroll]] for (uint l = 0; l < 2; ++l) Accumulate(w[l], x, chains[l][i]);
      }
    }
  }

  [[dont_unroll]] for (uint block = fast_blocks; block < blocks; ++block) {
    const int valid = int(job.cols) - int(32 * block + 2 * kOwnChains * PART);
    Columns w[2];
    [[unroll]] for (uint l = 0; l < 2; ++l) {
      const uint64_t at = codes[l] + block * kBlockBytes;
      uint word = 0, scale = 0;
      if (valid > 1) word = WordAt(at);
      if (kOwnChains == 1 && valid == 1) word = HalfWordAt(at);
      if (kScaleBytes == 1) scale = ByteAt(scales[l] + block);
      if (kScaleBytes == 2) scale = HalfWordAt(scales[l] + 2 * block);
      if (FORMAT == kFormatFp8)
        scale = Fp8Factor(job.weights, scales[l], 32 * min(block, blocks - 1));
      w[l] = Decode(word, scale);
    }
    [[unroll]] for (uint i = 0; i < INPUTS; ++i) {
      const Columns x = AnyInputs(inputs[i] + 128 * block, valid);
      [[unroll]] for (uint l = 0; l < 2; ++l) Accumulate(w[l], x, chains[l][i]);
    }
  }

  [[unroll]] for (uint l = 0; l < 2; ++l) {
    [[unroll]] for (uint i = 0; i < INPUTS; ++i) {
      const vec4 own = chains[l][i];
      float sum = own.x;
      if (kOwnChains > 1) sum = Add(sum, own.y);
      if (kOwnChains > 2) sum = Add(sum, Add(own.z, own.w));
      PutSum(THREAD / kLineThreads + l * kLines / 2, i, sum);
    }
  }
  StoreOutputs();
}
