#include "text/chat/content_parts.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/utf8.h"
#include "image/data_url.h"

namespace sluice {

ContentPart Unreadable(std::string_view what, Refusal why) {
  ContentPart note = fmt::format("[{} was sent here, but you cannot read it.]", what);
  note.unreadable = std::make_shared<const Refusal>(std::move(why));
  return note;
}

ContentPart UnknownBlock(const Field& block) {
  constexpr size_t kMaxTypeBytes = 60;
  const std::string type = QuoteJson(RepairUtf8(block["type"].String().substr(0, kMaxTypeBytes)));
  return Unreadable(
      "Content of the type " + type,
      {fmt::format("{} has the type {}, which the model cannot read.", block.path(), type),
       fmt::format("{} has a type that the model cannot read.", block.path())});
}

ContentPart TextOrUnreadable(const Field& part) {
  const std::string& type = part["type"].String();
  if (type == "refusal") return part["refusal"].String();
  if (type.empty() || type == "text" || type.ends_with("_text"))
    return part["text"].Required(Json::Type::kString).text();
  return UnknownBlock(part);
}

ContentPart ImageAt(const Field& field) {
  const Field url = field.Is(Json::Type::kObject) ? field["url"] : field;
  try {
    return ImageFromDataUrl(url.path(), url.Required(Json::Type::kString).text());
  } catch (const Refusal& why) {
    return Unreadable("An image", why);
  }
}

ContentPart ImageIn(const Field& data) {
  try {
    return ImagePtr(std::make_shared<ImageFile>(
        data.path(), FileFromBase64(data.path(), data.Required(Json::Type::kString).text())));
  } catch (const Refusal& why) {
    return Unreadable("An image", why);
  }
}

ContentPart FileIn(const Field& data) {
  std::string_view what = "A file";
  try {
    std::string_view digits = data.Required(Json::Type::kString).text();
    if (digits.starts_with("data:")) digits = Base64OfDataUrl(data.path(), digits);
    std::string bytes = FileFromBase64(data.path(), digits);
    if (bytes.starts_with("%PDF")) {
      what = "A PDF";
      RefuseInput(
          "{} is a PDF, which the model cannot read. Send its text, or its pages as images.",
          data.path());
    }
    // Every image has a zero byte, and no text that the model could read has one.
    if (bytes.find('\0') == std::string::npos) {
      if (!IsValidUtf8(bytes)) RefuseInput("{} is text, but not UTF-8. Convert it.", data.path());
      return std::string(WithoutByteOrderMark(bytes));
    }
    return ImagePtr(std::make_shared<ImageFile>(data.path(), std::move(bytes)));
  } catch (const Refusal& why) {
    return Unreadable(what, why);
  }
}

ContentPart FileAt(const Field& file) {
  const Field data = file["file_data"];
  ContentPart part =
      data.given()
          ? FileIn(data)
          : Unreadable("A file",
                       Refusal(fmt::format("{} is missing. Sluice stores no files and fetches "
                                           "no URL, so put the file itself there.",
                                           data.path())));
  if (const std::string& name = file["filename"].String(); !name.empty() && !part.image)
    part.text = fmt::format("File: {}\n{}", name, part.text);
  return part;
}

void AppendBlock(ContentPart block, ChatMessage& message) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\n'; };
  // A blank between two blocks shows that the client has chosen how to separate them.
  const std::string_view before =
      message.content.empty() ? std::string_view() : message.content.back().text;
  if (!before.empty() && !block.text.empty() && !is_blank(before.back()) &&
      !is_blank(block.text.front()))
    block.text.insert(0, "\n\n");
  message.content.push_back(std::move(block));
}

bool HasCacheMark(const Field& part) {
  return part["cache_control"].given() || part["prompt_cache_breakpoint"].given();
}

void RefuseUnreadableQuestion(const ChatRequest& chat, size_t first_part) {
  if (chat.messages.empty() || chat.messages.back().role != Role::kUser || !chat.AllTools().empty())
    return;
  const std::span parts(chat.messages.back().content);
  for (const ContentPart& part : parts.subspan(std::min(first_part, parts.size()))) {
    if (part.unreadable) throw Refusal(*part.unreadable);
  }
}

}  // namespace sluice
