// Any schema is refused, or gives a grammar in which a walk never gets stuck, and ends in JSON.
// As a tool's parameters, it gives grammars of calls in which a walk never gets stuck either.

#include <cstdint>
#include <random>

#include "base/error.h"
#include "text/grammar/matcher.h"
#include "text/grammar/turn_grammar.h"

namespace {

using namespace sluice;

void Walk(const Grammar& grammar, bool is_json, std::mt19937& random) {
  Matcher matcher(grammar);
  std::string text;
  for (Matcher::State state = matcher.start(); text.size() < 200;) {
    const size_t first = random() % kSymbolCount;
    Symbol symbol = 0;
    Matcher::State next = Matcher::kDead;
    for (size_t i = 0; next == Matcher::kDead; ++i) {
      SLUICE_CHECK(i < kSymbolCount);
      next = matcher.Next(state, symbol = (first + i) % kSymbolCount);
    }
    if (symbol == kEndSymbol) {
      SLUICE_CHECK(!is_json || IsJson(text));
      return;
    }
    text += static_cast<char>(symbol);
    state = next;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    const Json schema = ParseJson({reinterpret_cast<const char*>(data), size});
    std::mt19937 random(size);
    const Json function = Json::Object({{"name", Json::String("f")},
                                        {"parameters", schema},
                                        {"strict", Json::Boolean(size % 4 < 2)}});
    const ChatRequest request = {.effort = Effort::kNone,
                                 .tools = {Json::Object({{"function", function}})},
                                 .tool_choice = ToolChoice::kRequired};
    if (size % 3 == 0) {
      const auto syntax = size % 2 == 0 ? ChatFormat::Syntax::kXmlCalls : ChatFormat::Syntax::kDsml;
      Walk(*TurnGrammar(request, syntax), /*is_json=*/false, random);
    }
    Walk(*TextGrammar(ResponseFormat::kJsonSchema, schema, nullptr, /*strict=*/size % 5 < 3),
         /*is_json=*/true, random);
  } catch (const Error& error) {
    SLUICE_CHECK(error.kind() == ErrorKind::kInput);
  }
  return 0;
}
