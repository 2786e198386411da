#include "serve/protocols/conversation.h"

#include <algorithm>
#include <optional>

#include "text/chat/content_parts.h"

namespace sluice::api {
namespace {

// Damaged pixels are found only by decoding them. In the engine that would fail this turn and all
// later ones, so images of the size that agents send are decoded here first, for about a second.
class TrialDecoder {
 public:
  explicit TrialDecoder(const ReserveMemory& reserve) : reserve_(reserve) {}

  std::optional<Refusal> FindDamage(const ImageFile& image) {
    constexpr uint64_t kMaxImageBytes = 48'000'000;
    if (image.decoding_bytes() > kMaxImageBytes || image.size().area() > pixels_left_)
      return std::nullopt;
    pixels_left_ -= image.size().area();
    try {
      if (reserve_) reserve_(image.decoding_bytes());
      image.Decode();
    } catch (const Refusal& damage) {
      return damage;
    } catch (const Error& error) {
      // Without the memory for a trial, the engine finds any damage.
      if (error.kind() != ErrorKind::kMemory) throw;
    }
    return std::nullopt;
  }

 private:
  const ReserveMemory& reserve_;
  size_t pixels_left_ = 100'000'000;
};

// Returns why the model reads no images, if it does not.
std::optional<std::string> WhyBlind(const TextProcessor& processor) {
  if (!processor.format().has_images())
    return "images cannot be read: this model has no vision tower that Sluice runs. Send text "
           "only.";
  try {
    processor.vision_support().config();
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

void ReplaceUnreadableImages(const TextProcessor& processor, const ReserveMemory& reserve,
                             ChatRequest& chat) {
  if (std::ranges::none_of(chat.messages, &ChatMessage::HasImages)) return;
  const std::optional<std::string> blind = WhyBlind(processor);
  TrialDecoder decoder(reserve);
  for (ChatMessage& message : chat.messages) {
    for (ContentPart& part : message.content) {
      if (!part.image) continue;
      std::optional<Refusal> why = blind
                                       ? Refusal(fmt::format("{}: {}", part.image->name(), *blind))
                                       : decoder.FindDamage(*part.image);
      if (!why) continue;
      const bool marked = part.ends_shared_prefix;
      part = Unreadable("An image", std::move(*why));
      part.ends_shared_prefix = marked;
    }
  }
}

// A client that shortens its history may cut a tool's result off from its call. Some chat formats
// need the tool's name all the same.
void NameOrphanResults(ChatRequest& chat) {
  size_t open_calls = 0;
  for (ChatMessage& message : chat.messages) {
    if (message.role == Role::kAssistant) open_calls = message.tool_calls.size();
    if (message.role != Role::kTool) continue;
    if (open_calls > 0) {
      --open_calls;
    } else if (message.name.empty()) {
      message.name = "unknown";
    }
  }
}

bool IsBlank(char c) { return c == ' ' || c == '\n'; }

}  // namespace

ChatMessage& Conversation::TurnOf(Role role) {
  if (chat.messages.empty() || chat.messages.back().role != role) chat.messages.push_back({role});
  return chat.messages.back();
}

void Conversation::FitTo(const TextProcessor& processor, const ReserveMemory& reserve) {
  ReplaceUnreadableImages(processor, reserve, chat);
  RefuseUnreadableQuestion(chat);
  NameOrphanResults(chat);
  for (const ChatMessage& message : chat.messages) {
    for (const ContentPart& part : message.content) {
      if (part.unreadable)
        warnings.Add(fmt::format("The model got a note instead: {}", part.unreadable->what()));
    }
  }
}

Opening Conversation::Open(const TextProcessor& processor, const Defaults& defaults,
                           const ReserveMemory& reserve) {
  FitTo(processor, reserve);
  if (!chat.thinking_budget && !chat.prefill) chat.thinking_budget = defaults.thinking_budget;
  if (chat.thinking_budget == kNoTokenLimit) chat.thinking_budget.reset();
  Opening opening = OpenChat(processor, std::exchange(chat, {}), {}, reserve);
  WarnOfUnenforced(opening, warnings);
  return opening;
}

void AppendBlock(ContentPart block, ChatMessage& message) {
  // A blank between two blocks shows that the client has chosen how to separate them.
  const std::string_view before =
      message.content.empty() ? std::string_view() : message.content.back().text;
  if (!before.empty() && !block.text.empty() && !IsBlank(before.back()) &&
      !IsBlank(block.text.front()))
    block.text.insert(0, "\n\n");
  message.content.push_back(std::move(block));
}

void WarnOfUnenforced(const Opening& opening, Warnings& warnings) {
  if (!opening.grammar) return;
  for (const std::string& place : opening.grammar->unenforced())
    warnings.Add(fmt::format("This part of a schema is not enforced: {}", place));
}

}  // namespace sluice::api
