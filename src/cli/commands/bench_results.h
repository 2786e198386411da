#pragma once

#include <string>

#include <nlohmann/json.hpp>

#include "cli/shared/console.h"
#include "cli/shared/report.h"

namespace sluice::cli {

// Gathers the results as JSON, and shows each as a line unless JSON was asked for.
class Results {
 public:
  using Values = nlohmann::ordered_json;

  explicit Results(bool as_json) : as_json_(as_json) {}

  void Add(const char* key, Values values, const std::string& line) {
    json_[key] = std::move(values);
    Show(key, line);
  }
  // To a list.
  void Append(const char* key, Values values, const std::string& line) {
    json_[key].push_back(std::move(values));
    Show(key, line);
  }

  void Finish() const {
    if (as_json_) PrintJson(json_);
  }

 private:
  void Show(const char* key, const std::string& line) const {
    if (!as_json_) Print(fmt::format("{:<8} {}\n", key, line));
  }

  bool as_json_;
  Values json_;
};

}  // namespace sluice::cli
