#include "cli/report.h"

#include <nlohmann/json.hpp>

#include "base/units.h"
#include "cli/console.h"
#include "io/system.h"

namespace sluice::cli {
namespace {

std::string DescribePhase(size_t tokens, const PhaseStats& phase) {
  std::string text = fmt::format("{} token{} in {}", tokens, tokens == 1 ? "" : "s",
                                 FormatDuration(phase.seconds));
  if (tokens == 0 || phase.seconds <= 0) return text;
  const double rate = static_cast<double>(tokens) / phase.seconds;
  return fmt::format("{} ({:.{}f} tokens/s), {} read", text, rate, rate < 10 ? 2 : 0,
                     FormatSize(phase.spine_bytes + phase.experts.bytes_read));
}

}  // namespace

std::string ModelName(const Checkpoint& checkpoint) {
  std::filesystem::path folder = std::filesystem::absolute(checkpoint.folder).lexically_normal();
  if (!folder.has_filename()) folder = folder.parent_path();
  const std::string name = folder.filename().string();
  return checkpoint.stand_in.empty() ? name
                                     : fmt::format("{} ({} stand-in)", name, checkpoint.stand_in);
}

std::string DescribeMemory(Engine& engine) {
  const SpinePlan& spine = engine.store().spine().plan();
  const ExpertCache& experts = engine.store().experts();
  return fmt::format(
      "Memory: peak {} of {}. Spine: {} resident, {} streamed. Cache: {} of {} experts.",
      FormatSize(PeakResidentBytes()), FormatSize(engine.memory_bytes()),
      FormatSize(spine.resident_bytes), FormatSize(spine.streamed_bytes), experts.capacity(),
      experts.expert_count());
}

std::string DescribeAnswer(const Answer& answer) {
  std::string text = "Prompt: interrupted.";
  if (!answer.tokens.empty()) {
    text = "Prompt: " + DescribePhase(answer.prompt_tokens - answer.cached_tokens, answer.prefill);
    text += answer.cached_tokens == 0 ? "." : fmt::format(", after {} kept.", answer.cached_tokens);
  }
  if (answer.decode.passes == 0) return text;
  text += "\nDecode: " + DescribePhase(answer.decode.passes, answer.decode);
  const ExpertTraffic& experts = answer.decode.experts;
  if (experts.hits + experts.misses == 0) return text + '.';
  return fmt::format("{}, {}% cache hits.", text,
                     100 * experts.hits / (experts.hits + experts.misses));
}

void WarnIfOutOfPositions(const Checkpoint& checkpoint, const Request& request,
                          const Answer& answer) {
  if (answer.finish != Finish::kLength || answer.tokens.size() == request.max_tokens) return;
  Warn(fmt::format("the answer is cut short. This model takes at most {} positions: {}.",
                   checkpoint.max_positions, checkpoint.max_positions_reason));
}

nlohmann::ordered_json StatsJson(Engine& engine, const Answer& answer, double open_seconds) {
  nlohmann::ordered_json stats = {
      {"prompt_tokens", answer.prompt_tokens},
      {"cached_tokens", answer.cached_tokens},
      {"open_seconds", open_seconds},
      {"load_seconds", open_seconds + answer.load.seconds},
      {"load_spine_bytes", answer.load.spine_bytes},
      {"load_expert_bytes", answer.load.experts.bytes_read},
  };
  for (const auto& [name, phase] :
       {std::pair("prefill", &answer.prefill), std::pair("decode", &answer.decode)}) {
    const std::string prefix = std::string(name) + '_';
    stats[prefix + "seconds"] = phase->seconds;
    stats[prefix + "passes"] = phase->passes;
    stats[prefix + "spine_bytes"] = phase->spine_bytes;
    stats[prefix + "expert_bytes"] = phase->experts.bytes_read;
    stats[prefix + "expert_hits"] = phase->experts.hits;
    stats[prefix + "expert_misses"] = phase->experts.misses;
  }
  stats["spine_streamed_bytes"] = engine.store().spine().streamed_tensor_bytes();
  stats["memory_budget_bytes"] = engine.memory_bytes();
  stats["peak_memory_bytes"] = PeakResidentBytes();
  stats["drives"] = nlohmann::ordered_json::array();
  for (const DriveTraffic& drive : engine.store().reader().traffic()) {
    stats["drives"].push_back({{"path", drive.path}, {"bytes", drive.bytes}});
  }
  return stats;
}

void PrintJson(const nlohmann::ordered_json& json) {
  PrintLine(json.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace));
}

}  // namespace sluice::cli
