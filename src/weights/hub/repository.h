// Lists the files of a model's repository on the Hub, with their sizes and hashes.
#pragma once

#include <string>
#include <vector>

#include "weights/hub/hub.h"

namespace sluice::hub {

struct RemoteFile {
  std::string name;
  uint64_t bytes = 0;
  std::string hash;  // SHA-256, or for a small file git's SHA-1.

  bool has_sha256() const { return hash.size() == 64; }
  bool is_shard() const { return name.ends_with(".safetensors"); }
};

// The files of one commit that a model needs. None lies in a subfolder.
struct Repository {
  std::string name;
  std::string commit;
  std::vector<RemoteFile> files;

  // The path of the URL that serves `file`.
  std::string PathOf(const RemoteFile& file) const;
  // Throws kIo, naming `source`, unless all names are safe in paths and URLs, every file has a
  // hash, and there are a config and a shard.
  void Check(const std::string& source) const;
};

// `revision` is a branch, a tag or a commit. The result is empty if the hub is stopped. Throws kIo.
Repository ListRepository(Hub& hub, const std::string& name, const std::string& revision);

}  // namespace sluice::hub
