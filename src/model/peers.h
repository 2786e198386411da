#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "model/routing.h"
#include "weights/store/expert_cache.h"

namespace sluice {

// Other machines, which compute the experts that this one's cache does not own. Their failures
// throw kCluster.
class Peers {
 public:
  // Their work on one layer of one pass. Destroying it calls off what is left.
  class RemoteExpertCall {
   public:
    virtual ~RemoteExpertCall() = default;
    // `results` has a row for each use from `first_use` on, counted as SortByExpert orders them.
    // Writes those that have newly come, and returns how many. The first call sends `inputs`.
    virtual size_t Collect(Tensor inputs, size_t first_use, Tensor results) = 0;
  };

  virtual ~Peers() = default;

  // Of a pass.
  virtual size_t max_rows() const = 0;
  virtual bool all_round_prompts() const = 0;
  // What an errand of so many rows holds in this machine's memory.
  virtual MemorySize Size(size_t rows) const = 0;
  // Adds theirs. Their drives come first, so that each keeps its place in the list.
  virtual void AddTraffic(ExpertTraffic& experts, std::vector<DriveTraffic>& drives) const = 0;

  // As ExpertCache::Prefetch.
  virtual void Prefetch(size_t layer, size_t rows, std::span<const uint32_t> experts) = 0;
  // Starts their reads. `precisions` has one for each of the pass's rows.
  virtual std::unique_ptr<RemoteExpertCall> Begin(size_t layer, const Routing& routing,
                                                  std::span<const Precision> precisions) = 0;
};

}  // namespace sluice
