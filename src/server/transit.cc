#include "server/transit.h"

#include <algorithm>

#include "api/dialects/call.h"
#include "base/units.h"

namespace sluice::server {

std::optional<api::Fault> Hold(Quota::Part& part, size_t bytes) {
  if (part.Resize(bytes)) return std::nullopt;
  if (bytes <= part.limit())
    return api::Fault{api::Status::kBusy, "too many large requests are under way. Try again."};
  return api::Fault{api::Status::kTooLarge,
                    fmt::format("the request needs {} of memory, and the server has {} for "
                                "requests. Send fewer or shorter prompts, or raise --memory.",
                                FormatSize(bytes), FormatSize(part.limit()))};
}

size_t DecodingBytes(std::string_view body) {
  constexpr size_t kCopies = 12;  // Of its text, and ids for it, at worst one for each byte.
  const auto begins_value = [](char c) { return c == ',' || c == '[' || c == '{'; };
  const size_t values = std::ranges::count_if(body, begins_value);
  return kCopies * body.size() + 2 * sizeof(Json) * std::min(values, api::kMostBodyValues);
}

size_t WaitingBytes(const api::Query& query) {
  constexpr size_t kReplyBytes = 4096;
  constexpr size_t kScoreBytes = 300;  // As JSON values, and then as text.
  const api::Settings& settings = query.settings;
  const size_t scores =
      settings.score_prompt && settings.alternatives ? 1 + *settings.alternatives : 0;
  // Each reply has the prompt in its request, and in its text.
  const size_t token_bytes =
      sizeof(TokenId) + query.replies_each * (2 * sizeof(TokenId) + scores * kScoreBytes);
  size_t bytes = 0;
  for (const api::Opening& opening : query.openings) {
    bytes += query.replies_each * kReplyBytes * (1 + opening.pictures.size()) +
             opening.ids.size() * token_bytes;
    for (const PlacedPicture& each : opening.pictures) bytes += each.picture.held_bytes;
  }
  return bytes;
}

}  // namespace sluice::server
