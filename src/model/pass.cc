#include "model/pass.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/rounding.h"
#include "base/trace.h"

namespace sluice {
namespace {

// Tiles are multiples of this, so that the kernels' register tiles of 3 or 4 rows come out whole.
constexpr size_t kTileRowUnit = 12;
// Prefetch looks at no more rows than this, since they already vote for nearly every expert.
constexpr size_t kMaxPrefetchRows = 256;

// Returns the floats of the widest stage's temporaries, for a whole tile.
size_t ScratchFloats(const Model& model, const Backend& backend, size_t rows) {
  size_t widest = 0;
  for (const Stage& stage : model.stages) {
    widest = std::max(widest, stage.cost.scratch_floats * std::min(rows, backend.tile_rows()) +
                                  stage.cost.run_scratch_floats);
  }
  return widest;
}

size_t CountRows(std::span<const Segment> segments) {
  size_t rows = 0;
  for (const Segment& segment : segments) rows += segment.tokens.size();
  return rows;
}

std::vector<Precision> RowPrecisions(std::span<const Segment> segments) {
  std::vector<Precision> precisions;
  precisions.reserve(CountRows(segments));
  for (const Segment& each : segments)
    precisions.insert(precisions.end(), each.tokens.size(), each.precision);
  return precisions;
}

double Flops(const RowCost& cost, const Run& run) {
  const auto rows = static_cast<double>(run.rows);
  const double mean_positions = static_cast<double>(run.position) + (rows + 1) / 2;
  return rows * (cost.flops + cost.AttentionFlops(mean_positions));
}

size_t RowsWithin(double flops, double row_flops, size_t max_rows) {
  return static_cast<size_t>(std::clamp(flops / std::max(row_flops, 1.0), 1.0, 1.0 * max_rows));
}

}  // namespace

MemorySize Pass::Size(const Model& model, const Backend& backend, size_t rows) {
  // The routing is counted twice, since its vectors grow by doubling.
  const size_t routing_bytes = 2 * rows * (1 + 2 * model.experts.top_k) * sizeof(uint32_t);
  const size_t table_bytes =
      model.table_rows == 0
          ? 0
          : Lookup::kBufferBytes +
                rows * (2 * model.table_rows * sizeof(TensorRef) + sizeof(size_t)) +
                std::min(rows, backend.tile_rows()) * model.hidden * sizeof(float);
  return backend.BufferSize(rows, model.streams * model.hidden) * (1 + model.saved_residuals) +
         (model.stream_weights > 0 ? backend.BufferSize(rows, model.stream_weights)
                                   : MemorySize()) +
         (model.tap_width > 0 ? backend.BufferSize(rows, model.tap_width) : MemorySize()) +
         Scratch::Size(backend, ScratchFloats(model, backend, rows)) +
         RoutedExperts::Size(backend, model.experts, rows) +
         (model.peers != nullptr ? model.peers->Size(rows) : MemorySize()) +
         MemorySize{.host = model.vocabulary * sizeof(float) + routing_bytes + table_bytes};
}

uint64_t Pass::LargestScratchBytes(const Model& model, const Backend& backend) {
  return ScratchFloats(model, backend, SIZE_MAX) * sizeof(float);
}

uint64_t Pass::LargestInputBytes(const Model& model, const Backend& backend) {
  size_t widest = model.hidden;
  for (const Stage& stage : model.stages) {
    if (stage.kind != StageKind::kLogits) widest = std::max(widest, stage.cost.scratch_floats);
  }
  return widest * backend.tile_rows() * sizeof(float);
}

Pass::Pass(const Model& model, Backend& backend, Store& store, std::span<const Segment> segments)
    : model_(model),
      backend_(backend),
      store_(store),
      rows_(CountRows(segments)),
      scratch_floats_(ScratchFloats(model, backend, rows_)),
      scratch_(backend, scratch_floats_),
      activations_{.sum = backend.Allocate(rows_, model.streams * model.hidden),
                   .experts = RoutedExperts(backend, store.experts(), model.peers, model.experts,
                                            RowPrecisions(segments)),
                   .table_rows = store.NewLookup()} {
  for (size_t i = 0; i < model.saved_residuals; ++i) {
    activations_.saved.push_back(backend.Allocate(rows_, model.hidden));
  }
  if (model.stream_weights > 0)
    activations_.stream_weights = backend.Allocate(rows_, model.stream_weights);
  if (model.tap_width > 0) activations_.taps = backend.Allocate(rows_, model.tap_width);
  size_t row = 0;
  for (const auto& [sequence, tokens, logit_rows, listener, precision, speculative, parent,
                    variant] : segments) {
    SLUICE_CHECK(!tokens.empty() && logit_rows <= tokens.size() && listener != nullptr);
    if (parent != nullptr) sequence->Follow(*parent);
    entries_.push_back(
        {{sequence, listener, sequence->tokens().size(), row, 0, tokens.size(), precision},
         logit_rows,
         variant});
    sequence->Extend(tokens, speculative);
    row += tokens.size();
    for (const Stage& stage : model.stages) {
      flops_total_ += Flops(stage.cost, Remaining(entries_.back(), stage, 0));
    }
  }
  SkipFinishedStages();
}

bool Pass::Step(double flops) {
  SLUICE_CHECK(!done());
  const Stage& stage = model_.stages[stage_];
  const double begin = trace::Now();
  const bool worked =
      stage.kind == StageKind::kExperts ? StepExperts(flops) : StepRows(stage, flops);
  if (worked && trace::Recording()) {
    trace::Add({std::string(trace::kPass), fmt::format("{} {}", stage.name, stage.layer), begin,
                trace::Now()});
  }
  SkipFinishedStages();
  return worked;
}

Tensor Pass::EmbeddingsOf(const Sequence& sequence) const {
  const Run& run = std::ranges::find(entries_, &sequence, [](const Entry& each) {
                     return each.all.sequence;
                   })->all;
  return activations_.sum.Rows(run.pass_row, run.rows);
}

void Pass::Drop(const Sequence& sequence) {
  for (Entry& entry : entries_) entry.dropped |= entry.all.sequence == &sequence;
  SkipFinishedStages();
}

Run Pass::Remaining(const Entry& entry, const Stage& stage, size_t from) {
  Run run = entry.all;
  size_t skipped = std::clamp(from, run.pass_row, run.pass_row + run.rows) - run.pass_row;
  if (stage.kind == StageKind::kLogits) skipped = std::max(skipped, run.rows - entry.logit_rows);
  const bool others = entry.variant != stage.variant && stage.kind != StageKind::kExperts;
  if (entry.dropped || others) skipped = run.rows;
  run.position += skipped;
  run.pass_row += skipped;
  run.rows -= skipped;
  run.starts_segment = skipped == 0;
  return run;
}

std::vector<Run> Pass::NextRuns(const Stage& stage, double flops) const {
  std::vector<Run> runs;
  size_t rows = 0;
  size_t last_position = 0;
  for (const Entry& entry : entries_) {
    Run run = Remaining(entry, stage, next_row_);
    if (run.rows == 0) continue;
    const bool adjacent = runs.empty() || runs.back().pass_row + runs.back().rows == run.pass_row;
    if (!adjacent && stage.kind != StageKind::kLogits) break;
    if (!runs.empty() && runs.back().precision != run.precision) break;
    run.tile_row = rows;
    rows += run.rows;
    last_position =
        std::max(last_position, run.position + std::min(run.rows, backend_.tile_rows()));
    runs.push_back(run);
  }

  // Tiles are of equal size, since a short last one would be bound by memory and not by arithmetic.
  const double row_flops = Flops(stage.cost, {.position = last_position, .rows = 1});
  const size_t room = (scratch_floats_ - stage.cost.run_scratch_floats) /
                      std::max<size_t>(stage.cost.scratch_floats, 1);
  const size_t max_rows = RowsWithin(flops, row_flops, std::min(room, backend_.tile_rows()));
  rows = std::min(max_rows, RoundUp(DivideUp(rows, DivideUp(rows, max_rows)), kTileRowUnit));
  while (runs.back().tile_row >= rows) runs.pop_back();
  runs.back().rows = std::min(runs.back().rows, rows - runs.back().tile_row);
  return runs;
}

bool Pass::StepRows(const Stage& stage, double flops) {
  const bool prefetching = stage.kind == StageKind::kPrefetch;
  const std::optional<Weights> weights =
      prefetching ? store_.PeekSpine(stage.block) : store_.GetSpine(stage.block);
  // Prefetch is not worth waiting for the router's weights.
  if (prefetching && !weights) next_row_ = rows_;
  if (!weights) return prefetching;
  const std::vector<Run> runs = NextRuns(stage, flops);
  const Scratch::Scope scope(scratch_);
  const size_t rows = runs.back().tile_row + runs.back().rows;
  stage.run({backend_, scratch_, activations_, *weights, runs, rows});
  // Without this wait a GPU would fall far behind the steps, which would delay progress and
  // stopping.
  if (rows > kFewRows) backend_.Finish();
  next_row_ = runs.back().pass_row + runs.back().rows;
  for (const Run& run : runs) flops_done_ += Flops(stage.cost, run);
  if (prefetching && next_row_ >= kMaxPrefetchRows) next_row_ = rows_;
  return true;
}

bool Pass::StepExperts(double flops) {
  const ExpertShape& shape = model_.experts;
  const size_t room = scratch_floats_ / shape.use_scratch_floats();
  const size_t uses =
      activations_.experts.Step(RowsWithin(flops, shape.use_flops(), room), scratch_);
  flops_done_ += static_cast<double>(uses) * shape.use_flops();
  return uses > 0;
}

bool Pass::WantsPrefetch(const Stage& stage) {
  return store_.options().prefetch && store_.experts().WantsPrefetch(stage.layer, rows_);
}

void Pass::SkipFinishedStages() {
  for (; !done(); ++stage_, next_row_ = 0) {
    const Stage& stage = model_.stages[stage_];
    if (stage.kind == StageKind::kPrefetch && next_row_ == 0 && !WantsPrefetch(stage)) continue;
    const auto has_rows = [&](const Entry& each) {
      return Remaining(each, stage, next_row_).rows > 0;
    };
    if (stage.kind == StageKind::kExperts ? !activations_.experts.done()
                                          : std::ranges::any_of(entries_, has_rows)) {
      return;
    }
    if (stage.kind == StageKind::kPrefetch) {
      const std::vector<uint32_t> ranking = activations_.votes.TakeRanking();
      if (model_.peers != nullptr) model_.peers->Prefetch(stage.layer, rows_, ranking);
      store_.experts().Prefetch(stage.layer, rows_, ranking);
    }
    if (stage.kind == StageKind::kRouting) {
      activations_.experts.Begin(stage.layer, std::exchange(activations_.routing, {}));
    }
  }
  for (Entry& entry : entries_) {
    if (!std::exchange(entry.dropped, true)) entry.all.sequence->Settle();
  }
}

}  // namespace sluice
