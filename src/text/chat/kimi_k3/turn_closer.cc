#include "text/chat/kimi_k3/turn_closer.h"

#include <algorithm>
#include <optional>
#include <vector>

namespace sluice {
namespace {

// Which elements of an assistant message are open.
class OpenElements {
 public:
  explicit OpenElements(std::string_view channel) {
    Open("message");
    Open(channel);
  }

  void Apply(const Tag& tag) {
    if (tag.opens) {
      Open(tag.name());
      return;
    }
    // Closing an element closes those inside it. A response can be closed from within the
    // reasoning.
    auto element = std::find(names_.begin(), names_.end(), tag.name());
    if (element == names_.end() && tag.name() == "response") {
      element = std::find(names_.begin(), names_.end(), "think");
      answered_ = true;
    }
    names_.erase(element, names_.end());
  }

  // Returns the name that a regular turn would have in its next opening or closing tag.
  std::string_view NextName(bool opens) const {
    if (names_.empty()) return "message";
    if (!opens) return names_.back();
    if (names_.back() == "tools") return "call";
    if (names_.back() == "call") return "argument";
    return answered_ ? "tools" : "response";
  }

  void CloseAll(MarkupWriter& out) {
    for (; !names_.empty(); names_.pop_back()) {
      if (names_.back() == "message" && !answered_) out.Element("response", {}, "");
      out.Close(names_.back());
    }
  }

 private:
  // Unknown and repeated elements are not worth closing. That also bounds the stack.
  void Open(std::string_view name) {
    const auto* known = std::ranges::find(kElementNames, name);
    if (known != std::end(kElementNames) && std::ranges::count(names_, name) == 0)
      names_.push_back(*known);
    answered_ = answered_ || name == "response" || name == "tools";
  }

  std::vector<std::string_view> names_;  // The open elements, outermost first.
  bool answered_ = false;
};

// Returns what a header that was cut needs before its separator.
std::string_view RestOfHeader(std::string_view header, std::string_view likely_name) {
  if (likely_name.starts_with(header)) return likely_name.substr(header.size());
  return std::count(header.begin(), header.end(), '"') % 2 == 1 ? "\"" : "";
}

}  // namespace

void CloseTurn(const Tokenizer& tokenizer, std::string_view channel,
               std::span<const TokenId> generated, MarkupWriter& out) {
  const ControlTokens control = MarkupControlTokens(tokenizer);
  if (!generated.empty() && generated.back() == control.end_of_message) return;

  OpenElements elements(channel);
  MarkupReader reader(tokenizer, control);
  for (const TokenId id : generated) {
    if (const std::optional<Tag> tag = reader.Push(id).tag) elements.Apply(*tag);
  }
  if (reader.holds_text()) {
    // A separator would turn that text into part of a header.
    if (const std::optional<Tag> tag = reader.Finish().tag) elements.Apply(*tag);
  } else if (std::optional<Tag> tag = reader.unfinished()) {
    const std::string_view rest = RestOfHeader(tag->header, elements.NextName(tag->opens));
    out.Text(rest);
    out.EndHeader();
    tag->header += rest;
    elements.Apply(*tag);
  }
  elements.CloseAll(out);
  out.EndMessage();
}

}  // namespace sluice
