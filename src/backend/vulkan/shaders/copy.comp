#version 460
// Copies, gathers or zeroes. It moves words and not floats, so that no bit changes.

#define JOB CopyJob
#include "common.glsl"

const uint kThreads = 256, kAtOnce = kMapFloats / kThreads;
layout(local_size_x = kThreads) in;

void main() {
  StartJob();
  const uint count = job.rows * job.cols;
  uint words[kAtOnce];
  uint64_t places[kAtOnce];
  [[unroll]] for (uint i = 0; i < kAtOnce; ++i) {
    const uint index = min(group * kMapFloats + i * kThreads + THREAD, count - 1);
    const uint row = index / job.cols, col = index - row * job.cols;
    places[i] = At(job.y, row, col);
    words[i] = 0;
    if (job.operation == kCopyTail) {
      words[i] = Tail(index);
    } else if (job.operation == kCopyListedColumns) {
      const float source = InFloats(job.columns).at[col];
      if (source >= 0) words[i] = Words(At(job.x, row, uint(max(source, 0)))).at[0];
    } else if (job.operation != kCopyZeros) {
      words[i] = Words(At(job.x, job.operation == kCopyListedRows ? Tail(row) : row, col)).at[0];
    }
  }
  [[unroll]] for (uint i = 0; i < kAtOnce; ++i) {
    if (group * kMapFloats + i * kThreads + THREAD < count) Words(places[i]).at[0] = words[i];
  }
}
