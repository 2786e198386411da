// Fetches ranges of many files in parallel, with resuming and a check of each finished file.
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
  std::vector<ByteRange> wanted;  // Whole pages, except at the file's end.
  // If this is set and the server ignores ranges, the download fails instead of coming whole.
  bool needs_ranges = false;
  bool finished = false;  // The file is whole and checked, and has its final name.
};

// The progress of a pull, which one thread may read while others fetch.
struct Meter {
  std::atomic<uint64_t> done_bytes = 0, total_bytes = 0;
  std::atomic<uint64_t> fetched_bytes = 0;  // Unlike those two, it counts over all phases.
};

// Fetches the wanted ranges that are missing, on `connections` threads. A file that is then whole
// is checked against its hash and gets its final name; if it is wrong, it is fetched again. Returns
// early if the hub is stopped, and keeps what has come. Throws kIo.
void FetchAll(Hub& hub, std::span<Download* const> downloads, size_t connections, Meter& meter,
              DownloadRecorder& recorder);

}  // namespace sluice::hub
