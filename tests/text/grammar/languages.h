// Asks which texts the grammar of a schema takes.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "text/grammar/matcher.h"
#include "text/grammar/turn_grammar.h"

namespace sluice::test {

using Texts = std::vector<std::string>;

inline std::shared_ptr<const Grammar> Under(const std::string& schema) {
  return TextGrammar(ResponseFormat::kJsonSchema, ParseJson(schema), nullptr, /*strict=*/true);
}

inline bool Takes(const Grammar& grammar, std::string_view text) {
  Matcher matcher(grammar);
  Matcher::State state = matcher.start();
  for (const char byte : text) state = matcher.Next(state, static_cast<uint8_t>(byte));
  return matcher.Next(state, kEndSymbol) != Matcher::kDead;
}

inline void ExpectLanguage(const std::string& schema, const Texts& taken, const Texts& refused) {
  const auto grammar = Under(schema);
  for (const std::string& text : taken)
    EXPECT_TRUE(Takes(*grammar, text)) << schema << ": " << text;
  for (const std::string& text : refused)
    EXPECT_FALSE(Takes(*grammar, text)) << schema << ": " << text;
}

}  // namespace sluice::test
