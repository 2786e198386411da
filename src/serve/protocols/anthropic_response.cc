#include <nlohmann/json.hpp>

#include "serve/protocols/anthropic.h"
#include "serve/protocols/block_responder.h"

namespace sluice::api {
namespace {

// Clients expect a signature on each thinking block, and send it back. Sluice never checks it.
constexpr std::string_view kSignature = "unsigned";

// In this protocol, `input_tokens` excludes the cached tokens.
Values MessageUsage(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", usage.cached_tokens},
          {"output_tokens", usage.answer_tokens},
          {"output_tokens_details", {{"thinking_tokens", usage.reasoning_tokens}}}};
}

class MessageResponder final : public BlockResponder {
 public:
  MessageResponder(std::string id, std::string model, size_t max_tokens, Warnings warnings)
      : id_(std::move(id)),
        model_(std::move(model)),
        max_tokens_(max_tokens),
        warnings_(std::move(warnings)) {}

  std::string Begin(const ReplyGroup& group) override {
    const Opening& opening = group.query().openings.front();
    first_kind_ = opening.form == Opening::Form::kReasoning ? Kind::kReasoning : Kind::kContent;
    const Usage usage = {.prompt_tokens = opening.ids.size()};
    return Event({{"type", "message_start"}, {"message", EmptyMessage(usage)}});
  }

  // Claude Code gives up on a stream that has only pings for ten minutes, but takes an empty delta
  // for progress. So the block that the answer will probably begin with is opened early.
  std::string KeepAlive(const Progress& /*progress*/) override {
    const std::string opening = blocks().empty() ? OpenBlock({first_kind_}) : "";
    return Event({{"type", "ping"}}) + opening + Extend("");
  }

  std::string Fail(const Fault& fault) override {
    return Event(FaultJson(Vendor::kAnthropic, fault));
  }

 private:
  using Kind = Block::Kind;

  static Values BlockJson(const Block& block) {
    if (block.kind == Kind::kContent) return {{"type", "text"}, {"text", block.text}};
    if (block.kind == Kind::kReasoning) {
      return {{"type", "thinking"},
              {"thinking", block.text},
              {"signature", block.text.empty() ? "" : kSignature}};
    }
    return {{"type", "tool_use"},
            {"id", block.call_id},
            {"name", block.tool},
            {"input", block.ArgumentObject()}};
  }

  Values BlockEvent(const char* type) const {
    return {{"type", type}, {"index", blocks().size() - 1}};
  }

  std::string Delta(const char* type, const char* key, std::string_view text) const {
    Values event = BlockEvent("content_block_delta");
    event["delta"] = {{"type", type}, {key, text}};
    return Event(event);
  }

  std::string Open() override {
    Values event = BlockEvent("content_block_start");
    event["content_block"] = BlockJson(blocks().back());
    return Event(event);
  }

  std::string Extend(const std::string& text) override {
    const Kind kind = blocks().back().kind;
    return kind == Kind::kContent     ? Delta("text_delta", "text", text)
           : kind == Kind::kReasoning ? Delta("thinking_delta", "thinking", text)
                                      : Delta("input_json_delta", "partial_json", text);
  }

  std::string Close() override {
    const bool signs = blocks().back().kind == Kind::kReasoning;
    return (signs ? Delta("signature_delta", "signature", kSignature) : "") +
           Event(BlockEvent("content_block_stop"));
  }

  std::string Conclude(const ReplyGroup& group) override {
    return Event({{"type", "message_delta"},
                  {"delta", Ending(group)},
                  {"usage", MessageUsage(group.usage())}}) +
           Event({{"type", "message_stop"}});
  }

  Values Result(const ReplyGroup& group) const override {
    Values message = EmptyMessage(group.usage());
    for (const Block& block : blocks()) message["content"].push_back(BlockJson(block));
    message.update(Ending(group));
    return message;
  }

  Values EmptyMessage(const Usage& usage) const {
    Values message = {{"id", id_},
                      {"type", "message"},
                      {"role", "assistant"},
                      {"model", model_},
                      {"content", Values::array()},
                      {"stop_reason", nullptr},
                      {"stop_sequence", nullptr},
                      {"usage", MessageUsage(usage)}};
    warnings_.AddTo(message);
    return message;
  }

  Values Ending(const ReplyGroup& group) const {
    const Reply& reply = group.replies().front();
    const std::string_view finish = reply.finish_reason();
    Values ending = {{"stop_reason", "end_turn"}, {"stop_sequence", nullptr}};
    if (finish == "length") {
      const bool full =
          reply.answer().finish == Finish::kLength && reply.tokens().size() < max_tokens_;
      ending["stop_reason"] = full ? "model_context_window_exceeded" : "max_tokens";
    } else if (finish == "tool_calls") {
      ending["stop_reason"] = "tool_use";
    } else if (!reply.stop_string().empty()) {
      ending = {{"stop_reason", "stop_sequence"}, {"stop_sequence", reply.stop_string()}};
    }
    return ending;
  }

  std::string id_;
  std::string model_;
  size_t max_tokens_;
  Warnings warnings_;
  Kind first_kind_ = Kind::kContent;
};

}  // namespace

std::unique_ptr<Responder> MakeMessageResponder(const std::string& key, std::string model,
                                                size_t max_tokens, Warnings warnings) {
  return std::make_unique<MessageResponder>("msg_" + key, std::move(model), max_tokens,
                                            std::move(warnings));
}

}  // namespace sluice::api
