#include "engine/generation/cache_marks.h"

#include <algorithm>

namespace sluice::api {
namespace {

// A character for private use, with which no real text is likely to begin.
constexpr const char* kProbeText = "\xEE\x80\x80";

// Returns how many tokens of `prompt` are also the first of `probe`, where an image is one token.
size_t CommonTokens(const TokenizedPrompt& prompt, const ChatPrompt& probe) {
  size_t at = 0;
  auto image = prompt.images.begin();
  for (const TokenId id : probe.ids) {
    if (at == prompt.ids.size() || prompt.ids[at] != id) break;
    at = image != prompt.images.end() && image->position == at ? (image++)->end() : at + 1;
  }
  return at;
}

// A chat with one more part after the marked one diverges from `prompt` where that part ends. The
// rest of the chat stays, since a format may write a message differently if others follow it.
size_t EndOfPart(const ChatFormat& format, ChatRequest& chat, ChatMessage& message, size_t part,
                 const TokenizedPrompt& prompt) {
  std::vector<ContentPart>& content = message.content;
  const auto probe = content.insert(content.begin() + static_cast<ptrdiff_t>(part) + 1, kProbeText);
  size_t end = CommonTokens(prompt, format.Compose(chat));
  content.erase(probe);
  if (end == 0 || end == prompt.ids.size()) return 0;
  // The last token of a text may merge with what follows it in another prompt.
  if (!content[part].image) --end;
  // The tokens just before an image stand for that image too, and another prompt may have another.
  for (const PlacedImage& each : prompt.images) {
    if (each.position >= end)
      return std::min(end, each.position - std::min(each.position, kImageLeadTokens));
  }
  return end;
}

// A chat with the same tools and another system prompt diverges from `prompt` after the tools, if
// the format puts them first.
size_t EndOfTools(const ChatFormat& format, const ChatRequest& chat,
                  const TokenizedPrompt& prompt) {
  const ChatRequest probe = {
      .messages = {{Role::kSystem, {kProbeText}}, {Role::kUser, {kProbeText}}},
      .effort = chat.effort,
      .tools = chat.tools};
  return std::max<size_t>(CommonTokens(prompt, format.Compose(probe)), 1) - 1;
}

}  // namespace

std::vector<CacheMark> FindCacheMarks(const ChatFormat& format, ChatRequest& chat,
                                      const TokenizedPrompt& prompt) {
  std::vector<CacheMark> marks;
  size_t tried = 0;
  for (auto message = chat.messages.rbegin(); message != chat.messages.rend(); ++message) {
    for (size_t part = message->content.size(); part-- > 0 && tried < kMaxCacheMarks;) {
      if (!message->content[part].ends_shared_prefix) continue;
      ++tried;
      if (const size_t end = EndOfPart(format, chat, *message, part, prompt); end > 0)
        marks.push_back({end, part + 1 == message->content.size()});
    }
  }
  if (chat.tools_end_shared_prefix) marks.push_back({EndOfTools(format, chat, prompt)});
  std::ranges::sort(marks, {}, &CacheMark::position);
  return marks;
}

}  // namespace sluice::api
