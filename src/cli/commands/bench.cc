#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/units.h"
#include "cli/commands/bench_results.h"
#include "cli/commands/bench_sharing.h"
#include "cli/shared/console.h"
#include "cli/shared/report.h"
#include "os/system.h"
#include "tools/bench/benchmark.h"
#include "tools/rig/fitted_router.h"
#include "tools/rig/warm_cache.h"

namespace sluice::cli {
namespace {

constexpr size_t kDefaultPromptTokens = 512;

void AddMachine(const MachineLimits& machine, Results& results) {
  results.Add("machine",
              {{"processor", CpuName()},
               {"backend", machine.backend},
               {"memory_bytes_per_second", machine.memory_bytes_per_second},
               {"peak_flops", machine.peak_flops}},
              fmt::format("{}; {}: memory {:.1f} GB/s, {:.0f} GFLOP/s", CpuName(), machine.backend,
                          machine.memory_bytes_per_second / 1e9, machine.peak_flops / 1e9));
  if (!machine.gpu) return;
  const auto [memory, link, flops] = *machine.gpu;
  results.Add(
      "gpu",
      {{"memory_bytes_per_second", memory}, {"link_bytes_per_second", link}, {"flops", flops}},
      fmt::format("memory {:.0f} GB/s, link {:.1f} GB/s, {:.0f} TFLOP/s in BF16", memory / 1e9,
                  link / 1e9, flops / 1e12));
}

void AddDecode(const char* key, const DecodeResult& r, Results& results) {
  const double share = r.floor_seconds / r.seconds;
  std::string source = r.read_bytes == 0 ? "all from memory" : FormatSize(r.read_bytes) + " read";
  if (r.drive_bytes_per_second != 0) {
    source += fmt::format(" from drives that give {:.2f} GB/s, waiting {:.1f} ms",
                          r.drive_bytes_per_second / 1e9, r.waiting_seconds * 1e3);
  }
  if (const auto [sent, on_cpu] = r.host_weights; sent + on_cpu > 0) {
    source += fmt::format("; {} sent to the GPU, {} left to the CPU", FormatSize(sent),
                          FormatSize(on_cpu));
  }
  results.Add(key,
              {{"seconds_per_token", r.seconds},
               {"floor_seconds", r.floor_seconds},
               {"waiting_seconds", r.waiting_seconds},
               {"share_of_limit", share},
               {"weight_bytes_per_token", r.weight_bytes},
               {"read_bytes_per_token", r.read_bytes},
               {"drive_bytes_per_second", r.drive_bytes_per_second}},
              fmt::format("{:.2f} tokens/s: {:.1f} ms a token, floor {:.1f} ms ({:.0f}% of the "
                          "limit); {} a token, {}",
                          1 / r.seconds, r.seconds * 1e3, r.floor_seconds * 1e3, 100 * share,
                          FormatSize(r.weight_bytes), source));
}

// `drive_rate` is 0 if it is not known.
void AddPrompt(const PromptResult& r, const MachineLimits& machine, double drive_rate,
               Results& results) {
  const double rate = r.flops / r.seconds;
  const double read_seconds = drive_rate == 0 ? 0 : static_cast<double>(r.read_bytes) / drive_rate;
  const double peak = machine.gpu ? machine.gpu->flops : machine.peak_flops;
  const double link_seconds =
      machine.gpu ? static_cast<double>(r.sent_bytes) / machine.gpu->pcie_bytes_per_second : 0;
  const double floor_seconds = std::max({r.flops / peak, read_seconds, link_seconds});
  const std::string drawn = drive_rate == 0
                                ? ""
                                : fmt::format(" ({:.1f}% of the drives' sum), waiting {:.2f} s",
                                              100 * read_seconds / r.seconds, r.waiting_seconds);
  results.Add(
      "prompt",
      {{"tokens", r.tokens},
       {"seconds", r.seconds},
       {"floor_seconds", floor_seconds},
       {"waiting_seconds", r.waiting_seconds},
       {"flops_per_second", rate},
       {"read_bytes", r.read_bytes}},
      fmt::format("{:.1f} tokens/s: {} tokens in {:.2f} s, floor {:.2f} s; {:.0f} GFLOP/s "
                  "({:.0f}% of the peak), {} read{}",
                  static_cast<double>(r.tokens) / r.seconds, r.tokens, r.seconds, floor_seconds,
                  rate / 1e9, 100 * rate / peak, FormatSize(r.read_bytes), drawn));
}

void BenchRig(const BenchArgs& args, const MachineLimits& machine, Results& results) {
  Rig rig(args.rig, WithRoomForBatches(args));
  results.Add("rig",
              {{"layers", args.rig.layers},
               {"drive_bytes_per_second", rig.bytes_per_second()},
               {"share_bytes", rig.share_bytes()},
               {"advice", rig.advice()}},
              fmt::format("{} layers, {} routing, simulated drives of {} with {} of shares.{}{}",
                          args.rig.layers, args.own_routes ? "random" : "fitted",
                          FormatRate(rig.bytes_per_second()), FormatSize(rig.share_bytes()),
                          rig.advice().empty() ? "" : " ", rig.advice()));
  ProgressMeter meter;
  Engine& engine = rig.engine();
  // Routes take time and memory. Past so many tokens they start over.
  constexpr size_t kMaxRoutedTokens = 16384;
  const size_t answer_tokens =
      args.warm_tokens + std::min(args.decode_tokens + 1, kMaxRoutedTokens);
  const size_t prompt_tokens =
      std::min(args.prompt_tokens.value_or(kDefaultPromptTokens), kMaxRoutedTokens);
  const MemorySize route_size = {(2 * answer_tokens + prompt_tokens) *
                                 engine.runner().route_shape().per_token() * sizeof(uint32_t)};
  MemoryBudget::Claim claim(engine.memory().budget());
  engine.memory().CheckRoom(claim, route_size, "the routes");
  engine.memory().Resize(claim, route_size, 1);
  const auto fitted = [&](size_t tokens, uint64_t text) {
    return FittedRoutes(engine.runner().route_shape(), tokens, text,
                        CpuOptionsOf(args.engine).threads);
  };
  const auto simulation = [&](const RouteTrace& routes) {
    return Simulation{args.own_routes ? nullptr : &routes, rig.bytes_per_second()};
  };
  if (args.Wants("spine")) {
    AddDecode("spine",
              BenchmarkSpine(engine, machine, args.decode_tokens, meter.Watch(),
                             {nullptr, rig.bytes_per_second()}),
              results);
  }
  const RouteTrace answer = fitted(answer_tokens, 1);
  if (args.warm_tokens > 0) WarmCache(engine, answer, args.warm_tokens, meter.Watch());
  if (args.Wants("decode")) {
    const RouteTrace routes = answer.After(args.warm_tokens);
    AddDecode(
        "decode",
        BenchmarkDecode(engine, machine, args.decode_tokens, meter.Watch(), simulation(routes)),
        results);
    Note(DescribeMemory(engine));
  }
  if (args.Wants("batch")) BenchBatches(engine, args, !args.own_routes, results);
  if (args.Wants("drafts")) BenchDrafts(engine, args, results);
  if (args.Wants("prompt")) {
    const RouteTrace routes = fitted(prompt_tokens, 2);
    AddPrompt(BenchmarkPrompt(engine, args.prompt_tokens.value_or(kDefaultPromptTokens),
                              meter.Watch(), simulation(routes)),
              machine, rig.bytes_per_second(), results);
    Note(DescribeMemory(engine));
  }
}

}  // namespace

int BenchCommand(const BenchArgs& args) {
  Results results(args.json);
  if (args.model) {
    const std::string name =
        ModelName(OpenCheckpoint(*args.engine.storage, *args.model, args.engine.checkpoint));
    results.Add("model", name, name);
  }
  const MachineLimits machine = MeasureMachine(args.engine);
  AddMachine(machine, results);
  if (!args.rig.drives.empty()) BenchRig(args, machine, results);

  ProgressMeter meter;
  if (args.model &&
      std::ranges::any_of(args.parts, [](const std::string& part) { return part != "disk"; })) {
    EngineOptions options = WithRoomForBatches(args);
    options.preload_experts = true;
    Engine engine(*args.model, options);
    if (args.Wants("spine")) {
      AddDecode("spine", BenchmarkSpine(engine, machine, args.decode_tokens, meter.Watch()),
                results);
    }
    if (args.Wants("decode")) {
      AddDecode("decode", BenchmarkDecode(engine, machine, args.decode_tokens, meter.Watch()),
                results);
    }
    if (args.Wants("prompt")) {
      AddPrompt(
          BenchmarkPrompt(engine, args.prompt_tokens.value_or(kDefaultPromptTokens), meter.Watch()),
          machine, 0, results);
    }
    if (args.Wants("drafts")) BenchDrafts(engine, args, results);
    if (args.Wants("batch")) BenchBatches(engine, args, /*fitted_routes=*/false, results);
  }
  if (args.model && args.Wants("disk")) {
    EngineOptions options = args.engine;
    options.store.expert_cache_bytes = 0;
    Engine engine(*args.model, options);
    AddDecode("disk", BenchmarkDecode(engine, machine, args.decode_tokens, meter.Watch()), results);
  }
  results.Finish();
  return kExitDone;
}

}  // namespace sluice::cli
