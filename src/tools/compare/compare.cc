#include "tools/compare/compare.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

#include "base/bisect.h"
#include "engine/request.h"
#include "engine/sampling/log_softmax.h"
#include "tools/compare/twin_model.h"

namespace sluice {
namespace {

// A sweep uses each block of weights once, so caching any would only leave less room for rows.
EngineOptions OptionsForTwins(EngineOptions options) {
  options.spine = SpineForm::kExact;
  options.drafts = false;
  options.store = {.spine_cache_bytes = 0,
                   .expert_cache_bytes = 0,
                   .packing = Packing::kOff,
                   .keep_on_device = false};
  return options;
}

// One window of the text, as two sequences: one for each form. Every stage runs for the exact form
// first, so its logits and routes are there when those of the other form arrive.
class Window {
 public:
  // The last of `tokens` is not computed; it is only the target of the position before it.
  Window(std::span<const TokenId> tokens, std::span<const TokenId> bos, StateMemory& states,
         const Model& model, Differences& results)
      : tokens_(tokens.begin(), tokens.end()),
        results_(results),
        sides_{{*this, states}, {*this, states}},
        exact_logits_(rows()),
        exact_choices_(rows()),
        changes_(rows()),
        choices_per_row_(model.moe_layers * model.experts.top_k) {
    std::ranges::copy(bos, tokens_.begin());
  }

  Segment SegmentOf(size_t variant) {
    Side& side = sides_[variant];
    return {.sequence = &side.sequence,
            .tokens = std::span(tokens_).first(rows()),
            .logit_rows = rows(),
            .listener = &side,
            .variant = variant};
  }

 private:
  struct Side final : RowListener {
    Side(Window& owner, StateMemory& states) : window(owner), sequence(states) {}
    bool exact() const { return this == window.sides_; }

    void OnLogits(size_t position, std::span<const float> logits) override {
      CheckLogits(logits, position);
      exact() ? window.exact_logits_[position].assign(logits.begin(), logits.end())
              : window.Score(position, logits);
    }
    void OnRoute(size_t position, size_t /*moe_layer*/, std::span<const uint32_t> experts,
                 std::span<const float> /*weights*/) override {
      std::vector<uint32_t>& chosen = window.exact_choices_[position];
      if (exact()) return chosen.assign(experts.begin(), experts.end());
      for (const uint32_t expert : experts)
        window.changes_[position] += 1 - std::ranges::count(chosen, expert);
    }

    Window& window;
    Sequence sequence;
  };

  size_t rows() const { return tokens_.size() - 1; }

  void Score(size_t position, std::span<const float> logits) {
    const std::vector<float> exact = std::move(exact_logits_[position]);
    const LogSoftmax before(exact), after(logits);
    double divergence = 0;
    for (size_t id = 0; id < logits.size(); ++id)
      divergence += std::exp(before[id]) * (before[id] - after[id]);
    const auto top = [](std::span<const float> row) {
      return std::ranges::max_element(row) - row.begin();
    };
    results_.exact_loss.push_back(-before[tokens_[position + 1]]);
    results_.loss.push_back(-after[tokens_[position + 1]]);
    results_.divergence.push_back(divergence);
    results_.same_top.push_back(top(exact) == top(logits) ? 1 : 0);
    if (choices_per_row_ > 0)
      results_.changed_experts.push_back(static_cast<double>(changes_[position]) /
                                         static_cast<double>(choices_per_row_));
  }

  std::vector<TokenId> tokens_;
  Differences& results_;
  Side sides_[2];  // By variant; the exact form is first.
  std::vector<std::vector<float>> exact_logits_;
  std::vector<std::vector<uint32_t>> exact_choices_;  // Each row's experts in the current layer.
  std::vector<size_t> changes_;  // For each row, the experts that differ in the layers so far.
  size_t choices_per_row_;
};

double MeanOf(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

// The 97.5 % quantile of Student's t distribution. The error is within 1 % from three degrees of
// freedom on.
double StudentFactor(double degrees) {
  return 1.96 + (2.372 + (2.822 + 2.556 / degrees) / degrees) / degrees;
}

}  // namespace

Estimate EstimateMean(std::span<const double> values) {
  constexpr size_t kMinBatchValues = 16, kMinBatches = 4, kMaxBatches = 30;
  Estimate estimate = {MeanOf(values)};
  const size_t count = std::min(values.size() / kMinBatchValues, kMaxBatches);
  if (count < kMinBatches) return estimate;
  double squares = 0;
  for (size_t i = 0; i < count; ++i) {
    const size_t first = values.size() * i / count, end = values.size() * (i + 1) / count;
    squares += std::pow(MeanOf(values.subspan(first, end - first)) - estimate.mean, 2);
  }
  const auto degrees = static_cast<double>(count - 1);
  estimate.margin =
      StudentFactor(degrees) * std::sqrt(squares / degrees / static_cast<double>(count));
  return estimate;
}

Comparer::Comparer(const std::filesystem::path& model, const EngineOptions& options)
    : form_(options.spine), engine_(model, OptionsForTwins(options)) {}

Differences Comparer::Run(std::span<const TokenId> text, size_t window,
                          std::span<const TokenId> bos, const Watcher& watcher) {
  if (text.size() < 2) Fail(ErrorKind::kInput, "the text needs at least two tokens.");
  const size_t positions = text.size() - 1;
  window = std::min(window, positions);
  for (size_t at = 0; at < text.size(); at += window) {
    const std::span<const TokenId> ids = text.subspan(at, std::min(window, text.size() - at));
    CheckRequest({.prompt = {ids.begin(), ids.end()}}, engine_.checkpoint());
  }

  TwinModel twins(engine_, form_);
  const Model& model = twins.model();
  Backend& backend = engine_.backend();
  const auto size = [&](size_t windows) {
    const size_t rows = windows * window;
    return model.state.Size(backend, window) * (2 * windows) +
           Pass::Size(model, backend, 2 * rows) +
           MemorySize{twins.memory_bytes() + rows * model.vocabulary * sizeof(float)};
  };
  MemoryBudget::Claim claim(engine_.memory().budget());
  engine_.memory().CheckRoom(claim, size(1), fmt::format("a --context of {} tokens", window));
  const size_t at_once = LargestThatFits(DivideUp(positions, window), [&](size_t windows) {
    return size(windows).Within(claim.room());
  });
  engine_.memory().Resize(claim, size(at_once), 2 * at_once * window);

  Differences results;
  StateMemory states(backend, model.state);
  for (size_t first = 0, end = 0; first < positions; first = end, ++results.sweeps) {
    end = std::min(first + at_once * window, positions);
    std::deque<Window> windows;
    for (size_t at = first; at < end; at += window)
      windows.emplace_back(text.subspan(at, std::min(window, end - at) + 1), bos, states, model,
                           results);
    std::vector<Segment> segments;
    for (const size_t variant : {0, 1}) {
      for (Window& each : windows) segments.push_back(each.SegmentOf(variant));
    }
    for (Pass pass(model, backend, engine_.store(), segments); !pass.done();
         engine_.runner().Step(pass)) {
      const double done = static_cast<double>(first) +
                          static_cast<double>(end - first) * pass.flops_done() / pass.flops_total();
      watcher.progress(Task::kPrompt, done / static_cast<double>(positions));
      if (watcher.stop_requested()) return results;
    }
  }
  return results;
}

}  // namespace sluice
