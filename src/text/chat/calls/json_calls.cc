#include "text/chat/calls/json_calls.h"

#include <optional>
#include <utility>
#include <vector>

#include "base/json/json.h"

namespace sluice {
namespace {

// Removes leading blanks from `text`, and then `word` if it comes next. Returns whether it did.
bool SkipWord(std::string_view& text, std::string_view word) {
  text.remove_prefix(std::min(text.find_first_not_of(kCallBlanks), text.size()));
  if (!text.starts_with(word)) return false;
  text.remove_prefix(word.size());
  return true;
}

// Follows the nesting of a JSON value, to find its end.
struct JsonNesting {
  // Returns the offset of the bracket that closes the value, or npos if `text` lacks it.
  size_t Advance(std::string_view text) {
    for (size_t i = 0; i < text.size(); ++i) {
      const char c = text[i];
      if (in_string) {
        in_string = escaped || c != '"';
        escaped = !escaped && c == '\\';
      } else if (c == '"') {
        in_string = true;
      } else if (c == '{' || c == '[') {
        ++depth;
      } else if ((c == '}' || c == ']') && --depth == 0) {
        return i;
      }
    }
    return text.npos;
  }

  int depth = 0;
  bool in_string = false;
  bool escaped = false;
};

class JsonCallReader final : public CallReader {
 public:
  explicit JsonCallReader(CallSink& sink) : sink_(sink) {}

  void Read(std::string_view text) override {
    size_t known = held_.size();
    held_ += text;
    if (part_ == Part::kHead) {
      ReadHead();
      known = 0;
    }
    if (part_ != Part::kArguments) return;
    const size_t end = arguments_.Advance(std::string_view(held_).substr(known));
    if (end != held_.npos) part_ = Part::kTail;
    const size_t count =
        end != held_.npos ? known + end : held_.size() - TrailingRun(held_, kCallBlanks);
    sink_.AddArguments(std::string_view(held_).substr(0, count));
    held_.erase(0, count);
  }

  bool in_string() const override { return part_ == Part::kArguments && arguments_.in_string; }

  std::string End() override {
    if (part_ == Part::kHead) return ReadWhole();
    if (part_ == Part::kArguments) return "";
    sink_.AddArguments(held_.substr(0, 1));
    return std::string(TextAfterCall());
  }

  // A call that was cut keeps its last brace back, unless the model had gone on to other text.
  std::string Cut() override {
    if (part_ == Part::kHead) return held_;
    return part_ == Part::kTail && !TextAfterCall().empty() ? End() : "";
  }

 private:
  // A call is read in three parts: up to its arguments, the arguments, and what follows them.
  enum class Part { kHead, kArguments, kTail };

  void ReadHead() {
    std::string_view rest = held_;
    if (!SkipWord(rest, "{") || !SkipWord(rest, R"("name")") || !SkipWord(rest, ":") ||
        !SkipWord(rest, "\""))
      return;
    const std::string_view name = rest.substr(0, rest.find_first_of("\"\\"));
    rest.remove_prefix(name.size());
    if (name.empty() || !SkipWord(rest, "\"") || !SkipWord(rest, ",") ||
        !SkipWord(rest, R"("arguments")") || !SkipWord(rest, ":") || !SkipWord(rest, "{")) {
      return;
    }
    sink_.StartCall(std::string(name));
    held_ = '{' + std::string(rest);
    part_ = Part::kArguments;
  }

  // A call that does not begin with its name and then its arguments is parsed whole, or else is
  // text.
  std::string ReadWhole() {
    const Json call = IsJson(held_) ? ParseJson(held_) : Json();
    if (call["name"].text().empty()) return held_;
    // Models also call the arguments "parameters", or put them beside the name.
    const std::string_view key = call["arguments"].is_null() ? "parameters" : "arguments";
    std::vector<Json::Member> others = call.members();
    std::erase_if(others, [&](const Json::Member& each) {
      return each.key == "name" || each.key == key || each.key == "arguments" ||
             (each.key == "type" && each.value.text() == "function");
    });
    const Json arguments =
        call[key].is_null() ? Json::Object(std::exchange(others, {})) : call[key];
    sink_.StartCall(call["name"].text());
    sink_.AddArguments(arguments.type() == Json::Type::kString
                           ? arguments.text()
                           : PrintJson(arguments, JsonStyle::kSpaced));
    return others.empty() ? "" : PrintJson(Json::Object(std::move(others)), JsonStyle::kSpaced);
  }

  // In kTail, what is held begins with the last brace of the arguments, and then the call's own.
  std::string_view TextAfterCall() const {
    std::string_view rest = std::string_view(held_).substr(1);
    if (SkipWord(rest, "}")) SkipWord(rest, "");
    return rest;
  }

  CallSink& sink_;
  Part part_ = Part::kHead;
  std::string held_;
  JsonNesting arguments_;
};

// Gives each object of the list to a JsonCallReader. From the first character that has no place in
// a list of objects, all is text.
class CallListReader final : public CallReader {
 public:
  explicit CallListReader(CallSink& sink) : sink_(sink) {}

  void Read(std::string_view text) override {
    while (!text.empty() && !left_list_) {
      if (call_) {
        const size_t end = nesting_.Advance(text);
        call_->Read(text.substr(0, end == text.npos ? end : end + 1));
        if (end == text.npos) return;
        text.remove_prefix(end + 1);
        EndCall();
      } else if (text.front() == '{') {
        call_.emplace(sink_);
        nesting_ = {};
      } else if (std::string_view("[], \t\r\n").find(text.front()) != text.npos) {
        text.remove_prefix(1);
      } else {
        left_list_ = true;
      }
    }
    stray_ += text;
  }

  bool in_string() const override { return call_ && call_->in_string(); }

  std::string End() override {
    if (call_) EndCall();
    return stray_;
  }

  std::string Cut() override { return call_ ? stray_ + call_->Cut() : stray_; }

 private:
  void EndCall() {
    stray_ += call_->End();
    call_.reset();
  }

  CallSink& sink_;
  std::optional<JsonCallReader> call_;
  JsonNesting nesting_;
  bool left_list_ = false;
  std::string stray_;
};

}  // namespace

std::unique_ptr<CallReader> NewJsonCallReader(CallSink& sink) {
  return std::make_unique<JsonCallReader>(sink);
}

std::unique_ptr<CallReader> NewCallListReader(CallSink& sink) {
  return std::make_unique<CallListReader>(sink);
}

}  // namespace sluice
