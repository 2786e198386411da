// Qwen3.8-Flash-Next: the layers of qwen_hybrid.h around gated residual streams, with an indexer in
// each attention layer, and a table of n-grams in some of the others.
#include <algorithm>
#include <map>
#include <numeric>

#include "base/hash.h"
#include "base/rounding.h"
#include "model/families/qwen_hybrid.h"
#include "model/layers/gated_streams.h"
#include "model/layers/ngram_embedding.h"

namespace sluice {
namespace {

struct NgramConfig {
  size_t longest = 0;  // The tokens of the longest n-gram.
  size_t width = 0;    // The channels of all heads together.
  size_t conv_taps = 0;
  size_t parts = 0;
  size_t row_unit = 0;  // The table is padded to a multiple of this many rows.
  TokenId separator = 0;
  std::map<size_t, std::vector<uint64_t>> head_sizes;  // For each layer that has a table.
};

struct Qwen4Config : QwenHybridConfig {
  size_t streams = 0;
  size_t gate_rank = 0;
  IndexerConfig indexer;
  NgramConfig ngrams;
};

uint64_t FirstPrimeFrom(uint64_t number) {
  for (uint64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor != 0) continue;
    ++number;
    divisor = 1;
  }
  return number;
}

// The heads of all tables have the consecutive primes from `ngram_vocab_size_base` on as sizes.
NgramConfig ReadNgrams(const ConfigObject& text, const ModelConfig& config) {
  constexpr size_t kMaxTables = 16;
  NgramConfig ngrams;
  // config.json counts these layers from 1.
  for (const size_t number : text.Integers("ple_layer_ids", 1, config.layers))
    ngrams.head_sizes.try_emplace(number - 1);
  if (ngrams.head_sizes.empty()) return ngrams;
  if (ngrams.head_sizes.size() > kMaxTables) text.Unsupported("ple_layer_ids", "up to 16 layers");
  const std::vector<size_t> ends = text.Integers("eos_token_id", 0, INT32_MAX);
  if (ends.empty()) text.Invalid("eos_token_id", "the n-grams are cut at that token");
  ngrams.separator = static_cast<TokenId>(ends.front());
  ngrams.longest = text.Integer("ngram_size", 2, 16);
  ngrams.width = text.SizeOr("ple_embed_dim", config.hidden);
  ngrams.conv_taps = text.Integer("ple_conv_kernel_size", 1, 64);
  ngrams.parts = text.SizeOr("split_ngram_parts", 512);
  ngrams.row_unit = text.SizeOr("make_ngram_vocab_size_divisible_by", 128);
  const size_t heads = (ngrams.longest - 1) * text.Integer("heads_per_ngram", 1, 64);
  if (ngrams.width % heads != 0)
    text.Invalid("heads_per_ngram", "all heads must divide ple_embed_dim");
  uint64_t size =
      std::max<uint64_t>(text.Integer("ngram_vocab_size_base", 1, INT32_MAX / heads), 2) - 1;
  for (auto& [layer, sizes] : ngrams.head_sizes) {
    while (sizes.size() < heads) sizes.push_back(size = FirstPrimeFrom(size + 1));
  }
  return ngrams;
}

IndexerConfig ReadRunIndexer(const ConfigObject& text, const QwenHybridConfig& config) {
  IndexerConfig indexer =
      ReadIndexer(text, config, "indexer_n_heads", "indexer_head_dim", "indexer_budget");
  text.RequireIfGiven("indexer_kv_heads", 1);
  indexer.period = text.Integer("indexer_compress_ratio", 1, 4096);
  if (text.Size("indexer_budget") % indexer.period != 0)
    text.Invalid("indexer_compress_ratio", "it must divide indexer_budget");
  indexer.keep = DivideUp(indexer.keep, indexer.period);
  if (indexer.head_dim < config.gqa.head_dim - config.gqa.unrotated)
    text.Invalid("indexer_head_dim", "it must hold the channels that attention rotates");
  return indexer;
}

NgramTableTensors BindNgramTable(const TensorScope& scope, const Qwen4Config& config,
                                 const std::vector<uint64_t>& sizes) {
  const NgramConfig& ngrams = config.ngrams;
  std::vector<uint64_t> offsets(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), offsets.begin(), uint64_t{0});
  const auto listed = [](const std::vector<uint64_t>& values) {
    return [values](uint64_t index) { return static_cast<int64_t>(values[index]); };
  };
  NgramTableTensors table = {
      .multipliers = scope.Integers(
          "layer_multipliers", {ngrams.longest},
          [](uint64_t index) { return static_cast<int64_t>(Scramble(index + 1) >> 20 | 1); }),
      .head_sizes = scope.Integers("ngram_heads_vocab_sizes", {sizes.size()}, listed(sizes)),
      .head_offsets = scope.Integers("ngram_heads_offsets", {sizes.size()}, listed(offsets)),
      .separator = ngrams.separator};

  const TensorScope rows = scope.In("ngram_embedding");
  const bool fp8 = rows.Has("weight_scale", config.fp8 != nullptr), whole = rows.Has("weight");
  if (fp8) table.scale = rows.Tensor("weight_scale", TensorRole::kTableScale, DType::kBf16, {1});
  const uint64_t count = RoundUp(offsets.back() + sizes.back(), ngrams.row_unit);
  const uint64_t step = whole ? count : DivideUp(count, ngrams.parts);
  for (uint64_t first = 0; first < count; first += step) {
    table.parts.push_back(
        rows.Tensor(whole ? "weight" : "shard_" + std::to_string(first / step) + ".weight",
                    TensorRole::kEmbedding, fp8 ? DType::kE4m3 : DType::kBf16,
                    {std::min(step, count - first), ngrams.width / sizes.size()}));
  }
  return table;
}

