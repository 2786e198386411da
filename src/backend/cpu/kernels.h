// The table of single-threaded SIMD kernels, of which each instruction set has one. Backend says
// what they compute. All keep the order of arithmetic in docs/internals/architecture.md, so a
// result has the same bits with any vector width, thread count or batch.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "backend/backend.h"
#include "backend/cpu/isa.h"
#include "os/pages.h"

namespace sluice::cpu {

// A dot product is summed as this many interleaved partial sums (chains) of fused multiply-adds,
// which a fixed tree then adds. Vectors of 4, 8 or 16 lanes can all keep that order.
inline constexpr size_t kChains = 16;
// Chain j takes columns 2j and 2j + 1 of each block of a weight row.
inline constexpr size_t kBlockCols = 2 * kChains;
// One call of Kernels::matmul takes at most this many rows of weights.
inline constexpr size_t kMaxTaskRows = 96;
// Kernels::matmul_by_chains takes any number, and wastes nothing on a multiple of this.
inline constexpr size_t kChainTaskUnit = 32;

// One thread's working memory, which grows to the largest size asked of it.
class alignas(64) Workspace {
 public:
  // Returns `count` floats, aligned to a page. What an earlier call returned is no longer valid.
  float* Floats(size_t count) {
    if (count * sizeof(float) > pages_.size()) {
      pages_ = Pages();
      pages_ = Pages(count * sizeof(float));
    }
    return reinterpret_cast<float*>(pages_.data());
  }

 private:
  Pages pages_;
};

// One task of attention: some heads of some rows, whose positions lie in one block of the KV cache.
struct Queries {
  size_t first_row, rows, first_head, heads;
};

// Softmax-weighted sums that are not yet divided by their total. Columns are queries.
struct SoftmaxSums {
  float* highest;  // The score whose exponential counts as 1.
  float* total;
  Tensor values;  // [channels, queries]
};

struct Kernels {
  Isa isa;
  size_t lanes;  // The floats in one vector.
  // Inputs are packed in tiles of this many rows; one tile or less multiplies straight from memory.
  size_t tile_rows;
  size_t chain_tile_rows;  // The rows of such a tile for matmul_by_chains.

  // Packs at most `tile_rows` rows into in.rows * RoundUp(in.cols, kBlockCols) aligned floats.
  void (*pack_tile)(Tensor in, float* packed);
  // `packed` holds the tiles of out.rows rows, one after another.
  void (*matmul)(const Matrix& weights, const float* packed, Tensor out, Workspace& workspace);
  // For many rows, these take the place of pack_tile and matmul. `packed` has room for all of `in`,
  // of which one call packs the tile at `first_row`.
  void (*pack_chain_tile)(Tensor in, size_t first_row, float* packed);
  void (*matmul_by_chains)(const Matrix& weights, const float* packed, Tensor out,
                           Workspace& workspace);
  void (*matmul_transposed)(const MatMulArgs& matmul, Workspace& workspace);
  // Compresses one tile of weights, or the short last one, into the format kPacked. Returns how
  // many words it wrote to `extras`.
  size_t (*pack_weights)(std::span<const std::byte> bf16, std::byte* lines, uint16_t* extras);

  void (*rms_norm)(const float* x, const float* gain, size_t size, float epsilon, float* out);
  void (*mix_row)(std::span<const Tensor> candidates, size_t row, const float* probe, float epsilon,
                  float* out, Workspace& workspace);
  void (*add_scaled)(const float* x, float weight, size_t size, float* sum);
  void (*sigmoid)(float* x, size_t size);
  void (*sigmoid_gate)(const float* gate, size_t size, float* x);
  void (*sqrt_softplus)(float* x, size_t size);
  void (*gelu)(float* x, size_t size, GeluForm form);
  void (*glu)(float* gate, const float* up, size_t size, const GluLimits& limits);

  void (*mix_streams)(const MixStreamsArgs& args, size_t row, size_t first, size_t count);
  float (*segmented_dot)(const float* a, const float* b, size_t size);
  void (*stream_weights)(const StreamWeightsArgs& args, size_t row);
  void (*pool)(const PoolArgs& args, size_t group);

  void (*short_convolution)(Tensor x, Tensor taps, Tensor history);
  void (*delta_rule_head)(const DeltaRuleArgs& args, size_t head, Workspace& workspace);
  // Computes the sums of one block of the KV cache, for queries that are already transposed. The
  // `last` block ends with the positions of the queries themselves.
  void (*attend_to_block)(Tensor block, bool last, float scale, const Queries& own, Tensor queries,
                          Tensor scratch, const SoftmaxSums& to);
  void (*merge_sums)(const SoftmaxSums& block, float scale, const SoftmaxSums& all);
  float (*sink_weight)(float sink, float highest, float scale);
  void (*score_keys)(Tensor keys, Tensor queries, Tensor weights, Tensor scratch, Tensor scores);
};

// Returns the kernels for `isa`, or else the fastest. Throws kUsage if the CPU cannot run them.
const Kernels& KernelsFor(std::optional<Isa> isa);

}  // namespace sluice::cpu
