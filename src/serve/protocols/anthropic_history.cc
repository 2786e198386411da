// Reads the system prompt and the messages of Anthropic's Messages API.

#include "serve/protocols/anthropic.h"
#include "serve/protocols/fields.h"
#include "text/chat/content_parts.h"

namespace sluice::api {
namespace {

using Type = Json::Type;

class HistoryReader {
 public:
  explicit HistoryReader(Conversation& conversation) : conversation_(conversation) {}

  void ReadSystem(const Field& content) {
    ChatMessage message = {.role = Role::kSystem};
    ReadContent(content, message);
    if (message.HasContent()) conversation_.chat.messages.push_back(std::move(message));
    conversation_.tools.DeclareLoaded();
  }

  // `precedes_user` says whether a user's message comes later.
  void ReadTurn(const Field& message, bool precedes_user) {
    const Field content = message["content"];
    const std::string& role = message["role"].String();
    if (role != "user" && role != "assistant" && role != "system")
      message["role"].Reject("user, assistant or system");
    if (!content.given() && !message["output_config"].given())
      content.Reject("a string or an array of blocks");
    if (precedes_user && message["clear_at"].String() == "next_user_message") return;
    if (role == "system") return ReadSystem(content);
    if (role == "assistant") return ReadAssistant(content);
    RequireContent(content);
    const std::vector<ChatMessage>& earlier = conversation_.chat.messages;
    if (conversation_.question_start) {
      const bool joins = !earlier.empty() && earlier.back().role == Role::kUser;
      conversation_.question_start = joins ? earlier.back().content.size() : 0;
    }
    if (content.Is(Type::kString)) return ReadContent(content, conversation_.TurnOf(Role::kUser));
    for (const Field& block : content.Items()) {
      block["type"].String() == "tool_result" ? ReadResult(block)
                                              : ReadBlock(block, conversation_.TurnOf(Role::kUser));
    }
    conversation_.tools.DeclareLoaded();
  }

 private:
  // Claude Code sends a billing note as a system block. It differs in every request, so it is
  // dropped, or the prefix cache would never hit.
  static bool IsBillingNote(const Field& text, const ChatMessage& message) {
    return message.role == Role::kSystem && text.Is(Type::kString) &&
           text.String().starts_with("x-anthropic-billing-header:") &&
           text.String().find('\n') == std::string::npos;
  }

  static void Mark(const Field& block, ChatMessage& message) {
    if (HasCacheMark(block) && !message.content.empty())
      message.content.back().ends_shared_prefix = true;
  }

  // `content` is a string or an array of blocks.
  void ReadContent(const Field& content, ChatMessage& message) {
    if (!content.Is(Type::kString)) {
      for (const Field& block : content.Items()) ReadBlock(block, message);
    } else if (!IsBillingNote(content, message)) {
      AppendBlock(content.String(), message);
    }
  }

  void ReadBlock(const Field& block, ChatMessage& message) {
    const std::string& type = block["type"].String();
    if (type == "image") {
      AppendBlock(ImageOf(block["source"]), message);
    } else if (type == "document" || type == "search_result") {
      ReadDocument(block, message);
    } else if (type == "tool_reference") {
      conversation_.tools.Load(block["tool_name"].String());
      AppendBlock(fmt::format("The tool {} is available.", block["tool_name"].String()), message);
    } else if (type == "tool_addition" || type == "tool_removal") {
      ReadToolChange(block, message);
    } else if (!IsBillingNote(block["text"], message)) {
      AppendBlock(TextOrUnreadable(block), message);
    }
    Mark(block, message);
  }

  static ContentPart Unfetched(std::string_view what, const Field& source) {
    return Unreadable(what, Refusal(fmt::format(R"({} must be "base64", with the file in data, )"
                                                "since Sluice stores no files and fetches no URL.",
                                                source["type"].path())));
  }

  static ContentPart ImageOf(const Field& source) {
    if (source["url"].String().starts_with("data:")) return ImageAt(source);
    return source["type"].String() == "base64" ? ImageIn(source["data"])
                                               : Unfetched("An image", source);
  }

  void ReadDocument(const Field& block, ChatMessage& message) {
    const Field source = block["source"];
    std::string heading;
    for (const auto& [key, label] :
         {std::pair("title", "Title"), {"source", "Source"}, {"context", "Context"}}) {
      if (block[key].Is(Type::kString))
        heading += fmt::format("{}: {}\n", label, block[key].String());
    }
    if (!heading.empty()) AppendBlock(heading + '\n', message);
    if (block["type"].String() == "search_result") return ReadContent(block["content"], message);
    const std::string& type = source["type"].String();
    if (type == "content") return ReadContent(source["content"], message);
    AppendBlock(type == "text"     ? source["data"].Required(Type::kString).text()
                : type == "base64" ? FileIn(source["data"])
                                   : Unfetched("A document", source),
                message);
  }

  void ReadToolChange(const Field& block, ChatMessage& message) {
    const Field tool = block["tool"];
    if (block["type"].String() == "tool_removal") {
      AppendBlock(conversation_.tools.Remove(tool), message);
    } else if (tool["definition"].given()) {
      conversation_.tools.Define(tool["definition"]);
    } else {
      conversation_.tools.Load(tool["name"].String());
    }
  }

  void ReadResult(const Field& block) {
    ChatMessage result = {.role = Role::kTool,
                          .tool_call_id = block["tool_use_id"].Required(Type::kString).text()};
    // The chat formats have no field for a tool's status, so the text says it.
    const std::string& status = block["status"].String();
    if (block["is_error"].IsTrue() || status == "failed") result.content.emplace_back("Error: ");
    if (status == "running") result.content.emplace_back("Still running: ");
    ReadContent(block["content"], result);
    Mark(block, result);
    conversation_.chat.messages.push_back(std::move(result));
  }

  // An answer's text blocks are joined as they are, since citations split them within sentences.
  void ReadAssistant(const Field& content) {
    ChatMessage& turn = conversation_.TurnOf(Role::kAssistant);
    if (content.Is(Type::kString)) return AppendBlock(content.String(), turn);
    for (const Field& block : content.Items()) {
      const std::string& type = block["type"].String();
      if (type == "thinking") {
        turn.reasoning += block["thinking"].String();
      } else if (type == "tool_use") {
        turn.tool_calls.push_back(
            {block["id"].String(), block["name"].Required(Type::kString).text(),
             PrintJson(block["input"].Required(Type::kObject), JsonStyle::kSpaced)});
      } else if (type == "compaction") {
        AppendBlock(block["content"].String(), turn);
        for (const Field& change : block["tool_changes"].Items()) ReadToolChange(change, turn);
      } else if (type == "mcp_tool_result") {
        ReadContent(block["content"], turn);
      } else if (type != "redacted_thinking" && type != "fallback") {
        turn.content.push_back(TextOrUnreadable(block));
        Mark(block, turn);
      }
    }
  }

  Conversation& conversation_;
};

}  // namespace

void ReadMessagesHistory(const Field& body, Conversation& conversation) {
  HistoryReader reader(conversation);
  reader.ReadSystem(body["system"]);
  const std::vector<Field> messages = body["messages"].Items();
  if (messages.empty()) body["messages"].Reject("an array of at least one message");
  size_t last_user = 0;
  for (size_t i = 0; i < messages.size(); ++i) {
    if (messages[i]["role"].String() == "user") last_user = i;
  }
  for (size_t i = 0; i < messages.size(); ++i) reader.ReadTurn(messages[i], i < last_user);
}

}  // namespace sluice::api
