#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tools/plan/machine.h"
#include "tools/plan/routing_model.h"
#include "tools/plan/sketch.h"

namespace sluice::plan {

struct Setting {
  SpineForm spine = SpineForm::kExact;
  StoreOptions store;
  size_t context = 1024;  // The positions of the text that is being answered.
};

// Where the weights lie.
struct Layout {
  uint64_t gpu_spine_bytes = 0, host_spine_bytes = 0, streamed_spine_bytes = 0;
  uint64_t cached_expert_bytes = 0;
  double cached_part = 0;  // Of the experts that this machine owns, as is the next.
  double gpu_expert_part = 0;

  uint64_t spine_bytes() const { return gpu_spine_bytes + host_spine_bytes + streamed_spine_bytes; }
};

struct Timing {
  double seconds = 0;
  double read_bytes = 0;
  std::string_view bottleneck;  // "drives", "memory", "link", "network", "arithmetic" or "gpu".
};

struct Decoding {
  Layout layout;
  double hit_rate = 0;
  Timing token;
};

// Predicts a model's speed. The engine's own planners say where the weights lie; the times are
// bytes and operations over rates, at the efficiencies in docs/plan.md.
class Forecaster {
 public:
  // The sketch must outlive it.
  explicit Forecaster(const Sketch& sketch);

  const Sketch& sketch() const { return sketch_; }
  // The least budget in which it runs.
  uint64_t MinBytes(const Machine& machine, const Setting& setting) const;
  // One text, with no drafts. These two are absent if it does not fit.
  std::optional<Decoding> Decode(const Machine& machine, const Setting& setting) const;
  // Up to the first token of a prompt that shares nothing with an earlier one.
  std::optional<Timing> Prompt(const Machine& machine, const Setting& setting, size_t tokens) const;

 private:
  // What a rank without the spine caches of its experts.
  double WorkerCachedPart(const Machine& machine, const Setting& setting) const;
  // Beside the weights.
  MemorySize Working(const Machine& machine, size_t positions, size_t rows) const;
  std::optional<Layout> Lay(const Machine& machine, const Setting& setting, size_t positions,
                            size_t rows) const;

  const Sketch& sketch_;
  RoutingModel routing_;
  double expert_bytes_ = 0;  // Of one.
  double experts_ = 0;
};

}  // namespace sluice::plan
