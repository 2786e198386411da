#include "engine/benchmark.h"

#include <algorithm>
#include <vector>

#include "backend/cpu/machine_limits.h"
#include "base/hash.h"
#include "base/stopwatch.h"
#include "engine/session.h"
#include "io/system.h"
#include "store/drive_speed.h"

namespace sluice {
namespace {

Request RandomRequest(const Engine& engine, size_t prompt_tokens, size_t max_tokens,
                      const Watcher& watcher) {
  Request request = {.max_tokens = max_tokens, .watcher = {.progress = watcher.progress}};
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

// Of the stages between a routing and its experts. A BF16 weight is two bytes and two operations.
double SpineBytesDuringReads(const Model& model) {
  double bytes = 0;
  bool reading = false;
  for (const Stage& stage : model.stages) {
    if (stage.kind != StageKind::kRows) {
      reading = stage.kind == StageKind::kRouting;
    } else if (reading) {
      bytes += stage.cost.flops;
    }
  }
  return bytes;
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
                             const Watcher& watcher) {
  Request request = RandomRequest(engine, 1, tokens + 1, watcher);
  std::vector<double> seconds;
  Stopwatch watch;
  request.on_token = [&](TokenId) { seconds.push_back(std::exchange(watch, {}).seconds()); };
  const Answer answer = Session(engine).Generate(request);
  if (answer.error) throw Error(*answer.error);
  const PhaseStats& decode = answer.decode;
  std::sort(seconds.begin() + 1, seconds.end());  // The first is the prompt's.

  const uint64_t expert_bytes = ExpertBytesPerToken(engine);
  DecodeResult result = {.seconds = seconds[1 + tokens / 2],
                         .weight_bytes = engine.store().spine().tensor_bytes() + expert_bytes,
                         .read_bytes = (decode.spine_bytes + decode.experts.bytes_read) / tokens};
  const auto from_memory = [&](double bytes) { return bytes / machine.memory_bytes_per_second; };
  result.floor_seconds = from_memory(static_cast<double>(result.weight_bytes));
  if (result.read_bytes == 0) return result;

  result.drive_bytes_per_second =
      MeasureDriveSpeed(engine.checkpoint().shards, engine.store().experts().table());
  if (result.drive_bytes_per_second == 0) return result;
  const auto from_drives = [&](uint64_t bytes) {
    return static_cast<double>(bytes) / result.drive_bytes_per_second;
  };
  // Experts cannot be read before their router has run, so only some compute hides their reads.
  const double hidden =
      from_memory(SpineBytesDuringReads(engine.model()) + static_cast<double>(expert_bytes));
  const double waiting = std::max(0.0, from_drives(decode.experts.bytes_read / tokens) - hidden);
  result.floor_seconds = std::max(result.floor_seconds + waiting, from_drives(result.read_bytes));
  return result;
}

PromptResult BenchmarkPrompt(Engine& engine, size_t tokens, const Watcher& watcher) {
  const PhaseStats pass =
      Session(engine).Generate(RandomRequest(engine, tokens, 1, watcher)).prefill;
  return {tokens, pass.seconds, pass.flops, pass.spine_bytes + pass.experts.bytes_read};
}

}  // namespace sluice
