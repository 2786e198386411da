#pragma once

#include <random>
#include <vector>

#include "engine/session.h"
#include "support/files.h"

namespace sluice::test {

using Tokens = std::vector<TokenId>;

inline Tokens operator+(Tokens a, const Tokens& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

inline Tokens RandomTokens(size_t count, uint64_t seed) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (TokenId& id : tokens) id = static_cast<TokenId>(random() % 256);
  return tokens;
}

inline Request Ask(Tokens prompt, size_t max_tokens = 6) {
  return {.prompt = std::move(prompt), .max_tokens = max_tokens, .sampling = {.seed = 5}};
}

// With no help from prefixes or drafts.
inline Tokens Alone(Engine& engine, Request request) {
  request.use_prefixes = request.use_drafts = false;
  return Session(engine).Generate(request).tokens;
}

// Has `truth` for drafts, but for each token whose index `wrong` holds.
inline auto DraftsFrom(
    Tokens truth, const std::function<bool(size_t)>& wrong = [](size_t) { return false; }) {
  for (size_t i = 0; i < truth.size(); ++i) truth[i] ^= wrong(i) ? 1 : 0;
  return [truth](std::span<const TokenId> answer) {
    return Tokens(truth.begin() + std::ssize(answer), truth.end());
  };
}

inline std::filesystem::path TinyDrafter() { return DataDir() / "k3-tiny-dspark"; }

inline std::vector<float> LogitsOf(Engine& engine, Request request, Answer* answer = nullptr) {
  std::vector<float> logits;
  request.on_logits = [&](size_t, std::span<const float> row) {
    logits.insert(logits.end(), row.begin(), row.end());
  };
  const Answer whole = Session(engine).Generate(request);
  if (whole.error) throw Error(*whole.error);
  if (answer != nullptr) *answer = whole;
  return logits;
}

}  // namespace sluice::test
