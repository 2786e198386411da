#include "model/expert_runner.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/trace.h"

namespace sluice {
namespace {

// A matmul of up to so many rows is bound by memory, so it gains from checking its weights itself.
constexpr size_t kMaxCheckingRows = 4;

}  // namespace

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
  const trace::Span span(trace::kPass, "requesting experts");
  request_.emplace(cache, layer, experts, precisions.size());
  cache.Observe(layer, routing.experts, shape.top_k, routing.sequences);
}

std::vector<ExpertRunner::Ready> ExpertRunner::FindReady(size_t end_use, size_t max_uses) {
  std::vector<Ready> ready;
  for (size_t i = first_open_; i < own_.size() && own_[i].next <= end_use; ++i) {
    const size_t left = std::min(own_[i].end, end_use) - own_[i].next;
    if (left == 0) continue;
    if (left > max_uses && !ready.empty()) break;
    const bool few = left <= kMaxCheckingRows;
    if (const auto matrices = few ? request_->GetUnchecked(i) : request_->Get(i)) {
      ready.push_back({i, *matrices, std::min(left, max_uses)});
      max_uses -= ready.back().count;
    }
  }
  return ready;
}

bool ExpertRunner::TryNextPhase() {
  size_t on_their_way = 0;
  for (size_t i = first_open_; i < own_.size(); ++i)
    on_their_way += own_[i].next < own_[i].end && !request_->Get(i) ? 1 : 0;
  // If a read still lacks a buffer, the experts that have arrived must first give theirs back.
  const size_t may_miss = phase_ == Phase::kMost ? 2 : 0;
  if (phase_ != Phase::kCached && on_their_way > may_miss && request_->all_started()) return false;
  phase_ = phase_ == Phase::kCached ? Phase::kMost : Phase::kLast;
  return true;
}

Tensor ExpertRunner::Gathered(const Tensor& inputs, std::span<const uint32_t> rows,
                              Scratch& scratch) {
  const Tensor gathered = scratch.Take(rows.size(), shape_.io_width);
  backend_.GatherRows(inputs, rows, gathered);
  return gathered;
}

std::vector<ExpertRunner::Results> ExpertRunner::Step(const Tensor& inputs, size_t end_use,
                                                      size_t max_uses, Scratch& scratch,
                                                      const ResultRows& results) {
  const bool unified = backend_.memory().kind() == MemoryKind::kUnified;
  if (unified) {
    // With many experts, two steps are in flight, and all that arrive meanwhile share the next.
    const bool many = own_.size() > 2 * shape_.top_k;
    if (many && step_before_) step_before_->Wait();
    request_->StartReads();
    if (!many && !TryNextPhase()) return {};
  }
  const std::vector<Ready> ready = FindReady(end_use, max_uses);
  std::vector<uint32_t> rows;
  for (const Ready& each : ready)
    std::copy_n(&uses_.rows[own_[each.expert].next], each.count, std::back_inserter(rows));
  const size_t total = rows.size();
  if (total == 0) return {};

  // If each expert has one row, as in decode, it takes that row where it is.
  const bool in_place = total == ready.size();
  const Tensor x = in_place ? inputs : Gathered(inputs, rows, scratch);
  std::vector<FeedForward> parts;
  std::vector<Tensor> outs;
  size_t gathered_row = 0;
  for (const auto& [expert, weights, count] : ready) {
    const std::span<const uint32_t> own(&uses_.rows[own_[expert].next], count);
    const Tensor in = x.Rows(in_place ? own.front() : gathered_row, count);
    const Tensor out = outs.emplace_back(results(own_[expert].next, count));
    // A matmul has one precision, so prefill rows and decode rows go into separate parts.
    for (size_t first = 0, end = 0; first < count; first = end) {
      const Precision precision = precisions_[own[first]];
      while (end < count && precisions_[own[end]] == precision) ++end;
      parts.push_back({weights.gate, weights.up, weights.down, in.Rows(first, end - first),
                       out.Rows(first, end - first), precision});
    }
    gathered_row += count;
  }
  backend_.FeedForwards({parts, shape_.limits, scratch.Take(total, shape_.inner_width),
                         scratch.Take(total, shape_.inner_width)});
  if (unified) step_before_ = std::exchange(last_step_, backend_.memory().FenceWeights());

  std::vector<Results> valid;
  for (size_t i = 0; i < ready.size(); ++i) {
    if (!request_->Confirm(ready[i].expert)) continue;
    ExpertUses& left = own_[ready[i].expert];
    valid.push_back({left.next, outs[i]});
    left.next += ready[i].count;
    if (left.next == left.end) request_->Release(ready[i].expert);
  }
  while (!done() && own_[first_open_].next == own_[first_open_].end) ++first_open_;
  return valid;
}

}  // namespace sluice
