// `sluice serve --script`: dictates what the model says, for testing clients on random weights. The
// model still runs, and only its logits are overridden.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/generation/text_processor.h"
#include "engine/request.h"

namespace sluice {

class Script {
 public:
  // Each line is {"when": cue, "say": output}. Throws kInput. `processor` must outlive the script,
  // and the script must outlive the requests that it is applied to.
  Script(std::span<const std::string> lines, const api::TextProcessor& processor);

  // Makes `request` generate the line whose cue occurs last in its prompt, if any cue occurs.
  void Apply(Request& request) const;

 private:
  struct Line {
    std::string cue;
    std::vector<TokenId> tokens;  // They include the end token.
  };

  const api::TextProcessor& processor_;
  std::vector<Line> lines_;
};

}  // namespace sluice
