// Runs a model that is only partly downloaded: a Storage that opens the partial shards which `pull
// --on-demand` has left as if they were whole.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "base/mutex.h"
#include "os/forwarding.h"

namespace sluice::hub {

class SparseFolder;

// Reading what a shard lacks fetches it, and keeps it in place of what has been unused for longest.
// What a shard holds is compared with its checksums at every read, and fetched again if it is
// damaged. Thread-safe.
class OnDemandStorage final : public ForwardingStorage {
 public:
  using Warner = std::function<void(const std::string&)>;

  // `warn` is called on the threads that read.
  explicit OnDemandStorage(Warner warn = [](const std::string&) {}) : warn_(std::move(warn)) {}

  std::unique_ptr<File> Open(const std::filesystem::path& path) override;

 private:
  Warner warn_;
  Mutex mutex_;
  std::map<std::filesystem::path, std::weak_ptr<SparseFolder>> folders_ SLUICE_GUARDED_BY(mutex_);
};

}  // namespace sluice::hub
