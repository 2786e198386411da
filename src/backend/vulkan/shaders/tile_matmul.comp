#version 460
// Multiplies BF16, int8, FP8 or MXFP4 weights by many rows, with one chain for each output. So a
// row's bits do not depend on the shape of the tile. It is also the order of a transposed matmul.

#define JOB TileJob
#include "common.glsl"
#include "weights.glsl"
#define ROW_QUADS kStepQuads
#include "tile.glsl"

layout(local_size_x = kThreads) in;

// For each step a thread loads so many quads of inputs, and so many runs of eight weights.
const uint kOwnQuads = (TILE_ROWS * kStepQuads + kThreads - 1) / kThreads;
const uint kOwnRuns = 2 * kTileOutputs / kThreads;

// Returns eight weights as they are stored: four pairs of BF16, or else the codes, and in `w` and
// `z` a word and the bit in it at which their scale starts. A thread stops at the first use of a
// value that is still on its way from memory, so the usual cases do nothing with what they load.
// `first` is the number of the line's first weight. Weights past its end are zero. For FP8,
// `w` is the factor, which comes from the line's `scales`.
uvec4 LoadRun(uint64_t first, uint64_t scales, uint col) {
  uvec4 run = uvec4(0);
  if (job.form == kFormatFp8) {
    const uint64_t codes = job.weights.codes + first + col;
    run = uvec4(WordAt(codes), WordAt(codes + 4), 0, Fp8Factor(job.weights, scales, col));
  } else if (job.form != kFormatBf16) {
    const bool wide = job.form == kFormatInt8;
    const uint64_t index = first + col, codes = job.weights.codes + (wide ? index : index / 2);
    const uint64_t scale = job.weights.scales + (wide ? index / 32 * 2 : index / 32);
    if (job.aligned != 0) {
      run.x = InWords(codes).at[0];
      if (wide) run.y = InWords(codes).at[1];
      run.z = 8 * (uint(scale) & 3);
      run.w = InWords(scale & ~3ul).at[0];
    } else {
      run.x = WordAt(codes);
      if (wide) run.y = WordAt(codes + 4);
      run.w = ByteAt(scale) | ByteAt(scale + (wide ? 1 : 0)) << 8;
    }
  } else {
    const uint gap = job.transposed != 0 ? 2 * job.outputs : 2;
    const uint64_t address = job.weights.codes + 2 * first + uint64_t(col) * gap;
    if (job.aligned != 0) {
      run = uvec4(InWords2(address).at[0], InWords2(address).at[1]);
    } else if (col + 8 <= job.cols && (uint(address) & 1) == 0) {
      [[unroll]] for (uint i = 0; i < 8; ++i) {
        const uint64_t at = address + i * gap;
        run[i / 2] |= (InWords(at & ~3ul).at[0] >> 8 * (uint(at) & 2) & 0xffff) << 16 * (i % 2);
      }
    } else {
      [[unroll]] for (uint i = 0; i < 8; ++i) {
        if (col + i < job.cols) run[i / 2] |= HalfWordAt(address + i * gap) << 16 * (i % 2);
      }
    }
  }
  return run;
}

void StoreRun(uvec4 run, uint index) {
  vec4 low = vec4(Bf16Pair(run.x), Bf16Pair(run.y)), high = vec4(Bf16Pair(run.z), Bf16Pair(run.w));
  if (job.form == kFormatMxfp4) {
    Mxfp4Weights(run.x, run.w >> run.z & 0xff, low, high);
  } else if (job.form == kFormatInt8) {
    low = Int8Weights(run.x, run.w >> run.z);
    high = Int8Weights(run.y, run.w >> run.z);
  } else if (job.form == kFormatFp8) {
    low = Fp8Weights(run.x, run.w);
    high = Fp8Weights(run.y, run.w);
  }
  const uint at = index % 2 * 2 * kLineStride + index / 2;
  line_quads[at] = low;
  line_quads[at + kLineStride] = high;
}

void main() {
  StartJob();
  // Neighbouring workgroups take the same weights, which are then read from memory once.
  const uint row_tiles = DivideUp(job.rows, TILE_ROWS);
  const uint first_row = group % row_tiles * TILE_ROWS;
  const uint first_output = group / row_tiles * kTileOutputs;

  // Threads past the last row or output repeat it, and store nothing.
  uint64_t inputs[kOwnQuads], first_weights[kOwnRuns], scales[kOwnRuns];
  [[unroll]] for (uint i = 0; i < kOwnQuads; ++i) {
    inputs[i] = At(job.x, min(first_row + (THREAD + i * kThreads) / kStepQuads, job.rows - 1), 0);
  }
  [[unroll]] for (uint i = 0; i < kOwnRuns; ++i) {
    const uint line = min(first_output + (THREAD + i * kThreads) / 2, job.outputs - 1);
    first_weights[i] = uint64_t(line) * (job.transposed != 0 ? 1 : job.cols);
    scales[i] = Fp8Scales(job.weights, line, job.cols);
  }

  // Each turn loads one step into registers, while it multiplies the step before.
  ClearSums();
  const uint steps = DivideUp(job.cols, kStepCols);
  [[dont_unroll]] for (uint turn = 0; turn <= steps; ++turn) {
    const uint first_col = min(turn, steps - 1) * kStepCols;
    vec4 quads[kOwnQuads];
    uvec4 runs[kOwnRuns];
    [[unroll]] for (uint i = 0; i < kOwnQuads; ++i) {
      const uint col = first_col + THREAD % kStepQuads * 4;
      if (job.aligned != 0) {
        quads[i] = InFloats4(inputs[i] + 4 * col).at[0];
      } else {
        quads[i] = LoadQuad(inputs[i] + 4 * col, int(job.cols) - int(col), dispatch.negative_zero);
      }
    }
    [[unroll]] for (uint i = 0; i < kOwnRuns; ++i) {
      runs[i] = LoadRun(first_weights[i], scales[i], first_col + THREAD % 2 * 8);
    }
    if (turn > 0) MultiplyStep(0);
    barrier();
    [[unroll]] for (uint i = 0; i < kOwnQuads; ++i) {
      const uint row = (THREAD + i * kThreads) / kStepQuads;
      if (row < TILE_ROWS) row_quads[THREAD % kStepQuads * kRowStride + row] = quads[i];
    }
    [[unroll]] for (uint i = 0; i < kOwnRuns; ++i) StoreRun(runs[i], THREAD + i * kThreads);
    barrier();
  }

  [[unroll]] for (uint i = 0; i < OWN_ROWS; ++i) {
    const uint row = first_row + OwnRow(i), col = first_output + OwnLine(0);
    Floats to = Floats(At(job.y, row, col));
    [[unroll]] for (uint j = 0; j < OWN_LINES; ++j) {
      if (row < job.rows && col + j * kLineThreads < job.outputs)
        to.at[j * kLineThreads] = sums[i][j];
    }
  }
}
