#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/memory.h"
#include "backend/tensor.h"
#include "base/memory_size.h"

namespace sluice {

class ThreadPool;

// What the operands of a product may be rounded to. Only a GPU does so, for its tensor cores.
enum class Precision : uint8_t { kFloat32, kBf16 };

enum class Orientation : uint8_t { kPlain, kTransposed };

// With more rows than this, arithmetic is the limit on any processor, and not the weights' bytes.
inline constexpr size_t kFewRows = 16;

struct MatMulArgs {
  Matrix weights;
  Tensor in;
  Tensor out;
  Precision precision = Precision::kFloat32;

  // Of a plain product.
  MatMulArgs Outputs(size_t first, size_t count) const {
    return {weights.Rows(first, count), in, out.Cols(first, count), precision};
  }
  void CheckShapes(Orientation orientation) const {
    const bool plain = orientation == Orientation::kPlain;
    SLUICE_CHECK((plain ? in : out).cols == weights.cols &&
                 (plain ? out : in).cols == weights.rows);
    SLUICE_CHECK(in.rows == out.rows);
  }
};

// situ(g, u) = cap(g; gate_cap) * sigmoid(g) * cap(u; up_cap), where cap(x; c) = c * tanh(x / c).
// An absent cap leaves its branch as it is.
struct GluLimits {
  std::optional<float> gate;
  std::optional<float> up;
};

// out = down * situ(gate * in, up * in).
struct FeedForward {
  Matrix gate, up, down;
  Tensor in;
  Tensor out;
  Precision precision = Precision::kFloat32;
};

struct FeedForwardArgs {
  std::span<const FeedForward> parts;
  GluLimits limits;
  Tensor gate, up;  // Temporaries, with a row for each of all the parts' rows.

  // The products before situ, and after it.
  std::vector<MatMulArgs> GateAndUp() const;
  std::vector<MatMulArgs> Down() const;
};

enum class GeluForm : uint8_t { kTanh, kErf };

enum class Pairing : uint8_t { kNeighbours, kHalves };

// For Backend::Rope, on any processor. `cos_sin` has a cosine and a sine for each of `pairs`.
constexpr void RotatePair(float* x, const float* cos_sin, size_t pair, size_t pairs,
                          Pairing pairing) {
  float& first = x[pairing == Pairing::kHalves ? pair : 2 * pair];
  float& second = x[pairing == Pairing::kHalves ? pairs + pair : 2 * pair + 1];
  const float a = first, b = second, cosine = cos_sin[2 * pair], sine = cos_sin[2 * pair + 1];
  first = a * cosine - b * sine;
  second = a * sine + b * cosine;
}

// Consecutive rows of one sequence through the gated delta rule. H heads of d channels; P = H * d.
struct DeltaRuleArgs {
  Tensor q, k, v;                     // [rows, P], before the L2 norm.
  Tensor decay;                       // [rows, P], before its bias and gate.
  Tensor beta;                        // [rows, H], before the sigmoid.
  Tensor decay_bias;                  // [1, P]
  Tensor log_rate;                    // [1, H]
  std::optional<float> lowest_decay;  // Log-decays are this times a sigmoid; absent: -softplus.
  Tensor state;                       // [P, d]: a head's key channels by its value channels.
  Tensor out;                         // [rows, P]

  void CheckShapes() const {
    for (const Tensor& input : {q, k, v, decay}) CheckSameShape(input, out);
    SLUICE_CHECK(state.rows == out.cols && beta.cols * state.cols == out.cols);
  }
};

// Positions in one block of a latent cache. Softmax sums block by block, so this shapes the bits.
inline constexpr size_t kKvBlockPositions = 128;

// Consecutive rows of one sequence through causal attention on its latent cache. A heads.
struct AttentionArgs {
  size_t heads = 0;
  Tensor absorbed;                // [rows, A * rank or 0]: meets the cache's first `rank` columns.
  Tensor query;                   // [rows, A * any]: each head's last columns meet the others.
  std::span<const Tensor> cache;  // Blocks of [kKvBlockPositions, rank + shared key].
  size_t first_position = 0;      // Of row 0. The cache already holds these rows.
  float scale = 1;
  Tensor out;  // [rows, A * rank]
  Precision precision = Precision::kFloat32;

  size_t groups = 1;  // Of heads. Each has such columns of the cache to itself.

  // As a call of its own, whose cache is then `blocks`.
  AttentionArgs Group(size_t group, std::vector<Tensor>& blocks) const;
  void CheckShapes() const {
    SLUICE_CHECK(absorbed.rows == out.rows && (absorbed.cols == out.cols || absorbed.cols == 0));
    SLUICE_CHECK(first_position + out.rows <= cache.size() * kKvBlockPositions);
  }
};

// Some rows' attention to all positions, with no mask. A heads of e channels.
struct FullAttentionArgs {
  size_t heads = 0;
  Tensor query;  // [rows, A * e]
  Tensor cache;  // [whole blocks of positions, A * 2e]: each head's value, and then its key.
  size_t positions = 0;
  float scale = 1;
  Tensor out;    // [rows, A * e]; may be `query`.
  Tensor spare;  // [2, rows * A * e], which it may overwrite.
  Precision precision = Precision::kFloat32;
};

// Bytes of the weights that a GPU's products found in the host's memory.
struct WeightTraffic {
  uint64_t sent = 0;
  uint64_t on_cpu = 0;  // Multiplied where they were.

