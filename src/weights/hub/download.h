#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "weights/hub/partial_file.h"
#include "weights/integrity/download_recorder.h"

namespace sluice::hub {

// One file of a pull.
struct Download {
  Download(const std::filesystem::path& folder, const RemoteFile& remote, std::string file_url)
      : url(std::move(file_url)), file(folder, remote) {}

  const std::string url;
  PartialFile file;
  std::vector<ByteRange> wanted;  // Whole pages, but at the end.
  bool needs_ranges = false;      // If its server ignores ranges, it fails instead of coming whole.
  bool finished = false;          // It has its name.
};

struct Meter {
  std::atomic<uint64_t> done_bytes = 0, total_bytes = 0;
  std::atomic<uint64_t> fetched_bytes = 0;  // Never reset.
};

// Fetches what is wanted and missing, in ranges on so many connections. A file that is then whole
// is checked and gets its name; if it is wrong it is fetched again. Returns early if the hub is
// stopped, with what has come kept. Throws kIo.
void FetchAll(Hub& hub, std::span<Download* const> downloads, size_t connections, Meter& meter,
              DownloadRecorder& recorder);

}  // namespace sluice::hub
