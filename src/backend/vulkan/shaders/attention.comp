#version 460
// Takes 32 queries through one block of the KV cache, with a softmax of that block alone. The
// scores and the weighted values are both tiled matmuls, whose order is the CPU's. With SPARSE, the
// queries are heads of one row, and the block is a part of the list that this row attends to.

#define JOB AttentionJob
#include "common.glsl"
#include "arithmetic.glsl"
#include "attention.glsl"
#include "kv_cache.glsl"
#define TILE_ROWS kTileQueries
#define OWN_ROWS 4
#define OWN_LINES 8
#define ROW_QUADS (kBlockPositions / 4)
#include "tile.glsl"

layout(local_size_x = kThreads) in;

shared float highest[kTileQueries];

uint first_query, end_query, head_group, block;
uint positions;  // How many of the block's positions the last query sees.

// LocateRows prepares RowAddress, which gives a position of the block at this group's columns.
#if SPARSE
shared uvec2 listed_rows[kBlockPositions];

void LocateRows() {
  const uint position = PositionOfQuery(first_query), recent = InWindow(position);
  const uint index = (job.first_block + block) * kBlockPositions + min(THREAD, positions - 1);
  uint64_t address = At(job.window, position + 1 - recent + index - job.window_start, 0);
  if (index >= recent) {
    const uint dropped = DroppedRuns(position), listed = index - recent, run = listed / job.run;
    uint entry = listed + dropped * job.run;
    if (dropped != 0 && run < job.chosen_cols)
      entry = uint(Get(job.chosen, position - job.chosen_start, run)) * job.run + listed % job.run;
    address = EntryAddress(entry, job.period, job.cache_stride);
  }
  listed_rows[THREAD] = unpackUint2x32(address + 4 * head_group * job.group_width);
  barrier();
}
uint64_t RowAddress(uint position) { return packUint2x32(listed_rows[position]); }
#else
uint64_t first_row;

void LocateRows() { first_row = AddressInTail(2 * block) + 4 * head_group * job.group_width; }
uint64_t RowAddress(uint position) { return first_row + 4 * position * job.cache_stride; }
#endif

uint QueryAt(uint row) { return min(first_query + row, end_query - 1); }
uint SeenInBlock(uint row) {
  const int first = int((job.first_block + block) * kBlockPositions);
  return uint(clamp(int(PositionsSeenBy(QueryAt(row))) - first, 0, int(kBlockPositions)));
}

// Positions are dealt to lines so that a thread's scores are two runs of four, which it stores
// whole.
uint PositionOf(uint line) { return line / 64 * 64 + line % 16 * 4 + line / 16 % 4; }

void Score() {
  const uint key_width = job.absorbed_width + job.group_width - job.rank;
  const uint query = QueryAt(THREAD / kStepQuads), row = query / job.heads;
  const uint head = head_group * job.heads + query % job.heads;
  const uint64_t absorbed = At(job.absorbed, row, head * job.absorbed_width);
  const uint64_t unabsorbed = At(job.query, row, (head + 1) * job.query_width) - 4 * key_width;

  ClearSums();
  const uint steps = DivideUp(key_width, kStepCols);
  [[dont_unroll]] for (uint turn = 0; turn <= steps; ++turn) {
    const uint col = turn * kStepCols + THREAD % kStepQuads * 4;
    vec4 channels = vec4(dispatch.negative_zero), keys[4];
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      const uint64_t from = col + i < job.absorbed_width ? absorbed : unabsorbed;
      if (col + i < key_width) channels[i] = InFloats(from + 4 * col).at[i];
      const uint position = min(PositionOf((THREAD + i * kThreads) / kStepQuads), positions - 1);
      keys[i] = LoadQuad(RowAddress(position) + 4 * (job.group_width - key_width + col),
                         int(key_width) - int(col), 0);
    }
    if (turn > 0) MultiplyStep(0);
    barrier();
    row_quads[THREAD % kStepQuads * kRowStride + THREAD / kStepQuads] = channels;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      line_quads[THREAD % kStepQuads * kLineStride + (THREAD + i * kThreads) / kStepQuads] =
          keys[i];
    }
    barrier();
  }
}

