#include "engine/scheduler/paused_passes.h"

namespace sluice {
namespace {

// Clients try again within seconds, and people within minutes.
constexpr double kMaxPauseSeconds = 600;
// Few passes are kept, since the memory of each displaces weights.
constexpr size_t kMaxPaused = 4;

}  // namespace

size_t PausedPasses::max_rows() const {
  size_t rows = 0;
  for (const Paused& each : passes_) rows = std::max(rows, each.pass->rows());
  return rows;
}

void PausedPasses::ListSequences(std::vector<const Sequence*>& sequences) const {
  for (const Paused& each : passes_) each.pass->ListSequences(sequences);
}

void PausedPasses::Add(PassPtr pass) {
  if (passes_.size() == kMaxPaused) {
    const auto cost = [](const Paused& each) { return each.pass->rows_done(); };
    passes_.erase(std::ranges::min_element(passes_, {}, cost));
  }
  passes_.push_back({std::move(pass)});
}

PassPtr PausedPasses::Resume(const std::function<bool(RunningBatch&)>& adopt) {
  for (auto each = passes_.end(); each != passes_.begin();) {
    if (adopt(*(--each)->pass)) {
      PassPtr pass = std::move(each->pass);
      passes_.erase(each);
      return pass;
    }
    if (!each->pass->can_yield()) break;
  }
  return nullptr;
}

bool PausedPasses::Settle(const std::function<void(PassPtr&)>& advance) {
  if (empty() || passes_.back().pass->can_yield()) return false;
  PassPtr& pass = passes_.back().pass;
  pass->may_be_wanted() ? advance(pass) : pass.reset();
  if (!pass) passes_.pop_back();
  return true;
}

void PausedPasses::DropHopeless() {
  std::erase_if(passes_, [](const Paused& each) {
    return !each.pass->may_be_wanted() || each.since.seconds() > kMaxPauseSeconds;
  });
}

bool PausedPasses::DropOldest() {
  if (empty()) return false;
  passes_.pop_front();
  return true;
}

}  // namespace sluice
