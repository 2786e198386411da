#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/generation/text_processor.h"
#include "engine/request.h"

namespace sluice {

// Puts words into a model's mouth, for trying clients on random weights. The model still runs.
class Script {
 public:
  // Each line is {"when": …, "say": …}. Throws kInput. The lexicon must outlive it.
  Script(std::span<const std::string> lines, const api::TextProcessor& processor);

  // Makes it say the line whose cue stands last in its prompt, if any does.
  void Apply(Request& request) const;

 private:
  struct Line {
    std::string cue;
    std::vector<TokenId> tokens;  // With the end token.
  };

  const api::TextProcessor& processor_;
  std::vector<Line> lines_;
};

}  // namespace sluice
