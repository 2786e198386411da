#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "weights/drives/chunks.h"
#include "weights/safetensors/expert_spot.h"

namespace sluice::hub {

struct PullOptions {
  std::string repository;
  std::optional<std::string> revision;         // Absent: the one that was begun, or else main.
  std::vector<std::filesystem::path> folders;  // The small files go into the first.
  std::optional<std::string> drafter;          // A repository, for the folder `dspark` in that.
  bool on_demand = false;
  std::optional<SpotRange> experts;  // With that: one rank's, to be fetched now and kept for good.
  std::optional<uint64_t> keep_bytes;  // Of experts that come on demand. Absent: half the room.
  size_t connections = 8;
  size_t retries = 12;
  std::filesystem::path state_dir;  // Where the shards' checksums are recorded. Empty: nowhere.
  // Says how a model cuts its shards into chunks, by their names, from their headers alone.
  std::function<std::map<std::string, ChunkMap>(Storage&, const std::filesystem::path& model)>
      chunk_maps;
  // Throws Error if the config.json in `folder` describes a model that Sluice cannot run.
  std::function<void(const std::filesystem::path& folder)> check_config = [](const auto&) {};
  std::function<void(const std::string&)> warn = [](const std::string&) {};
  // On the calling thread, many times a second. False stops it; what has come stays.
  std::function<bool(std::string_view label, double fraction_done, std::string_view detail)>
      progress = [](std::string_view, double, std::string_view) { return true; };
};

struct PullReport {
  std::string commit;
  size_t files = 0;
  uint64_t bytes = 0;          // Of all of them.
  uint64_t fetched_bytes = 0;  // This time.
  uint64_t missing_bytes = 0;  // Left to come on demand.
  uint64_t keep_bytes = 0;
};

// Absent if it was stopped. Throws Error.
std::optional<PullReport> Pull(const PullOptions& options);

}  // namespace sluice::hub
