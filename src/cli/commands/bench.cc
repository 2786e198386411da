// `sluice bench`: runs the benchmarks of tools/bench on a model or on the rig.
#include <algorithm>

#include "base/units.h"
#include "cli/commands/commands.h"
#include "cli/shared/bench_results.h"
#include "cli/shared/console.h"
#include "cli/shared/dumps.h"
#include "cli/shared/overwrite.h"
#include "cli/shared/report.h"
#include "tools/bench/context.h"
#include "tools/bench/cpu_limits.h"
#include "tools/bench/timeline.h"
#include "tools/rig/fitted_router.h"
#include "tools/rig/warm_cache.h"

namespace sluice::cli {
namespace {

constexpr size_t kDefaultPromptTokens = 512;
// A decode row and the drafter's seven tokens make a pass of eight rows.
constexpr size_t kDraftRows = 8;
// Routes take time to make and memory to hold, so past this many tokens they repeat.
constexpr size_t kMaxRoutedTokens = 16384;

size_t PromptTokens(const BenchArgs& args) {
  return args.prompt_tokens.value_or(kDefaultPromptTokens);
}

std::vector<size_t> BatchSizes(const BenchArgs& args) {
  if (args.sequences.empty()) return {1, 2, 4, 8, 16, 32};
  return {args.sequences.begin(), args.sequences.end()};
}

EngineOptions WithRoomForBatches(const BenchArgs& args) {
  EngineOptions options = args.engine;
  options.max_sequences = BatchSizes(args).back();
  return options;
}

// One way to time decode, and the key of its result.
struct DecodeRun {
  const char* key;
  bool with_context;
  bool with_prefetch;
};

std::vector<DecodeRun> DecodeRuns(const BenchArgs& args) {
  std::vector<DecodeRun> runs;
  if (args.Wants("no-context")) runs.push_back({"no-context", false, true});
  if (args.Wants("no-context") && args.Wants("no-prefetch"))
    runs.push_back({"no-context-no-prefetch", false, false});
  if (args.Wants("decode")) runs.push_back({"decode", true, true});
  if (args.Wants("no-prefetch")) runs.push_back({"no-prefetch", true, false});
  return runs;
}

// Runs the parts that the arguments ask for on one engine.
class PartRunner {
 public:
  // `drive_rate` is that of simulated drives, or 0. With `fitted`, the fitted router chooses the
  // experts.
  PartRunner(const BenchArgs& args, const MachineLimits& machine, BenchResults& results,
             Timeline& timeline, Engine& engine, double drive_rate = 0, bool fitted = false)
      : args_(args),
        machine_(machine),
        results_(results),
        timeline_(timeline),
        engine_(engine),
        drive_rate_(drive_rate),
        fitted_(fitted),
        routes_claim_(engine.memory().budget()) {}

  void RunAll() {
    if (fitted_) ClaimRoutes();
    if (args_.Wants("spine")) Spine();
    if (fitted_ && args_.warm_tokens > 0) {
      WarmCache(engine_, NextRoutes(args_.warm_tokens, 0), args_.warm_tokens, meter_.Watch());
      continued_ = args_.warm_tokens;
    }
    // Otherwise the first of several runs would be the only one with a cold cache.
    if (DecodeRuns(args_).size() > 1 && fitted_ && args_.warm_tokens == 0) Time({"", false, true});
    for (const DecodeRun& run : DecodeRuns(args_)) Decode(run);
    context_.reset();
    if (args_.Wants("batch")) Batches();
    if (args_.Wants("drafts"))
      results_.AddDrafts(BenchmarkDrafts(engine_, args_.decode_tokens, meter_.Watch()));
    if (args_.Wants("prompt")) Prompt("prompt", /*with_prefetch=*/true);
    if (args_.Wants("prompt") && args_.Wants("no-prefetch")) Prompt("prompt-no-prefetch", false);
  }

  void Decode(const DecodeRun& run) {
    DecodeResult result = Time(run);
    results_.AddDecode(run.key, result);
    AddTimeline(run.key, std::move(result.events));
    if (drive_rate_ != 0) Note(DescribeMemory(engine_));
  }

 private:
  // Each run has tokens of its own, since the cache holds the experts of the run before.
  DecodeResult Time(const DecodeRun& run) {
    // The prompt has one token, and one more may be recorded.
    const size_t tokens = std::min(args_.decode_tokens + 2, kMaxRoutedTokens);
    Simulation simulation = {.drive_bytes_per_second = drive_rate_, .seed = runs_++};
    if (run.with_context) simulation.context = Context();
    std::optional<RouteTrace> routes;
    if (fitted_)
      simulation.routes = &routes.emplace(NextRoutes(tokens, run.with_context ? args_.context : 0));
    continued_ += tokens - (args_.timeline ? 0 : 1);
    engine_.store().set_prefetch(run.with_prefetch && args_.engine.store.prefetch);
    DecodeResult result = BenchmarkDecode(engine_, machine_, args_.decode_tokens, meter_.Watch(),
                                          simulation, /*traced=*/args_.timeline.has_value());
    engine_.store().set_prefetch(args_.engine.store.prefetch);
    return result;
  }

