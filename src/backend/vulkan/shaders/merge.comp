#version 460
// Merges one query's sums over the blocks of the KV cache, from first to last. After its last block
// it stores the output, and until then the sums so far.

#define JOB AttentionJob
#include "common.glsl"
#include "arithmetic.glsl"
#include "attention.glsl"

layout(local_size_x = kPlainThreads) in;

void main() {
  StartJob();
  const uint query = group % GroupQueries(), head_group = group / GroupQueries();
  const uint seen_blocks = DivideUp(PositionsSeenBy(query), kBlockPositions);
  if (seen_blocks <= job.first_block) return;
  const uint blocks = min(job.blocks, seen_blocks - job.first_block);
  const bool fresh = job.first_block == 0, ends = job.first_block + blocks == seen_blocks;
  Floats merged = Floats(PartOf(job.merged, 0, head_group, query));
  Floats start = Floats(PartOf(fresh ? job.parts : job.merged, 0, head_group, query));

  float highest = 0, total = 0;
  [[dont_unroll]] for (uint channel = THREAD; channel < job.rank; channel += kPlainThreads) {
    float value = start.at[channel];
    highest = start.at[job.rank];
    total = start.at[job.rank + 1];
    for (uint block = fresh ? 1 : 0; block < blocks; ++block) {
      InFloats part = InFloats(PartOf(job.parts, min(block, blocks - 1), head_group, query));
      const float next_highest = part.at[job.rank], most = max(highest, next_highest);
      const float keep = Exp(Mul(Sub(highest, most), job.scale));
      const float take = Exp(Mul(Sub(next_highest, most), job.scale));
      highest = most;
      total = fma(part.at[job.rank + 1], take, Mul(total, keep));
      value = fma(part.at[channel], take, Mul(value, keep));
    }
    if (ends) {
      const uint head = head_group * job.heads + query % job.heads;
      if (job.sinks != 0)
        total = Add(total, Exp(fma(-highest, job.scale, InFloats(job.sinks).at[head])));
      Set(job.y, query / job.heads, head * job.rank + channel, Mul(value, Div(1, total)));
    } else {
      merged.at[channel] = value;
    }
  }
  // Every thread has to read the earlier softmax before it is replaced.
  memoryBarrierBuffer();
  barrier();
  if (THREAD == 0 && !ends) {
    merged.at[job.rank] = highest;
    merged.at[job.rank + 1] = total;
  }
}
