#version 460
// Backend::StreamWeights. A workgroup takes one row, with a thread for each cell of the matrix.
// Further threads repeat the last cell, and store nothing.

#define JOB StreamWeightsJob
#include "common.glsl"
#include "arithmetic.glsl"

const uint kThreads = 256;
layout(local_size_x = kThreads) in;

shared float cells[kThreads];
float cell;

float Logit(uint i) {
  return fma(Get(job.logits, group, i), InFloats(job.scale).at[i], InFloats(job.bias).at[i]);
}

void Share() {
  barrier();
  cells[THREAD] = cell;
  barrier();
}

void Normalize(uint first, uint step, float epsilon) {
  Share();
  if (THREAD >= job.streams * job.streams) return;
  float sum = 0;
  for (uint i = 0; i < job.streams; ++i) sum = Add(sum, cells[first + i * step]);
  cell = Div(cell, Add(sum, epsilon));
}

void main() {
  StartJob();
  const uint n = job.streams, own = min(THREAD, n * n - 1), line = own / n, col = own % n;
  if (THREAD < n) Set(job.logits, group, THREAD, Add(Sigmoid(Logit(THREAD)), job.epsilon));
  if (job.writes == 0) return;
  if (THREAD < n) Set(job.logits, group, n + THREAD, Mul(Sigmoid(Logit(n + THREAD)), 2));

  cell = Logit(2 * n + own);
  Share();
  float highest = cells[own];
  for (uint i = 0; i < n; ++i) highest = max(highest, cells[line * n + i]);
  cell = Exp(Sub(cells[own], highest));
  Normalize(line * n, 1, 0);
  cell = Add(cell, job.epsilon);
  [[dont_unroll]] for (uint turn = 1; turn < 2 * job.iterations; ++turn) {
    const bool columns = turn % 2 == 1;
    Normalize(columns ? col : line * n, columns ? n : 1, job.epsilon);
  }
  if (THREAD == own) Set(job.logits, group, 2 * n + col * n + line, cell);
}
