#include <algorithm>
#include <cmath>

#include "engine/session.h"
#include "tools/doctor/doctor.h"
#include "tools/synth/stand_in_folder.h"

namespace sluice::doctor {

Finding JudgeSelfTest(const Checkpoint& checkpoint, std::span<const float> last_logits) {
  // The published logit has two decimals, and comes from another order of summation.
  constexpr float kTolerance = 0.05f;
  const auto top = std::ranges::max_element(last_logits);
  const auto token = static_cast<TokenId>(top - last_logits.begin());
  Finding finding = {
      .topic = "self-test",
      .text = fmt::format("Ids 3,4,5,6,7 give token {} at a logit of {:.2f}", token, *top),
      .figures = {{"token", token}, {"logit", *top}}};
  const ModelConfig& config = checkpoint.config;
  const bool is_k3 = StandInKind(SystemStorage(), checkpoint.folder).empty() &&
                     config.layers == 93 && config.hidden == 7168 && config.moe.experts == 896;
  if (!is_k3) {
    finding.text += ". Only Kimi K3 has a published figure to compare with.";
  } else if (token == kSelfTestToken && std::abs(*top - kSelfTestLogit) <= kTolerance) {
    finding.text += ", as published.";
  } else {
    finding.text += fmt::format(", where another engine published {} at {:.2f}.", kSelfTestToken,
                                kSelfTestLogit);
    finding.level = Level::kProblem;
    finding.remedy =
        "Run `sluice verify`. If these are Moonshot's own K3 weights, and sound, report it with "
        "`sluice doctor --json`.";
  }
  return finding;
}

std::optional<Finding> RunSelfTest(const std::filesystem::path& model, EngineOptions options,
                                   const Watcher& watcher) {
  // The test is a single pass, so no weights are worth packing or caching.
  options.spine = SpineForm::kExact;
  options.strict = true;
  options.drafts = false;
  options.store = {.spine_cache_bytes = 0,
                   .expert_cache_bytes = 0,
                   .packing = Packing::kOff,
                   .keep_on_device = false};
  try {
    AdjustForStandIn(model, options);
    Engine engine(model, options);
    std::optional<Finding> finding;
    const Answer answer =
        Session(engine).Generate({.prompt = kSelfTestPrompt,
                                  .max_tokens = 1,
                                  .use_prefixes = false,
                                  .watcher = watcher,
                                  .on_draw = [&](TokenId, std::span<const float> logits) {
                                    finding = JudgeSelfTest(engine.checkpoint(), logits);
                                  }});
    if (answer.error) throw Error(*answer.error);
    return finding;
  } catch (const Error& error) {
    return ProblemOf("self-test", error);
  }
}

}  // namespace sluice::doctor
