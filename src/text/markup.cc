#include "text/markup.h"

#include "base/error.h"
#include "text/utf8.h"

namespace sluice {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

TokenId RequireSpecial(const Tokenizer& tokenizer, std::string_view name) {
  if (const std::optional<TokenId> id = tokenizer.FindSpecial(name)) return *id;
  Fail(ErrorKind::kCheckpoint,
       "tokenizer_config.json has no token {}, which the chat format needs. Use Kimi K3's "
       "tokenizer files, or a raw prompt.",
       name);
}

std::string ReplaceAll(std::string_view text, std::string_view from, std::string_view to) {
  std::string out;
  for (size_t at = text.find(from); at != kNowhere; at = text.find(from)) {
    out.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return out.append(text);
}

std::string Unescape(std::string_view value) {
  return ReplaceAll(ReplaceAll(value, "&quot;", "\""), "&amp;", "&");
}

}  // namespace

std::string EscapeAttribute(std::string_view value) {
  return ReplaceAll(ReplaceAll(value, "&", "&amp;"), "\"", "&quot;");
}

ControlTokens::ControlTokens(const Tokenizer& tokenizer)
    : open(RequireSpecial(tokenizer, "<|open|>")),
      close(RequireSpecial(tokenizer, "<|close|>")),
      separator(RequireSpecial(tokenizer, "<|sep|>")),
      end_of_message(RequireSpecial(tokenizer, "<|end_of_msg|>")),
      end_of_sequence(RequireSpecial(tokenizer, "[EOS]")) {}

void MarkupWriter::Text(std::string_view text) {
  const std::vector<TokenId> ids = tokenizer_.Encode(text);
  ids_.insert(ids_.end(), ids.begin(), ids.end());
}

void MarkupWriter::Image(const ImagePtr& image) {
  const auto add = [&](std::string_view name) { ids_.push_back(RequireSpecial(tokenizer_, name)); };
  add("<|media_begin|>");
  Text(fmt::format("image {}x{}", image->size().width, image->size().height));
  add("<|media_content|>");
  slots_.push_back({ids_.size(), image});
  add("<|media_pad|>");
  add("<|media_end|>");
}

void MarkupWriter::Open(std::string_view name, const std::vector<Attribute>& attributes) {
  ids_.push_back(control_.open);
  Text(name);
  for (const Attribute& attribute : attributes) {
    Text(" " + std::string(attribute.key));
    Text("=\"");
    Text(EscapeAttribute(attribute.value));
    Text("\"");
  }
  EndHeader();
}

void MarkupWriter::Close(std::string_view name) {
  ids_.push_back(control_.close);
  Text(name);
  EndHeader();
}

void MarkupWriter::Element(std::string_view name, const std::vector<Attribute>& attributes,
                           std::string_view text) {
  Open(name, attributes);
  Text(text);
  Close(name);
}

std::string_view Tag::name() const { return std::string_view(header).substr(0, header.find(' ')); }

std::optional<std::string> Tag::Attribute(std::string_view key) const {
  std::string_view rest = std::string_view(header).substr(name().size());
  while (true) {
    const size_t equals = rest.find("=\"");
    if (equals == kNowhere) return std::nullopt;
    const size_t start = equals + 2;
    const size_t end = rest.find('"', start);
    if (end == kNowhere) return std::nullopt;
    const std::string_view before = rest.substr(0, equals);
    if (before.substr(before.rfind(' ') + 1) == key) {
      return RepairUtf8(Unescape(rest.substr(start, end - start)));
    }
    rest.remove_prefix(end + 1);
  }
}

MarkupReader::Step MarkupReader::Push(TokenId id) {
  if (id == control_.open || id == control_.close) {
    return {.tag = std::exchange(unfinished_, Tag{.opens = id == control_.open})};
  }
  if (id == control_.separator) return {.tag = std::exchange(unfinished_, std::nullopt)};
  if (tokenizer_.IsSpecial(id)) return {};
  if (!unfinished_) return {.text = tokenizer_.Bytes(id)};
  unfinished_->header += tokenizer_.Bytes(id);
  return {};
}

}  // namespace sluice
