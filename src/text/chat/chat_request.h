#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json/field.h"
#include "image/image_file.h"

namespace sluice {

// How much the model thinks before it answers. kNone turns thinking off.
enum class Effort { kNone, kLow, kHigh, kMax };

// Takes the four names, and the ones other services use: minimal is low, medium high, xhigh max.
std::optional<Effort> ParseEffort(std::string_view name);
Effort ParseEffort(const Field& field);  // Throws kInput.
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
};

struct ChatMessage {
  Role role = Role::kUser;
  std::vector<ContentPart> content;
  std::string name;                  // The speaker's, or for kTool the tool's. May be empty.
  std::string reasoning;             // kAssistant only.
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

// All that decides a chat prompt and the form of its answer, whatever API it came through. Plain
// data.
struct ChatRequest {
  std::vector<ChatMessage> messages;
  Effort effort = Effort::kMax;
  std::optional<size_t> thinking_budget;  // In tokens.
  // The last message is the assistant's, and the model goes on with it.
  bool prefill = false;

  std::vector<Json> tools;  // As the client sent them: {"type": "function", "function": {...}}.
  ToolChoice tool_choice = ToolChoice::kAuto;
  std::string named_tool;  // For kNamed.
  bool parallel_tool_calls = true;

  ResponseFormat response_format = ResponseFormat::kText;
  Json response_schema;                                   // For kJsonSchema.
  std::string response_schema_path = kDefaultSchemaPath;  // What errors call it.

  // Whether the prompt leaves the model inside its reasoning: OutputParser's `thinking`.
  bool StartsInReasoning() const;
  bool ForcesCall() const {
    return tool_choice == ToolChoice::kRequired || tool_choice == ToolChoice::kNamed;
  }
  // Returns `tools`, and then the tools that system messages declare.
  std::vector<const Json*> AllTools() const;
  // Whether a schema or a rule for calls limits what may follow the reasoning.
  bool LimitsResponse() const;
};

// Reads a chat-completions body, ignoring the fields that are not among those.
// Throws kInput, naming the field.
ChatRequest ParseChatRequest(const Json& body, Effort default_effort = Effort::kMax);
// Likewise for a data URL, alone or as an object's "url".
ImagePtr ParseImageUrl(const Field& field);

// Likewise for its response_format: the kind, and the schema.
std::pair<ResponseFormat, Json> ParseResponseFormat(const Field& field);

}  // namespace sluice
