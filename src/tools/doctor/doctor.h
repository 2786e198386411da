#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/options.h"

// Checks of a machine and a model. What is wrong becomes a finding, and is not thrown.
namespace sluice::doctor {

enum class Level { kGood, kWarning, kProblem };

struct Finding {
  std::string topic;
  std::string text;
  Level level = Level::kGood;
  std::string remedy;
  std::map<std::string, double> figures;
};
using Findings = std::vector<Finding>;

Finding CheckCpu(const EngineOptions& options);
Finding CheckMemory();
Finding CheckSwap();
Finding CheckGpu(const EngineOptions& options);

// Of the drive that holds `folder`, by a file that is written there for the purpose.
Finding CheckFolder(const std::filesystem::path& folder, const EngineOptions& options);
// Absent unless the state folder holds files of models that are gone.
std::optional<Finding> FindLeftovers(const EngineOptions& options);
// Its files, and the drives of its shards and shares.
Findings CheckModel(const std::filesystem::path& model, const EngineOptions& options);

// What another engine published for Kimi K3's real weights.
inline const std::vector<TokenId> kSelfTestPrompt = {3, 4, 5, 6, 7};
inline constexpr TokenId kSelfTestToken = 2494;
inline constexpr float kSelfTestLogit = 15.02f;

Finding JudgeSelfTest(const Checkpoint& checkpoint, std::span<const float> last_logits);
// Absent if it was stopped.
std::optional<Finding> RunSelfTest(const std::filesystem::path& model, EngineOptions options,
                                   const Watcher& watcher);

// An Error's message, whose first sentence is the cause and whose others are the remedy.
Finding ProblemOf(std::string topic, const Error& error);

}  // namespace sluice::doctor
