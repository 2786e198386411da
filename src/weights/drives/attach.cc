#include "weights/drives/attach.h"

#include <atomic>
#include <chrono>
#include <future>
#include <thread>

#include "base/units.h"

namespace sluice {
namespace {

struct WantedFile {
  std::shared_ptr<Source> source;
  std::filesystem::path path;
  std::shared_ptr<const File> file;
  std::optional<ShareMap> map;
  std::string fault;  // Why there is no map. Empty if the file is only missing.
};

// One share's files, opened on a thread of their own.
struct Opening {
  std::vector<WantedFile> files;
  std::atomic<size_t> opened = 0;
  std::atomic<bool> given_up = false;
  std::promise<void> done;
};

void OpenShareFile(Storage& storage, WantedFile& wanted) {
  try {
    wanted.file = storage.Open(wanted.path);
    if (wanted.file == nullptr) return;
    wanted.map = ReadShareHeader(*wanted.file, *wanted.source);
    if (!wanted.map) {
      wanted.fault =
          fmt::format("{} is damaged, or belongs to another model.", wanted.path.string());
    }
  } catch (const Error& error) {
    wanted.fault = error.what();
  }
}

// Waits until all files are opened. Returns false if `seconds` pass with no further one opened.
bool AwaitOpening(Opening& opening, double seconds) {
  const std::future<void> done = opening.done.get_future();
  for (size_t before = 0;;) {
    if (done.wait_for(std::chrono::duration<double>(seconds)) == std::future_status::ready) {
      return true;
    }
    if (std::exchange(before, opening.opened.load()) == opening.opened) return false;
  }
}

// Adds the good files to their sources, and returns the first fault or an empty string. Faults
// count only if the placement is `finished`.
std::string AttachFiles(Opening& opening, const std::shared_ptr<Share>& share, bool finished) {
  std::string fault;
  for (WantedFile& wanted : opening.files) {
    if (wanted.map) {
      wanted.source->shares.push_back({share, std::move(wanted.file), std::move(*wanted.map)});
    } else if (fault.empty() && finished) {
      fault = wanted.fault.empty() ? wanted.path.string() + " is missing." : wanted.fault;
    }
  }
  return fault;
}

}  // namespace

void AttachShares(Storage& storage, const StateDir& state, const Placement& placement,
                  const Sources& sources, const IoTimeouts& timeouts, const Warner& warn) {
  if (!placement.finished) warn("the shares are not all written. Run `sluice place` to go on.");
  std::vector<std::shared_ptr<Opening>> openings;
  std::vector<std::thread> threads;
  for (const Placement::Folder& folder : placement.folders) {
    const auto opening = openings.emplace_back(std::make_shared<Opening>());
    for (const std::shared_ptr<Source>& source : sources) {
      if (folder.CutOf(*source).empty() || source->sums.empty()) continue;
      opening->files.push_back({source, state.SharePath(folder.path, *source)});
    }
    threads.emplace_back([&storage, opening] {
      for (WantedFile& wanted : opening->files) {
        if (!opening->given_up) OpenShareFile(storage, wanted);
        ++opening->opened;
      }
      opening->done.set_value();
    });
  }

  // A hard disk that sleeps takes longer to wake than a read is given.
  const double seconds = 5 * timeouts.hang_seconds;
  std::vector<std::string> warnings;
  for (size_t i = 0; i < openings.size(); ++i) {
    const auto share = std::make_shared<Share>(Share{placement.folders[i].path});
    const bool answered = AwaitOpening(*openings[i], seconds);
    openings[i]->given_up = !answered;
    answered ? threads[i].join() : threads[i].detach();
    const std::string fault = answered ? AttachFiles(*openings[i], share, placement.finished)
                                       : fmt::format("no answer in {}.", FormatDuration(seconds));
    if (fault.empty()) continue;
    share->warned = true;
    warnings.push_back(ShareWarning(share->folder, fault));
  }
  for (const std::string& warning : warnings) warn(warning);
}

}  // namespace sluice
