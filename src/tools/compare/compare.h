#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "engine/engine.h"

namespace sluice {

// For each position of a text that has a next token in its window.
struct Differences {
  std::vector<double> exact_loss, loss;  // Minus the logarithm of that token's chance.
  std::vector<double> divergence;        // Kullback-Leibler, from the exact distribution; in nats.
  std::vector<double> same_top;          // 1 or 0.
  std::vector<double> changed_experts;   // The part of its choices. Empty without experts.
  size_t sweeps = 0;
};

// Runs texts through the exact model and through another form of it, side by side.
class Comparer {
 public:
  // `options.spine` is the other form. Throws Error.
  Comparer(const std::filesystem::path& model, const EngineOptions& options);

  Engine& engine() { return engine_; }

  // The text is cut into windows of so many positions, which are computed without each other.
  // `bos`, if there is one, takes the place of each one's first token. If it is stopped, the result
  // has the sweeps that were finished. Throws Error.
  Differences Run(std::span<const TokenId> text, size_t window, std::span<const TokenId> bos,
                  const Watcher& watcher = {});

 private:
  SpineForm form_;
  Engine engine_;
};

}  // namespace sluice