  const Snapshot* Context() {
    if (args_.context == 0) return nullptr;
    if (!context_) context_.emplace(engine_, args_.context);
    return &context_->snapshot();
  }

  // The factor of four is for the routes and their predictions, and a copy of both.
  void ClaimRoutes() {
    const size_t decoded =
        (1 + DecodeRuns(args_).size()) * std::min(args_.decode_tokens + 2, kMaxRoutedTokens);
    const size_t tokens =
        std::max(args_.warm_tokens + decoded, std::min(PromptTokens(args_), kMaxRoutedTokens));
    const MemorySize size = {4 * tokens * engine_.runner().route_shape().per_token() *
                             sizeof(uint32_t)};
    engine_.memory().CheckRoom(routes_claim_, size, "the routes");
    engine_.memory().Resize(routes_claim_, size, 1);
  }

  RouteTrace Routes(size_t tokens, uint64_t sequence) const {
    return FittedRoutes(engine_.runner().route_shape(), tokens, sequence,
                        CpuOptionsOf(args_.engine).threads);
  }

  // Returns further routes of the sequence that has warmed the cache, the first for `position`.
  RouteTrace NextRoutes(size_t tokens, size_t position) const {
    const RouteTrace routes = Routes(continued_ + tokens, 1).After(continued_);
    return routes.StartingAt(position);
  }

  void AddTimeline(const std::string& key, std::vector<trace::Event> events) {
    if (!events.empty()) results_.AddBusy(key, timeline_.Add(key, std::move(events)));
  }

  void Spine() {
    const auto time = [&](size_t rows) {
      return BenchmarkSpine(engine_, machine_, args_.decode_tokens, rows, meter_.Watch(),
                            {.drive_bytes_per_second = drive_rate_});
    };
    const DecodeResult one_row = time(1);
    results_.AddDecode("spine", one_row);
    results_.AddRows(kDraftRows, time(kDraftRows), one_row);
  }

  void Prompt(const std::string& key, bool with_prefetch) {
    Simulation simulation = {.drive_bytes_per_second = drive_rate_,
                             .context = Context(),
                             .seed = with_prefetch ? 0 : runs_ + 1};
    std::optional<RouteTrace> routes;
    if (fitted_) {
      simulation.routes = &routes.emplace(
          Routes(std::min(PromptTokens(args_), kMaxRoutedTokens), with_prefetch ? 2 : 0)
              .StartingAt(args_.context));
    }
    // A prompt has many more events than a token, and recording them takes some of its time.
    const bool traced = args_.timeline && DecodeRuns(args_).empty();
    engine_.store().set_prefetch(with_prefetch && args_.engine.store.prefetch);
    PrefillResult result =
        BenchmarkPrefill(engine_, PromptTokens(args_), meter_.Watch(), simulation, traced);
    MachineLimits machine = machine_;
    // On a shared machine the peak drifts, and a low reading would flatter the prompt.
    if (engine_.backend().info().memory == MemoryKind::kHost) {
      machine.peak_flops =
          std::max(machine.peak_flops, MeasurePeakFlops(CpuOptionsOf(args_.engine)));
    }
    results_.AddPrefill(key, result, machine, drive_rate_);
    AddTimeline(key, std::move(result.events));
    if (drive_rate_ != 0) Note(DescribeMemory(engine_));
  }

  // The first sequence continues the one that has warmed the cache. Its routes are the longest,
  // since it may get most passes alone.
  std::vector<RouteTrace> RoutesFor(const BatchWorkload& workload) const {
    std::vector<RouteTrace> routes;
    for (size_t sequence = 0; sequence < workload.sizes.back(); ++sequence) {
      size_t tokens = workload.prompt_tokens;
      for (const size_t size : workload.sizes) {
        if (sequence < size) tokens += 3 + workload.TokensAt(size) / (sequence == 0 ? 1 : size);
      }
      routes.push_back(sequence == 0 ? NextRoutes(tokens, 0) : Routes(tokens, 2 + sequence));
    }
    return routes;
  }

  void Batches() {
    const std::vector<size_t> sizes = BatchSizes(args_);
    BatchWorkload workload = {sizes, args_.prompt_tokens.value_or(1), args_.decode_tokens};
    std::vector<RouteTrace> routes;
    if (fitted_) workload.routes = routes = RoutesFor(workload);
    std::optional<double> first_rate;
    BenchmarkBatches(engine_, workload, meter_.Watch(), [&](const BatchResult& result) {
      first_rate = first_rate.value_or(result.tokens_per_second());
      results_.AddBatch(result, *first_rate);
    });
    Note(DescribeMemory(engine_));
  }

