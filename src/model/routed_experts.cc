#include "model/routed_experts.h"

#include <algorithm>

namespace sluice {
namespace {

size_t WaveUses(const Backend& backend, const ExpertShape& shape, size_t rows) {
  return std::min(rows * shape.top_k, RoutedExperts::MaxWaveUses(backend));
}

// If ranks differed in their precision, the bits would depend on how the experts are divided.
std::vector<Precision> Attainable(std::vector<Precision> precisions, const Peers* peers) {
  if (peers != nullptr && !peers->share_prompt_precision())
    std::ranges::fill(precisions, Precision::kFloat32);
  return precisions;
}

}  // namespace

MemorySize RoutedExperts::Size(const Backend& backend, const ExpertShape& shape, size_t rows) {
  const size_t row_bytes = shape.top_k * (sizeof(uint32_t) + sizeof(float)) + sizeof(Precision);
  return backend.BufferSize(rows, shape.io_width) * 2 +
         backend.BufferSize(WaveUses(backend, shape, rows), shape.io_width) +
         MemorySize{.host = rows * row_bytes};
}

RoutedExperts::RoutedExperts(Backend& backend, ExpertCache& cache, Peers* peers,
                             const ExpertShape& shape, std::vector<Precision> precisions)
    : backend_(backend),
      cache_(cache),
      peers_(peers),
      shape_(shape),
      precisions_(Attainable(std::move(precisions), peers)),
      inputs_(backend.Allocate(precisions_.size(), shape.io_width)),
      sums_(backend.Allocate(inputs_.rows, shape.io_width)),
      results_(backend.Allocate(WaveUses(backend, shape, inputs_.rows), shape.io_width)) {}

void RoutedExperts::Begin(size_t layer, const Routing& routing) {
  if (peers_ != nullptr) remote_call_ = peers_->Begin(layer, routing, precisions_);
  runner_.emplace(backend_, cache_, shape_, layer, routing, precisions_);
  backend_.Zero(sums_);
  wave_first_expert_ = wave_end_ = 0;
  NextWave();
}

void RoutedExperts::NextWave() {
  wave_begin_ = wave_end_;
  if (wave_begin_ == runner_->uses().rows.size()) {
    runner_.reset();
    remote_call_.reset();
    return;
  }
  const std::vector<ExpertUses>& all = runner_->uses().experts;
  while (all[wave_first_expert_].end <= wave_begin_) ++wave_first_expert_;
  // A wave takes whole experts, unless the first alone has too many uses.
  const size_t limit = wave_begin_ + results_.rows;
  wave_end_ = std::min(limit, all[wave_first_expert_].end);
  for (size_t i = wave_first_expert_; i < all.size() && all[i].end <= limit; ++i)
    wave_end_ = all[i].end;
  wave_left_ = wave_end_ - wave_begin_;
}

size_t RoutedExperts::Step(size_t max_uses, Scratch& scratch) {
  const Tensor wave = results_.Rows(0, wave_end_ - wave_begin_);
  const size_t sent = remote_call_ ? remote_call_->Collect(inputs_, wave_begin_, wave) : 0;
  const Scratch::Scope scope(scratch);
  const auto rows_of = [&](size_t first, size_t count) {
    return wave.Rows(first - wave_begin_, count);
  };
  size_t uses = 0;
  for (const auto& [first, rows] : runner_->Step(inputs_, wave_end_, max_uses, scratch, rows_of))
    uses += rows.rows;
  wave_left_ -= uses + sent;
  if (wave_left_ == 0) {
    backend_.ScatterAddRows(wave, {&runner_->uses().rows[wave_begin_], wave.rows},
                            {&runner_->uses().weights[wave_begin_], wave.rows}, sums_);
    NextWave();
  }
  return uses + sent;
}

}  // namespace sluice
