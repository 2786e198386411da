// What an answer records of how it was made, so that a later run can tell whether it would give the
// same one. Outputs store these values, so they must not change.
#pragma once

#include <optional>
#include <string>

#include "engine/model_runner.h"
#include "serve/batch/result.h"
#include "serve/protocols/openai_request.h"

namespace sluice::batch {

class Provenance {
 public:
  // `identity` is the hash of the model's config and weights. `runner` and `processor` must outlive
  // this object.
  Provenance(ModelRunner& runner, const api::TextProcessor& processor, uint64_t identity,
             SpineForm spine, std::string model_name);

  // An answer's `system_fingerprint`: the model's identity, the form of its spine, and the
  // precision of prefill where that is lower than the CPU's.
  const std::string& fingerprint() const { return fingerprint_; }
  // A hash of the prompt's tokens and the settings in effect. It is made after the flags have
  // filled in what the request leaves open, so a flag that the request overrides does not count.
  std::string SettingsTag(const api::Query& query) const;

  // Says how the model, spine or device of `answer` differs from this run's, in words that complete
  // "it was made ...". Returns nothing if they match.
  std::optional<std::string> SystemMismatch(const Result& answer) const;
  // Says in the same form how the settings of `answer` differ from those of `request`. For an
  // answer without a tag, this compares the model's name and the counts of tokens and choices.
  std::optional<std::string> SettingsMismatch(const Result& answer, const Entry& entry,
                                              const api::Query& query) const;

 private:
  ModelRunner& runner_;
  const api::TextProcessor& processor_;
  std::string model_name_;
  std::string model_prefix_;  // The start of the fingerprint, which depends on the model alone.
  std::string fingerprint_;
};

}  // namespace sluice::batch
