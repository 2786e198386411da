// A conversation with its tools and settings, independent of the protocol that brought it and of
// the model's chat format, and the parser for OpenAI's form of it.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/json/field.h"
#include "base/refusal.h"
#include "image/image_file.h"

namespace sluice {

// How much the model thinks before it answers. kNone turns thinking off. kDefault says that nobody
// has chosen, and ChatFormat::EffortFor replaces it.
enum class Effort { kNone, kLow, kHigh, kMax, kDefault };

// Accepts none, low, high and max, and the names that other services use: minimal is low, medium is
// high, and xhigh is max.
std::optional<Effort> ParseEffort(std::string_view name);
// Returns `fallback` if the field is absent, "auto" or "default". Throws kInput for an unknown
// name.
Effort ParseEffort(const Field& field, Effort fallback);
std::string_view EffortName(Effort effort);

// A limit of this many tokens is beyond any context, and stands for none.
inline constexpr size_t kNoTokenLimit = INT32_MAX;
// Reads a number of tokens. It returns kNoTokenLimit for -1, "inf" and any larger number, which are
// how clients say "no limit". Throws kInput.
size_t ParseTokenLimit(const Field& field);

enum class Role { kSystem, kUser, kAssistant, kTool };

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // Meant to be a JSON object, but any text can be encoded.

  bool operator==(const ToolCall&) const = default;
};

// Returns the text of a call's arguments, which a client sends as a string or as an object.
std::string ParseCallArguments(const Field& field);

// A custom tool takes free text. The model sees it as a function with this one string argument.
inline constexpr std::string_view kCustomToolArgument = "input";
// Returns the arguments of a call that gives `input` to a custom tool.
std::string CustomToolArguments(std::string_view input);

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
  // Why the model cannot read what the client sent here, if so. `text` is then a note that says so.
  std::shared_ptr<const Refusal> unreadable;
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
  bool tools_end_shared_prefix = false;  // Whether one of them has `cache_control`.
  ToolChoice tool_choice = ToolChoice::kAuto;
  std::string named_tool;  // The tool that kNamed asks for.
  // If there are any, the model may call only these tools, though the prompt declares all.
  std::set<std::string> allowed_tools;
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
  // Whether `tool_choice` leaves the model free to call the tool of that name.
  bool MayCall(const std::string& tool) const;
  // Returns `tools`, and then the tools that system messages declare.
  std::vector<const Json*> AllTools() const;
  // Whether a schema or a rule for calls limits what may follow the reasoning.
  bool LimitsResponse() const;
};

// Reads a chat-completions body, and ignores the fields that ChatRequest lacks. Throws kInput,
// naming the field.
ChatRequest ParseChatRequest(const Json& body, Effort default_effort = Effort::kDefault);

// Reads the members of `body` that give the answer a format, in the spellings of OpenAI, llama.cpp
// and vLLM. Throws kInput, naming the field.
void ParseResponseFormat(const Field& body, ChatRequest& request);

}  // namespace sluice
