#pragma once

#include <optional>
#include <vector>

#include "engine/engine.h"

namespace sluice {

// An engine's model with a second spine, for segments of variant 1. That is made from each exact
// block as it goes by, so one pass reads every weight once for both. The engine must hold its spine
// unpacked on the host, and outlive this.
class TwinModel {
 public:
  TwinModel(Engine& engine, SpineForm form);
  TwinModel(const TwinModel&) = delete;
  TwinModel& operator=(const TwinModel&) = delete;

  const Model& model() const { return model_; }
  uint64_t memory_bytes() const { return memory_bytes_; }

 private:
  Weights Converted(size_t block, const Weights& exact);

  Backend& backend_;
  Catalog catalog_;
  Model model_;
  uint64_t memory_bytes_ = 0;
  Pages memory_;
  std::optional<size_t> held_;  // The block in it.
  std::vector<Matrix> matrices_;
};

}  // namespace sluice
