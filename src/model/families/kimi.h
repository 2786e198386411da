// Kimi K3, K3.1 and Kimi-Linear: KDA in most layers and MLA in the others, attention residuals, and
// a sigmoid router over experts that work on a latent row. Only tests need this header.
#pragma once

#include <vector>

#include "model/checkpoint/model_config.h"
#include "model/layers/kda.h"
#include "model/layers/mla.h"

namespace sluice {

// The sizes of a part that no layer has are zero.
struct KimiConfig : ModelConfig {
  struct LayerKind {
    bool kda = false;  // Otherwise MLA.
    bool moe = false;  // Otherwise a dense MLP.
  };

  std::vector<LayerKind> kinds;
  KdaConfig kda;
  MlaConfig mla;
  size_t dense_width = 0;
  size_t shared_width = 0;  // The width of all shared experts together.
  // The layers in a block of attention residuals. It is 0 for ordinary residuals.
  size_t residual_block = 0;
  bool latent_norm = false;
  bool mxfp4 = false;     // Otherwise the experts are BF16.
  IndexerConfig indexer;  // K3.1 has one in each MLA layer.
};

// `nested` is true for K3, whose text model lies beside a vision tower. Throws kCheckpoint.
KimiConfig ReadKimiConfig(const ConfigObject& root, bool nested);

}  // namespace sluice
