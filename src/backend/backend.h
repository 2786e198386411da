// The interface between a model and the hardware: about thirty operations on float32 tensors, which
// every back end implements. Start at class Backend; the structs before it are its arguments.
// Activations are [rows, channels], with one row for each token.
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
#include "backend/mixing.h"
#include "backend/sparse_attention.h"
#include "backend/tensor.h"
#include "base/memory_size.h"

namespace sluice {

class ThreadPool;

// How far a GPU may depart from the CPU's arithmetic in a matmul, so as to be faster with many
// rows. The result still depends only on the row's own inputs. A back end that has no use for a
// departure computes as for kFloat32.
enum class Precision : uint8_t {
  kFloat32,    // The fixed order.
  kBf16,       // The operands are rounded, for tensor cores.
  kReordered,  // Float32, with one chain for each output.
};

enum class Orientation : uint8_t { kPlain, kTransposed };

// A matmul of more rows than this is bound by arithmetic on any hardware, and not by reading
// weights.
inline constexpr size_t kFewRows = 16;

// One matmul: `in` is [rows, weights.cols] and `out` is [rows, weights.rows]. For a transposed
// matmul the two widths are swapped.
struct MatMulArgs {
  Matrix weights;
  Tensor in;
  Tensor out;
  Precision precision = Precision::kFloat32;

  // Returns the part of a plain matmul that computes `count` output columns, from `first` on.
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

// The optional caps of a gated linear unit. Without them it is SwiGLU; with them it is K3's SiTU:
// glu(g, u) = cap(g; gate) * sigmoid(g) * cap(u; up), where cap(x; c) = c * tanh(x / c).
// An absent cap leaves its branch as it is.
struct GluLimits {
  std::optional<float> gate;
  std::optional<float> up;
  // Before all that, g is cut off above this, and u beyond it on both sides.
  std::optional<float> clamp;
};

// One gated MLP, such as an expert, on its own rows: out = down * glu(gate * in, up * in).
struct FeedForward {
  Matrix gate, up, down;
  Tensor in;
  Tensor out;
  Precision precision = Precision::kFloat32;
};

struct FeedForwardArgs {
  std::span<const FeedForward> parts;
  GluLimits limits;
  Tensor gate, up;  // Temporaries, with as many rows as all the parts together.

  // GateAndUp lists the matmuls before the gated linear unit, and Down those after it.
  std::vector<MatMulArgs> GateAndUp() const;
  std::vector<MatMulArgs> Down() const;
};

enum class GeluForm : uint8_t { kTanh, kErf };

// Which channels rotary positions turn together: 2i and 2i + 1, or i and i + pairs.
enum class Pairing : uint8_t { kNeighbours, kHalves };

struct RopeForm {
  Pairing pairing;
  size_t trailing = 0;  // So many channels at the end of a head come after the rotated ones.
};

// Rotates one pair of `x`. The CPU and the GPU both call this for Backend::Rope, so that their bits
// agree. `cos_sin` has a cosine and a sine for each of `pairs`.
constexpr void RotatePair(float* x, const float* cos_sin, size_t pair, size_t pairs,
                          Pairing pairing) {
  float& first = x[pairing == Pairing::kHalves ? pair : 2 * pair];
  float& second = x[pairing == Pairing::kHalves ? pairs + pair : 2 * pair + 1];
  const float a = first, b = second, cosine = cos_sin[2 * pair], sine = cos_sin[2 * pair + 1];
  first = a * cosine - b * sine;
  second = a * sine + b * cosine;
}

// The gated delta rule of Kimi Delta Attention, for consecutive rows of one sequence. There are H
// heads of d channels, and P = H * d.
struct DeltaRuleArgs {
  Tensor q, k, v;     // [rows, P], before the L2 norm.
  Tensor decay;       // [rows, P], before its bias and gate.
  Tensor beta;        // [rows, H], before the sigmoid.
  Tensor decay_bias;  // [1, P]
  Tensor log_rate;    // [1, H]
  // If given, the log of a decay is this times a sigmoid. Otherwise it is a negated softplus.
  std::optional<float> lowest_decay;
  Tensor state;  // [P, d]: a head's key channels by its value channels.
  Tensor out;    // [rows, P]

