// Makes a call's JSON arguments from keys and unquoted values, for the formats that write each
// argument as an element.
#pragma once

#include <string>
#include <string_view>

#include "text/chat/calls/call_reader.h"
#include "text/chat/calls/tool_types.h"

namespace sluice {

// A value that can only be a string is streamed, and any other is sent once it is complete. Until
// EndCall, the arguments are not valid JSON. The sink must outlive the writer.
class ArgumentWriter {
 public:
  // With `python_scalars`, the model writes None for null even where a string could stand.
  ArgumentWriter(CallSink& sink, bool python_scalars)
      : sink_(sink), python_scalars_(python_scalars) {}

  bool in_call() const { return state_ != State::kNoCall; }
  bool in_value() const { return state_ == State::kHeldValue || state_ == State::kString; }
  Types types() const { return types_; }
  // The text of the open value, if it is not being streamed.
  const std::string& held_value() const { return value_; }

  // StartCall ends any call that is open, and StartValue any value. StartValue needs a call.
  void StartCall(const std::string& name);
  void StartValue(std::string_view key, Types types);
  void AddToValue(std::string_view text);
  // These two do nothing if there is nothing to end.
  void EndValue();
  void EndCall();
  // Sends what there is of an open value, and closes nothing.
  void Cut();

 private:
  enum class State { kNoCall, kNoArguments, kHeldValue, kString, kAfterValue };

  std::string HeldValueAsJson() const;

  CallSink& sink_;
  bool python_scalars_;
  State state_ = State::kNoCall;
  Types types_ = kAllTypes;
  std::string value_;
};

}  // namespace sluice
