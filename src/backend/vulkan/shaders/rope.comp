#version 460
// Applies rotary positions. Each thread rotates one pair, as RotatePair does in backend.h.

#define JOB RopeJob
#include "common.glsl"
#include "arithmetic.glsl"

layout(local_size_x = kPlainThreads) in;

void main() {
  StartJob();
  const uint index = group * kPlainThreads + THREAD;
  const uint pair = index % job.pairs, head = index / job.pairs % job.heads;
  const uint row = index / job.pairs / job.heads;
  if (row >= job.rows) return;
  const uint first =
      (head + 1) * job.width - job.trailing - 2 * job.pairs + (job.halves != 0 ? pair : 2 * pair);
  const uint second = first + (job.halves != 0 ? job.pairs : 1);
  const float a = Get(job.x, row, first), b = Get(job.x, row, second);
  const float cosine = Get(job.cos_sin, row, 2 * pair), sine = Get(job.cos_sin, row, 2 * pair + 1);
  const vec2 zeros = vec2(dispatch.negative_zero);
  const vec2 rotated = fma(fma(vec2(a), vec2(cosine, sine), zeros), vec2(dispatch.one),
                           fma(vec2(b), vec2(-sine, cosine), zeros));
  Set(job.x, row, first, rotated.x);
  Set(job.x, row, second, rotated.y);
}
