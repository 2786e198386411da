// The interface of a chat format, which writes a conversation as tokens and parses the model's
// answer. Sluice runs no Jinja: it recognizes a model's template, and picks the format from the
// tables in chat_format.cc and roles/role_style.cc.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat/calls/tool_types.h"
#include "text/chat/chat_request.h"
#include "text/chat/turn_marks.h"
#include "text/chat/turn_parser.h"
#include "text/tokenizer/tokenizer.h"

namespace sluice {

// A prompt in which one placeholder stands for each image.
struct ChatPrompt {
  struct Slot {
    size_t position;
    ImagePtr image;
  };

  std::vector<TokenId> ids;
  std::vector<Slot> slots;  // The images, in the order of their positions.
};

// The special tokens that give a format its structure. Those that a format lacks are kNoToken.
struct ControlTokens {
  // Without `end_of_sequence_id`, `end_id` is the only token that ends a turn.
  ControlTokens(TokenId open_id, TokenId close_id, TokenId separator_id, TokenId end_id,
                std::optional<TokenId> end_of_sequence_id = std::nullopt)
      : open(open_id),
        close(close_id),
        separator(separator_id),
        end_of_message(end_id),
        end_of_sequence(end_of_sequence_id.value_or(end_id)) {}

  bool IsStop(TokenId id) const { return id == end_of_message || id == end_of_sequence; }

  TokenId open, close, separator, end_of_message, end_of_sequence;
};

// A format's tokenizer must outlive it. It is immutable, so any number of threads may call it at
// once.
class ChatFormat {
 public:
  // Which grammar describes a turn.
  enum class Syntax {
    kTags,      // K3's nested tags.
    kRoles,     // ChatML and its like, with each tool call as JSON between two markers.
    kXmlCalls,  // ChatML, with each tool call as the elements of calls/xml_calls.h.
    kCallList,  // One marker, and then all tool calls as a JSON list.
    kDsml,      // DeepSeek's turn, with tool calls as the elements of calls/dsml_calls.h.
  };

  // Returns the names of all formats, with commas between them.
  static std::string Names();
  // Throws kUsage unless a format has that name.
  static void CheckName(std::string_view name);

  // Returns the format called `name` or, if that is empty, the one that the tokenizer's chat
  // template renders. Throws kCheckpoint if the template is missing or unknown, or the tokenizer
  // lacks the format's markers.
  static std::unique_ptr<ChatFormat> Require(const Tokenizer& tokenizer,
                                             std::string_view name = "");
  // Returns null where Require throws kCheckpoint.
  static std::unique_ptr<ChatFormat> Of(const Tokenizer& tokenizer, std::string_view name = "");

  virtual ~ChatFormat() = default;

  virtual Syntax syntax() const = 0;
  virtual const ControlTokens& control() const = 0;
  virtual bool has_images() const { return false; }
  // Returns the effort that the model will use when a request asks for `asked`.
  virtual Effort EffortFor(Effort asked) const {
    return asked == Effort::kDefault ? Effort::kMax : asked;
  }

  // Returns the whole prompt, up to where the model starts to write. Throws kInput for what the
  // format cannot express.
  virtual ChatPrompt Compose(const ChatRequest& request) const = 0;
  std::vector<TokenId> Encode(const ChatRequest& request) const { return Compose(request).ids; }
  // Throws kInput if the prompt for `request` opens no answer, so that there is nothing to
  // generate.
  virtual void CheckAnswerable(const ChatRequest& /*request*/) const {}
  // Continues a conversation without encoding it again, so that the KV cache stays valid.
  // `generated` is all that the model wrote after the last prompt, with its stop token if it wrote
  // one; it may be cut anywhere, or empty. `effort` is that of the first prompt. Returns the ids to
  // put after `generated`: what its turn lacks to be closed, the user's message, and a new opening.
  virtual ChatPrompt ComposeNextTurn(std::span<const TokenId> generated, const ChatMessage& user,
                                     Effort effort) const = 0;
  // Removes the previous turn's reasoning from a prompt that ComposeNextTurn has continued, if the
  // model was trained without it.
  virtual void DropOldReasoning(std::vector<TokenId>& /*prompt*/) const {}

  // Finds the prefix cache's breakpoints in `prompt`. It needs only the ids, so it also serves a
  // client that writes the format itself.
  virtual TurnMarks FindMarks(std::span<const TokenId> prompt) const = 0;
  // Returns a parser for one turn. `thinking` says whether the turn begins with the reasoning,
  // rather than the response. `tools` must outlive the parser, and is null if the model may call
  // none.
  virtual std::unique_ptr<TurnParser> NewParser(bool thinking, const ToolTypes* tools) const = 0;

  // Returns the ids that end the model's turn.
  std::vector<TokenId> stop_tokens() const {
    return {control().end_of_message, control().end_of_sequence};
  }
};

}  // namespace sluice