  const BenchArgs& args_;
  const MachineLimits& machine_;
  BenchResults& results_;
  Timeline& timeline_;
  Engine& engine_;
  double drive_rate_;
  bool fitted_;
  MemoryBudget::Claim routes_claim_;
  ProgressMeter meter_;
  std::optional<RandomContext> context_;
  uint64_t runs_ = 0;     // The decode runs so far. It seeds the tokens of the next.
  size_t continued_ = 0;  // The tokens so far of the sequence that warms the cache.
};

// Refuses flags that would have no effect, since the figures would then pass for what they are not.
void CheckArgs(const BenchArgs& args) {
  const bool runs = args.model || !args.rig.drives.empty();
  const bool whole_model = runs && (args.Wants("decode") || args.Wants("no-prefetch") ||
                                    args.Wants("prompt") || (args.model && args.Wants("disk")));
  if (!whole_model && (args.timeline || args.context != 0)) {
    Fail(ErrorKind::kUsage, "{} needs a model or --rig, and the part decode, prompt or disk.",
         args.timeline ? "--timeline" : "--context");
  }
  if (args.Wants("no-context") && args.context == 0)
    Fail(ErrorKind::kUsage, "the part no-context is a comparison for --context, which is missing.");
  if (args.Wants("no-prefetch") && !args.engine.store.prefetch)
    Fail(ErrorKind::kUsage, "with --no-prefetch, the part no-prefetch compares nothing.");
  if (args.timeline && args.timeline->empty())
    Fail(ErrorKind::kUsage, "--timeline needs a file name.");
  if (args.timeline && args.model)
    CheckOutput("--timeline", *args.timeline, Timeline::kSignature, *args.model, args.engine);
}

void CheckContext(const BenchArgs& args, const Checkpoint& checkpoint) {
  const size_t added =
      std::max(args.decode_tokens + 2, args.Wants("prompt") ? PromptTokens(args) : 0);
  if (args.context == 0 || args.context + added <= checkpoint.max_positions) return;
  Fail(ErrorKind::kUsage,
       "--context {} and {} further tokens are more than this model's {} positions.", args.context,
       added, checkpoint.max_positions);
}

void AddRig(const BenchArgs& args, Rig& rig, BenchResults& results) {
  const size_t layers = rig.engine().checkpoint().config.layers;
  results.Add(
      "rig",
      {{"layers", layers},
       {"drive_bytes_per_second", rig.bytes_per_second()},
       {"share_bytes", rig.share_bytes()},
       {"advice", rig.advice()}},
      fmt::format("{} layers, {} routing, simulated drives of {} with {} of shares.{}{}", layers,
                  args.own_routes ? "random" : "fitted", FormatRate(rig.bytes_per_second()),
                  FormatSize(rig.share_bytes()), rig.advice().empty() ? "" : " ", rig.advice()));
}

}  // namespace

int BenchCommand(const BenchArgs& args) {
  CheckArgs(args);
  BenchResults results(args.json);
  if (args.model) {
    const Checkpoint checkpoint =
        OpenCheckpoint(*args.engine.storage, *args.model, args.engine.checkpoint);
    CheckContext(args, checkpoint);
    results.Add("model", ModelName(checkpoint), ModelName(checkpoint));
  }
  std::optional<DumpFile> timeline_file;
  if (args.timeline) timeline_file.emplace(*args.timeline);
  const MachineLimits machine = MeasureMachine(args.engine);
  results.AddMachine(machine);
  Timeline timeline;
  if (!args.rig.drives.empty()) {
    Rig rig(args.rig, WithRoomForBatches(args));
    CheckContext(args, rig.engine().checkpoint());
    AddRig(args, rig, results);
    PartRunner(args, machine, results, timeline, rig.engine(), rig.bytes_per_second(),
               !args.own_routes)
        .RunAll();
  }
  if (args.model &&
      std::ranges::any_of(args.parts, [](const std::string& part) { return part != "disk"; })) {
    EngineOptions options = WithRoomForBatches(args);
    options.preload_experts = true;
    Engine engine(*args.model, options);
    PartRunner(args, machine, results, timeline, engine).RunAll();
  }
  if (args.model && args.Wants("disk")) {
    EngineOptions options = args.engine;
    options.store.expert_cache_bytes = 0;
    Engine engine(*args.model, options);
    PartRunner(args, machine, results, timeline, engine).Decode({"disk", true, true});
  }
  if (timeline_file) {
    timeline_file->Append(timeline.Json());
    timeline_file->Commit();
  }
  results.Finish();
  return kExitDone;
}

}  // namespace sluice::cli
