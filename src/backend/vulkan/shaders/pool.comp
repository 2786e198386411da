#version 460
// Backend::Pool, with a thread for each channel of each group.

#define JOB PoolJob
#include "common.glsl"
#include "arithmetic.glsl"

layout(local_size_x = kPlainThreads) in;

uint own_row, channel;

uint ColumnOf(uint row) { return channel + (row < own_row ? 0 : job.bias_cols - job.cols); }
float Score(uint row) {
  return Add(Get(job.x, row, job.bias_cols + ColumnOf(row)),
             Get(job.bias, row % job.places, ColumnOf(row)));
}

void main() {
  StartJob();
  const uint index = group * kPlainThreads + THREAD, pooled = index / job.cols;
  if (pooled >= job.groups) return;
  own_row = job.lead + pooled * job.places;
  channel = index % job.cols;
  const uint first = job.bias_cols > job.cols && own_row > 0 ? own_row - job.places : own_row;
  float highest = Score(first), total = 0, sum = 0;
  for (uint row = first; row < own_row + job.places; ++row) highest = max(highest, Score(row));
  for (uint row = first; row < own_row + job.places; ++row) {
    const float weight = Exp(Sub(Score(row), highest));
    total = Add(total, weight);
    sum = fma(weight, Get(job.x, row, ColumnOf(row)), sum);
  }
  Set(job.y, pooled, channel, Div(sum, total));
}
