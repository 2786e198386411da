#include "model/checkpoint/model_config.h"

#include <algorithm>
#include <limits>

namespace sluice {
namespace {

constexpr size_t kMaxLayers = 4096;
constexpr size_t kMaxTokenOrPosition = std::numeric_limits<int32_t>::max();
constexpr size_t kDefaultPositions = size_t{1} << 20;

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

ModelConfig ReadCommonConfig(const ConfigObject& root, const ConfigObject& text) {
  ModelConfig config = {
      .hidden = text.Size("hidden_size"),
      .vocabulary = text.Size("vocab_size"),
      .layers = text.Integer("num_hidden_layers", 1, kMaxLayers),
      .max_positions = ParseMaxPositions(text),
      .norm_epsilon = text.Positive("rms_norm_eps"),
      .tied_embeddings = text.Flag("tie_word_embeddings", root.Flag("tie_word_embeddings", false))};
  AddEndTokens(root, config);
  AddEndTokens(text, config);
  return config;
}

void ApplyGenerationConfig(std::string_view json, const std::string& source, ModelConfig& config) {
  AddEndTokens(ConfigObject::Parse(json, source), config);
}

}  // namespace sluice
