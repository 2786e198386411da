#include "model/expert_runner.h"

#include <algorithm>

namespace sluice {

ExpertRunner::ExpertRunner(Backend& backend, ExpertCache& cache, const ExpertShape& shape,
                           size_t layer, const Routing& routing,
                           std::span<const Precision> precisions)
    : backend_(backend),
      shape_(shape),
      precisions_(precisions),
      uses_(SortByExpert(routing, shape.top_k, cache.table().at(layer).size())) {
  std::vector<uint32_t> experts;
  for (const ExpertUses& each : uses_.experts) {
    if (!cache.owns(each.expert)) continue;
    own_.push_back(each);
    experts.push_back(each.expert);
  }
  request_.emplace(cache, layer, experts);
  cache.Observe(layer, routing.experts, shape.top_k, routing.sequences);
}

std::vector<ExpertRunner::Ready> ExpertRunner::FindReady(size_t end_use, size_t max_uses) const {
  std::vector<Ready> ready;
  for (size_t i = first_open_; i < own_.size() && own_[i].next <= end_use; ++i) {
    const size_t left = std::min(own_[i].end, end_use) - own_[i].next;
    if (left == 0) continue;
    if (left > max_uses && !ready.empty()) break;
    if (const std::optional<ExpertMatrices> matrices = request_->Get(i)) {
      ready.push_back({i, *matrices, std::min(left, max_uses)});
      max_uses -= ready.back().count;
    }
  }
  return ready;
}

size_t ExpertRunner::Step(const Tensor& inputs, size_t end_use, size_t max_uses, Scratch& scratch,
                          const ResultRows& results) {
  const std::vector<Ready> ready = FindReady(end_use, max_uses);
  size_t total = 0;
  for (const Ready& each : ready) total += each.count;
  if (total == 0) return 0;

  const Tensor x = scratch.Take(total, shape_.io_width);
  std::vector<uint32_t> rows;
  std::vector<FeedForward> parts;
  for (const auto& [expert, weights, count] : ready) {
    const std::span<const uint32_t> own(&uses_.rows[own_[expert].next], count);
    const Tensor in = x.Rows(rows.size(), count), out = results(own_[expert].next, count);
    // A matmul has one precision, so prefill rows and decode rows go into separate parts.
    for (size_t first = 0, end = 0; first < count; first = end) {
      const Precision precision = precisions_[own[first]];
      while (end < count && precisions_[own[end]] == precision) ++end;
      parts.push_back({weights.gate, weights.up, weights.down, in.Rows(first, end - first),
                       out.Rows(first, end - first), precision});
    }
    rows.insert(rows.end(), own.begin(), own.end());
  }
  backend_.GatherRows(inputs, rows, x);
  backend_.FeedForwards({parts, shape_.limits, scratch.Take(total, shape_.inner_width),
                         scratch.Take(total, shape_.inner_width)});

  for (const Ready& each : ready) {
    ExpertUses& left = own_[each.expert];
    left.next += each.count;
    if (left.next == left.end) request_->Release(each.expert);
  }
  while (!done() && own_[first_open_].next == own_[first_open_].end) ++first_open_;
  return total;
}

}  // namespace sluice
