// Records when each part of the machine was busy, for `sluice bench --timeline`. The process has
// one recording, and while that is off a span costs one load. Any thread may add to it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::trace {

// The tracks that every machine may have. Each drive adds its own.
inline constexpr std::string_view kPass = "pass", kCpu = "CPU", kChecksums = "checksums",
                                  kGpu = "GPU", kLink = "link";

// Times are in seconds, on the clock of Now.
struct Event {
  std::string track;
  std::string name;
  double begin = 0;
  double end = 0;
  uint64_t bytes = 0;  // The weights that it moved or multiplied, or 0 if that is not known.
};

void Start();
// Ends the recording, and returns its events.
std::vector<Event> Stop();
bool Recording();
double Now();

// These two do nothing unless a recording is on.
void Add(Event event);
// For work in a GPU's queue, whose times are not known yet. Stop calls `resolve`, which may wait.
void AddLater(std::function<Event()> resolve);

// An event that lasts as long as this object. `track` and `name` must outlive it.
class Span {
 public:
  Span(std::string_view track, std::string_view name, uint64_t bytes = 0)
      : track_(track), name_(name), bytes_(bytes), begin_(Recording() ? Now() : -1) {}
  ~Span() {
    if (begin_ >= 0) Add({std::string(track_), std::string(name_), begin_, Now(), bytes_});
  }
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;

 private:
  std::string_view track_, name_;
  uint64_t bytes_;
  double begin_;
};

}  // namespace sluice::trace
