#include "model/routed_experts.h"

#include <algorithm>

namespace sluice {
namespace {

size_t WaveUses(const Backend& backend, const ExpertShape& shape, size_t rows) {
  return std::min(rows * shape.top_k, RoutedExperts::MaxWaveUses(backend));
}

// Only GPUs round. If just some ranks did, the bits would depend on how the experts are divided.
std::vector<Precision> Attainable(std::vector<Precision> precisions, const Peers* peers) {
  if (peers != nullptr && !peers->all_have_gpus())
    std::ranges::fill(precisions, Precision::kFloat32);
  return precisions;
}

}  // namespace

void AddFeedForwards(const ExpertMatrices& expert, std::span<const uint32_t> rows,
                     std::span<const Precision> precisions, const Tensor& in, const Tensor& out,
                     std::vector<FeedForward>& parts) {
  for (size_t first = 0, count = 0; first < rows.size(); first += count) {
    const Precision precision = precisions[rows[first]];
    for (count = 1; first + count < rows.size() && precisions[rows[first + count]] == precision;)
      ++count;
    parts.push_back({expert.gate, expert.up, expert.down, in.Rows(first, count),
                     out.Rows(first, count), precision});
  }
}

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
  uses_ = SortByExpert(routing, shape_.top_k, cache_.table()[layer].size());
  own_.clear();
  std::vector<uint32_t> experts;
  for (const ExpertUses& each : uses_.experts) {
    if (!cache_.owns(each.expert)) continue;
    own_.push_back(each);
    experts.push_back(each.expert);
  }

  request_.emplace(cache_, layer, experts);
  cache_.Observe(layer, routing.experts, shape_.top_k, routing.sequences);
  backend_.Zero(sums_);
  wave_first_own_ = wave_first_expert_ = wave_end_ = 0;
  NextWave();
}

void RoutedExperts::NextWave() {
  wave_begin_ = wave_end_;
  if (wave_begin_ == uses_.rows.size()) {
    request_.reset();
    remote_call_.reset();
    return;
  }
  const std::vector<ExpertUses>& all = uses_.experts;
  while (all[wave_first_expert_].end <= wave_begin_) ++wave_first_expert_;
  while (wave_first_own_ < own_.size() && own_[wave_first_own_].end <= wave_begin_)
    ++wave_first_own_;
  // Whole experts, unless the first alone is too much.
  const size_t limit = wave_begin_ + results_.rows;
  wave_end_ = std::min(limit, all[wave_first_expert_].end);
  for (size_t i = wave_first_expert_; i < all.size() && all[i].end <= limit; ++i)
    wave_end_ = all[i].end;
  wave_left_ = wave_end_ - wave_begin_;
}

std::vector<RoutedExperts::Job> RoutedExperts::ReadyJobs(size_t max_uses) const {
  std::vector<Job> jobs;
  for (size_t i = wave_first_own_; i < own_.size() && own_[i].next <= wave_end_; ++i) {
    const size_t left = std::min(own_[i].end, wave_end_) - own_[i].next;
    if (left == 0) continue;
    if (left > max_uses && !jobs.empty()) break;
    if (const std::optional<ExpertMatrices> matrices = request_->Get(i)) {
      jobs.push_back({i, *matrices, std::min(left, max_uses)});
      max_uses -= jobs.back().count;
    }
  }
  return jobs;
}

void RoutedExperts::Compute(const std::vector<Job>& jobs, size_t uses, Scratch& scratch) {
  const Scratch::Scope scope(scratch);
  const Tensor x = scratch.Take(uses, shape_.io_width);
  const Tensor gate = scratch.Take(uses, shape_.inner_width);
  const Tensor up = scratch.Take(uses, shape_.inner_width);
  std::vector<uint32_t> rows;
  std::vector<FeedForward> parts;
  for (const Job& job : jobs) {
    const size_t first = own_[job.expert].next;
    const std::span<const uint32_t> own_rows(&uses_.rows[first], job.count);
    AddFeedForwards(job.matrices, own_rows, precisions_, x.Rows(rows.size(), job.count),
                    results_.Rows(first - wave_begin_, job.count), parts);
    rows.insert(rows.end(), own_rows.begin(), own_rows.end());
  }
  backend_.GatherRows(inputs_, rows, x);
  backend_.FeedForwards({parts, shape_.limits, gate, up});
}

size_t RoutedExperts::Step(size_t max_uses, Scratch& scratch) {
  const Tensor wave = results_.Rows(0, wave_end_ - wave_begin_);
  const size_t sent = remote_call_ ? remote_call_->Collect(inputs_, wave_begin_, wave) : 0;
  const std::vector<Job> jobs = ReadyJobs(max_uses);
  size_t uses = 0;
  for (const Job& job : jobs) uses += job.count;
  if (uses > 0) Compute(jobs, uses, scratch);
  for (const Job& job : jobs) {
    ExpertUses& left = own_[job.expert];
    left.next += job.count;
    if (left.next == left.end) request_->Release(job.expert);
  }

  wave_left_ -= uses + sent;
  if (wave_left_ == 0) {
    backend_.ScatterAddRows(wave, {&uses_.rows[wave_begin_], wave.rows},
                            {&uses_.weights[wave_begin_], wave.rows}, sums_);
    NextWave();
  }
  return uses + sent;
}

}  // namespace sluice
