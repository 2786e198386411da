#include "engine/benchmark.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <vector>

#include "backend/cpu/machine_limits.h"
#include "base/hash.h"
#include "base/stopwatch.h"
#include "drives/speed.h"
#include "engine/session.h"
#include "io/system.h"

namespace sluice {
namespace {

Request RandomRequest(const Engine& engine, size_t prompt_tokens, size_t max_tokens,
                      const Watcher& watcher, const Simulation& simulation) {
  Request request = {.max_tokens = max_tokens,
                     .forced_routes = simulation.routes,
                     .watcher = {.progress = watcher.progress}};
  for (size_t i = 0; i < prompt_tokens; ++i) {
    request.prompt.push_back(static_cast<TokenId>(Scramble(i) % engine.model().vocabulary));
  }
  return request;
}

uint64_t ExpertBytesPerToken(Engine& engine) {
  uint64_t bytes = 0;
  for (const auto& layer : engine.store().experts().table()) {
    if (!layer.empty()) bytes += engine.model().experts.top_k * BlockOf(layer[0]).tensor_bytes();
  }
  return bytes;
}

// The part of the spine that is multiplied between a routing and its experts.
double SpinePartDuringReads(const Model& model) {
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

// Of the shards' and the shares' drives together, at the best of several queue depths.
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

uint64_t UsedExpertBytes(const PhaseStats& phase) {
  return phase.experts.bytes_read - phase.experts.wasted_bytes;
}

}  // namespace

MachineLimits MeasureMachine(const EngineOptions& options) {
  const CpuOptions cpu = CpuOptionsOf(options);
  // Far more than any processor's caches.
  const uint64_t bytes = std::min<uint64_t>(
      {2'000'000'000, AvailableMemoryBytes() / 2, options.memory_bytes.value_or(UINT64_MAX) / 2});
  return {MakeCpuBackend(cpu)->description(), MeasureMemoryBandwidth(cpu, bytes),
          MeasurePeakFlops(cpu)};
}

DecodeResult BenchmarkDecode(Engine& engine, const MachineLimits& machine, size_t tokens,
                             const Watcher& watcher, const Simulation& simulation) {
  Request request = RandomRequest(engine, 1, tokens + 1, watcher, simulation);
  std::vector<double> seconds;
  Stopwatch watch;
  request.on_token = [&](TokenId) { seconds.push_back(std::exchange(watch, {}).seconds()); };
  const Answer answer = Session(engine).Generate(request);
  if (answer.error) throw Error(*answer.error);
  const PhaseStats& decode = answer.decode;
  std::sort(seconds.begin() + 1, seconds.end());  // The first is the prompt's.

  const uint64_t expert_bytes = ExpertBytesPerToken(engine);
  const uint64_t spine_bytes = engine.store().spine().plan().pass_bytes();
  const bool alike = decode.experts.hits == 0 || decode.experts.misses == 0;
  DecodeResult result = {
      .seconds = alike ? seconds[1 + tokens / 2] : decode.seconds / static_cast<double>(tokens),
      .weight_bytes = spine_bytes + expert_bytes,
      .read_bytes = (decode.spine_bytes + UsedExpertBytes(decode)) / tokens};
  const auto from_memory = [&](double bytes) { return bytes / machine.memory_bytes_per_second; };
  result.floor_seconds = from_memory(static_cast<double>(result.weight_bytes));
  if (result.read_bytes == 0) return result;

  result.drive_bytes_per_second = simulation.drive_bytes_per_second != 0
                                      ? simulation.drive_bytes_per_second
                                      : MeasureAllDrives(engine.store().shards());
  if (result.drive_bytes_per_second == 0) return result;
  const auto from_drives = [&](uint64_t bytes) {
    return static_cast<double>(bytes) / result.drive_bytes_per_second;
  };
  // Without a guess, experts cannot be read before their router has run, so only some compute hides
  // their reads.
  const double hidden =
      from_memory(SpinePartDuringReads(engine.model()) * static_cast<double>(spine_bytes) +
                  static_cast<double>(expert_bytes));
  const double waiting = std::max(0.0, from_drives(UsedExpertBytes(decode) / tokens) - hidden);
  result.floor_seconds = std::max(result.floor_seconds + waiting, from_drives(result.read_bytes));
  return result;
}

PromptResult BenchmarkPrompt(Engine& engine, size_t tokens, const Watcher& watcher,
                             const Simulation& simulation) {
  const PhaseStats pass =
      Session(engine).Generate(RandomRequest(engine, tokens, 1, watcher, simulation)).prefill;
  return {tokens, pass.seconds, pass.flops, pass.spine_bytes + UsedExpertBytes(pass)};
}

}  // namespace sluice
