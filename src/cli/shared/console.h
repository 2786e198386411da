// All terminal output of the commands. Text that came from a model or a file is made safe for
// terminals here, even on its way into a pipe, which may well end in one. Any thread may call Warn;
// the rest is for the main thread only.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/stopwatch.h"
#include "engine/engine.h"

namespace sluice::cli {

// Opens /dev/null in place of any standard stream that was closed at start-up. Otherwise the next
// file to be opened would get that stream's descriptor.
void ReserveStandardStreams();

// Writes `text` to standard output, and flushes it. Throws kIo.
void Print(std::string_view text);
// Writes `line` and a line end to standard output, and flushes it. `line` is not made safe for
// terminals, so it must be of Sluice's own making. Throws kIo.
void PrintLine(std::string_view line);

// The functions below write to standard error. After SetQuiet, only warnings and errors are shown.
void SetQuiet(bool quiet);
void Note(std::string_view line);
void Warn(std::string_view line);
void ReportError(std::string_view line);
// Writes a piece of running text, such as reasoning. It is dimmed on a terminal.
void PrintAside(std::string_view text);

// Shows how far a task is and how long it will take: in place on a terminal, and otherwise as a
// line now and then. A short task shows nothing.
class ProgressMeter {
 public:
  ~ProgressMeter() { Clear(); }

  // A `label` that differs from the last one starts a new task.
  void Update(std::string_view label, double fraction_done, std::string_view detail = "");
  void Clear();

  // Returns a Watcher that shows an engine's progress, and asks it to stop after Ctrl-C. The
  // Watcher must not outlive the meter.
  Watcher Watch();
  // Returns a progress callback for work that labels its own tasks. The callback returns false
  // after Ctrl-C, and must not outlive the meter.
  std::function<bool(std::string_view, double)> Follow();

 private:
  std::string label_;
  Stopwatch watch_;
  double first_fraction_ = 0;  // How much of the task was done when `watch_` started.
  double next_seconds_ = 0;    // The time on `watch_` at which the next line is due.
};

}  // namespace sluice::cli
