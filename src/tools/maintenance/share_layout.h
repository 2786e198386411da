// Decides, from the drives' measured speeds and space, which part of each file goes into each
// share.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tools/maintenance/drive_survey.h"
#include "weights/drives/placement.h"
#include "weights/drives/share_plan.h"

namespace sluice {

// The fractions of all experts, and of the spine, that one token reads from the drives.
struct ReadDemand {
  double experts = 0;
  double spine = 0;
  // Set if the spine streams from the packed file, and not from the shards.
  const Source* packed_spine = nullptr;
};

// The `sources` and `drives` that it is given must outlive it.
class ShareLayout {
 public:
  ShareLayout(const Sources& sources, std::span<const SurveyedDrive> drives,
              const ReadDemand& demand);

  // Gives the folders of `placement` new cuts, unless their present ones are about as good: writing
  // shares anew takes long, and measurements vary.
  void Update(Placement& placement) const;

  // Predicts the bytes a second that all drives give with the cuts of `placement`.
  double RateOf(const Placement& placement) const { return Rate(PlanOf(placement)); }
  // The total size of the share files that the cuts of `folder` call for.
  uint64_t BytesOf(const Placement::Folder& folder) const;

 private:
  size_t FirstOnDevice(uint64_t device) const;
  double Rate(const SharePlan& plan) const;
  SharePlan PlanOf(const Placement& placement) const;
  Placement WithCuts(Placement placement, const SharePlan& plan) const;
  Placement FreshCuts(const Placement& placement) const;
  bool IsUsable(const Placement& placement) const;
  std::string Advice(const Placement& placement) const;

  const Sources& sources_;
  std::span<const SurveyedDrive> surveyed_;
  std::vector<PlannedDrive> drives_;
  std::vector<Load> loads_;
  std::vector<const Source*> load_sources_;  // The source of each of `loads_`.
};

}  // namespace sluice