PartSpec<LayerEmbedding> BindNgrams(const TensorScope& scope, const Qwen4Config& config,
                                    const std::vector<uint64_t>& sizes) {
  const size_t all = config.streams * config.hidden;
  const auto gain = [&](const char* name) {
    return scope.Gain(name, all, TensorRole::kGainLessOne);
  };
  return NgramEmbedding(
      {.norm_epsilon = config.norm_epsilon,
       .gain_offset = kQwenGainOffset,
       .dilation = config.ngrams.longest,
       .table = BindNgramTable(scope.In("ple_embedding"), config, sizes),
       .keys = scope.PlainMatrix("key_proj", all, config.ngrams.width),
       .value = scope.PlainMatrix("value_proj", config.hidden, config.ngrams.width),
       .key_norm = gain("norm_key"),
       .query_norm = gain("norm_query"),
       .conv_norm = gain("norm_conv"),
       .conv = scope.Tensor("conv1d.weight", TensorRole::kConvolution, DType::kBf16,
                            {all, 1, config.ngrams.conv_taps})});
}

ResidualSpec BindStreams(const TensorScope& scope, const Qwen4Config& config, bool writes = true) {
  const size_t all = config.streams * config.hidden;
  return GatedStreams(
      {.streams = config.streams,
       .norm_epsilon = config.norm_epsilon,
       .gain_offset = kQwenGainOffset,
       .norm = scope.Gain("hc_norm", all, TensorRole::kGainLessOne),
       .read_down = scope.PlainMatrix("input_mix_weight_down", config.gate_rank, all),
       .read_up = scope.PlainMatrix("input_mix_weight_up", all, config.gate_rank),
       .write =
           writes ? scope.PlainMatrix("block_inject_weight", config.streams, all) : WeightRef()});
}

ResidualSpec BindLastStreams(const Qwen4Config& config, const TensorScope& body) {
  return BindStreams(body.In("hyper_connection_mixer"), config, /*writes=*/false);
}

SublayerSpec BindIndexedGqa(const TensorScope& layer, const Qwen4Config& config) {
  const TensorScope scope = layer.In("self_attn.indexer");
  const size_t width = config.indexer.head_dim;
  GqaTensors tensors = BindQwenGqa(layer, config);
  tensors.indexer = {
      .config = config.indexer,
      .norm_epsilon = config.norm_epsilon,
      .gain_offset = kQwenGainOffset,
      .qk = scope.PlainMatrix("index_qk_proj", (config.indexer.heads + 1) * width, config.hidden),
      .q_norm = scope.Gain("q_layernorm", width, TensorRole::kGainLessOne),
      .k_norm = scope.Gain("k_layernorm", width, TensorRole::kGainLessOne)};
  return GqaAttention(config.gqa, tensors);
}

Layer BindQwen4Layer(const TensorScope& layer, const Qwen4Config& config, bool linear) {
  return {BindStreams(layer.In("attn_hyper_connection"), config),
          linear ? BindQwenDeltaNet(layer, config) : BindIndexedGqa(layer, config),
          BindStreams(layer.In("mlp_hyper_connection"), config), BindQwenMoe(layer, config)};
}

Architecture BindQwen4(const Qwen4Config& config, const TensorScope& root) {
  const auto bind_layer = [&](const TensorScope& scope, size_t l) {
    Layer layer = BindQwen4Layer(scope, config, config.linear[l]);
    if (config.ngrams.head_sizes.contains(l))
      layer.embedding = BindNgrams(scope.In("ple"), config, config.ngrams.head_sizes.at(l));
    return layer;
  };
  Architecture all =
      BindQwenHybrid(root, config, bind_layer, std::bind_front(BindLastStreams, config));
  all.streams = config.streams;
  return all;
}

void BindQwen4Drafter(const TensorScope& mtp, const Qwen4Config& config, size_t layers) {
  if (layers == 0) return;
  for (size_t l = 0; l < layers; ++l)
    BindQwen4Layer(mtp.In("layers").InLayer(l), config, /*linear=*/false);
  BindLastStreams(config, mtp);
  for (const char* name : {"fc_embedding", "fc_hidden"})
    mtp.PlainMatrix(name, config.hidden, config.hidden);
  mtp.Gain("pre_fc_norm_embedding", config.hidden);
  mtp.Gain("pre_fc_norm_hidden", config.streams * config.hidden);
}

}  // namespace

ModelConfig ReadQwen4(const ConfigObject& root) {
  Qwen4Config config = {ReadQwenHybrid(root, /*rotated_part=*/1)};
  const ConfigObject text = QwenTextConfig(root);
  config.moe.renormalize = text.Flag("norm_topk_prob", true);
  const std::string gate = text.Has("output_gate_type") ? text.Text("output_gate_type") : "silu";
  if (gate != "silu" && gate != "sigmoid")
    text.Unsupported("output_gate_type", R"("silu" and "sigmoid")");
  config.delta_net.sigmoid_gate = gate == "sigmoid";
  config.streams = text.Integer("hc_count", 2, 64);
  text.CheckProduct("hc_count", config.streams * config.hidden);
  config.gate_rank = text.Size("hc_lowrank");
  if (std::count(config.linear.begin(), config.linear.end(), false) > 0)
    config.indexer = ReadRunIndexer(text, config);
  config.ngrams = ReadNgrams(text, config);
  ModelConfig model = config;
  model.bind = std::bind_front(BindQwen4, config);
  model.bind_skipped = [=](const TensorScope& scope) {
    BindQwenTower(scope, root);
    BindQwen4Drafter(scope.With(config.fp8).In("mtp"), config,
                     text.CountOrZero("mtp_num_hidden_layers"));
  };
  return model;
}

}  // namespace sluice
