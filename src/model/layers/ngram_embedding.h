// Adds the embedding of each token's n-grams to the residual streams. Each stream gates it by how
// well it matches a key, and a dilated convolution of the gated values is added too.
#pragma once

#include "model/architecture.h"
#include "model/layers/ngram_table.h"

namespace sluice {

struct NgramEmbeddingTensors {
  float norm_epsilon = 0;
  float gain_offset = 0;
  size_t dilation = 1;
  NgramTableTensors table;
  WeightRef keys, value;  // A key for each stream, and one value for all.
  TensorRef key_norm, query_norm, conv_norm, conv;
};

PartSpec<LayerEmbedding> NgramEmbedding(const NgramEmbeddingTensors& tensors);

}  // namespace sluice
