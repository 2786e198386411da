// Opens a DSpark drafter's published files in place, and checks them against each other and against
// the target model. The drafter has no head and needs no embedding: it uses the target's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

#include "model/checkpoint/checkpoint.h"
#include "model/layers/latent_heads.h"
#include "model/layers/rope.h"

namespace sluice {

struct DsparkConfig {
  size_t hidden = 0;
  size_t mlp_width = 0;
  size_t markov_rank = 0;
  float norm_epsilon = 0;
  TokenId mask_token = 0;
  MlaConfig mla;
  RopeConfig yarn;
  std::vector<size_t> taps;  // The target's layers whose results it reads, ascending.
};

struct DsparkLayerTensors {
  TensorRef attention_norm, q_a, q_norm, q_b, kv_a, kv_norm, kv_b, out;
  TensorRef mlp_norm, gate, up, down;
};

struct DsparkCheckpoint {
  DsparkConfig config;
  std::vector<std::shared_ptr<const File>> shards;
  uint64_t config_checksum = 0;
  uint64_t identity = 0;  // A hash of the config and the weights, which CheckedModel gives it.

  TensorRef context, context_norm, final_norm;
  TensorRef markov_in, markov_out;
  TensorRef confidence, confidence_bias;
  std::vector<DsparkLayerTensors> layers;
};

// Whether the config.json in `folder` is a DSpark drafter's. It is also true if that file is
// missing, which OpenDspark then reports.
bool IsDspark(Storage& storage, const std::filesystem::path& folder);

// Throws kCheckpoint or kIo. `storage` must outlive the result.
DsparkCheckpoint OpenDspark(Storage& storage, const std::filesystem::path& folder,
                            const ModelConfig& target, const CheckpointOptions& options = {});

}  // namespace sluice
