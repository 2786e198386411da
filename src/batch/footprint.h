#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "api/dialects/openai_request.h"
#include "base/memory_budget.h"
#include "engine/request.h"

// The memory that requests and their answers take outside the engine, so that the command line can
// count it in the budget. The figures are upper bounds.
namespace sluice::batch {

// The engine sets memory aside for the heap's small things, and so much of it may go to an input.
inline constexpr uint64_t kUnclaimedBytes = 2'000'000;

// A prompt is copied a few times, and a text that is one long word needs 40 bytes for each of its
// own while it is merged. A prompt that could be computed needs far more for its KV cache.
inline constexpr uint64_t kTokenizingBytesPerByte = 48;

// JSON is held as text, as parsed strings, and in its canonical form, each in a buffer that
// doubles.
inline constexpr uint64_t kParsingBytesPerByte = 6;
// What parsing `json` takes, with its values.
uint64_t ParsingBytes(std::string_view json);
// What turning a parsed request body into tokens and images takes.
uint64_t TokenizingBytes(const Json& body);

// What a reply holds for each token that it generates.
uint64_t HeldBytesPerToken(const api::Settings& settings);

// The memory of a request that has been read.
struct Footprint {
  explicit Footprint(const api::OpenAiRequest& request);

  // What it holds from its submission on, once its replies have so many tokens between them.
  uint64_t HeldBytes(size_t tokens) const { return held_for_prompts + tokens * held_per_token; }
  // What its response then takes as JSON, for the moment in which it is written.
  uint64_t ResponseBytes(size_t tokens) const {
    return response_for_prompts + tokens * response_per_token;
  }

  uint64_t held_for_prompts = 0;
  uint64_t held_per_token = 0;
  uint64_t response_for_prompts = 0;
  uint64_t response_per_token = 0;
  // The tokens to plan for: all that it may generate if they are scored, and otherwise none, since
  // those are small and `max_tokens` is often far more than an answer takes.
  size_t planned_tokens = 0;
  size_t most_positions = 0;  // Of its longest sequence, as far as that is known.
};

// A claim on the engine's budget for answers that grow. The weights give way at the next pass.
class AnswerMemory {
 public:
  explicit AnswerMemory(Engine& engine) : engine_(engine), claim_(engine.budget()) {}

  // Throws kMemory unless `bytes` would fit beside a sequence of so many positions.
  void Check(size_t positions, uint64_t bytes);
  // Throws kMemory if the budget has no room for `bytes`.
  void GrowTo(uint64_t bytes);
  void ShrinkTo(uint64_t bytes);
  // Grows by `token_bytes` with each token of `request`, which must not outlive this.
  void Follow(Request& request, uint64_t token_bytes);

 private:
  Engine& engine_;
  MemoryBudget::Claim claim_;
};

}  // namespace sluice::batch
