#pragma once

#include <optional>
#include <vector>

#include "engine/route_trace.h"

namespace sluice::plan {

// What to expect of a model's routing: the fitted router, on a sample of its layers.
class RoutingModel {
 public:
  explicit RoutingModel(RouteShape shape);

  // Of a long answer, under the engine's cache policy, if that part of all experts is cached.
  double HitRate(double cached_part) const;
  // The part of all experts that so many tokens of one text use.
  double UsedPart(size_t tokens) const;

 private:
  RouteShape shape_;
  std::optional<RouteTrace> routes_;  // Absent without experts.
  std::vector<double> unused_parts_;  // After each token.
};

}  // namespace sluice::plan