  void CheckShapes() const {
    for (const Tensor& input : {q, k, v, decay}) CheckSameShape(input, out);
    SLUICE_CHECK(state.rows == out.cols && beta.cols * state.cols == out.cols);
  }
};

// Causal attention on a paged KV cache, for consecutive rows of one sequence and A heads. For each
// group of heads, a position in the cache has `rank` columns that are summed as its value, and then
// further columns that serve only as its key.
//
// MLA has one group. Its first `rank` columns are the latent, which is a part of the key as well.
// In GQA a group's columns are its value and then its key, and `absorbed` has no columns.
struct AttentionArgs {
  size_t heads = 0;
  Tensor absorbed;  // [rows, A * rank], scored against the first `rank` columns; or [rows, 0].
  Tensor query;     // [rows, A * any]. Each head's last columns are scored against the key columns.
  std::span<const Tensor> cache;  // Blocks of [kKvBlockPositions, groups * (rank + key columns)].
  size_t first_position = 0;      // The position of row 0. The cache already holds all these rows.
  float scale = 1;
  Tensor out;  // [rows, A * rank]
  Precision precision = Precision::kFloat32;

  size_t groups = 1;  // The number of KV heads. Each group of query heads has its own columns.
  // If given, a query sees only those rows, and the arithmetic is kFloat32 at any `precision`.
  std::optional<SparseAttention> sparse;

  // The columns of a position, for all groups together.
  size_t width() const { return cache.empty() ? sparse.value().window.cols : cache.front().cols; }
  // How many positions or entries the query in `row` attends to.
  size_t Length(size_t row) const {
    return sparse ? sparse->Length(first_position + row) : first_position + row + 1;
  }
  AttentionArgs Rows(size_t first, size_t count) const;
  // Returns the arguments for one group alone. Their `cache` points into `blocks`, which this
  // fills.
  AttentionArgs Group(size_t group, std::vector<Tensor>& blocks) const;
  void CheckShapes() const {
    SLUICE_CHECK(absorbed.rows == out.rows && (absorbed.cols == out.cols || absorbed.cols == 0));
    const bool cached = !sparse || sparse->period != 0;
    SLUICE_CHECK(!cached || first_position + out.rows <= cache.size() * kKvBlockPositions);
  }
};

// Attention without a mask, as in a vision tower: each row sees all `positions`. There are A heads
// of e channels.
struct FullAttentionArgs {
  size_t heads = 0;
  Tensor query;  // [rows, A * e]
  Tensor cache;  // [whole blocks of positions, A * 2e]: each head's value, and then its key.
  size_t positions = 0;
  float scale = 1;
  Tensor out;    // [rows, A * e]; may be `query`.
  Tensor spare;  // [2, rows * A * e], a temporary that the operation may overwrite.
  Precision precision = Precision::kFloat32;
};

// What became of the weights that a GPU's matmuls found in the host's memory, in bytes.
struct WeightTraffic {
  uint64_t sent = 0;    // Uploaded over PCIe.
  uint64_t on_cpu = 0;  // Multiplied in place by the CPU.

  WeightTraffic operator-(const WeightTraffic& before) const {
    return {sent - before.sent, on_cpu - before.on_cpu};
  }
};

// What driving a GPU has taken. On some GPUs these cost more than the arithmetic between them.
struct GpuCounters {
  uint64_t waits = 0;  // The times that the CPU blocked until the GPU had done some work.
  uint64_t barriers = 0;
  uint64_t dispatches = 0;
  uint64_t submissions = 0;

  GpuCounters operator-(const GpuCounters& before) const {
    return {waits - before.waits, barriers - before.barriers, dispatches - before.dispatches,
            submissions - before.submissions};
  }
};

// What the rest of Sluice needs to know about a back end.
struct BackendInfo {
  std::string name;         // The value of --device that selects it.
  std::string description;  // For reports, such as "cpu (avx512, 16 threads)".
  MemoryKind memory = MemoryKind::kHost;
  // How it computes the matmuls of prefill, unless the user asks for strict arithmetic.
  Precision prompt_precision = Precision::kFloat32;
  // Back ends with the same id depart from the CPU's bits alike, so they can share saved prefixes.
  std::string arithmetic_id;
  // Whether kFloat32 gives the CPU's bits. Some GPUs' drivers cannot keep them.
  bool has_cpu_bits = true;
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
  // The back end's CPU threads. Callers may run other work on them between operations.
  virtual std::shared_ptr<ThreadPool> threads() const = 0;
  // An upper bound on the host memory that the back end holds for itself, provided that no call's
  // inputs exceed `input_bytes`.
  virtual size_t OverheadBytes(size_t input_bytes) const = 0;
  // The memory that Allocate(rows, cols) takes from each budget.
  virtual MemorySize BufferSize(size_t rows, size_t cols) const = 0;
  // The rows that a pass should compute at once. A matmul of more would be no faster per row.
  virtual size_t tile_rows() const = 0;