// Leaves the weights in row_quads, where a hidden position has zero.
void Softmax() {
  [[unroll]] for (uint i = 0; i < OWN_ROWS; ++i) {
    [[unroll]] for (uint j = 0; j < OWN_LINES; j += 4) {
      row_quads[(OwnLine(0) + 4 * j) * kRowStride + OwnRow(i)] =
          vec4(sums[i][j], sums[i][j + 1], sums[i][j + 2], sums[i][j + 3]);
    }
  }
  barrier();
  const uint row = THREAD % kTileQueries, seen = SeenInBlock(row);
  if (THREAD < kTileQueries) {
    float most = row_quads[row].x;
    for (uint s = 0; s < seen; s += 4) {
      const vec4 scores = row_quads[s / 4 * kRowStride + row];
      [[unroll]] for (uint i = 0; i < 4; ++i) most = s + i < seen ? max(most, scores[i]) : most;
    }
    highest[row] = most;
  }
  barrier();
  [[dont_unroll]] for (uint quad = THREAD / kTileQueries; quad < ROW_QUADS;
                       quad += kThreads / kTileQueries) {
    vec4 weights = row_quads[quad * kRowStride + row];
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      weights[i] = 4 * quad + i < seen ? Exp(Mul(Sub(weights[i], highest[row]), job.scale))
                                       : dispatch.negative_zero;
    }
    row_quads[quad * kRowStride + row] = weights;
  }
  barrier();
  if (THREAD < kTileQueries && first_query + row < end_query) {
    float total = 0;
    for (uint s = 0; s < seen; s += 4) {
      const vec4 weights = row_quads[s / 4 * kRowStride + row];
      total = Add(Add(Add(Add(total, weights.x), weights.y), weights.z), weights.w);
    }
    Floats part = Floats(PartOf(job.parts, block, head_group, first_query + row) + 4 * job.rank);
    part.at[0] = highest[row];
    part.at[1] = total;
  }
}

// Computes the weighted sums of 128 channels.
void SumValues(uint first_channel) {
  const uint own = 4 * min(first_channel + THREAD, job.rank - 1);
  ClearSums();
  const uint steps = DivideUp(positions, kStepCols);
  [[dont_unroll]] for (uint turn = 0; turn <= steps; ++turn) {
    vec4 values[kStepQuads];
    [[unroll]] for (uint i = 0; i < kStepCols; ++i) {
      const uint position = turn * kStepCols + i;
      const float value = InFloats(RowAddress(min(position, positions - 1)) + own).at[0];
      values[i / 4][i % 4] = position < positions ? value : 0;
    }
    if (turn > 0) MultiplyStep((turn - 1) * kStepQuads);
    barrier();
    [[unroll]] for (uint i = 0; i < kStepQuads; ++i) line_quads[i * kLineStride + THREAD] =
        values[i];
    barrier();
  }
  [[unroll]] for (uint i = 0; i < OWN_ROWS; ++i) {
    const uint query = first_query + OwnRow(i), channel = first_channel + OwnLine(0);
    Floats to = Floats(PartOf(job.parts, block, head_group, query) + 4 * channel);
    [[unroll]] for (uint j = 0; j < OWN_LINES; ++j) {
      if (query < end_query && channel + j * kLineThreads < job.rank) {
        to.at[j * kLineThreads] = sums[i][j];
      }
    }
  }
}

void main() {
  StartJob();
  // A tile keeps within a span of the queries: one row's, or all.
  const uint span = SPARSE != 0 ? job.heads : GroupQueries();
  const uint span_tiles = DivideUp(span, kTileQueries), tiles = GroupQueries() / span * span_tiles;
  end_query = (group % tiles / span_tiles + 1) * span;
  first_query = end_query - span + group % span_tiles * kTileQueries;
  head_group = group / tiles % job.groups;
  block = group / tiles / job.groups;
  positions = SeenInBlock(kTileQueries - 1);
  if (positions == 0) return;

  LocateRows();
  Score();
  Softmax();
  [[dont_unroll]] for (uint first = 0; first < job.rank; first += kTileOutputs) SumValues(first);
}
