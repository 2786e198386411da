// Turns recorded traces into a timeline that Perfetto opens, and says how busy each track was.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/trace.h"

namespace sluice {

class Timeline {
 public:
  // How the file begins.
  static constexpr std::string_view kSignature = R"({"traceEvents":)";

  // Adds one recording, which Perfetto shows as a process called `name`. Returns the fraction of
  // the recording's time in which each track was busy.
  std::map<std::string, double> Add(std::string name, std::vector<trace::Event> events);

  // Returns all recordings in the JSON form of the Trace Event Format.
  std::string Json() const;

 private:
  struct Recording {
    std::string name;
    std::vector<trace::Event> events;
  };

  std::vector<Recording> recordings_;
};

}  // namespace sluice
