#pragma once

#include <string>
#include <string_view>

#include "text/markup.h"
#include "text/turn_parser.h"
#include "text/utf8.h"

namespace sluice {

// Reads a turn of RoleFormat. The line ends around its markers belong to them.
class RoleParser final : public TurnParser {
 public:
  RoleParser(const Tokenizer& tokenizer, const ControlTokens& control, bool thinking)
      : tokenizer_(tokenizer),
        control_(control),
        part_(thinking ? Part::kReasoning : Part::kContent) {}

  std::vector<OutputDelta> Push(TokenId id) override;
  std::vector<OutputDelta> Finish() override;
  bool reasoning() const override { return part_ == Part::kReasoning; }

 private:
  enum class Part { kReasoning, kContent, kCallHead, kArguments };

  void OnText(std::string_view text);
  // Gives all that is held, less its last `kept` bytes.
  void Release(OutputDelta::Kind kind, size_t kept);
  void ReadCallHead();
  void EndPart(Part next);

  const Tokenizer& tokenizer_;
  ControlTokens control_;
  Utf8Decoder utf8_;
  Part part_;
  bool after_marker_ = false;
  std::string held_;
};

}  // namespace sluice
