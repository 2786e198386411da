#include "engine/scheduler/side_credit.h"

#include <algorithm>

namespace sluice {
namespace {

// For each second of a longer pass, the side passes of one class may run for this long.
constexpr double kSideShare = 1.0 / 3;
// This is about one step of a pass, which a new request might otherwise have to wait for.
constexpr double kMaxBorrowedSeconds = 0.25;

}  // namespace

size_t MaxPromptRows(SideClass side) {
  if (side == SideClass::kShort) return 128;
  return side == SideClass::kMedium ? 1024 : SIZE_MAX;
}

bool SideCredit::MayBorrow(SideClass side) const {
  return seconds_[Index(side)] > -kMaxBorrowedSeconds;
}

void SideCredit::NoteStep(std::optional<SideClass> side, double seconds, bool serves_young) {
  const size_t own = side ? Index(*side) : seconds_.size();
  for (size_t i = 0; i < own; ++i) seconds_[i] += kSideShare * seconds;
  if (side) seconds_[own] -= side == SideClass::kShort && serves_young ? seconds / 2 : seconds;
}

void SideCredit::NoteWidePass(double seconds) {
  seconds_[Index(SideClass::kShort)] -= kSideShare * std::min(seconds, narrow_pass_seconds_);
}

void SideCredit::DropCredit(SideClass side) {
  seconds_[Index(side)] = std::min(seconds_[Index(side)], 0.0);
}

void SideCredit::DropDebts() {
  for (double& each : seconds_) each = std::max(each, 0.0);
}

}  // namespace sluice
