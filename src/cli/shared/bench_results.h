// Prints what `sluice bench` has measured: a line for each result, or one JSON object at the end.
#pragma once

#include <map>
#include <string>

#include <nlohmann/json.hpp>

#include "tools/bench/batching_benchmark.h"
#include "tools/bench/benchmark.h"

namespace sluice::cli {

class BenchResults {
 public:
  using Values = nlohmann::ordered_json;

  explicit BenchResults(bool as_json) : as_json_(as_json) {}

  void Add(const std::string& key, Values values, const std::string& line);
  void AddMachine(const MachineLimits& machine);
  void AddDecode(const std::string& key, const DecodeResult& r);
  // `rows` is the result of a pass of `count` rows, and `one_row` that of a single one.
  void AddRows(size_t count, const DecodeResult& rows, const DecodeResult& one_row);
  // `drive_rate` is the bytes a second of all drives, or 0 if that is not known.
  void AddPrefill(const std::string& key, const PrefillResult& r, const MachineLimits& machine,
                  double drive_rate);
  // `first_rate` is the tokens a second of the first batch size.
  void AddBatch(const BatchResult& r, double first_rate);
  void AddDrafts(const DraftResults& all);
  // Adds to the result under `key` the fraction of its timeline in which each track was busy.
  void AddBusy(const std::string& key, const std::map<std::string, double>& busy);

  void Finish() const;

 private:
  // Adds `values` to the list under `key`.
  void Append(const std::string& key, Values values, const std::string& line);
  void Show(const std::string& key, const std::string& line) const;

  bool as_json_;
  Values json_;
};

}  // namespace sluice::cli
