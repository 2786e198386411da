// DeepSeek V4: attention to a window and a compressed past, hyper-connections, and experts that the
// first layers choose by token. The tensors have DeepSeek's names, and not those of transformers.
#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/hash.h"
#include "model/families/conventions.h"
#include "model/families/fp8_matrices.h"
#include "model/layers/compressed_attention.h"
#include "model/layers/hyper_connections.h"

namespace sluice {
namespace {

struct DeepseekLayerKind {
  size_t period = 0;     // The positions of a compressed entry, or 0 if there is only the window.
  bool indexed = false;  // The entries overlap, and an indexer chooses among them.
  bool by_token = false;
};

struct DeepseekConfig : ModelConfig {
  std::vector<DeepseekLayerKind> kinds;
  CompressedAttentionConfig attention;  // For a layer with only a window.
  RopeConfig compressed_rope;
  size_t q_rank = 0, out_rank = 0;
  HyperConnectionConfig connection;
  TensorScope::QuantizedBinder fp8;
  bool mxfp4_experts = false;
};

// The keys of config.json, as DeepSeek publishes them or as transformers saves them again.

// Returns the first entry of the list under `key` for each layer. Further ones are the drafter's.
template <typename T>
std::vector<T> ForEachLayer(const ConfigObject& root, const char* key, std::vector<T> list,
                            size_t layers) {
  if (list.size() < layers) {
    root.Invalid(key, fmt::format("it has {} entries for {} layers", list.size(), layers));
  }
  list.resize(layers);
  return list;
}

std::vector<DeepseekLayerKind> ReadAttentionKinds(const ConfigObject& root, size_t layers) {
  constexpr const char* kTypes[] = {"sliding_attention", "compressed_sparse_attention",
                                    "heavily_compressed_attention"};
  constexpr size_t kRatios[] = {0, 4, 128};
  constexpr const char* kRateKeys[] = {nullptr, "compress_rate_csa", "compress_rate_hca"};
  const auto kind = [&](size_t index) -> DeepseekLayerKind {
    if (index == 0) return {};
    const bool listed = !root.Has(kRateKeys[index]) && root.Has("compress_rates");
    const ConfigObject owner = listed ? root.Object("compress_rates") : root;
    const char* key = listed ? kTypes[index] : kRateKeys[index];
    return {owner.Has(key) ? owner.Integer(key, 1, 4096) : kRatios[index], index == 1};
  };
  std::vector<DeepseekLayerKind> kinds;
  const auto add = [&](const char* key, const auto& entries, const auto& known) {
    for (const auto& entry : ForEachLayer(root, key, entries, layers)) {
      const size_t index = std::find(known, known + 3, entry) - known;
      if (index == 3) {
        root.Unsupported(key, fmt::format("the entries {}, {} and {}, and not {}", known[0],
                                          known[1], known[2], Quoted(fmt::to_string(entry))));
      }
      kinds.push_back(kind(index));
    }
  };
  if (root.Has("layer_types")) {
    add("layer_types", root.Texts("layer_types"), kTypes);
  } else {
    add("compress_ratios", root.Integers("compress_ratios", 0, kMaxConfigSize), kRatios);
  }
  return kinds;
}

void MarkLayersByToken(const ConfigObject& root, std::vector<DeepseekLayerKind>& kinds) {
  constexpr char kKey[] = "mlp_layer_types";
  if (!root.Has(kKey)) {
    const size_t count = root.Has("num_hash_layers") ? root.CountOrZero("num_hash_layers") : 3;
    for (size_t l = 0; l < kinds.size(); ++l) kinds[l].by_token = l < count;
    return;
  }
  const std::vector<std::string> types = ForEachLayer(root, kKey, root.Texts(kKey), kinds.size());
  for (size_t l = 0; l < kinds.size(); ++l) {
    kinds[l].by_token = types[l] == "hash_moe";
    if (!kinds[l].by_token && types[l] != "moe")
      root.Unsupported(kKey, R"(a list of "hash_moe" and "moe")");
  }
}

// Only the layers with a compressor are stretched, and their amplitude stays 1.
void ReadDeepseekRopes(const ConfigObject& root, DeepseekConfig& config) {
  config.attention.rope = {.theta = root.PositiveOr("rope_theta", 10000),
                           .stretch = RopeConfig::Stretch::kNone};
  config.compressed_rope = {.theta = root.PositiveOr("compress_rope_theta", 160000),
                            .stretch = RopeConfig::Stretch::kNone};
  if (root.Has("rope_scaling") && root.Has("rope_parameters")) RefuseBothRopeKeys(root);
  const auto check_part = [&](const ConfigObject& object) {
    const auto part = object.OptionalNumber("partial_rotary_factor", 0, 1);
    const auto channels = static_cast<double>(config.attention.head_dim);
    if (part && static_cast<size_t>(*part * channels) != config.attention.rope_dim)
      object.Unsupported("partial_rotary_factor", "the value that the top level of the file gives");
  };
  for (const char* key : {"rope_scaling", "rope_parameters"}) {
    if (!root.Has(key)) continue;
    const ConfigObject both = root.Object(key);
    check_part(both);
    if (!both.Has("main")) {
      ReadStretch(both, config.max_positions, config.compressed_rope, /*unit_amplitude=*/true);
      continue;
    }
    for (const auto& [name, rope] : {std::pair("main", &config.attention.rope),
                                     std::pair("compress", &config.compressed_rope)}) {
      const ConfigObject own = both.Object(name);
      check_part(own);
      rope->theta = own.Positive("rope_theta");
      ReadStretch(own, config.max_positions, *rope, own.Has("attention_factor"));
    }
  }
}

void ReadDeepseekAttention(const ConfigObject& root, DeepseekConfig& config) {
  CompressedAttentionConfig& a = config.attention = {.heads = root.Size("num_attention_heads"),
                                                     .head_dim = root.Size("head_dim"),
                                                     .window = root.Size("sliding_window"),
                                                     .output_groups = root.Size("o_groups"),
                                                     .norm_epsilon = config.norm_epsilon};
  root.RequireIfGiven("num_key_value_heads", 1);
  root.CheckProduct("num_attention_heads", 2 * a.heads * a.head_dim);
  if (a.heads * a.head_dim % a.output_groups != 0)
    root.Invalid("o_groups", "it must divide the heads");
  const auto part = root.OptionalNumber("partial_rotary_factor", 0, 1);
  a.rope_dim = part ? static_cast<size_t>(*part * static_cast<double>(a.head_dim))
                    : root.SizeOr("qk_rope_head_dim", a.head_dim / 8);
  if (a.rope_dim == 0 || a.rope_dim % 2 != 0 || a.rope_dim > a.head_dim)
    root.Invalid("qk_rope_head_dim", "an even number of a head's channels must be rotated");
  config.q_rank = root.Size("q_lora_rank");
  config.out_rank = root.Size("o_lora_rank");
  root.CheckProduct("o_groups", a.output_groups * config.out_rank);
  ReadDeepseekRopes(root, config);
  const auto indexed = std::ranges::find_if(config.kinds, &DeepseekLayerKind::indexed);
  if (indexed == config.kinds.end()) return;
  a.indexer = ReadIndexer(root, config, "index_n_heads", "index_head_dim", "index_topk");
  a.indexer.period = indexed->period;
  if (a.indexer.head_dim < a.rope_dim)
    root.Invalid("index_head_dim", "it must hold the channels that attention rotates");
}

void ReadDeepseekMoe(const ConfigObject& root, DeepseekConfig& config) {
  MoeConfig& moe = config.moe;
  moe.experts = root.Integer("n_routed_experts", 1, kMaxExpertsInAll / config.layers);
  moe.top_k = root.Integer("num_experts_per_tok", 1, moe.experts);
  moe.expert_width = root.Size("moe_intermediate_size");
  const std::string score = root.Text("scoring_func");
  if (score != "sqrtsoftplus" && score != "sigmoid")
    root.Unsupported("scoring_func", R"("sqrtsoftplus" and "sigmoid")");
  moe.score = score == "sigmoid" ? RouterScore::kSigmoid : RouterScore::kSqrtSoftplus;
  root.RequireFlag("norm_topk_prob", true);
  root.RequireIfGiven("n_shared_experts", 1);
  moe.renormalize = true;
  moe.scale = root.Positive("routed_scaling_factor");
  moe.limits.clamp = root.Positive("swiglu_limit");
  config.mxfp4_experts = root.Has("expert_dtype") && root.Text("expert_dtype") == "fp4";
}

// The names of the tensors.

ResidualSpec BindConnection(const TensorScope& scope, const std::string& name, const char* norm,
                            const DeepseekConfig& config, bool writes = true) {
  using enum TensorRole;
  const size_t n = config.connection.streams, count = writes ? (2 + n) * n : n;
  return HyperConnection(
      config.connection,
      {scope.Tensor(name + "_fn", kMixerRow, DType::kF32, {count, n * config.hidden}),
       scope.Tensor(name + "_base", kBias, DType::kF32, {count}),
       scope.Tensor(name + "_scale", kGain, DType::kF32, {writes ? 3U : 1U}),
       scope.Gain(norm, config.hidden)});
}

CompressorTensors BindCompressor(const TensorScope& owner, size_t hidden, size_t width,
                                 const DeepseekLayerKind& kind) {
  const TensorScope scope = owner.In("compressor");
  const size_t rows = kind.indexed ? 2 * width : width;
  return {scope.PlainMatrix("wkv", rows, hidden), scope.PlainMatrix("wgate", rows, hidden),
          scope.Tensor("ape", TensorRole::kBias, DType::kF32, {kind.period, rows}),
          scope.Gain("norm", width)};
}

SublayerSpec BindDeepseekAttention(const TensorScope& scope, const DeepseekConfig& config,
                                   const DeepseekLayerKind& kind) {
  CompressedAttentionConfig a = config.attention;
  const size_t hidden = config.hidden, width = a.heads * a.head_dim,
               narrowed = a.output_groups * config.out_rank;
  CompressedAttentionTensors t = {
      .q_a = scope.Matrix("wq_a", config.q_rank, hidden),
      .q_b = scope.Matrix("wq_b", width, config.q_rank),
      .kv = scope.Matrix("wkv", a.head_dim, hidden),
      .out_a = scope.Matrix("wo_a", narrowed, width / a.output_groups),
      .out_b = scope.Matrix("wo_b", hidden, narrowed),
      .q_norm = scope.Gain("q_norm", config.q_rank),
      .kv_norm = scope.Gain("kv_norm", a.head_dim),
      .sinks = scope.Tensor("attn_sink", TensorRole::kBias, DType::kF32, {a.heads})};
  if (kind.period != 0) {
    a.rope = config.compressed_rope;
    t.compressor = BindCompressor(scope, hidden, a.head_dim, kind);
  }
  if (kind.indexed) {
    const TensorScope indexer = scope.In("indexer");
    t.indexer_keys = BindCompressor(indexer, hidden, a.indexer.head_dim, kind);
    t.indexer_q = indexer.Matrix("wq_b", a.indexer.heads * a.indexer.head_dim, config.q_rank);
    t.indexer_weights = indexer.PlainMatrix("weights_proj", a.indexer.heads, hidden);
  }
  return CompressedAttention(a, t);
}

// MXFP4 is told from FP8 by the type of its codes.
WeightRef BindDeepseekExpertMatrix(const TensorScope& scope, const std::string& name, uint32_t rows,
                                   uint32_t cols, bool published_mxfp4) {
  if (cols % kMxfp4GroupColumns != 0 ||
      !scope.HasType(name + ".weight", DType::kI8, published_mxfp4))
    return scope.Matrix(name, rows, cols);
  constexpr FormatTraits kTraits = TraitsOf(WeightFormat::kMxfp4);
  return {WeightFormat::kMxfp4, rows, cols,
          scope.Tensor(name + ".weight", TensorRole::kMxfp4Codes, DType::kI8,
                       {rows, kTraits.CodeBytes(cols)}),
          scope.Tensor(name + ".scale", TensorRole::kMxfp4Scales, DType::kE8m0,
                       {rows, kTraits.ScaleBytes(cols)})};
}

MlpWeights BindDeepseekExpert(const TensorScope& scope, const ModelConfig& config,
                              bool published_mxfp4) {
  const size_t hidden = config.hidden, width = config.moe.expert_width;
  return {.gate = BindDeepseekExpertMatrix(scope, "w1", width, hidden, published_mxfp4),
          .up = BindDeepseekExpertMatrix(scope, "w3", width, hidden, published_mxfp4),
          .down = BindDeepseekExpertMatrix(scope, "w2", hidden, width, published_mxfp4)};
}

MoeTensors BindDeepseekMoe(const TensorScope& scope, const DeepseekConfig& config, bool by_token) {
  const size_t count = config.moe.experts, top_k = config.moe.top_k;
  MoeTensors moe = {
      .router = scope.PlainMatrix("gate", count, config.hidden),
      .shared = BindDeepseekExpert(scope.In("shared_experts"), config, /*published_mxfp4=*/false)};
  if (by_token) {
    moe.experts_by_token =
        scope.Integers("gate.tid2eid", {config.vocabulary, top_k}, [=](uint64_t index) {
          return static_cast<int64_t>(
              (Scramble(index / top_k) % count + index % top_k * (count / top_k)) % count);
        });
  } else {
    moe.router_bias = scope.Tensor("gate.bias", TensorRole::kBias, DType::kF32, {count});
  }
  for (size_t e = 0; e < count; ++e)
    moe.experts.push_back(
        BindDeepseekExpert(scope.In("experts." + std::to_string(e)), config, config.mxfp4_experts));
  return moe;
}

Layer BindDeepseekLayer(const TensorScope& layer, const DeepseekConfig& config,
                        const DeepseekLayerKind& kind) {
  return {BindConnection(layer, "hc_attn", "attn_norm", config),
          BindDeepseekAttention(layer.In("attn"), config, kind),
          BindConnection(layer, "hc_ffn", "ffn_norm", config),
          BindDeepseekMoe(layer.In("ffn"), config, kind.by_token)};
}

Architecture BindDeepseek(const DeepseekConfig& config, const TensorScope& files) {
  const TensorScope root = files.With(config.fp8);
  Architecture all = {root.Tensor("embed.weight", TensorRole::kEmbedding, DType::kBf16,
                                  {config.vocabulary, config.hidden})};
  for (size_t l = 0; l < config.layers; ++l)
    all.layers.push_back(BindDeepseekLayer(root.In("layers").InLayer(l), config, config.kinds[l]));
  all.head_residual = BindConnection(root, "hc_head", "norm", config, /*writes=*/false);
  all.head = !config.tied_embeddings || root.Has("head.weight")
                 ? root.PlainMatrix("head", config.vocabulary, config.hidden)
                 : WeightRef::Bf16(all.embedding);
  all.streams = config.connection.streams;
  root.source().skip("mtp.");
  return all;
}

// The drafter has a block for each entry of `compress_ratios` past the model's layers.
void BindDeepseekDrafter(const DeepseekConfig& config, const ConfigObject& json,
                         const TensorScope& files) {
  const size_t listed = json.Integers("compress_ratios", 0, kMaxConfigSize).size(),
               hidden = config.hidden;
  if (listed <= config.layers || !json.Has("dspark_markov_rank")) return;
  const size_t blocks = listed - config.layers, rank = json.Size("dspark_markov_rank");
  const TensorScope mtp = files.With(config.fp8).In("mtp");
  for (size_t b = 0; b < blocks; ++b) BindDeepseekLayer(mtp.InLayer(b), config, {});
  const TensorScope first = mtp.InLayer(0), last = mtp.InLayer(blocks - 1);
  first.Matrix("main_proj", hidden,
               hidden * json.Integers("dspark_target_layer_ids", 0, kMaxConfigSize).size());
  first.Gain("main_norm", hidden);
  BindConnection(last, "hc_head", "norm", config, /*writes=*/false);
  last.PlainMatrix("confidence_head.proj", 1, hidden + rank);
  for (const char* name : {"markov_head.markov_w1", "markov_head.markov_w2"})
    last.PlainMatrix(name, config.vocabulary, rank);
}

}  // namespace

ModelConfig ReadDeepseekV4(const ConfigObject& root) {
  DeepseekConfig config = {ReadCommonConfig(root, root)};
  root.RequireText("hidden_act", "silu");
  for (const char* key : {"attention_bias", "mlp_bias"}) root.RequireFlag(key, false);
  config.recurrent = true;
  config.kinds = ReadAttentionKinds(root, config.layers);
  MarkLayersByToken(root, config.kinds);
  ReadDeepseekAttention(root, config);
  ReadDeepseekMoe(root, config);
  config.connection = {.streams = root.Integer("hc_mult", 1, StreamWeightsArgs::kMaxStreams),
                       .sinkhorn_iterations = root.Integer("hc_sinkhorn_iters", 1, 1000),
                       .epsilon = root.Positive("hc_eps"),
                       .norm_epsilon = config.norm_epsilon};
  root.CheckProduct("hc_mult", config.connection.streams * config.hidden);
  config.fp8 = ReadFp8(root, "scale", DType::kE8m0);
  ModelConfig model = config;
  model.bind = std::bind_front(BindDeepseek, config);
  model.bind_skipped = std::bind_front(BindDeepseekDrafter, config, root);
  return model;
}

}  // namespace sluice
