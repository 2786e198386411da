#include "tools/bench/timeline.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <nlohmann/json.hpp>

namespace sluice {

std::map<std::string, double> Timeline::Add(std::string name, std::vector<trace::Event> events) {
  if (events.empty()) return {};
  std::ranges::stable_sort(events, {}, &trace::Event::begin);
  const double start = events.front().begin;
  const double seconds = std::ranges::max(events, {}, &trace::Event::end).end - start;
  // A drive or a GPU is given work while it is still busy, and the format allows no overlaps within
  // a track. So an event is shown from the end of the one before it.
  std::map<std::string, double> busy_until, busy;
  for (trace::Event& event : events) {
    double& until = busy_until[event.track];
    event.begin = std::max(event.begin - start, until);
    event.end = until = std::max(event.end - start, event.begin);
    busy[event.track] += (event.end - event.begin) / seconds;
  }
  recordings_.push_back({std::move(name), std::move(events)});
  return busy;
}

std::string Timeline::Json() const {
  using nlohmann::json;
  json all = json::array();
  size_t process = 0, threads = 0;
  for (const auto& [name, events] : recordings_) {
    all.push_back(
        {{"ph", "M"}, {"name", "process_name"}, {"pid", ++process}, {"args", {{"name", name}}}});
    std::map<std::string, size_t> tracks;
    for (const trace::Event& event : events) tracks[event.track] = 0;
    for (auto& [track, thread] : tracks) {
      thread = 1000 + ++threads;
      all.push_back({{"ph", "M"},
                     {"name", "thread_name"},
                     {"pid", process},
                     {"tid", thread},
                     {"args", {{"name", track}}}});
    }
    for (const trace::Event& event : events) {
      // Whole nanoseconds keep rounding from making neighbours overlap.
      const double begin = std::round(event.begin * 1e9), end = std::round(event.end * 1e9);
      json entry = {{"ph", "X"},         {"name", event.name},
                    {"pid", process},    {"tid", tracks[event.track]},
                    {"ts", begin / 1e3}, {"dur", (end - begin) / 1e3}};
      if (event.bytes != 0) entry["args"]["bytes"] = event.bytes;
      all.push_back(std::move(entry));
    }
  }
  return json({{"traceEvents", std::move(all)}}).dump() + '\n';
}

}  // namespace sluice
