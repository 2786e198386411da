// The arguments of the shaders. C++ and GLSL both include this file, so it keeps to what the two
// languages share. A job is one operation on one set of tensors, and a dispatch runs a list of jobs
// of one shader. Some jobs are followed by a tail of further data. A uint64_t is a GPU address.
#ifdef __cplusplus
#pragma once

#include <cstdint>

namespace sluice::vulkan {

using uint = uint32_t;
#endif

// The push constants of every shader.
struct Dispatch {
  uint64_t table;  // For each job two words: the workgroups up to its end, and its offset in bytes.
  uint jobs;
  uint first_group;  // A long dispatch is cut into pieces, of which this one starts here.
  float one;         // 1 and -0, which a compiler must not see. arithmetic.glsl says why.
  float negative_zero;
};

// Rows of floats.
struct View {
  uint64_t data;
  uint stride;  // In floats.
  uint unused;
};

// The values of WeightFormat.
const uint kFormatBf16 = 0;
const uint kFormatMxfp4 = 1;
const uint kFormatPacked = 2;
const uint kFormatInt8 = 3;
const uint kFormatFp8 = 4;

struct WeightView {
  uint64_t codes;
  uint64_t scales;   // For packed weights: the table of where each tile's extras start.
  uint64_t extras;   // This and the next two are for packed weights only.
  uint first_slice;  // The view begins this many slices of 32 weights into `codes`.
  uint first_extra;  // As in Matrix.
  uint log_rows, log_cols, scale_bytes, first_row;  // For FP8 weights, as in fp8::Blocks.
};

// GluLimits, with 0 for no cap and no clamp.
struct Caps {
  float gate, inverse_gate, up, inverse_up;
  float clamp, unused;
};

// What a MatVecJob does with an output, besides storing it.
const uint kThenNothing = 0;
const uint kThenSigmoid = 1;
const uint kThenAdd = 2;  // second += weight * output.
const uint kThenGlu = 3;  // second = paired * input, and the output becomes glu(output, second).

// A matmul in the fixed order, for the shaders that include matvec.glsl.
struct MatVecJob {
  WeightView weights, paired;
  View x, y, second;
  uint rows, outputs, cols;
  uint aligned;  // Whether all rows of weights, scales and inputs allow whole words and vectors.
  uint then;
  float weight;
  Caps caps;
};
const uint kMatVecThreads = 128;

// A matmul with one chain for each output, for tile_matmul.comp.
struct TileJob {
  WeightView weights;
  View x, y;
  uint rows, outputs, cols;
  uint form;  // The weights' format, which is not kFormatPacked.
  uint transposed;
  uint aligned;  // Whether the matmul is plain, and its rows are whole steps of aligned vectors.
};
const uint kTileOutputs = 128;

// Decodes groups of packed weights to BF16, for unpack.comp.
struct UnpackJob {
  WeightView weights;
  uint64_t to;
  uint first_group, groups;
};

// For norm.comp. The tail has a View of each of the `sources`.
struct NormJob {
  View y;
  View gate;       // If given, the result is multiplied by its sigmoid.
  uint64_t probe;  // If given, the sources are mixed. Otherwise there is one.
  View gain;       // If given, the result is normed.
  uint gains, unused;
  uint sources, cols;
  float mix_epsilon, norm_epsilon;
};
const uint kMaxSources = 64;

const uint kCopyZeros = 0;
const uint kCopyRows = 1;
const uint kCopyListedRows = 2;     // The tail has the number of a row of `x` for each row of `y`.
const uint kCopyTail = 3;           // The tail has the floats.
const uint kCopyListedColumns = 4;  // `columns` has a column of `x` for each column of `y`.

struct CopyJob {
  View x, y;
  uint rows, cols;
  uint operation;
  uint unused;
  uint64_t columns;
};

const uint kMapAdd = 0;
const uint kMapSigmoid = 1;
const uint kMapSigmoidGate = 2;
const uint kMapGeluTanh = 3;
const uint kMapGeluErf = 4;
const uint kMapGlu = 5;
const uint kMapSqrtSoftplus = 6;

// Updates each float of `y`, for map.comp.
struct MapJob {
  View x, y;
  uint rows, cols;
  uint operation;
  float weight;
  Caps caps;
};
// A workgroup of copy.comp or map.comp takes this many floats.
const uint kMapFloats = 1024;
// The shaders with one thread for each float, pair or channel have workgroups of this size.
const uint kPlainThreads = 128;

struct RopeJob {
  View x, cos_sin;
  uint rows, heads, width, pairs;
  uint halves;
  uint trailing;
};

// The next four follow the arguments in backend/mixing.h.
struct MixStreamsJob {
  View x, weights, y;
  uint rows, cols, width, streams;
  float factor;
  uint accumulate;
};

struct DotProductsJob {
  View x, vectors, y;
  uint outputs, cols, step;
  uint unused;
};
const uint kDotSegment = 512;

struct StreamWeightsJob {
  View logits;
  uint64_t scale, bias;
  uint streams, iterations, writes;
  float epsilon;
};

struct PoolJob {
  View x, bias, y;
  uint groups, cols, places, bias_cols;
  uint lead;  // The rows of `x` before the first group's own.
  uint unused;
};

// The tail has three words for each of the `targets`: its row of `y`, and where its terms begin and
// end. Then it has two words for each term: a row of `x`, and a weight.
struct ScatterJob {
  View x, y;
  uint targets, cols;
};

struct ConvolutionJob {
  View x, taps, history;
  uint rows, cols, past;
  uint unused;
};

struct DeltaJob {
  View q, k, v, decay, beta, state, y;
  uint64_t decay_bias, log_rate;
  uint rows, size;
  uint bounded;
  float lowest_decay;
  float query_scale;
  uint unused;
};
const uint kMaxDeltaSize = 512;

// For attention.comp and merge.comp, which take some rows through some blocks of the KV cache. A
// query is one head of one row. The tail has the address of each block.
struct AttentionJob {
  View absorbed, query, y;
  // For each block and query: `rank` weighted sums, the highest score, and the total weight.
  uint64_t parts;
  uint64_t merged;           // The same for each query, over all blocks before these.
  uint rows, groups, heads;  // `heads` counts those of one group.
  uint rank, absorbed_width, query_width, group_width, cache_stride;
  uint first_block, blocks;
  uint first_seen, more_seen;  // Row r sees first_seen + r * more_seen positions.
  float scale;
  // The rest is for sparse attention, as in SparseAttention. Its tail has all blocks of the cache.
  uint sparse;
  View window, chosen;
  uint64_t sinks;
  uint window_start, window_size, period, run, chosen_start, chosen_cols;
};
const uint kTileQueries = 32;

// For score_keys.comp and choose_keys.comp. The tail has the address of each block of the keys.
struct IndexerJob {
  View query, weights, scores, chosen;
  uint rows, heads, width, key_stride, period, first_position, chosen_cols;
  uint unused;
};

#ifdef __cplusplus
}  // namespace sluice::vulkan
#endif
