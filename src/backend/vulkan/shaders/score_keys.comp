#version 460
// The indexer's scores for one row and a range of the keys. Each thread scores one key, for kHeads
// heads at a time. The keys reach it through shared memory, a slab of columns at a time.

#define JOB IndexerJob
#include "common.glsl"
#include "kv_cache.glsl"

layout(local_size_x = kPlainThreads) in;

const uint kSlab = 32, kHeads = 32;
shared uvec2 addresses[kPlainThreads];
shared float keys[kPlainThreads * (kSlab + 1)];
shared vec4 factors[kSlab * kHeads / 4];

void LoadSlab(uint row, uint first_head, uint first_col) {
  const uint own = THREAD % kSlab, col = min(first_col + own, job.width - 1);
  [[unroll]] for (uint i = 0; i < kSlab; ++i) {
    const uint key = THREAD / kSlab + i * (kPlainThreads / kSlab);
    keys[key * (kSlab + 1) + own] = InFloats(packUint2x32(addresses[key])).at[col];
  }
  for (uint quad = THREAD / kSlab; quad < kHeads / 4; quad += kPlainThreads / kSlab) {
    vec4 four;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      four[i] =
          Get(job.query, row, min(first_head + 4 * quad + i, job.heads - 1) * job.width + col);
    }
    factors[own * kHeads / 4 + quad] = four;
  }
}

void main() {
  StartJob();
  const uint row = group % job.rows, first_key = group / job.rows * kPlainThreads;
  const uint seen = (job.first_position + row + 1) / job.period, key = first_key + THREAD;
  if (first_key >= seen) return;
  addresses[THREAD] = unpackUint2x32(EntryAddress(min(key, seen - 1), job.period, job.key_stride));

  float score = 0;
  [[dont_unroll]] for (uint first_head = 0; first_head < job.heads; first_head += kHeads) {
    vec4 dots[kHeads / 4];
    [[unroll]] for (uint quad = 0; quad < kHeads / 4; ++quad) dots[quad] = vec4(0);
    [[dont_unroll]] for (uint first_col = 0; first_col < job.width; first_col += kSlab) {
      barrier();
      LoadSlab(row, first_head, first_col);
      barrier();
      const uint count = min(kSlab, job.width - first_col);
      for (uint i = 0; i < count; ++i) {
        const vec4 channel = vec4(keys[THREAD * (kSlab + 1) + i]);
        [[unroll]] for (uint quad = 0; quad < kHeads / 4; ++quad) {
          dots[quad] = fma(channel, factors[i * kHeads / 4 + quad], dots[quad]);
        }
      }
    }
    [[unroll]] for (uint h = 0; h < kHeads; ++h) {
      const float weight = Get(job.weights, row, min(first_head + h, job.heads - 1));
      const float product = dots[h / 4][h % 4];
      if (first_head + h < job.heads) score = fma(weight, product > 0 ? product : 0, score);
    }
  }
  if (key < seen) Set(job.scores, row, key, score);
}
