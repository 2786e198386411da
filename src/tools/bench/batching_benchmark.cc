#include "tools/bench/batching_benchmark.h"

#include <algorithm>
#include <array>
#include <vector>

#include "engine/session.h"
#include "tools/bench/benchmark.h"

namespace sluice {
namespace {

constexpr size_t kDraftRounds = 5;

double MedianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

void BenchmarkBatches(Engine& engine, const BatchWorkload& workload, const Watcher& watcher,
                      const std::function<void(const BatchResult&)>& report) {
  size_t sequences = 0, begun = 0, tokens = 0;
  Scheduler scheduler(engine);
  const auto finish_pass = [&] {
    for (const size_t before = scheduler.passes(); scheduler.passes() == before;) {
      scheduler.Step({.progress = watcher.progress});
    }
  };
  for (const size_t size : workload.sizes) {
    for (; sequences < size; ++sequences) {
      Request request = RandomRequest(engine, workload.prompt_tokens, sequences);
      if (!workload.routes.empty()) request.forced_routes = &workload.routes[sequences];
      request.on_token = [&, first = true](TokenId) mutable {
        ++tokens;
        begun += std::exchange(first, false) ? 1 : 0;
      };
      scheduler.Submit(std::move(request), [](const Answer& answer) {
        // The sequences have no token limit, so one ends only by an error or at the model's last
        // position.
        throw answer.error.value_or(Error(ErrorKind::kUsage, "ask for fewer tokens."));
      });
    }
    const PhaseStats start = engine.runner().Totals();
    do finish_pass();
    while (begun < scheduler.running());

    const PhaseStats middle = engine.runner().Totals();
    const size_t tokens_before = tokens, passes_before = scheduler.passes();
    while (tokens - tokens_before < workload.TokensAt(begun)) finish_pass();
    BatchResult result = {scheduler.running(), middle - start, tokens - tokens_before,
                          engine.runner().Totals() - middle};
    result.decode.passes = scheduler.passes() - passes_before;
    report(result);
  }
}

DraftResults BenchmarkDrafts(Engine& engine, size_t tokens, const Watcher& watcher) {
  Request plain = RandomRequest(engine, 1);
  plain.max_tokens = tokens + 1;
  plain.watcher.progress = watcher.progress;
  const std::vector<TokenId> truth = Session(engine).Generate(plain).tokens;
  // Returns a request whose drafts are the true answer with `error` added to every id.
  const auto with_drafts = [&](size_t error) {
    Request request = plain;
    request.use_drafts = true;
    request.draft_source = [&, error](std::span<const TokenId> answer) {
      std::vector<TokenId> rest(truth.begin() + std::ssize(answer), truth.end());
      for (TokenId& id : rest) id = static_cast<TokenId>((id + error) % engine.model().vocabulary);
      return rest;
    };
    return request;
  };

  const std::array requests = {plain, with_drafts(0), with_drafts(1)};
  std::array<DraftResult, 3> results;
  std::array<std::vector<double>, 3> seconds, speedups;
  // The three requests alternate, since a machine's speed drifts.
  for (size_t round = 0; round < kDraftRounds; ++round) {
    for (size_t i = 0; i < requests.size(); ++i) {
      const Answer answer = Session(engine).Generate(requests[i]);
      if (answer.error) throw Error(*answer.error);
      SLUICE_CHECK(answer.tokens == truth);
      seconds[i].push_back(answer.decode.seconds / static_cast<double>(tokens));
      speedups[i].push_back(seconds[0].back() / seconds[i].back());
      results[i] = {MedianOf(seconds[i]), MedianOf(speedups[i]), answer.drafted_tokens,
                    answer.accepted_tokens};
    }
  }
  return {results[0], results[1], results[2]};
}

}  // namespace sluice
