// The interface between MarkerParser, which finds where a turn's tool calls begin and end, and the
// readers of what stands between those markers.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace sluice {

// Takes a reader's calls as they are read.
class CallSink {
 public:
  virtual void StartCall(const std::string& name) = 0;
  // Adds `json` to the arguments of the call that was started last.
  virtual void AddArguments(std::string_view json) = 0;

 protected:
  ~CallSink() = default;
};

// Reads the text that follows one opening marker. End or Cut is the last call, and returns the text
// that belongs to no tool call. Its sink must outlive it.
class CallReader {
 public:
  virtual ~CallReader() = default;

  // `text` is whole characters, and may be split anywhere between them.
  virtual void Read(std::string_view text) = 0;
  // Offers a further opening marker. Returns false if the reader has no use for one.
  virtual bool ReadOpening() { return false; }
  // Whether the text ends within a string, where a marker is text, as in code that mentions it.
  virtual bool in_string() const = 0;
  // The model has written a closing marker or ended its turn.
  virtual std::string End() = 0;
  // The output was cut short, so a call that is open must not become valid JSON.
  virtual std::string Cut() = 0;
};

inline constexpr std::string_view kCallBlanks = " \t\r\n";

// Returns how many bytes at the end of `text` are among `characters`.
inline size_t TrailingRun(std::string_view text, std::string_view characters) {
  return text.size() - (text.find_last_not_of(characters) + 1);
}

// Returns the length of the longest end of `text` that `word` begins with.
inline size_t TrailingPrefix(std::string_view text, std::string_view word) {
  while (!text.ends_with(word)) word.remove_suffix(1);
  return word.size();
}

inline std::string_view WithoutBlanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kCallBlanks), text.size()));
  return text.substr(0, text.size() - TrailingRun(text, kCallBlanks));
}

}  // namespace sluice
