#include "text/chat/kimi_k3/markup.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "base/utf8.h"

namespace sluice {
namespace {

TokenId RequireSpecial(const Tokenizer& tokenizer, std::string_view name) {
  if (const std::optional<TokenId> id = tokenizer.FindSpecial(name)) return *id;
  Fail(ErrorKind::kCheckpoint,
       "tokenizer_config.json has no token {}, which K3's chat format needs. Use the tokenizer "
       "files that were published with the model, or a raw prompt.",
       name);
}

std::string Unescape(std::string_view value) {
  return ReplaceAll(ReplaceAll(value, "&quot;", "\""), "&amp;", "&");
}

constexpr std::string_view kAttributeOpenings[] = {
    " tool=", " index=", " key=", " type=", " role=", " name="};
// The ways in which models misspell the separator in ordinary tokens. A spelling comes before any
// shorter one that it begins with.
constexpr std::string_view kSpeltSeparators[] = {"<|sep|>", "<|sep|", "<|sep>",
                                                 "<|sep",   "<sep>",  "|sep|>"};

size_t NameLength(std::string_view text) {
  constexpr std::string_view kNameBytes =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
  return std::min(text.find_first_not_of(kNameBytes), text.size());
}

// Returns the offset after the attributes that begin at `at`. A value may lack its closing quote.
size_t SkipAttributes(std::string_view header, size_t at) {
  while (header.substr(at).starts_with(' ')) {
    const size_t key_end = at + 1 + NameLength(header.substr(at + 1));
    if (!header.substr(key_end).starts_with("=\"")) break;
    at = std::min(header.find('"', key_end + 2), header.size() - 1) + 1;
  }
  return at;
}

// Whether `header` is a name alone, or a known name and attributes. The attributes of any other
// name would be lost with their tag.
bool IsWellFormed(std::string_view header) {
  const std::string_view name = header.substr(0, NameLength(header));
  const bool known = std::ranges::count(kElementNames, name) != 0;
  return header.find_first_not_of(' ', known ? SkipAttributes(header, name.size()) : name.size()) ==
         std::string_view::npos;
}

// Whether more bytes could make `header` well-formed, or end it with a misspelt separator. A header
// is held back only so long, or the answer after a lost separator would not be streamed.
bool MayStillBeMarkup(std::string_view header) {
  const std::string_view rest = header.substr(SkipAttributes(header, NameLength(header)));
  if (rest.starts_with(' ')) {
    const std::string_view after_key = rest.substr(1 + NameLength(rest.substr(1)));
    return after_key.empty() || after_key == "=";
  }
  return std::ranges::any_of(kSpeltSeparators,
                             [&](std::string_view each) { return each.starts_with(rest); });
}

// Divides a header that is not well-formed, or has no separator, into a known tag and text.
MarkupReader::Step SplitHeader(const Tag& tag) {
  const std::string_view header = tag.header;
  const auto* name = std::ranges::find_if(
      kElementNames, [&](std::string_view each) { return header.starts_with(each); });
  const size_t end = name == std::end(kElementNames) ? 0 : SkipAttributes(header, name->size());
  std::string_view rest = header.substr(end);
  const auto begins_with_rest = [&](std::string_view each) { return each.starts_with(rest); };
  // The output was cut within a name or a key.
  if (end == 0 ? std::ranges::any_of(kElementNames, begins_with_rest)
               : std::ranges::any_of(kAttributeOpenings, begins_with_rest))
    rest = "";
  const auto* separator = std::ranges::find_if(
      kSpeltSeparators, [&](std::string_view each) { return rest.starts_with(each); });
  if (separator != std::end(kSpeltSeparators)) rest.remove_prefix(separator->size());
  MarkupReader::Step step = {.text = std::string(rest)};
  if (end > 0) step.tag = Tag{tag.opens, std::string(header.substr(0, end))};
  return step;
}

}  // namespace

std::string EscapeAttribute(std::string_view value) {
  return ReplaceAll(ReplaceAll(value, "&", "&amp;"), "\"", "&quot;");
}

ControlTokens MarkupControlTokens(const Tokenizer& tokenizer) {
  const auto id = [&](std::string_view name) { return RequireSpecial(tokenizer, name); };
  return {id("<|open|>"), id("<|close|>"), id("<|sep|>"), id("<|end_of_msg|>"), id("[EOS]")};
}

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
    if (equals == std::string_view::npos) return std::nullopt;
    const size_t start = equals + 2;
    const size_t end = std::min(rest.find('"', start), rest.size());
    const std::string_view before = rest.substr(0, equals);
    if (before.substr(before.rfind(' ') + 1) == key) {
      return RepairUtf8(Unescape(rest.substr(start, end - start)));
    }
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
}

MarkupReader::Step MarkupReader::Push(TokenId id) {
  if (id == control_.open || id == control_.close) {
    Step step = Finish();
    unfinished_ = Tag{.opens = id == control_.open};
    return step;
  }
  if (id == control_.separator) {
    if (unfinished_ && !IsWellFormed(unfinished_->header)) return Finish();
    return {.tag = std::exchange(unfinished_, std::nullopt)};
  }
  if (tokenizer_.IsSpecial(id)) return {};
  if (!unfinished_) return {.text = std::string(tokenizer_.Bytes(id))};
  std::string& header = unfinished_->header;
  header += tokenizer_.Bytes(id);
  // Each token checks the whole header, so its length is bounded. A request's keys fit many times.
  constexpr size_t kMaxHeaderBytes = 16 << 10;
  return header.size() <= kMaxHeaderBytes && MayStillBeMarkup(header) ? Step{} : Finish();
}

MarkupReader::Step MarkupReader::Finish() {
  const std::optional<Tag> tag = std::exchange(unfinished_, std::nullopt);
  return tag ? SplitHeader(*tag) : Step{};
}

bool MarkupReader::holds_text() const {
  return unfinished_ && !SplitHeader(*unfinished_).text.empty();
}

}  // namespace sluice
