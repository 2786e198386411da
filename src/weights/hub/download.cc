#include "weights/hub/download.h"

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "base/mutex.h"
#include "base/rounding.h"
#include "base/thread_pool.h"

namespace sluice::hub {
namespace {

// A killed pull loses at most a piece on each connection.
constexpr uint64_t kMinPieceBytes = 256 << 10, kMaxPieceBytes = 64 << 20;
constexpr size_t kMaxTries = 3;

// A download while threads work on it.
struct DownloadState {
  explicit DownloadState(Download& target) : download(target) {}

  Download& download;
  Mutex mutex;  // Guards changes to the partial file.
  std::atomic<size_t> open_tasks = 0;
  std::atomic<bool> only_whole = false;  // The file's server ignores ranges.
  size_t wrong_tries = 0;                // How often the whole file has failed its hash.
};

struct FetchTask {
  DownloadState* state;
  ByteRange range;  // Empty if the file has only to be checked.
};

bool IsWhole(const PartialFile& file) { return file.held_bytes() == file.remote().bytes; }

void AddTasks(DownloadState& state, uint64_t piece_bytes, std::vector<FetchTask>& tasks) {
  const PartialFile& file = state.download.file;
  const size_t before = tasks.size();
  for (const ByteRange& wanted : state.download.wanted) {
    for (const ByteRange& gap : file.Missing(wanted)) {
      for (uint64_t at = gap.offset; at < gap.end(); at += piece_bytes)
        tasks.push_back({&state, {at, std::min(piece_bytes, gap.end() - at)}});
    }
  }
  if (state.only_whole && tasks.size() > before) {
    if (state.download.needs_ranges)
      Fail(ErrorKind::kIo, "the server of {} ignores ranges, so it cannot be fetched on demand.",
           file.remote().name);
    tasks.resize(before);
    tasks.push_back({&state, {0, file.remote().bytes}});
  }
  if (IsWhole(file)) tasks.push_back({&state, {}});
  state.open_tasks = tasks.size() - before;
}

void FetchPiece(Hub& hub, const FetchTask& task, Meter& meter) {
  DownloadState& state = *task.state;
  PartialFile& file = state.download.file;
  const RemoteFile& remote = file.remote();
  {
    const MutexLock lock(state.mutex);
    file.Create();
  }
  if (task.range.bytes == 0 || (state.only_whole && task.range.bytes != remote.bytes)) return;
  uint64_t end = task.range.offset;
  const auto keep = [&] {
    const uint64_t whole = end == task.range.end() ? end : RoundDown(end, kPageBytes);
    if (whole == task.range.offset) return;
    file.Sync();
    const MutexLock lock(state.mutex);
    file.Record({task.range.offset, whole - task.range.offset});
  };
  const auto write = [&](uint64_t offset, std::span<const std::byte> bytes) {
    file.Write(offset, bytes);
    meter.fetched_bytes += bytes.size();
    const uint64_t further = std::max(end, offset + bytes.size());
    meter.done_bytes += further - std::exchange(end, further);
  };
  try {
    if (hub.GetRange(state.download.url, remote.name, remote.bytes, task.range, write) ==
        Hub::Ending::kRangeIgnored)
      state.only_whole = true;
  } catch (const Error&) {
    hub.Stop();
    keep();
    throw;
  }
  keep();
}

void CheckIfWhole(Hub& hub, DownloadState& state, DownloadRecorder& recorder) {
  PartialFile& file = state.download.file;
  if (!IsWhole(file)) return;
  if (recorder.Check(
          file.data_path(), file.remote().bytes, file.remote().hash, file.path(),
          [&] { file.Finish(); }, [&](uint64_t) { return !hub.stopped(); })) {
    state.download.finished = true;
  } else if (!hub.stopped()) {
    file.Remove();
    if (++state.wrong_tries < kMaxTries) return;
    Fail(ErrorKind::kIo,
         "{} came {} times without its published hash. A proxy, a mirror or this drive is changing "
         "it.",
         file.remote().name, kMaxTries);
  }
}

}  // namespace

void FetchAll(Hub& hub, std::span<Download* const> downloads, size_t connections, Meter& meter,
              DownloadRecorder& recorder) {
  std::deque<DownloadState> all;
  uint64_t bytes = 0;
  for (Download* download : downloads)
    bytes += all.emplace_back(*download).download.file.remote().bytes;
  const uint64_t piece_bytes = std::clamp<uint64_t>(RoundUp(bytes / (4 * connections), kPageBytes),
                                                    kMinPieceBytes, kMaxPieceBytes);
  ThreadPool pool(connections);
  while (!hub.stopped()) {
    std::vector<FetchTask> tasks;
    for (DownloadState& state : all) {
      if (!state.download.finished) AddTasks(state, piece_bytes, tasks);
    }
    if (tasks.empty()) return;
    uint64_t missing = 0;
    for (const FetchTask& task : tasks) missing += task.range.bytes;
    meter.total_bytes = meter.done_bytes + missing;
    pool.Run(tasks.size(), [&](size_t index, size_t) {
      try {
        if (hub.stopped()) return;
        FetchPiece(hub, tasks[index], meter);
        if (--tasks[index].state->open_tasks == 0) CheckIfWhole(hub, *tasks[index].state, recorder);
      } catch (...) {
        hub.Stop();
        throw;
      }
    });
  }
}

}  // namespace sluice::hub
