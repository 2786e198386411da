#include "tools/bench/benchmark.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <vector>

#include "base/hash.h"
#include "base/stopwatch.h"
#include "engine/session.h"
#include "os/system.h"
#include "tools/bench/cpu_limits.h"
#include "weights/drives/speed.h"

namespace sluice {
namespace {

Request TimedRequest(const Engine& engine, size_t prompt_tokens, size_t max_tokens,
                     const Watcher& watcher, const Simulation& simulation) {
  Request request = RandomRequest(engine, prompt_tokens, simulation.seed);
  request.max_tokens = max_tokens;
  request.forced_routes = simulation.routes;
  request.start = simulation.context;
  if (request.start != nullptr)
    request.prompt.insert(request.prompt.begin(), request.start->tokens.begin(),
                          request.start->tokens.end());
  request.watcher.progress = watcher.progress;
  return request;
}

uint64_t ExpertBytesPerToken(Engine& engine) {
  uint64_t bytes = 0;
  for (const auto& layer : engine.store().experts().table()) {
    if (!layer.empty()) bytes += engine.model().experts.top_k * BlockOf(layer[0]).tensor_bytes();
  }
  return bytes;
}

// Returns the bytes a second that all drives with shards or shares give together, at the best of
// several queue depths.
double MeasureAllDrives(const Sources& shards) {
  std::map<uint64_t, DriveSample> by_device;
  for (const std::shared_ptr<Source>& shard : shards) {
    if (shard->file->size() >= kPageBytes) by_device[shard->file->device()].push_back(shard->file);
    for (const ShareFile& share : shard->shares)
      by_device[share.file->device()].push_back(share.file);
  }
  std::vector<DriveSample> drives;
  drives.reserve(by_device.size());
  for (auto& [device, files] : by_device) drives.push_back(std::move(files));
  double best = 0;
  for (const size_t depth : {2, 4, 8}) {
    const std::vector<double> rates = MeasureDrives(drives, 1.5, depth);
    best = std::max(best, std::accumulate(rates.begin(), rates.end(), 0.0));
  }
  return best;
}

// Returns the time to read `bytes` from memory, of which `on_host` are not in a GPU's memory.
double MemorySeconds(const MachineLimits& machine, uint64_t bytes, uint64_t on_host) {
  on_host = machine.gpu ? std::min(on_host, bytes) : bytes;
  return static_cast<double>(on_host) / machine.memory_bytes_per_second +
         (machine.gpu ? static_cast<double>(bytes - on_host) / machine.gpu->memory_bytes_per_second
                      : 0);
}

uint64_t HostBytes(const SpinePlan& plan) { return plan.pass_bytes() - plan.elsewhere_bytes; }

double DriveRate(Engine& engine, const Simulation& simulation) {
  return simulation.drive_bytes_per_second != 0 ? simulation.drive_bytes_per_second
                                                : MeasureAllDrives(engine.store().shards());
}

// Returns the least time that a token spends on the state of a sequence of `positions`.
double StateSeconds(Engine& engine, const MachineLimits& machine, size_t positions) {
  const Model& model = engine.model();
  const uint64_t bytes = model.state.KvFloatsRead(positions) * sizeof(float);
  double flops = 0;
  for (const Stage& stage : model.stages)
    flops += stage.cost.AttentionFlops(static_cast<double>(positions));
  return std::max(MemorySeconds(machine, bytes, 0),
                  flops / (machine.gpu ? machine.gpu->flops : machine.peak_flops));
}

uint64_t UsedExpertBytes(const PhaseStats& phase) {
  return phase.experts.bytes_read - phase.experts.wasted_bytes;
}

}  // namespace

double SpineFractionDuringReads(const Model& model) {
  double during = 0, all = 0;
  bool reading = false;
  for (const Stage& stage : model.stages) {
    if (stage.kind != StageKind::kExperts) all += stage.cost.flops;
    if (stage.kind != StageKind::kRows) {
      reading = stage.kind == StageKind::kRouting;
    } else if (reading) {
      during += stage.cost.flops;
    }
  }
  return during / all;
}

Request RandomRequest(const Engine& engine, size_t prompt_tokens, uint64_t seed) {
  Request request = {.sampling = {.seed = seed}, .use_prefixes = false, .use_drafts = false};
  for (size_t i = 0; i < prompt_tokens; ++i) {
    request.prompt.push_back(
        static_cast<TokenId>(Scramble(seed << 32 | i) % engine.model().vocabulary));
  }
  return request;
}

MachineLimits MeasureMachine(const EngineOptions& options) {
  const CpuOptions cpu = CpuOptionsOf(options);
  // The buffer should be far larger than any CPU's caches.
  const uint64_t bytes = std::min<uint64_t>(
      {2'000'000'000, AvailableMemoryBytes() / 2, options.memory_bytes.value_or(UINT64_MAX) / 2});
  MachineLimits limits = {"", MeasureMemoryBandwidth(cpu, bytes), MeasurePeakFlops(cpu)};
  EngineOptions silent = options;  // The engine will give the same warnings when it starts.
  silent.warn = [](const std::string&) {};
  const std::unique_ptr<Backend> backend = MakeBackend(silent);
  limits.backend = backend->info().description;
  if (backend->info().memory == MemoryKind::kDiscrete) limits.gpu = MeasureDevice(*backend);
  if (backend->info().memory == MemoryKind::kUnified) {
    const DeviceLimits unified = MeasureDevice(*backend, bytes);
    limits.memory_bytes_per_second = unified.memory_bytes_per_second;
    limits.peak_flops = unified.flops;
    limits.working_set_bytes = backend->memory().working_set_bytes();
  }
  return limits;
}

DecodeResult BenchmarkDecode(Engine& engine, const MachineLimits& machine, size_t tokens,
                             const Watcher& watcher, const Simulation& simulation, bool traced) {
  Request request = TimedRequest(engine, 1, tokens + (traced ? 2 : 1), watcher, simulation);
  std::vector<double> seconds;
  PhaseStats start, decode;
  Stopwatch watch;
  request.on_token = [&](TokenId) {
    if (seconds.size() > tokens) return;
    seconds.push_back(std::exchange(watch, {}).seconds());
    if (seconds.size() == 1) start = engine.runner().Totals();
    if (seconds.size() > tokens) decode = engine.runner().Totals() - start;
  };
  Scheduler scheduler(engine);
  std::optional<Answer> answer;
  scheduler.Submit(request, [&](Answer given) { answer = std::move(given); });
  while (!answer) {
    if (seconds.size() > tokens && traced) trace::Start();
    scheduler.Step(request.watcher);
  }
  std::vector<trace::Event> events = trace::Stop();
  if (answer->error) throw Error(*answer->error);
  if (answer->tokens.size() != request.max_tokens) {
    Fail(ErrorKind::kUsage, "this model takes at most {} positions. Lower -n or --context.",
         engine.checkpoint().max_positions);
  }
  std::sort(seconds.begin() + 1, seconds.end());  // The first token's time is the prefill's.

  const uint64_t expert_bytes = ExpertBytesPerToken(engine);
  const SpinePlan& spine = engine.store().spine().plan();
  const bool tokens_alike = decode.experts.hits == 0 || decode.experts.misses == 0;
  DecodeResult result = {
      .seconds =
          tokens_alike ? seconds[1 + tokens / 2] : decode.seconds / static_cast<double>(tokens),
      .waiting_seconds = decode.waiting_seconds / static_cast<double>(tokens),
      .weight_bytes = spine.pass_bytes() + expert_bytes,
      .read_bytes = (decode.spine_bytes + UsedExpertBytes(decode)) / tokens,
      .wasted_bytes = decode.experts.wasted_bytes / tokens,
      .host_weights = {decode.host_weights.sent / tokens, decode.host_weights.on_cpu / tokens},
      .events = std::move(events)};
  const uint64_t from_host = result.host_weights.sent + result.host_weights.on_cpu;
  const double spine_seconds = MemorySeconds(machine, spine.pass_bytes(), HostBytes(spine));
  const double expert_seconds =
      MemorySeconds(machine, expert_bytes, from_host - std::min(from_host, HostBytes(spine)));
  result.floor_seconds =
      spine_seconds + expert_seconds + StateSeconds(engine, machine, request.prompt.size() - 1);
  if (result.read_bytes == 0) return result;

  for (const DriveTraffic& drive : decode.drives) {
    if (drive.busy_seconds > 0)
      result.busy_bytes_per_second += static_cast<double>(drive.bytes) / drive.busy_seconds;
  }
  result.drive_bytes_per_second = DriveRate(engine, simulation);
  if (result.drive_bytes_per_second == 0) return result;
  const auto from_drives = [&](uint64_t bytes) {
    return static_cast<double>(bytes) / result.drive_bytes_per_second;
  };
  // Without prefetch, experts cannot be read before their router has run, so only a part of the
  // computing hides their reads.
  const double hidden = SpineFractionDuringReads(engine.model()) * spine_seconds + expert_seconds;
  const double waiting =
      engine.store().options().prefetch
          ? 0
          : std::max(0.0, from_drives(UsedExpertBytes(decode) / tokens) - hidden);
  result.floor_seconds = std::max(result.floor_seconds + waiting, from_drives(result.read_bytes));
  return result;
}

DecodeResult BenchmarkSpine(Engine& engine, const MachineLimits& machine, size_t passes,
                            size_t rows, const Watcher& watcher, const Simulation& simulation) {
  struct IgnoreLogits : RowListener {
    void OnLogits(size_t /*position*/, std::span<const float> /*logits*/) override {}
  } listener;
  Model model = engine.model();
  std::erase_if(model.stages, [](const Stage& stage) {
    return stage.kind == StageKind::kExperts || stage.kind == StageKind::kPrefetch;
  });
  for (Stage& stage : model.stages) {
    if (stage.kind == StageKind::kRouting) stage.kind = StageKind::kRows;
  }
  Scheduler(engine).Load(1, {.progress = watcher.progress});
  MemoryBudget::Claim claim(engine.memory().budget());
  const MemorySize size =
      model.state.Size(engine.backend(), passes * rows) + Pass::Size(model, engine.backend(), rows);
  engine.memory().CheckRoom(claim, size, "the benchmark");
  engine.memory().Resize(claim, size, 1);

  StateMemory states(engine.backend(), model.state);
  Sequence sequence(states);
  std::vector<double> seconds;
  const double waited_before = engine.store().reader().waited_seconds();
  const std::vector<TokenId> tokens = RandomRequest(engine, passes * rows).prompt;
  for (size_t first = 0; first < tokens.size(); first += rows) {
    const Stopwatch watch;
    const Segment segment = {&sequence, {&tokens[first], rows}, rows, &listener};
    for (Pass pass(model, engine.backend(), engine.store(), {&segment, 1}); !pass.done();)
      engine.runner().Step(pass);
    seconds.push_back(watch.seconds());
  }
  std::ranges::sort(seconds);
  const Spine& spine = engine.store().spine();
  DecodeResult result = {
      .seconds = seconds[passes / 2],
      .floor_seconds = MemorySeconds(machine, spine.plan().pass_bytes(), HostBytes(spine.plan())),
      .waiting_seconds =
          (engine.store().reader().waited_seconds() - waited_before) / static_cast<double>(passes),
      .weight_bytes = spine.plan().pass_bytes(),
      .read_bytes = spine.streamed_tensor_bytes()};
  if (result.read_bytes != 0) result.drive_bytes_per_second = DriveRate(engine, simulation);
  if (result.drive_bytes_per_second == 0) return result;
  result.floor_seconds = std::max(
      result.floor_seconds, static_cast<double>(result.read_bytes) / result.drive_bytes_per_second);
  return result;
}

PrefillResult BenchmarkPrefill(Engine& engine, size_t tokens, const Watcher& watcher,
                               const Simulation& simulation, bool traced) {
  Session session(engine);
  session.scheduler().Load(1, {.progress = watcher.progress});
  if (traced) trace::Start();
  const Answer answer = session.Generate(TimedRequest(engine, tokens, 1, watcher, simulation));
  const PhaseStats& pass = answer.prefill;
  return {tokens,
          answer.load.seconds + pass.seconds,
          pass.waiting_seconds,
          pass.flops,
          answer.load.spine_bytes + pass.spine_bytes + UsedExpertBytes(pass),
          pass.host_weights.sent,
          trace::Stop()};
}

}  // namespace sluice
