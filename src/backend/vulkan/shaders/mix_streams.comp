#version 460
// Backend::MixStreams, with a thread for each float of the output.

#define JOB MixStreamsJob
#include "common.glsl"
#include "arithmetic.glsl"

layout(local_size_x = kPlainThreads) in;

void main() {
  StartJob();
  const uint index = group * kPlainThreads + THREAD, row = index / job.cols, col = index % job.cols;
  if (row >= job.rows) return;
  float sum = job.accumulate != 0 ? Get(job.y, row, col) : 0;
  for (uint i = 0; i < job.streams; ++i) {
    const float weight = Get(job.weights, row, col / job.width * job.streams + i);
    sum = fma(Get(job.x, row, i * job.width + col % job.width), Mul(job.factor, weight), sum);
  }
  Set(job.y, row, col, sum);
}
