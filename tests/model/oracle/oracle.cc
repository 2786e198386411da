#include "model/oracle/oracle.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "base/error.h"
#include "model/families/kimi.h"
#include "model/oracle/exact_weights.h"
#include "model/oracle/tensors.h"
#include "support/files.h"

namespace sluice::test {
namespace {

// Fixed in Moonshot's code, whatever the config says: MLA's two norms, and KDA's L2 norm.
constexpr double kInnerEpsilon = 1e-6;

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double Cap(double x, std::optional<float> cap) { return cap ? *cap * std::tanh(x / *cap) : x; }

double Dot(const Vector& a, const Vector& b) {
  SLUICE_CHECK(a.size() == b.size());
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Vector Slice(const Vector& x, size_t begin, size_t size) {
  SLUICE_CHECK(begin + size <= x.size());
  return {x.data() + begin, x.data() + begin + size};
}

void Append(Vector& to, const Vector& x) { to.insert(to.end(), x.begin(), x.end()); }

void Add(Vector& sum, const Vector& x, double factor = 1) {
  SLUICE_CHECK(sum.size() == x.size());
  for (size_t i = 0; i < x.size(); ++i) sum[i] += factor * x[i];
}

void Gate(Vector& x, const Vector& gate) {
  for (size_t i = 0; i < x.size(); ++i) x[i] *= Sigmoid(gate[i]);
}

Vector L2Normed(Vector x) {
  const double length = std::sqrt(Dot(x, x) + kInnerEpsilon);
  for (double& value : x) value /= length;
  return x;
}

// The sum of softmax(scores)[i] * values[i].
Vector Attend(const Vector& scores, const std::vector<Vector>& values) {
  const double top = *std::max_element(scores.begin(), scores.end());
  double total = 0;
  for (const double score : scores) total += std::exp(score - top);
  Vector sum(values[0].size());
  for (size_t i = 0; i < scores.size(); ++i) Add(sum, values[i], std::exp(scores[i] - top) / total);
  return sum;
}

// What a layer remembers. The histories have an entry for each position so far.
struct Memory {
  std::vector<Vector> q_inputs, k_inputs, v_inputs;  // Of KDA's convolutions.
  std::vector<std::vector<Vector>> states;           // KDA: [head][key channel][value channel].
  std::vector<Vector> expanded, shared_keys;         // MLA: kv_b_proj's output, and the "rope" key.
};

class Oracle {
 public:
  explicit Oracle(const Checkpoint& checkpoint)
      : config_(ReadKimiConfig(
            ConfigObject::Parse(ReadFile(checkpoint.folder / "config.json"), "config.json"),
            !checkpoint.config.tensor_prefix.empty())),
        tensors_(FindTensors(checkpoint)),
        weights_(checkpoint),
        memories_(config_.layers) {}

  void Step(TokenId token, OracleResult& result) {
    result.expert_ids.emplace_back();
    result.expert_weights.emplace_back();
    const size_t width = config_.hidden;
    Vector p = Slice(weights_.Values(tensors_.embedding), token * width, width);
    std::vector<Vector> saved;
    for (size_t l = 0; l < config_.layers; ++l) {
      const KimiConfig::LayerKind kind = config_.kinds[l];
      const LayerTensors& layer = tensors_.layers[l];
      Vector x = Norm(Mix(saved, p, layer.attention_mixer), layer.attention_norm);
      if (config_.residual_block != 0 && l % config_.residual_block == 0) {
        saved.push_back(std::exchange(p, Vector(width)));
      }
      Add(p, kind.kda ? Kda(x, layer.kda, memories_[l]) : Mla(x, layer.mla, memories_[l]));
      x = Norm(Mix(saved, p, layer.mlp_mixer), layer.mlp_norm);
      Add(p, kind.moe ? Moe(x, layer.moe, result) : Mlp(x, layer.dense));
    }
    const Vector x = Norm(Mix(saved, p, tensors_.output_mixer), tensors_.output_norm);
    result.logits.push_back(weights_.MatMul(tensors_.head, x));
  }

 private:
  Vector Norm(Vector x, const TensorRef& gain, std::optional<double> epsilon = std::nullopt) {
    const Vector& gains = weights_.Values(gain);
    const double rms = std::sqrt(Dot(x, x) / x.size() + epsilon.value_or(config_.norm_epsilon));
    for (size_t i = 0; i < x.size(); ++i) x[i] *= gains[i] / rms;
    return x;
  }

  Vector Mix(std::vector<Vector> candidates, const Vector& p, const MixerTensors& mixer) {
    if (candidates.empty()) return p;
    candidates.push_back(p);
    Vector scores;
    for (const Vector& candidate : candidates) {
      scores.push_back(Dot(Norm(candidate, mixer.norm), weights_.Values(mixer.proj)));
    }
    return Attend(scores, candidates);
  }

  Vector Mlp(const Vector& x, const MlpTensors& mlp, const MlpTensors& scales = {}) {
    const Vector gate = weights_.MatMul(mlp.gate, x, scales.gate);
    Vector y = weights_.MatMul(mlp.up, x, scales.up);
    for (size_t i = 0; i < y.size(); ++i) {
      y[i] = Cap(gate[i], config_.moe.limits.gate) * Sigmoid(gate[i]) *
             Cap(y[i], config_.moe.limits.up);
    }
    return weights_.MatMul(mlp.down, y, scales.down);
  }

  // The last tap meets the current position.
  Vector Convolve(const Vector& x, const TensorRef& projection, const TensorRef& kernel,
                  std::vector<Vector>& inputs) {
    inputs.push_back(weights_.MatMul(projection, x));
    const Vector& w = weights_.Values(kernel);
    const size_t taps = config_.kda.conv_taps;
    Vector y(projection.rows);
    for (size_t c = 0; c < y.size(); ++c) {
      for (size_t age = 0; age < std::min(taps, inputs.size()); ++age) {
        y[c] += w[c * taps + taps - 1 - age] * inputs[inputs.size() - 1 - age][c];
      }
      y[c] *= Sigmoid(y[c]);
    }
    return y;
  }

  double LogDecay(double a_log, double z) const {
    const std::optional<float> bound = config_.kda.gate_lower_bound;
    return bound ? *bound * Sigmoid(std::exp(a_log) * z) : -std::exp(a_log) * Softplus(z);
  }

  Vector Kda(const Vector& x, const KdaTensors& kda, Memory& memory) {
    const size_t d = config_.kda.head_dim;
    const Vector queries = Convolve(x, kda.q, kda.q_conv, memory.q_inputs);
    const Vector keys = Convolve(x, kda.k, kda.k_conv, memory.k_inputs);
    const Vector values = Convolve(x, kda.v, kda.v_conv, memory.v_inputs);
    const Vector betas = weights_.MatMul(kda.beta, x);
    Vector z = weights_.MatMul(kda.f_b, weights_.MatMul(kda.f_a, x));
    Add(z, weights_.Values(kda.dt_bias));
    memory.states.resize(config_.kda.heads, std::vector<Vector>(d, Vector(d)));

    Vector y;
    for (size_t h = 0; h < config_.kda.heads; ++h) {
      std::vector<Vector>& state = memory.states[h];
      const Vector q = L2Normed(Slice(queries, h * d, d));
      const Vector k = L2Normed(Slice(keys, h * d, d));
      Vector surprise = Slice(values, h * d, d);
      for (size_t i = 0; i < d; ++i) {
        const double decay = std::exp(LogDecay(weights_.Values(kda.a_log)[h], z[h * d + i]));
        for (double& value : state[i]) value *= decay;
        Add(surprise, state[i], -k[i]);
      }
      Vector o(d);
      for (size_t i = 0; i < d; ++i) {
        Add(state[i], surprise, k[i] * Sigmoid(betas[h]));
        Add(o, state[i], q[i] / std::sqrt(d));
      }
      Append(y, Norm(o, kda.out_norm));
    }
    Gate(y, weights_.MatMul(kda.gate,
                            config_.kda.full_rank_gate ? x : weights_.MatMul(kda.gate_a, x)));
    return weights_.MatMul(kda.out, y);
  }

  Vector Mla(const Vector& x, const MlaTensors& mla, Memory& memory) {
    const MlaConfig& sizes = config_.mla;
    const Vector queries = weights_.MatMul(
        mla.q,
        sizes.q_rank == 0 ? x : Norm(weights_.MatMul(mla.q_a, x), mla.q_norm, kInnerEpsilon));
    const Vector compressed = weights_.MatMul(mla.kv_a, x);
    const Vector latent = Norm(Slice(compressed, 0, sizes.kv_rank), mla.kv_norm, kInnerEpsilon);
    memory.expanded.push_back(weights_.MatMul(mla.kv_b, latent));
    memory.shared_keys.push_back(Slice(compressed, sizes.kv_rank, sizes.rope_dim));

    const size_t key_dim = sizes.nope_dim + sizes.rope_dim;
    Vector y;
    for (size_t head = 0; head < sizes.heads; ++head) {
      const size_t first = head * (sizes.nope_dim + sizes.value_dim);
      Vector scores;
      std::vector<Vector> values;
      for (size_t s = 0; s < memory.expanded.size(); ++s) {
        Vector key = Slice(memory.expanded[s], first, sizes.nope_dim);
        Append(key, memory.shared_keys[s]);
        scores.push_back(Dot(Slice(queries, head * key_dim, key_dim), key) / std::sqrt(key_dim));
        values.push_back(Slice(memory.expanded[s], first + sizes.nope_dim, sizes.value_dim));
      }
      Append(y, Attend(scores, values));
    }
    if (sizes.output_gate) Gate(y, weights_.MatMul(mla.gate, x));
    return weights_.MatMul(mla.out, y);
  }

  // Adds this layer's experts and weights to the last position of `result`.
  void Route(const Vector& x, const MoeTensors& moe, OracleResult& result) {
    Vector scores = weights_.MatMul(moe.router, x);
    for (double& score : scores) score = Sigmoid(score);
    Vector biased = scores;
    Add(biased, weights_.Values(moe.router_bias));

    const size_t k = config_.moe.top_k;
    std::vector<int> ids(scores.size());
    std::iota(ids.begin(), ids.end(), 0);
    std::stable_sort(ids.begin(), ids.end(), [&](int a, int b) { return biased[a] > biased[b]; });
    if (k < ids.size()) {
      result.min_route_margin =
          std::min(result.min_route_margin, biased[ids[k - 1]] - biased[ids[k]]);
    }
    ids.resize(k);
    std::sort(ids.begin(), ids.end());

    double total = 1e-20;
    for (const int id : ids) total += scores[id];
    if (!config_.moe.renormalize || k == 1) total = 1;
    Vector& shares = result.expert_weights.back().emplace_back();
    for (const int id : ids) shares.push_back(config_.moe.scale * scores[id] / total);
    result.expert_ids.back().push_back(ids);
  }

  Vector Moe(const Vector& x, const MoeTensors& moe, OracleResult& result) {
    Route(x, moe, result);
    const Vector z = config_.moe.latent != 0 ? weights_.MatMul(moe.latent_down, x) : x;
    Vector y(z.size());
    for (size_t i = 0; i < config_.moe.top_k; ++i) {
      const ExpertTensors& expert = moe.experts[result.expert_ids.back().back()[i]];
      Add(y, Mlp(z, expert.weights, expert.scales), result.expert_weights.back().back()[i]);
    }
    if (config_.latent_norm) y = Norm(y, moe.latent_norm);
    if (config_.moe.latent != 0) y = weights_.MatMul(moe.latent_up, y);
    if (config_.shared_width != 0) Add(y, Mlp(x, moe.shared));
    return y;
  }

  KimiConfig config_;
  ModelTensors tensors_;
  ExactWeights weights_;
  std::vector<Memory> memories_;
};

}  // namespace

OracleResult RunOracle(const Checkpoint& checkpoint, std::span<const TokenId> tokens) {
  Oracle oracle(checkpoint);
  OracleResult result;
  for (const TokenId token : tokens) oracle.Step(token, result);
  return result;
}

}  // namespace sluice::test
