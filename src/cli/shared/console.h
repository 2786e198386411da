#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/stopwatch.h"
#include "engine/engine.h"

// All that the commands show. Text that came from a model or a file is made safe for terminals
// here, also on its way into a pipe, which may well end in one. For the main thread only, but for
// Warn.
namespace sluice::cli {

// A stream that the caller closed must not give its descriptor to the next file opened.
void ReserveStandardStreams();

// To standard output, at once. Throws kIo.
void Print(std::string_view text);
// Likewise, for a line of our own making, which needs no care.
void PrintLine(std::string_view line);

// These go to standard error. --quiet leaves only warnings and errors.
void SetQuiet(bool quiet);
void Note(std::string_view line);
void Warn(std::string_view line);
void ReportError(std::string_view line);
// A piece of running text, dimmed on a terminal.
void PrintAside(std::string_view text);

// Shows how far a task is and how long it will take: in place on a terminal, and otherwise as a
// line now and then. A short task shows nothing.
class ProgressMeter {
 public:
  ~ProgressMeter() { Clear(); }

  // Another label starts another task.
  void Update(std::string_view label, double fraction_done, std::string_view detail = "");
  void Clear();

  // Follows an engine's work, which stops at Ctrl-C. It must not outlive the meter.
  Watcher Watch();
  // Likewise, for work that names its own tasks.
  std::function<bool(std::string_view, double)> Follow();

 private:
  std::string label_;
  Stopwatch watch_;
  double first_fraction_ = 0;
  double next_seconds_ = 0;
};

}  // namespace sluice::cli
