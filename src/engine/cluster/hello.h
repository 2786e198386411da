#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/cluster/messages.h"
#include "model/checkpoint/checkpoint.h"
#include "weights/safetensors/expert_spot.h"
#include "weights/store/store.h"

namespace sluice::cluster {

// What a rank says of itself at the start.
struct Hello {
  // Samples the shards, and times the store's reads for up to a second or two. Throws Error.
  static Hello Of(
      std::string_view version, const Checkpoint& checkpoint, Store& store,
      const std::function<void()>& on_read = [] {});
  // Reads no further than a version that is not `own`'s.
  static Hello Read(Fields& fields, const Hello& own);
  std::shared_ptr<const Bytes> Write() const;

  std::string version;
  uint64_t config_checksum = 0;
  std::vector<uint64_t> hashes;  // The same number for each shard. 0 says nothing.
  SpotRange held;
  double bytes_per_second = 0;  // Of experts, from its drives.
  uint64_t max_rows = UINT64_MAX;
  bool rounds_prompts = false;
};

// The experts that `pull --experts` has put into the model's folder. Absent for any other.
std::optional<SpotRange> PulledExperts(const std::filesystem::path& folder);

// Throws kCluster unless the two have the same version and, as far as their marks show, the same
// model. `checkpoint` is that of `own`.
void CheckAlike(const Hello& own, const Checkpoint& checkpoint, const Hello& other,
                const std::string& other_name);

}  // namespace sluice::cluster
