#include "model/routed_experts.h"

#include <algorithm>
#include <numeric>

namespace sluice {
namespace {

size_t WaveUses(const Backend& backend, const ExpertShape& shape, size_t rows) {
  return std::min(rows * shape.top_k, 4 * backend.tile_rows());
}

}  // namespace

MemorySize RoutedExperts::Size(const Backend& backend, const ExpertShape& shape, size_t rows) {
  const size_t row_bytes = shape.top_k * (sizeof(uint32_t) + sizeof(float)) + sizeof(Precision);
  return backend.BufferSize(rows, shape.io_width) * 2 +
         backend.BufferSize(WaveUses(backend, shape, rows), shape.io_width) +
         MemorySize{.host = rows * row_bytes};
}

RoutedExperts::RoutedExperts(Backend& backend, ExpertCache& cache, const ExpertShape& shape,
                             std::vector<Precision> precisions)
    : backend_(backend),
      cache_(cache),
      shape_(shape),
      precisions_(std::move(precisions)),
      inputs_(backend.Allocate(precisions_.size(), shape.io_width)),
      sums_(backend.Allocate(inputs_.rows, shape.io_width)),
      results_(backend.Allocate(WaveUses(backend, shape, inputs_.rows), shape.io_width)) {}

void RoutedExperts::Begin(size_t layer, const Routing& routing) {
  // A counting sort by expert.
  std::vector<size_t> next(cache_.table()[layer].size() + 1);
  for (const uint32_t expert : routing.experts) ++next[expert + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<uint32_t> experts;
  uses_.clear();
  for (uint32_t expert = 0; expert + 1 < next.size(); ++expert) {
    if (next[expert] == next[expert + 1]) continue;
    experts.push_back(expert);
    uses_.push_back({next[expert], next[expert + 1]});
  }
  rows_.resize(routing.experts.size());
  weights_.resize(routing.experts.size());
  for (size_t i = 0; i < routing.experts.size(); ++i) {
    const size_t use = next[routing.experts[i]]++;
    rows_[use] = routing.rows[i / shape_.top_k];
    weights_[use] = routing.weights[i];
  }

  request_.emplace(cache_, layer, experts);
  cache_.Observe(layer, routing.experts, shape_.top_k, routing.texts);
  backend_.Zero(sums_);
  wave_first_expert_ = wave_end_ = 0;
  NextWave();
}

void RoutedExperts::NextWave() {
  wave_begin_ = wave_end_;
  if (wave_begin_ == rows_.size()) {
    request_.reset();
    return;
  }
  while (uses_[wave_first_expert_].end <= wave_begin_) ++wave_first_expert_;
  // Whole experts, unless the first alone is too much.
  const size_t limit = wave_begin_ + results_.rows;
  wave_end_ = std::min(limit, uses_[wave_first_expert_].end);
  for (size_t i = wave_first_expert_; i < uses_.size() && uses_[i].end <= limit; ++i) {
    wave_end_ = uses_[i].end;
  }
  wave_left_ = wave_end_ - wave_begin_;
}

std::vector<RoutedExperts::Job> RoutedExperts::ReadyJobs(size_t most_uses) const {
  std::vector<Job> jobs;
  for (size_t i = wave_first_expert_; i < uses_.size() && uses_[i].next <= wave_end_; ++i) {
    const size_t left = std::min(uses_[i].end, wave_end_) - uses_[i].next;
    if (left == 0) continue;
    if (left > most_uses && !jobs.empty()) break;
    if (const std::optional<ExpertMatrices> matrices = request_->Get(i)) {
      jobs.push_back({i, *matrices, std::min(left, most_uses)});
      most_uses -= jobs.back().count;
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
    const size_t end = uses_[job.expert].next + job.count;
    for (size_t first = uses_[job.expert].next, count = 0; first < end; first += count) {
      const Precision precision = precisions_[rows_[first]];
      for (count = 1; first + count < end && precisions_[rows_[first + count]] == precision;)
        ++count;
      parts.push_back({job.matrices.gate, job.matrices.up, job.matrices.down,
                       x.Rows(rows.size(), count), results_.Rows(first - wave_begin_, count),
                       precision});
      rows.insert(rows.end(), &rows_[first], &rows_[first] + count);
    }
  }
  backend_.GatherRows(inputs_, rows, x);
  backend_.FeedForwards({parts, shape_.caps, gate, up});
}

size_t RoutedExperts::Step(size_t most_uses, Scratch& scratch) {
  const std::vector<Job> jobs = ReadyJobs(most_uses);
  size_t uses = 0;
  for (const Job& job : jobs) uses += job.count;
  if (uses == 0) return 0;

  Compute(jobs, uses, scratch);
  for (const Job& job : jobs) {
    Uses& left = uses_[job.expert];
    left.next += job.count;
    if (left.next == left.end) request_->Release(job.expert);
  }
  wave_left_ -= uses;
  if (wave_left_ == 0) {
    const size_t count = wave_end_ - wave_begin_;
    backend_.ScatterAddRows(results_.Rows(0, count), {&rows_[wave_begin_], count},
                            {&weights_[wave_begin_], count}, sums_);
    NextWave();
  }
  return uses;
}

}  // namespace sluice
