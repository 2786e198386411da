#include "base/trace.h"

#include <atomic>
#include <utility>

#include "base/mutex.h"
#include "base/stopwatch.h"

namespace sluice::trace {
namespace {

struct Recorder {
  Stopwatch clock;
  Mutex mutex;
  std::vector<std::function<Event()>> events SLUICE_GUARDED_BY(mutex);
};

std::atomic<bool> recording = false;

// It is never destroyed, because the thread of a read that hangs may outlive main.
Recorder& TheRecorder() {
  static auto* const kRecorder = new Recorder;
  return *kRecorder;
}

}  // namespace

void Start() { recording = true; }

std::vector<Event> Stop() {
  Recorder& recorder = TheRecorder();
  std::vector<std::function<Event()>> pending;
  {
    const MutexLock lock(recorder.mutex);
    recording = false;
    pending = std::exchange(recorder.events, {});
  }
  std::vector<Event> events;
  events.reserve(pending.size());
  for (const std::function<Event()>& resolve : pending) events.push_back(resolve());
  return events;
}

bool Recording() { return recording.load(std::memory_order_relaxed); }

double Now() { return TheRecorder().clock.seconds(); }

void Add(Event event) {
  AddLater([known = std::move(event)] { return known; });
}

void AddLater(std::function<Event()> resolve) {
  Recorder& recorder = TheRecorder();
  const MutexLock lock(recorder.mutex);
  if (recording) recorder.events.push_back(std::move(resolve));
}

}  // namespace sluice::trace
