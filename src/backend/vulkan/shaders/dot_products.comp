#version 460
// Backend::DotProducts. A workgroup computes one output, and each 16 threads one of its segments at
// a time.

#define JOB DotProductsJob
#include "common.glsl"
#include "arithmetic.glsl"

const uint kThreads = 256, kChains = 16, kAtOnce = kThreads / kChains;
layout(local_size_x = kThreads) in;

shared float chains[kThreads], segments[kAtOnce];

void main() {
  StartJob();
  const uint row = group / job.outputs, output_col = group % job.outputs;
  InFloats x = InFloats(At(job.x, row, 0));
  InFloats vector = InFloats(At(job.vectors, row * job.step + output_col, 0));
  float sum = 0;
  [[dont_unroll]] for (uint first = 0; first < job.cols; first += kAtOnce * kDotSegment) {
    float chain = 0;
    [[unroll]] for (uint i = 0; i < kDotSegment; i += kChains) {
      const uint col = first + THREAD / kChains * kDotSegment + i + THREAD % kChains;
      const uint at = min(col, job.cols - 1);
      const float next = fma(x.at[at], vector.at[at], chain);
      chain = col < job.cols ? next : chain;
    }
    chains[THREAD] = chain;
    barrier();
    if (THREAD < kAtOnce) segments[THREAD] = FOLD_16(chains, THREAD * kChains);
    barrier();
    [[unroll]] for (uint i = 0; i < kAtOnce; ++i) {
      if (first + i * kDotSegment < job.cols) sum = Add(sum, segments[i]);
    }
  }
  if (THREAD == 0) Set(job.y, row, output_col, sum);
}
