// Reads the parts of a message's content that protocols have in common. A part that the model
// cannot read becomes a note that says so, since a client sends its whole history with every turn,
// and a refusal would end the conversation for good.
#pragma once

#include <string>
#include <string_view>

#include "base/json/field.h"
#include "text/chat/chat_request.h"

namespace sluice {

// Returns the note for something unreadable. `what` is its name in the note, such as "A PDF".
ContentPart Unreadable(std::string_view what, Refusal why);
// Returns the note for a block or an item of a type that Sluice does not know.
ContentPart UnknownBlock(const Field& block);

// Returns the text of a part that has one of the types for text, and otherwise UnknownBlock.
ContentPart TextOrUnreadable(const Field& part);
// Reads an image from a data URL, given alone or as an object's "url".
ContentPart ImageAt(const Field& field);
// Reads an image from base64.
ContentPart ImageIn(const Field& data);
// Reads a file from base64 or a data URL. The model can read it if it is an image or UTF-8 text.
ContentPart FileIn(const Field& data);
// Reads OpenAI's object for a file, which has `file_data` and perhaps a `filename`.
ContentPart FileAt(const Field& file);

// Appends `block` to `message` as a paragraph of its own.
void AppendBlock(ContentPart block, ChatMessage& message);

// Whether the client marks `part` as the end of a prefix that is worth caching.
bool HasCacheMark(const Field& part);

// Throws the cause if the user's last message has an unreadable part from `first_part` on, since
// the answer would be worthless. A chat with tools passes, since agents put their tools' files into
// such a message.
void RefuseUnreadableQuestion(const ChatRequest& chat, size_t first_part = 0);

}  // namespace sluice
