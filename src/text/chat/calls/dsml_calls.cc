#include "text/chat/calls/dsml_calls.h"

#include <optional>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "text/chat/calls/argument_writer.h"

namespace sluice {
namespace {

std::optional<std::string_view> DsmlAttribute(std::string_view tag, std::string_view name) {
  const std::string opening = fmt::format(" {}=\"", name);
  // A key may itself end with an attribute's name, so each quoted value is skipped whole.
  for (size_t open = tag.find('"'); open != tag.npos; open = tag.find('"')) {
    const size_t close = tag.find('"', open + 1);
    if (close == tag.npos) break;
    if (tag.substr(0, open + 1).ends_with(opening)) return tag.substr(open + 1, close - open - 1);
    tag.remove_prefix(close + 1);
  }
  return std::nullopt;
}

class DsmlCallReader final : public CallReader {
 public:
  explicit DsmlCallReader(CallSink& sink) : writer_(sink, /*python_scalars=*/false) {}

  void Read(std::string_view text) override {
    if (in_tag_) {
      const size_t end = text.find_first_of(">\n");
      tag_ += text.substr(0, end);
      if (end == text.npos) return;
      text.remove_prefix(end + 1);
      EndTag();
    }
    held_ += text;
    Release(TrailingPrefix(held_, "</"));
  }

  // Any tag ends a value, whether it is the right one or not.
  bool ReadOpening() override {
    if (in_tag_) EndTag();
    held_.clear();
    writer_.EndValue();
    in_tag_ = true;
    return true;
  }

  bool in_string() const override { return writer_.in_value(); }

  std::string End() override {
    if (in_tag_) EndTag();
    Release(0);
    writer_.EndCall();
    return std::string(WithoutBlanks(stray_));
  }

  // A tag that was cut has no effect, or it might close a call or begin one with half a name.
  std::string Cut() override {
    if (writer_.in_value()) Release(0);
    writer_.Cut();
    return std::string(WithoutBlanks(stray_));
  }

 private:
  // Passes on all of `held_` but its last `kept` bytes.
  void Release(size_t kept) {
    const std::string_view text = std::string_view(held_).substr(0, held_.size() - kept);
    if (writer_.in_value()) {
      writer_.AddToValue(text);
    } else {
      stray_ += text;
    }
    held_.erase(0, text.size());
  }

  // A tag's attributes show what it is, even if the model wrote a wrong bracket before it.
  void EndTag() {
    in_tag_ = false;
    const std::string whole = std::exchange(tag_, "");
    const std::string_view tag = WithoutBlanks(whole);
    const std::optional<std::string_view> name = DsmlAttribute(tag, "name");
    if (tag.starts_with("invoke ") && name && !name->empty()) {
      writer_.StartCall(std::string(*name));
    } else if (tag.starts_with("parameter ") && name && writer_.in_call()) {
      const bool is_string = DsmlAttribute(tag, "string") != "false";
      writer_.StartValue(*name, is_string ? kStringType : kAllTypes - kStringType);
    } else if (tag == "invoke" || tag == "tool_calls") {
      writer_.EndCall();
    } else if (tag != "parameter") {
      stray_ += fmt::format("\n{}\n", tag);
    }
  }

  ArgumentWriter writer_;
  bool in_tag_ = true;
  std::string tag_;   // The text since the last marker, while its ">" has not come.
  std::string held_;  // A "<" or "</" that may be the beginning of a tag.
  std::string stray_;
};

}  // namespace

std::unique_ptr<CallReader> NewDsmlCallReader(CallSink& sink) {
  return std::make_unique<DsmlCallReader>(sink);
}

}  // namespace sluice