  WeightTraffic operator-(const WeightTraffic& before) const {
    return {sent - before.sent, on_cpu - before.on_cpu};
  }
};

// What the rest of Sluice needs to know about a back end.
struct BackendInfo {
  std::string name;         // The value of --device that selects it.
  std::string description;  // For reports, such as "cpu (avx512, 16 threads)".
  MemoryKind memory = MemoryKind::kHost;
  // What it rounds the matmuls of prompt rows to, unless the user asks for strict arithmetic.
  Precision prompt_precision = Precision::kFloat32;
  // Back ends with the same id round prompt rows alike, so they can share saved prefixes.
  std::string arithmetic_id;
};

// Each output row of an operation depends on its own inputs alone, in the order of arithmetic that
// docs/internals/architecture.md fixes: never on threads, vector width or other rows.
//
// One thread calls a back end at a time. Operations take effect in the order of the calls, perhaps
// after they return. By then each has read its spans of floats and row numbers. Weights in the
// host's memory must stay unchanged until BackendMemory::FenceWeights has passed. A GPU's failure
// is thrown by whichever call meets it.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual BackendInfo info() const = 0;
  virtual BackendMemory& memory() { return BackendMemory::Host(); }
  // Its threads on the host, for other work between its operations, and for errands.
  virtual std::shared_ptr<ThreadPool> threads() const = 0;
  // The most of the host's memory that it holds for itself, while no call's inputs exceed
  // `input_bytes`.
  virtual size_t OverheadBytes(size_t input_bytes) const = 0;
  // What a buffer of that shape really takes.
  virtual MemorySize BufferSize(size_t rows, size_t cols) const = 0;
  // More rows at once would not multiply faster.
  virtual size_t tile_rows() const = 0;

  virtual WeightTraffic traffic() const { return {}; }

  // Returns once all operations so far have taken effect.
  virtual void Finish() {}

  // Zeroed and contiguous. Throws kMemory.
  virtual Buffer Allocate(size_t rows, size_t cols) = 0;
  virtual void Upload(std::span<const float> from, Tensor to) = 0;
  virtual void Download(Tensor from, std::span<float> to) = 0;
  virtual void Copy(Tensor from, Tensor to) = 0;
  virtual void Zero(Tensor x) = 0;

  // out = weights * in for each row. No product's output may be another's input.
  virtual void MatMul(std::span<const MatMulArgs> matmuls) = 0;
  // out = transpose(weights) * in. Meant for many small matrices, of BF16, packed or not.
  virtual void MatMulTransposed(std::span<const MatMulArgs> matmuls) = 0;

  // out = gain * x / sqrt(mean(x^2) + epsilon). `out` may be `x`.
  virtual void RmsNorm(Tensor x, Tensor gain, float epsilon, Tensor out) = 0;
  // out = the sum of softmax(s)[i] * c[i], where s[i] = probe . c[i] / sqrt(mean(c[i]^2) +
  // epsilon).
  virtual void MixResiduals(std::span<const Tensor> candidates, Tensor probe, float epsilon,
                            Tensor out) = 0;
  // sum += weight * x, fused.
  virtual void Add(Tensor x, Tensor sum, float weight) = 0;
  // x = sigmoid(x).
  virtual void Sigmoid(Tensor x) = 0;
  // x *= sigmoid(gate).
  virtual void SigmoidGate(Tensor gate, Tensor x) = 0;
  // x = gelu(x).
  virtual void Gelu(Tensor x, GeluForm form) = 0;

  // gate = situ(gate, up).
  virtual void Glu(Tensor gate, Tensor up, const GluLimits& limits) = 0;
  // Turns pairs at the end of each of a row's heads. `cos_sin` has the same rows, with a
  // cosine and a sine for each pair.
  virtual void Rope(Tensor x, size_t heads, Tensor cos_sin, Pairing pairing) = 0;

  // One operation, so that a back end can fetch the later weights early.
  virtual void FeedForwards(const FeedForwardArgs& args);

  // to[i] = from[rows[i]].
  virtual void GatherRows(Tensor from, std::span<const uint32_t> rows, Tensor to) = 0;
  // sum[rows[i]] += weights[i] * from[i], for i in ascending order.
  virtual void ScatterAddRows(Tensor from, std::span<const uint32_t> rows,
                              std::span<const float> weights, Tensor sum) = 0;

  // x = silu(causal convolution of x) per channel. `taps` is [K, P], oldest first; `history` is
  // [K - 1, P] and holds the last inputs, before and after.
  virtual void ShortConvolution(Tensor x, Tensor taps, Tensor history) = 0;
  virtual void DeltaRule(const DeltaRuleArgs& args) = 0;
  virtual void Attention(const AttentionArgs& args) = 0;
  virtual void FullAttention(const FullAttentionArgs& args);

  void MatMul(std::initializer_list<MatMulArgs> matmuls) {
    MatMul(std::span(matmuls.begin(), matmuls.size()));
  }
};

}  // namespace sluice
