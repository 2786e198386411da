#include "text/chat/calls/argument_writer.h"

#include <utility>

#include <fmt/format.h>

#include "base/utf8.h"

namespace sluice {

void ArgumentWriter::StartCall(const std::string& name) {
  EndCall();
  sink_.StartCall(name);
  state_ = State::kNoArguments;
}

void ArgumentWriter::StartValue(std::string_view key, Types types) {
  EndValue();
  sink_.AddArguments(
      fmt::format("{}{}: ", state_ == State::kNoArguments ? "{" : ", ", QuoteJson(key)));
  types_ = types;
  state_ = State::kHeldValue;
}

void ArgumentWriter::AddToValue(std::string_view text) {
  if (state_ == State::kString) return sink_.AddArguments(EscapeJson(text));
  value_ += text;
  const bool may_be_null = (types_ & kNullType) != 0 && value_.size() <= sizeof("null") - 1;
  if (!IsBareString(types_) || may_be_null) return;
  sink_.AddArguments('"' + EscapeJson(std::exchange(value_, "")));
  state_ = State::kString;
}

void ArgumentWriter::EndValue() {
  if (!in_value()) return;
  sink_.AddArguments(state_ == State::kString ? "\"" : HeldValueAsJson());
  value_.clear();
  state_ = State::kAfterValue;
}

void ArgumentWriter::EndCall() {
  EndValue();
  if (in_call()) sink_.AddArguments(state_ == State::kNoArguments ? "{}" : "}");
  state_ = State::kNoCall;
}

void ArgumentWriter::Cut() {
  if (state_ == State::kHeldValue) sink_.AddArguments('"' + EscapeJson(value_));
}

// A value that is not JSON becomes a string, and so does one of a wrong type if strings are
// allowed.
std::string ArgumentWriter::HeldValueAsJson() const {
  const bool takes_strings = (types_ & kStringType) != 0;
  std::string_view json = WithoutBlanks(value_);
  if (python_scalars_ || !takes_strings) {
    constexpr std::pair<std::string_view, std::string_view> kScalars[] = {
        {"None", "null"}, {"True", "true"}, {"False", "false"}};
    for (const auto& [python, scalar] : kScalars) json = json == python ? scalar : json;
  }
  // The parser skips a byte-order mark, which is not valid within the arguments.
  if (!IsJson(json) || WithoutByteOrderMark(json) != json) return QuoteJson(value_);
  const Types json_types = IsBareString(types_) ? types_ & kNullType : types_;
  const bool fits = !takes_strings || (TypeOf(ParseJson(json)) & json_types) != 0;
  return fits ? std::string(json) : QuoteJson(value_);
}

}  // namespace sluice
