// Parses the assistant's turn in the formats where </think> ends the reasoning and one special
// token opens a tool call, which are all but K3's. A CallReader reads the calls themselves.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/utf8.h"
#include "text/chat/calls/call_reader.h"
#include "text/chat/chat_format.h"

namespace sluice {

// How a format's turn differs from ChatML's.
struct MarkerSyntax {
  std::function<std::unique_ptr<CallReader>(CallSink&)> new_reader;
  char call_start = '{';  // The first character of a call after its opening marker and any blanks.
  std::string_view call_lead;  // Text before the opening marker that belongs to it.
  // Text that counts as the opening marker if the turn begins with it.
  std::string_view spelled_opening;
  // Whether the line ends around every marker belong to it, and are left out of the text. Those
  // before a call always are.
  bool pads_markers = true;
};

class MarkerParser final : public TurnParser, private CallSink {
 public:
  // In `control`, `open` and `separator` are the markers around a call. With `thinking`, the turn
  // begins in the reasoning, whether the prompt or the model opens it.
  MarkerParser(const Tokenizer& tokenizer, const ControlTokens& control, MarkerSyntax syntax,
               bool thinking);

  std::vector<OutputDelta> Push(TokenId id) override;
  std::vector<OutputDelta> Finish() override;
  bool reasoning() const override { return part_ == Part::kReasoning; }

 private:
  enum class Part { kReasoning, kContent, kCall };

  void StartCall(const std::string& name) override;
  void AddArguments(std::string_view json) override;

  void Read(TokenId id);
  void Stop();
  void Defer(TokenId id);
  bool DeferredMakesCall() const;
  void ReadDeferredAsText();

  void OnText(std::string_view text);
  // Returns true while the turn so far is, or may yet become, the spelled opening of a call.
  bool ReadSpelledOpening();
  // Returns how many bytes at the end of `held_` would belong to an opening marker that came next.
  size_t MarkerLead() const;
  // Emits all of `held_` but its last `kept` bytes, as reasoning or as content.
  void Release(size_t kept);
  void EndPart(Part next);

  const Tokenizer& tokenizer_;
  ControlTokens control_;
  MarkerSyntax syntax_;
  std::optional<TokenId> think_, end_think_;
  Utf8Decoder utf8_;
  Part part_;
  std::unique_ptr<CallReader> call_;  // It exists in kCall only.
  bool at_start_ = true;
  bool after_marker_ = false;
  // Whether a line end was dropped since reasoning or content was last emitted.
  bool dropped_line_end_ = false;
  std::string held_;
  // What the model wrote from an opening marker within its reasoning on. It is a call if the turn
  // ends without </think>, and otherwise part of the reasoning.
  std::vector<TokenId> deferred_;
  bool deferred_starts_call_ = false;
};

}  // namespace sluice
