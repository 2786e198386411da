#include "text/chat/calls/xml_calls.h"

#include <string>
#include <utility>

#include "text/chat/calls/argument_writer.h"

namespace sluice {
namespace {

class XmlCallReader final : public CallReader {
 public:
  XmlCallReader(CallSink& sink, const ToolTypes* tools, bool python_scalars)
      : writer_(sink, python_scalars), tools_(tools) {}

  void Read(std::string_view text) override {
    held_ += text;
    while (writer_.in_value() ? ReadValue() : ReadTag()) {
    }
  }

  bool in_string() const override { return writer_.in_value(); }

  std::string End() override {
    if (writer_.in_value()) {
      // The model has left out the value's closing tag, and perhaps the function's too.
      if (held_ != "\n" && !held_.starts_with("\n</function>")) writer_.AddToValue(held_);
      held_.clear();
    }
    writer_.EndCall();
    return Stray();
  }

  std::string Cut() override {
    if (writer_.in_value()) writer_.AddToValue(std::exchange(held_, ""));
    writer_.Cut();
    return Stray();
  }

 private:
  std::string Stray() const { return std::string(WithoutBlanks(stray_ + held_)); }

  // Removes the first `count` bytes from `held_`, and returns them.
  std::string TakeHeld(size_t count) {
    std::string taken = held_.substr(0, count);
    held_.erase(0, count);
    return taken;
  }

  // Reads up to the end of the next tag. Returns false if that needs more text.
  bool ReadTag() {
    stray_ += TakeHeld(held_.find('<'));
    const size_t end = held_.find_first_of(kXmlTagEnds, 1);
    if (end == held_.npos) return false;
    const bool is_tag = held_[end] == '>';
    const std::string tag = TakeHeld(is_tag ? end + 1 : end);
    if (!is_tag || !OnTag(std::string_view(tag).substr(1, end - 1))) stray_ += tag;
    return true;
  }

  // Returns false if the tag means nothing here.
  bool OnTag(std::string_view tag) {
    constexpr std::string_view kFunction = "function=", kParameter = "parameter=";
    if (tag.starts_with(kFunction) && tag != kFunction) {
      name_ = tag.substr(kFunction.size());
      writer_.StartCall(name_);
    } else if (writer_.in_call() && tag.starts_with(kParameter)) {
      const std::string_view key = tag.substr(kParameter.size());
      writer_.StartValue(key, tools_ != nullptr ? tools_->Of(name_, key) : kAllTypes);
      at_value_start_ = true;
    } else if (writer_.in_call() && tag == "/function") {
      writer_.EndCall();
    } else {
      return false;
    }
    return true;
  }

  // Reads up to the next closing tag. Returns false if that needs more text.
  bool ReadValue() {
    if (held_.empty()) return false;
    if (std::exchange(at_value_start_, false) && held_.front() == '\n') held_.erase(0, 1);
    const size_t end = held_.find(kXmlValueEnd);
    if (end == held_.npos) {
      const size_t kept =
          std::max({TrailingPrefix(held_, kXmlValueEnd), TrailingPrefix(held_, "\n</parameter>"),
                    TrailingPrefix(held_, "\n</function>\n")});
      writer_.AddToValue(TakeHeld(held_.size() - kept));
      return false;
    }
    std::string last = TakeHeld(end);
    const bool on_own_line = last.ends_with('\n');
    if (on_own_line) last.pop_back();
    writer_.AddToValue(last);
    const std::string tag = TakeHeld(kXmlValueEnd.size());
    if (!on_own_line && EndsWithinJsonString()) {
      writer_.AddToValue(tag);
    } else {
      writer_.EndValue();
    }
    return true;
  }

  // Whether the value so far seems to be JSON that breaks off within one of its strings.
  bool EndsWithinJsonString() const {
    const std::string& value = writer_.held_value();
    if (IsBareString(writer_.types()) || value.find_first_of("\"[{") != 0) return false;
    bool quoted = false;
    for (size_t i = 0; i < value.size(); i += value[i] == '\\' ? 2 : 1) quoted ^= value[i] == '"';
    return quoted;
  }

  ArgumentWriter writer_;
  const ToolTypes* tools_;
  std::string name_;  // The tool that is being called.
  std::string held_;  // Text that may be the beginning of a tag.
  std::string stray_;
  bool at_value_start_ = false;
};

}  // namespace

std::unique_ptr<CallReader> NewXmlCallReader(CallSink& sink, const ToolTypes* tools,
                                             bool python_scalars) {
  return std::make_unique<XmlCallReader>(sink, tools, python_scalars);
}

}  // namespace sluice
