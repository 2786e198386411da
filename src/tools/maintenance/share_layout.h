#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tools/maintenance/drive_survey.h"
#include "weights/drives/placement.h"
#include "weights/drives/share_plan.h"

namespace sluice {

// What part of each kind of weights a token reads from the drives.
struct ReadDemand {
  double experts = 0;
  double spine = 0;
  const Source* packed_spine = nullptr;  // If the spine comes from there, and not from the shards.
};

// Turns measured drives into cuts for their folders. Its arguments must outlive it.
class ShareLayout {
 public:
  ShareLayout(const Sources& sources, std::span<const SurveyedDrive> drives,
              const ReadDemand& demand);

  // Gives the folders of `placement` new cuts, unless theirs are about as good: writing shares anew
  // takes long, and measurements vary.
  void Update(Placement& placement) const;

  // Predicted bytes a second, with those cuts.
  double RateOf(const Placement& placement) const { return Rate(PlanOf(placement)); }
  uint64_t BytesOf(const Placement::Folder& folder) const;

 private:
  size_t FirstOnDevice(uint64_t device) const;
  double Rate(const SharePlan& plan) const;
  SharePlan PlanOf(const Placement& placement) const;
  Placement WithCuts(Placement placement, const SharePlan& plan) const;
  Placement FreshCuts(const Placement& placement) const;
  bool Serves(const Placement& placement) const;
  std::string Advice(const Placement& placement) const;

  const Sources& sources_;
  std::span<const SurveyedDrive> surveyed_;
  std::vector<PlannedDrive> drives_;
  std::vector<Load> loads_;
  std::vector<const Source*> load_sources_;
};

}  // namespace sluice
