#include "model/checkpoint/model_config.h"

#include <algorithm>
#include <limits>

#include "model/checkpoint/family_configs.h"

namespace sluice {
namespace {

constexpr size_t kMaxTokenOrPosition = std::numeric_limits<int32_t>::max();
constexpr size_t kDefaultPositions = size_t{1} << 20;

Family FamilyOf(const ConfigObject& root) {
  const std::string type = root.Has("model_type") ? root.Text("model_type") : "";
  if (type == "kimi_k3" || type == "kimi_linear") return Family::kKimi;
  if (type == "llama") return Family::kLlama;
  if (type == "qwen3" || type == "qwen3_moe") return Family::kQwen3;
  if (type == "granitemoe") return Family::kGranite;
  root.Unsupported("model_type", R"(the architectures "kimi_k3", "kimi_linear", "llama", "qwen3", )"
                                 R"("qwen3_moe" and "granitemoe")");
}

size_t ParseMaxPositions(const ConfigObject& text) {
  for (const char* key : {"max_position_embeddings", "model_max_length"}) {
    if (text.Has(key)) return text.Integer(key, 1, kMaxTokenOrPosition);
  }
  return kDefaultPositions;
}

// An id beyond the vocabulary can never be generated, so it is left out.
void AddEndTokens(const ConfigObject& object, ModelConfig& config) {
  std::vector<TokenId>& tokens = config.end_tokens;
  for (const size_t id : object.Integers("eos_token_id", 0, kMaxTokenOrPosition)) {
    if (id < config.vocabulary) tokens.push_back(static_cast<TokenId>(id));
  }
  std::sort(tokens.begin(), tokens.end());
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
}

}  // namespace

ModelConfig ParseModelConfig(std::string_view json, const std::string& source) {
  const ConfigObject root = ConfigObject::Parse(json, source);
  ModelConfig config = {.family = FamilyOf(root)};
  const bool nested = root.Text("model_type") == "kimi_k3";  // Beside a vision tower.
  const ConfigObject text = nested ? root.Object("text_config") : root;
  if (nested && text.Has("model_type")) text.RequireText("model_type", "kimi_linear");
  config.tensor_prefix = nested ? "language_model." : "";
  config.hidden = text.Size("hidden_size");
  config.vocabulary = text.Size("vocab_size");
  config.max_positions = ParseMaxPositions(text);
  config.norm_epsilon = text.Positive("rms_norm_eps");
  config.tied_embeddings =
      text.Flag("tie_word_embeddings", root.Flag("tie_word_embeddings", false));
  config.layers.resize(text.Integer("num_hidden_layers", 1, kMaxLayers));
  AddEndTokens(root, config);
  AddEndTokens(text, config);
  config.family == Family::kKimi ? ReadKimiConfig(root, text, config)
                                 : ReadLlamaConfig(root, config);
  if (!std::ranges::all_of(config.layers, &LayerKind::moe))
    config.dense_width = text.Size("intermediate_size");
  return config;
}

void ApplyGenerationConfig(std::string_view json, const std::string& source, ModelConfig& config) {
  AddEndTokens(ConfigObject::Parse(json, source), config);
}

}  // namespace sluice