  virtual WeightTraffic traffic() const { return {}; }
  virtual GpuCounters counters() const { return {}; }

  // Sees that all operations so far are started. Call it before waiting for anything else.
  virtual void Flush() {}
  // Returns once all operations so far have taken effect.
  virtual void Finish() {}

  // Returns a zeroed, contiguous buffer. Throws kMemory.
  virtual Buffer Allocate(size_t rows, size_t cols) = 0;
  virtual void Upload(std::span<const float> from, Tensor to) = 0;
  virtual void Download(Tensor from, std::span<float> to) = 0;
  virtual void Copy(Tensor from, Tensor to) = 0;
  virtual void Zero(Tensor x) = 0;

  // out = weights * in for each row. No matmul's output may be the input of another in the same
  // call.
  virtual void MatMul(std::span<const MatMulArgs> matmuls) = 0;
  // out = transpose(weights) * in for each row. It is meant for the many small matrices with which
  // MLA absorbs its keys, and takes only the formats kBf16 and kPacked.
  virtual void MatMulTransposed(std::span<const MatMulArgs> matmuls) = 0;

  // out = gain * x / sqrt(mean(x^2) + epsilon). `out` may be `x`. If `gain` has several rows, the
  // rows of `x` take them in turn.
  virtual void RmsNorm(Tensor x, Tensor gain, float epsilon, Tensor out) = 0;
  // Mixes attention residuals: `out` is the sum of softmax(s)[i] * c[i] over the candidates c,
  // where s[i] = dot(probe, c[i]) / sqrt(mean(c[i]^2) + epsilon).
  virtual void MixResiduals(std::span<const Tensor> candidates, Tensor probe, float epsilon,
                            Tensor out) = 0;
  // sum += weight * x, as one fused multiply-add.
  virtual void Add(Tensor x, Tensor sum, float weight) = 0;
  // x = sigmoid(x).
  virtual void Sigmoid(Tensor x) = 0;
  // x *= sigmoid(gate).
  virtual void SigmoidGate(Tensor gate, Tensor x) = 0;
  // x = sqrt(softplus(x)).
  virtual void SqrtSoftplus(Tensor x) = 0;
  // x = gelu(x).
  virtual void Gelu(Tensor x, GeluForm form) = 0;

  // The gated linear unit of an MLP: gate = glu(gate, up). GluLimits has the formula.
  virtual void Glu(Tensor gate, Tensor up, const GluLimits& limits) = 0;
  // Applies rotary positions to cos_sin.cols channels of each of a row's `heads`.
  // `cos_sin` has the same rows as `x`, with a cosine and a sine for each pair.
  virtual void Rope(Tensor x, size_t heads, Tensor cos_sin, RopeForm form) = 0;

  virtual void MixStreams(const MixStreamsArgs& args) = 0;
  virtual void DotProducts(const DotProductsArgs& args) = 0;
  virtual void StreamWeights(const StreamWeightsArgs& args) = 0;
  virtual void Pool(const PoolArgs& args) = 0;

  // Runs several gated MLPs. It is one operation so that a GPU can upload the down projections
  // while the gate and up projections are computed.
  virtual void FeedForwards(const FeedForwardArgs& args);

  // to[i] = from[rows[i]].
  virtual void GatherRows(Tensor from, std::span<const uint32_t> rows, Tensor to) = 0;
  // to[r, c] = from[r, columns[c]], or 0 where that number is negative. `columns` is one row.
  virtual void GatherColumns(Tensor from, Tensor columns, Tensor to) = 0;
  // sum[rows[i]] += weights[i] * from[i], for i in ascending order.
  virtual void ScatterAddRows(Tensor from, std::span<const uint32_t> rows,
                              std::span<const float> weights, Tensor sum) = 0;

  // x = silu(causal convolution of x), for each of P channels. `taps` is [K, P], oldest first.
  // `history` is [K - 1, P]: it holds the inputs before `x`, and is updated to the last ones.
  virtual void ShortConvolution(Tensor x, Tensor taps, Tensor history) = 0;
  virtual void DeltaRule(const DeltaRuleArgs& args) = 0;
  virtual void Attention(const AttentionArgs& args) = 0;
  virtual void ChooseKeys(const IndexerArgs& args) = 0;
  // The default implementation goes through Attention.
  virtual void FullAttention(const FullAttentionArgs& args);

  void MatMul(std::initializer_list<MatMulArgs> matmuls) {
    MatMul(std::span(matmuls.begin(), matmuls.size()));
  }
};

}  // namespace sluice
