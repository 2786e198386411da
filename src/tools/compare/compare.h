// `sluice compare`: runs a text through the exact model and a lossy form of it, in the same sweep.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "engine/engine.h"

namespace sluice {

// Each vector has one value for each position of the text that has a next token.
struct Differences {
  // The next token's negative log probability, in both forms.
  std::vector<double> exact_loss, loss;
  std::vector<double> divergence;  // The KL divergence from the exact distribution, in nats.
  std::vector<double> same_top;    // 1 if both forms have the same top token, otherwise 0.
  // The fraction of the position's routed experts that differ. Empty for a dense model.
  std::vector<double> changed_experts;
  size_t sweeps = 0;
};

// A mean over a text's tokens, with its confidence interval.
struct Estimate {
  double mean = 0;
  // Half the width of the 95 % interval. Absent if there are too few values.
  std::optional<double> margin;
};

// Neighbouring tokens are not independent, so the interval comes from the means of up to 30 batches
// of consecutive values.
Estimate EstimateMean(std::span<const double> values);

// Owns an engine, and is used from one thread.
class Comparer {
 public:
  // `options.spine` is the form to compare with the exact one. Throws Error.
  Comparer(const std::filesystem::path& model, const EngineOptions& options);

  Engine& engine() { return engine_; }

  // Cuts `text` into independent sequences of `window` positions. `bos`, unless it is empty,
  // replaces the first token of each. If `watcher` asks to stop, the result covers the sweeps that
  // were finished. Throws Error.
  Differences Run(std::span<const TokenId> text, size_t window, std::span<const TokenId> bos,
                  const Watcher& watcher = {});

 private:
  SpineForm form_;
  Engine engine_;
};

}  // namespace sluice
