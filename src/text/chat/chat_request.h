// A conversation with its tools and settings, independent of the protocol that brought it and of
// the model's chat format, and the parser for OpenAI's form of it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json/field.h"
#include "image/image_file.h"

namespace sluice {

// How much the model thinks before it answers. kNone turns thinking off. kDefault says that nobody
// has chosen, and ChatFormat::EffortFor replaces it.
enum class Effort { kNone, kLow, kHigh, kMax, kDefault };

// Accepts none, low, high and max, and the names that other services use: minimal is low, medium is
// high, and xhigh is max.
std::optional<Effort> ParseEffort(std::string_view name);
Effort ParseEffort(const Field& field);  // Throws kInput for an unknown name.
std::string_view EffortName(Effort effort);

enum class Role { kSystem, kUser, kAssistant, kTool };

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // Meant to be a JSON object, but any text can be encoded.

  bool operator==(const ToolCall&) const = default;
};

// A text, which is tokenized by itself, or an image.
struct ContentPart {
  // NOLINTBEGIN(google-explicit-constructor)
  ContentPart(std::string words) : text(std::move(words)) {}
  ContentPart(const char* words) : text(words) {}
  ContentPart(ImagePtr file) : image(std::move(file)) {}
  // NOLINTEND(google-explicit-constructor)

  std::string text;
  ImagePtr image;
  // Whether the client says, with `cache_control`, that later prompts will share all up to here.
  bool ends_shared_prefix = false;
};

struct ChatMessage {
  Role role = Role::kUser;
  std::vector<ContentPart> content;
  std::string name;       // The speaker's name, or for kTool the tool's. It may be empty.
  std::string reasoning;  // kAssistant only.
  std::vector<ToolCall> tool_calls;  // kAssistant only.
  std::string tool_call_id;          // kTool only.
  std::vector<Json> tools;           // kSystem only: declared here, in place of the content.
  bool reasoning_given = false;  // The request had a field for the reasoning, if only an empty one.

  bool HasContent() const;
  bool HasImages() const;
};

enum class ToolChoice { kAuto, kNone, kRequired, kNamed };
enum class ResponseFormat { kText, kJsonObject, kJsonSchema };

inline constexpr const char* kDefaultSchemaPath = "response_format.json_schema.schema";

// Plain data that holds all that decides a chat prompt and the form of its answer.
struct ChatRequest {
  std::vector<ChatMessage> messages;
  Effort effort = Effort::kDefault;
  std::optional<size_t> thinking_budget;  // The limit on tokens of reasoning.
  // Whether answers from before the user's last message keep their reasoning in the prompt, if the
  // request says so. Only some formats offer that choice.
  std::optional<bool> keep_old_reasoning;
  // Whether the last message is the assistant's, and the model is to continue it.
  bool prefill = false;

  // The tools as the client sent them: {"type": "function", "function": {...}}.
  std::vector<Json> tools;
  ToolChoice tool_choice = ToolChoice::kAuto;
  std::string named_tool;  // The tool that kNamed asks for.
  bool parallel_tool_calls = true;

  ResponseFormat response_format = ResponseFormat::kText;
  Json response_schema;  // The schema that kJsonSchema asks for.
  // Whether a schema that cannot be enforced in full is refused. Otherwise the rest is enforced.
  bool response_schema_strict = true;
  std::string response_schema_path = kDefaultSchemaPath;  // What errors call the schema.

  // Whether the prompt leaves the model inside its reasoning. ChatFormat::NewParser needs this.
  bool StartsInReasoning() const;
  bool ForcesCall() const {
    return tool_choice == ToolChoice::kRequired || tool_choice == ToolChoice::kNamed;
  }
  // Returns `tools`, and then the tools that system messages declare.
  std::vector<const Json*> AllTools() const;
  // Whether a schema or a rule for calls limits what may follow the reasoning.
  bool LimitsResponse() const;
};

// Reads a chat-completions body, and ignores the fields that ChatRequest lacks. This and the next
// two functions throw kInput, naming the field.
ChatRequest ParseChatRequest(const Json& body, Effort default_effort = Effort::kDefault);
// Reads an image from a data URL, given alone or as an object's "url".
ImagePtr ParseImageUrl(const Field& field);

// Reads a response_format, and returns its kind and its schema.
std::pair<ResponseFormat, Json> ParseResponseFormat(const Field& field);

}  // namespace sluice
