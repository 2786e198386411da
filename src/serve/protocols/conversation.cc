#include "serve/protocols/conversation.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "text/chat/content_parts.h"

namespace sluice::api {
namespace {

// Damaged pixels are found only by decoding them. In the engine that would fail this turn, though
// no later one, so the newest images of the size that agents send are decoded here first.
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
  size_t pixels_left_ = 16'000'000;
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
  for (size_t i = chat.messages.size(); i-- > 0;) {
    for (ContentPart& part : chat.messages[i].content) {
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
void NameResults(std::span<const ToolCall> calls, std::span<ChatMessage* const> results) {
  std::map<std::string_view, std::string_view> names_by_id;
  for (const ToolCall& call : calls) {
    if (!call.id.empty()) names_by_id.emplace(call.id, call.name);
  }
  // If no result has the id of a call, they answer the calls in their order.
  const bool by_id = std::ranges::any_of(
      results, [&](const ChatMessage* each) { return names_by_id.contains(each->tool_call_id); });
  for (size_t i = by_id ? 0 : calls.size(); i < results.size(); ++i) {
    const auto call = names_by_id.find(results[i]->tool_call_id);
    if (results[i]->name.empty())
      results[i]->name = call != names_by_id.end() ? call->second : "unknown";
  }
}

void NameOrphanResults(ChatRequest& chat) {
  std::span<const ToolCall> calls;
  std::vector<ChatMessage*> results;
  for (ChatMessage& message : chat.messages) {
    if (message.role == Role::kTool) results.push_back(&message);
    if (message.role != Role::kAssistant) continue;
    NameResults(calls, std::exchange(results, {}));
    calls = message.tool_calls;
  }
  NameResults(calls, results);
}

}  // namespace

ChatMessage& Conversation::TurnOf(Role role) {
  if (chat.messages.empty() || chat.messages.back().role != role) chat.messages.push_back({role});
  return chat.messages.back();
}

void Conversation::FitTo(const TextProcessor& processor, const ReserveMemory& reserve) {
  ReplaceUnreadableImages(processor, reserve, chat);
  if (question_start) RefuseUnreadableQuestion(chat, *question_start);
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

void WarnOfUnenforced(const Opening& opening, Warnings& warnings) {
  if (!opening.grammar) return;
  for (const std::string& place : opening.grammar->unenforced())
    warnings.Add(fmt::format("This part of a schema is not enforced: {}", place));
}

}  // namespace sluice::api
