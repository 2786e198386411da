// An engine's model with a second form of its spine, which segments of variant 1 use. Each block of
// the second form is converted from the exact one as the pass reaches it, so that one pass reads
// every weight once for both forms.
#pragma once

#include <optional>
#include <vector>

#include "engine/engine.h"

namespace sluice {

// The engine must hold its spine unpacked on the host, and must outlive the TwinModel.
class TwinModel {
 public:
  TwinModel(Engine& engine, SpineForm form);
  TwinModel(const TwinModel&) = delete;
  TwinModel& operator=(const TwinModel&) = delete;

  const Model& model() const { return model_; }
  // The size of the buffer for one converted block, for which the caller must claim memory.
  uint64_t memory_bytes() const { return memory_bytes_; }

 private:
  // Returns the second form of spine block `block`. It is valid until the next call.
  Weights Converted(size_t block, const Weights& exact);

  Backend& backend_;
  Catalog catalog_;
  Model model_;
  uint64_t memory_bytes_ = 0;
  Pages memory_;
  std::optional<size_t> converted_block_;  // The block that `memory_` holds.
  std::vector<Matrix> matrices_;
};

}  // namespace sluice
