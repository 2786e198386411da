#pragma once

#include <optional>
#include <string>

#include "cli/shared/input.h"

struct editline;
struct historyW;

namespace sluice::cli {

// Lines from standard input, with editing and history where it is a terminal.
class LineEditor {
 public:
  LineEditor();
  ~LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;

  bool interactive() const { return editor_ != nullptr; }

  // Without its line end. Absent at the end of the input, and if Ctrl-C was pressed. `check`
  // limits a line from a pipe or a file.
  std::optional<std::string> Read(const char* prompt, const SizeCheck& check);
  // Whether more has arrived already, as it has in the middle of a paste.
  bool MoreIsWaiting() const;

 private:
  InputLines piped_;
  editline* editor_ = nullptr;
  historyW* history_ = nullptr;
  const char* prompt_ = "";
};

}  // namespace sluice::cli
