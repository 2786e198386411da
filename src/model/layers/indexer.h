// What the indexers of all families share: a layer of the KV cache with a small key for each
// `period` positions, from which each query chooses where it attends.
#pragma once

#include "model/model.h"

namespace sluice {

struct IndexerConfig {
  size_t heads = 0;  // It is 0 in a model without an indexer.
  size_t head_dim = 0;
  size_t period = 1;
  size_t keep = 0;  // The number of keys that a query chooses.

  // No query before this position has more keys than it keeps.
  size_t first_dropping_position() const { return (keep + 1) * period - 1; }
};

class Indexer {
 public:
  // The inputs that each row of a tile scores the keys with.
  struct Queries {
    Tensor heads;    // [rows, heads * head_dim]
    Tensor weights;  // [rows, heads]
  };

  Indexer(const IndexerConfig& config, StateShape& state)
      : config_(config), kv_layer_(state.AddKvLayer({config.head_dim, config.period})) {}

  const IndexerConfig& config() const { return config_; }
  RowCost cost() const;
  // Whether some row of the tile drops a key. If not, its queries need not be computed.
  bool Drops(const Tile& tile) const;

  // Stores `keys`, which are those that end within the run. Returns the run's choice, in which only
  // `chosen`, a temporary, and `chosen_start` are set.
  SparseAttention Choose(const Tile& tile, const Run& run, const Tensor& keys,
                         const Queries& queries) const;

 private:
  IndexerConfig config_;
  size_t kv_layer_;
};

// Runs `args`, with `sparse` for those rows that have dropped something. The others stay dense, and
// so may use a GPU's tensor cores.
void AttendToChosen(Backend& ops, const AttentionArgs& args, const SparseAttention& sparse);

}  // namespace sluice
