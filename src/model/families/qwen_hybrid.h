// What Qwen's families from 3.5 on share: Gated DeltaNet in most layers and gated GQA in the
// others, a softmax router beside a gated shared expert, and norms whose gains are stored less one.
#pragma once

#include <vector>

#include "model/families/conventions.h"
#include "model/layers/delta_net.h"

namespace sluice {

inline constexpr float kQwenGainOffset = 1;

struct QwenHybridConfig : ModelConfig {
  bool nested = false;       // The text model lies beside a vision tower.
  std::vector<bool> linear;  // For each layer, whether it is a DeltaNet.
  DeltaNetConfig delta_net;
  GqaConfig gqa;
  size_t shared_width = 0;
  TensorScope::QuantizedBinder fp8;
};

// Returns the text model's part of the config.
ConfigObject QwenTextConfig(const ConfigObject& root);
// `rotated_part` is as for ReadGqa.
QwenHybridConfig ReadQwenHybrid(const ConfigObject& root, double rotated_part);

// Does what BindDecoder does, and skips the vision tower and the drafter.
Architecture BindQwenHybrid(
    const TensorScope& root, const QwenHybridConfig& config,
    const std::function<Layer(const TensorScope& layer, size_t l)>& bind_layer,
    const std::function<ResidualSpec(const TensorScope& model)>& head_residual);
SublayerSpec BindQwenDeltaNet(const TensorScope& layer, const QwenHybridConfig& config);
GqaTensors BindQwenGqa(const TensorScope& layer, const QwenHybridConfig& config);
MoeTensors BindQwenMoe(const TensorScope& layer, const QwenHybridConfig& config);
// Names the vision tower's tensors, if the config has one, for ModelConfig::bind_skipped.
void BindQwenTower(const TensorScope& root, const ConfigObject& config);

}  // namespace sluice
