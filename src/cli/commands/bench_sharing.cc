#include "cli/commands/bench_sharing.h"

#include "base/units.h"
#include "tools/bench/batching_benchmark.h"
#include "tools/rig/fitted_router.h"

namespace sluice::cli {
namespace {

std::vector<size_t> BatchSizes(const BenchArgs& args) {
  if (args.sequences.empty()) return {1, 2, 4, 8, 16, 32};
  return {args.sequences.begin(), args.sequences.end()};
}

// The first text is the one that has warmed the cache, and it may get most passes alone.
std::vector<RouteTrace> RoutesFor(const BatchWorkload& plan, const RouteShape& shape,
                                  const BenchArgs& args) {
  std::vector<RouteTrace> routes;
  for (size_t text = 0; text < plan.sizes.back(); ++text) {
    const size_t skipped =
        text == 0 ? args.warm_tokens + (args.Wants("decode") ? args.decode_tokens + 1 : 0) : 0;
    size_t tokens = skipped + plan.prompt_tokens;
    for (const size_t size : plan.sizes) {
      if (text < size) tokens += 3 + plan.TokensAt(size) / (text == 0 ? 1 : size);
    }
    routes.push_back(
        FittedRoutes(shape, tokens, text == 0 ? 1 : 2 + text, CpuOptionsOf(args.engine).threads)
            .After(skipped));
  }
  return routes;
}

void AddBatch(const BatchResult& r, double first_rate, Results& results) {
  const double rate = r.tokens_per_second();
  const ExpertTraffic& experts = r.decode.experts;
  const uint64_t read_bytes = (experts.bytes_read + r.decode.spine_bytes) / r.tokens;
  const double hits = static_cast<double>(experts.hits) /
                      std::max(static_cast<double>(experts.hits + experts.misses), 1.0);
  results.Append("batch",
                 {{"sequences", r.texts},
                  {"tokens_per_second", rate},
                  {"speedup", rate / first_rate},
                  {"passes", r.decode.passes},
                  {"tokens", r.tokens},
                  {"read_bytes_per_token", read_bytes},
                  {"hit_rate", hits},
                  {"prompt_seconds", r.prompts.seconds},
                  {"prompt_expert_bytes", r.prompts.experts.bytes_read}},
                 fmt::format("{:>3} texts: {:.2f} tokens/s ({:.2f} times), {} tokens in {} passes, "
                             "{} read a token, {:.0f}% hits, waiting {:.0f}%; "
                             "new prompts took {:.1f} s and {} of experts",
                             r.texts, rate, rate / first_rate, r.tokens, r.decode.passes,
                             FormatSize(read_bytes), 100 * hits,
                             100 * r.decode.waiting_seconds / r.decode.seconds, r.prompts.seconds,
                             FormatSize(r.prompts.experts.bytes_read)));
}

}  // namespace

EngineOptions WithRoomForBatches(const BenchArgs& args) {
  EngineOptions options = args.engine;
  options.max_sequences = BatchSizes(args).back();
  return options;
}

void BenchBatches(Engine& engine, const BenchArgs& args, bool fitted_routes, Results& results) {
  const std::vector<size_t> sizes = BatchSizes(args);
  BatchWorkload plan = {sizes, args.prompt_tokens.value_or(1), args.decode_tokens};
  std::vector<RouteTrace> routes;
  if (fitted_routes) plan.routes = routes = RoutesFor(plan, engine.runner().route_shape(), args);
  ProgressMeter meter;
  std::optional<double> first_rate;
  BenchmarkBatches(engine, plan, meter.Watch(), [&](const BatchResult& result) {
    first_rate = first_rate.value_or(result.tokens_per_second());
    AddBatch(result, *first_rate, results);
  });
  Note(DescribeMemory(engine));
}

void BenchDrafts(Engine& engine, const BenchArgs& args, Results& results) {
  ProgressMeter meter;
  const DraftResults all = BenchmarkDrafts(engine, args.decode_tokens, meter.Watch());
  for (const auto& [name, r] :
       {std::pair("none", all.plain), {"right", all.right}, {"wrong", all.wrong}}) {
    results.Append("drafts",
                   {{"drafts", name},
                    {"seconds_per_token", r.seconds},
                    {"speedup", r.speedup},
                    {"drafted_tokens", r.drafted},
                    {"accepted_tokens", r.accepted}},
                   fmt::format("{:<5} {:.2f} tokens/s ({:.3f} times), {} of {} drafts right", name,
                               1 / r.seconds, r.speedup, r.accepted, r.drafted));
  }
}

}  // namespace sluice::cli
