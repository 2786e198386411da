#version 460
// Takes the best of one row's scores. It finds the lowest chosen score a byte at a time, and then
// each thread lists the chosen keys of its own range.

#define JOB IndexerJob
#include "common.glsl"

const uint kThreads = 256;
layout(local_size_x = kThreads) in;

shared uint counts[256];
shared uvec2 in_range[kThreads];  // How many scores are above the lowest chosen, and equal to it.

// Follows RankOfScore in backend/sparse_attention.h.
uint RankOf(uint key) {
  const uint bits = InWords(At(job.scores, group, 0)).at[key];
  return bits > 0x80000000u ? ~bits : bits | 0x80000000u;
}

void main() {
  StartJob();
  const uint seen = (job.first_position + group + 1) / job.period;
  uint lowest = 0, known_bits = 0, ties = job.chosen_cols;
  [[dont_unroll]] for (int shift = 24; shift >= 0; shift -= 8) {
    counts[THREAD] = 0;
    barrier();
    for (uint key = THREAD; key < seen; key += kThreads) {
      const uint rank = RankOf(key);
      if ((rank & known_bits) == lowest) atomicAdd(counts[rank >> shift & 0xff], 1);
    }
    barrier();
    uint digit = 255;
    for (; counts[digit & 0xff] < ties; --digit) ties -= counts[digit & 0xff];
    lowest |= digit << shift;
    known_bits |= 0xffu << shift;
    barrier();
  }

  const uint range = DivideUp(seen, kThreads), end = min((THREAD + 1) * range, seen);
  uvec2 own = uvec2(0), before = uvec2(0);
  for (uint key = THREAD * range; key < end; ++key)
    own += uvec2(RankOf(key) > lowest, RankOf(key) == lowest);
  in_range[THREAD] = own;
  barrier();
  for (uint i = 0; i < THREAD; ++i) before += in_range[i];
  for (uint key = THREAD * range; key < end; ++key) {
    const uint rank = RankOf(key);
    if (rank > lowest || (rank == lowest && before.y < ties))
      Set(job.chosen, group, before.x + min(before.y, ties), float(key));
    before += uvec2(rank > lowest, rank == lowest);
  }
}
