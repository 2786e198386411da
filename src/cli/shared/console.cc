#include "cli/shared/console.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "base/terminal.h"
#include "base/units.h"
#include "cli/shared/interrupt.h"

namespace sluice::cli {
namespace {

bool quiet_mode = false;
std::atomic<bool> progress_on_screen = false;

bool StderrIsTerminal() {
  static const bool terminal = [] {
    const char* kind = std::getenv("TERM");
    return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
  }();
  return terminal;
}

void ToStderr(std::string_view bytes) { std::fwrite(bytes.data(), 1, bytes.size(), stderr); }

void EraseProgress() {
  if (progress_on_screen.exchange(false)) ToStderr("\r\x1b[K");
}

void ToStdout(std::string_view bytes) {
  EraseProgress();
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size() ||
      std::fflush(stdout) != 0) {
    Fail(ErrorKind::kIo, "cannot write to standard output: {}.", ErrnoText(errno));
  }
}

void Line(std::string_view prefix, std::string_view line) {
  EraseProgress();
  ToStderr(fmt::format("{}{}\n", prefix, SafeForTerminal(line)));
}

}  // namespace

void ReserveStandardStreams() {
  // /dev/null is opened read-only, so that writing to a closed stream still fails.
  int fd = 0;
  do fd = open("/dev/null", O_RDONLY);
  while (fd >= 0 && fd <= STDERR_FILENO);
  if (fd >= 0) close(fd);
}

void Print(std::string_view text) { ToStdout(SafeForTerminal(text)); }
void PrintLine(std::string_view line) { ToStdout(fmt::format("{}\n", line)); }

void SetQuiet(bool quiet) { quiet_mode = quiet; }
void Warn(std::string_view line) { Line("sluice: warning: ", line); }
void ReportError(std::string_view line) { Line("sluice: error: ", line); }

void Note(std::string_view line) {
  if (!quiet_mode) Line("", line);
}

void PrintAside(std::string_view text) {
  if (quiet_mode) return;
  EraseProgress();
  const bool dim = StderrIsTerminal() && std::getenv("NO_COLOR") == nullptr;
  ToStderr(dim ? fmt::format("\x1b[2m{}\x1b[0m", SafeForTerminal(text)) : SafeForTerminal(text));
}

void ProgressMeter::Update(std::string_view label, double fraction_done, std::string_view detail) {
  if (label != label_) {
    Clear();
    label_ = label;
    watch_ = Stopwatch();
    first_fraction_ = fraction_done;
    next_seconds_ = 0.5;
  }
  const double seconds = watch_.seconds();
  if (quiet_mode || seconds < next_seconds_ || fraction_done >= 1) return;

  std::string line = fmt::format("{}: {:.0f}%", label, std::floor(100 * fraction_done));
  if (fraction_done > first_fraction_) {
    const double left = seconds * (1 - fraction_done) / (fraction_done - first_fraction_);
    line += fmt::format(", {} left", FormatDuration(left));
  }
  line += detail;
  if (StderrIsTerminal()) {
    ToStderr(fmt::format("\r{}\x1b[K", line));
    progress_on_screen = true;
    next_seconds_ = seconds + 0.2;
  } else {
    ToStderr(line + '\n');
    next_seconds_ = seconds + std::clamp(seconds / 2, 2.0, 30.0);
  }
}

void ProgressMeter::Clear() {
  EraseProgress();
  label_.clear();
}

Watcher ProgressMeter::Watch() {
  const auto progress = [this](Task task, double fraction_done) {
    Update(task == Task::kPrompt    ? "Reading the prompt"
           : task == Task::kPacking ? "Packing the spine"
           : task == Task::kExperts ? "Loading experts"
                                    : "Loading weights",
           fraction_done);
  };
  return {progress, InterruptScope::interrupted};
}

std::function<bool(std::string_view, double)> ProgressMeter::Follow() {
  return [this](std::string_view label, double fraction_done) {
    Update(label, fraction_done);
    return !InterruptScope::interrupted();
  };
}

}  // namespace sluice::cli
