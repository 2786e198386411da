#pragma once

#include "model/checkpoint/config_object.h"
#include "model/checkpoint/model_config.h"

// What each family's config.json says beyond the keys that all have. `config` has those already.
// All throw kCheckpoint.
namespace sluice {

// These bound the table of tensors. K3 has 93 layers and 82,432 experts in all.
inline constexpr size_t kMaxLayers = 4096;
inline constexpr size_t kMaxExpertsInAll = size_t{1} << 20;

// `text` is `root`, or its text_config.
void ReadKimiConfig(const ConfigObject& root, const ConfigObject& text, ModelConfig& config);
// Llama's, and those that differ little from it.
void ReadLlamaConfig(const ConfigObject& root, ModelConfig& config);

}  // namespace sluice
