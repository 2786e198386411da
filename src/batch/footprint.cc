#include "batch/footprint.h"

#include <algorithm>

#include <fmt/format.h>

#include "api/token_score.h"

namespace sluice::batch {
namespace {

// A value lies in a vector that doubles, and gets a Field with its path when it is read.
constexpr uint64_t kParsedValueBytes = 3 * sizeof(Json);
constexpr uint64_t kReplyBytes = 4096;
// A token's id is in the reply, the job, the sequence and the answer, and its text in the parser.
constexpr uint64_t kPlainTokenBytes = 128;
// One token of a response's text or list of ids, as a JSON value and then as text.
constexpr uint64_t kResponseTokenBytes = 96;
// One log probability as JSON values, which the library copies as it builds, and then as text.
constexpr uint64_t kChatScoreBytes = 1400, kCompletionScoreBytes = 320;
// A prefill may claim the whole budget for a while. An answer may run so far ahead of its claim.
constexpr uint64_t kShortfallBytes = kUnclaimedBytes / 16;

uint64_t TextBytesIn(const Json& value) {
  uint64_t bytes = value.type() == Json::Type::kString ? value.text().size() : 1;
  for (const Json& item : value.items()) bytes += TextBytesIn(item);
  for (const auto& [key, member] : value.members()) {
    // An image is only decoded from base64, which the bytes counted for parsing cover.
    if (key != "image_url") bytes += key.size() + TextBytesIn(member);
  }
  return bytes;
}

uint64_t HeldScoreBytes(const api::Settings& settings) {
  if (!settings.alternatives) return 0;
  return 4 * sizeof(api::TokenScore) + 2 * sizeof(api::Odds) * *settings.alternatives;
}

}  // namespace

uint64_t ParsingBytes(std::string_view json) {
  uint64_t values = 1;
  bool in_string = false;
  for (size_t at = 0; at < json.size(); ++at) {
    const char c = json[at];
    if (c == '"') in_string = !in_string;
    if (c == '\\') ++at;
    if (!in_string && (c == ',' || c == '[' || c == '{')) ++values;
  }
  return kParsingBytesPerByte * json.size() + kParsedValueBytes * values;
}

uint64_t TokenizingBytes(const Json& body) {
  uint64_t bytes = 0;
  for (const char* key : {"prompt", "messages", "tools", "response_format"})
    bytes += TextBytesIn(body[key]);
  return kTokenizingBytesPerByte * bytes;
}

uint64_t HeldBytesPerToken(const api::Settings& settings) {
  return kPlainTokenBytes + HeldScoreBytes(settings);
}

Footprint::Footprint(const api::OpenAiRequest& request) {
  const api::Query& query = request.query;
  const api::Settings& settings = query.settings;
  const bool chat = request.form.endpoint == api::Endpoint::kChat;
  const uint64_t scores = settings.alternatives ? 1 + *settings.alternatives : 0;
  held_per_token = HeldBytesPerToken(settings);
  response_per_token = kResponseTokenBytes + scores * kChatScoreBytes;
  if (!chat && scores > 0)
    response_per_token = kResponseTokenBytes + (1 + scores) * kCompletionScoreBytes;

  // No answer is longer than the context, and this keeps the products below from overflowing.
  const size_t limit = std::clamp<size_t>(settings.max_tokens.value_or(1), 1, UINT32_MAX);
  for (const api::Opening& opening : query.openings) {
    const uint64_t tokens = query.replies_each * opening.ids.size();
    // The prompt is in the opening, and for each reply in its request, its job and its sequence.
    held_for_prompts += 5 * sizeof(TokenId) * tokens +
                        query.replies_each * kReplyBytes * (1 + opening.pictures.size());
    for (const PlacedPicture& each : opening.pictures) held_for_prompts += each.picture.held_bytes;
    if (settings.score_prompt) held_for_prompts += tokens * HeldScoreBytes(settings);
    if (request.form.echo) response_for_prompts += tokens * response_per_token;
    if (request.form.token_ids) response_for_prompts += tokens * kResponseTokenBytes;
    if (scores > 0) planned_tokens += query.replies_each * limit;
    most_positions = std::max(most_positions, opening.ids.size() + limit - 1);
  }
}

void AnswerMemory::Check(size_t positions, uint64_t bytes) {
  if (bytes <= kShortfallBytes) return;
  const Model& model = engine_.model();
  // The scheduler keeps a few rows of logits for sampling.
  const MemorySize logits = {.host = 8 * model.vocabulary * sizeof(float)};
  engine_.CheckRoom(claim_,
                    model.state.Size(engine_.backend(), positions) +
                        Pass::Size(model, engine_.backend(), 1) + logits + MemorySize{bytes},
                    fmt::format("a text of {} tokens with its response", positions));
}

void AnswerMemory::GrowTo(uint64_t bytes) {
  if (bytes <= claim_.size().host) return;
  if (bytes > claim_.room().host + kShortfallBytes)
    engine_.CheckRoom(claim_, {bytes}, "the answer");
  claim_.Resize({std::min(bytes, claim_.room().host)});
}

void AnswerMemory::ShrinkTo(uint64_t bytes) {
  claim_.Resize({std::min(bytes, claim_.size().host)});
}

void AnswerMemory::Follow(Request& request, uint64_t token_bytes) {
  request.on_token = [this, token_bytes, tokens = uint64_t{0}](TokenId) mutable {
    GrowTo(++tokens * token_bytes);
  };
}

}  // namespace sluice::batch
