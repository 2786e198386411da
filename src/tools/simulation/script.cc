#include "tools/simulation/script.h"

#include <algorithm>
#include <limits>

#include "base/json/field.h"

namespace sluice {
namespace {

class ScriptedTokens final : public LogitsProcessor {
 public:
  explicit ScriptedTokens(std::span<const TokenId> tokens) : rest_(tokens) {}

  void Restrict(std::span<float> logits) override {
    if (rest_.empty()) return;
    std::ranges::fill(logits, -std::numeric_limits<float>::infinity());
    logits[rest_.front()] = 0;
  }
  void Push(TokenId /*token*/) override { rest_ = rest_.subspan(rest_.empty() ? 0 : 1); }
  // No tokens are reported as forced, since the answer would then come faster than any real one.
  std::vector<TokenId> Forced() override { return {}; }

 private:
  std::span<const TokenId> rest_;
};

}  // namespace

Script::Script(std::span<const std::string> lines, const api::TextProcessor& processor)
    : processor_(processor) {
  for (size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].find_first_not_of(" \t\r\n") == std::string::npos) continue;
    try {
      const Json json = ParseJson(lines[i]);
      const Field line(json, "");
      Line& read = lines_.emplace_back(Line{line["when"].String()});
      read.tokens = processor.tokenizer().Encode(line["say"].Required(Json::Type::kString).text(),
                                                 Tokenizer::Mode::kSpecial);
      if (!processor.end_tokens().empty()) read.tokens.push_back(processor.end_tokens().front());
    } catch (const Error& error) {
      Fail(error.kind(), "the script's line {}: {}", i + 1, error.what());
    }
  }
}

void Script::Apply(Request& request) const {
  const std::string prompt = processor_.TextOf(request.prompt);
  std::optional<size_t> latest;
  for (const Line& line : lines_) {
    const size_t at = line.cue.empty() ? 0 : prompt.rfind(line.cue);
    if (at == std::string::npos || at <= latest) continue;
    latest = at;
    request.logits_processor = std::make_shared<ScriptedTokens>(line.tokens);
  }
}

}  // namespace sluice
