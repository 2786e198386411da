#pragma once

#include <optional>
#include <string>

#include "engine/engine.h"
#include "serve/batch/result.h"
#include "serve/protocols/openai_request.h"

// What an answer records of how it was made, so that a later run can tell whether it would give the
// same one. Outputs store these values, so they must not change.
namespace sluice::batch {

// An answer's `system_fingerprint`: the model's identity, the form of its spine, and the precision
// of prefill where that is lower than the CPU's.
std::string SystemFingerprint(Engine& engine);

// A hash of the prompt's tokens and the settings in effect. It is made after the flags have filled
// in what the request leaves open, so a flag that the request overrides does not count.
std::string SettingsTag(const api::Query& query, const api::TextProcessor& processor,
                        Engine& engine);

// These say how `answer` differs from what this run would write, to complete "it was made ...", or
// give nothing if it does not.
std::optional<std::string> OtherSystem(const Result& answer, Engine& engine);
// For an answer without a tag, this compares the model's name and the counts of tokens and choices.
std::optional<std::string> OtherSettings(const Result& answer, const api::OpenAiRequest& request,
                                         const std::string& model_name,
                                         const api::TextProcessor& processor, Engine& engine);

}  // namespace sluice::batch
