// Reads lines from standard input. On a terminal it offers editing and history, through libedit.
#pragma once

#include <optional>
#include <string>

#include "cli/shared/input.h"

struct editline;
struct historyW;

namespace sluice::cli {

class LineEditor {
 public:
  LineEditor();
  ~LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;

  bool interactive() const { return editor_ != nullptr; }

  // Returns the next line without its line end, or nothing at the end of the input or after Ctrl-C.
  // `check` limits the size of a line from a pipe or a file.
  std::optional<std::string> Read(const char* prompt, const SizeCheck& check);
  // Whether more input has arrived on a terminal already, as it has in the middle of a paste.
  bool MoreIsWaiting() const;

 private:
  InputLines piped_;
  editline* editor_ = nullptr;
  historyW* history_ = nullptr;
  const char* prompt_ = "";
};

}  // namespace sluice::cli
