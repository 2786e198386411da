// The keys and tensor names that many families share, because transformers gives them to every
// ordinary decoder. A family's file calls these where it follows the convention.
#pragma once

#include <functional>

#include "model/checkpoint/model_config.h"
#include "model/layers/gqa.h"
#include "model/layers/mlp.h"
#include "model/layers/residuals.h"

namespace sluice {

// Reads the config of a BF16 model with full attention, SiLU and no biases, and refuses any other.
ModelConfig ReadPlainConfig(const ConfigObject& root);
// `rotated_part` is the part of a head that is rotated unless the config names another. Without
// it the whole head must be.
GqaConfig ReadGqa(const ConfigObject& root, const ModelConfig& config,
                  std::optional<double> rotated_part = std::nullopt);
// Reads how rotary positions are scaled for a longer context, as Llama 3 or YaRN does it. YaRN also
// raises their amplitude, unless `unit_amplitude` says that the family does without that.
void ReadStretch(const ConfigObject& scaling, size_t max_positions, RopeConfig& rope,
                 bool unit_amplitude = false);
// Throws for a config.json whose `rope_scaling` and `rope_parameters` are ambiguous together.
[[noreturn]] void RefuseBothRopeKeys(const ConfigObject& root);
// Reads an indexer's sizes from the keys with these names. `keep_key` may count keys or positions.
IndexerConfig ReadIndexer(const ConfigObject& object, const ModelConfig& config,
                          const char* heads_key, const char* dim_key, const char* keep_key);
// `width_key` names the key that has an expert's width.
MoeConfig ReadSoftmaxMoe(const ConfigObject& root, size_t layers, const char* width_key);

// Binds the embedding, the layers that `bind_layer` describes, the last norm and the head. Where
// `head_residual` is given, it takes the place of that norm. All but the head are in `body`.
Architecture BindDecoder(
    const TensorScope& root, const ModelConfig& config,
    const std::function<Layer(const TensorScope& layer, size_t l)>& bind_layer,
    const std::function<ResidualSpec(const TensorScope& model)>& head_residual = nullptr,
    const std::string& body = "model");
// The residual of a sublayer whose input goes through the RMS norm `name`.
PreNormSpec BindNorm(const TensorScope& scope, const std::string& name, const ModelConfig& config,
                     float output_scale = 1);
GqaTensors BindGqa(const TensorScope& scope, size_t hidden, const GqaConfig& config);
MlpWeights BindMlp(const TensorScope& scope, size_t hidden, size_t width);

// transformers 5 saves all experts of a layer in two tensors with these names.
inline constexpr char kStackedGateUp[] = "experts.gate_up_proj";
inline constexpr char kStackedDown[] = "experts.down_proj";
// The tensor `gate_up` has each expert's gate and then its up projection.
std::vector<MlpWeights> BindStackedExperts(const TensorScope& scope, const ModelConfig& config,
                                           const char* gate_up = kStackedGateUp,
                                           const char* down = kStackedDown);
// Binds experts that are stacked or separate, as the files have them.
std::vector<MlpWeights> BindExperts(const TensorScope& scope, const ModelConfig& config,
                                    bool published_stacked = false);

}  // namespace sluice
