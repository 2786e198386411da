#include "engine/speculative/gate.h"

namespace sluice {
namespace {

// The newest pass has this weight in an estimate.
constexpr double kNewestShare = 0.25;
// Drafts must raise the speed by this factor, since less is within the estimates' error.
constexpr double kMinDraftGain = 1.03;

}  // namespace

double DraftGate::Scaling::At(size_t rows) const {
  return level_ * (1 + growth_ * static_cast<double>(rows - 1));
}

void DraftGate::Scaling::Note(size_t rows, double cost) {
  const size_t last_rows = std::exchange(last_rows_, rows);
  const double before = last_rows == 0 ? 0 : At(last_rows);
  const auto further = static_cast<double>(rows - 1);
  if (before > 0 && rows != last_rows) {
    const auto further_before = static_cast<double>(last_rows - 1);
    const double ratio = (1 + further) / (1 + further_before);
    // Costs lie between no growth at all and a little more than in proportion.
    const double divisor = before * further - cost * further_before;
    const bool beyond_any = divisor * (ratio - 1) <= 0;
    const double seen = beyond_any ? 1.2 : std::clamp((cost - before) / divisor, 0.01, 1.2);
    // The smaller pass must be small for the two to tell a fixed part from a growing one.
    const double trust = std::abs(1 / (1 + further) - 1 / (1 + further_before)) / 2;
    growth_ += trust * (seen - growth_);
    level_ = before / (1 + growth_ * further_before);
  } else {
    // The growth drifts back to its default, or one unlucky pass could shut drafts out for good.
    growth_ += (default_growth_ - growth_) / 256;
  }
  level_ += (before > 0 ? kNewestShare : 1) * (cost / (1 + growth_ * further) - level_);
}

void DraftGate::Note(size_t rows, const PhaseStats& pass) {
  const double computing = std::max(pass.seconds - pass.waiting_seconds, 1e-9);
  computing_seconds_.Note(rows, computing);
  expert_bytes_.Note(rows, static_cast<double>(pass.experts.bytes_read));
  spine_bytes_ = static_cast<double>(pass.spine_bytes);

  double reading = pass.waiting_seconds;
  for (const DriveTraffic& drive : pass.drives) reading = std::max(reading, drive.busy_seconds);
  const auto add = [](double& sum, double more) { sum = (1 - kNewestShare) * sum + more; };
  add(read_bytes_, static_cast<double>(pass.experts.bytes_read + pass.spine_bytes));
  add(read_seconds_, reading);
  add(hidden_seconds_, reading - pass.waiting_seconds);
  add(could_hide_seconds_, std::min(reading, computing));
}

double DraftGate::Seconds(size_t rows) const {
  const double computing = computing_seconds_.At(rows);
  if (read_bytes_ < 1 || could_hide_seconds_ <= 0) return computing;
  const double reading = (spine_bytes_ + expert_bytes_.At(rows)) * read_seconds_ / read_bytes_;
  const double overlap = std::min(hidden_seconds_ / could_hide_seconds_, 1.0);
  return computing + reading - overlap * std::min(computing, reading);
}

DraftGate::Choice DraftGate::Choose(std::span<const std::vector<double>> survival) const {
  // A sequence's chances fall from draft to draft, so sorting keeps its drafts in order.
  std::vector<std::pair<double, size_t>> rows;
  for (size_t sequence = 0; sequence < survival.size(); ++sequence) {
    for (const double chance : survival[sequence]) rows.emplace_back(chance, sequence);
  }
  std::ranges::sort(rows, std::greater());

  const size_t sequences = survival.size();
  Choice best = {std::vector<size_t>(sequences), static_cast<double>(sequences),
                 Seconds(sequences)};
  double tokens = best.tokens, to_beat = kMinDraftGain * best.tokens / best.seconds;
  size_t taken = 0;
  for (size_t count = 1; count <= rows.size(); ++count) {
    tokens += rows[count - 1].first;
    const double seconds = Seconds(sequences + count);
    if (tokens / seconds <= to_beat) continue;
    to_beat = tokens / seconds;
    std::tie(taken, best.tokens, best.seconds) = std::tuple(count, tokens, seconds);
  }
  for (size_t i = 0; i < taken; ++i) ++best.lengths[rows[i].second];
  return best;
}

}  // namespace sluice
