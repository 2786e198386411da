#include "upkeep/verify.h"

#include <algorithm>

#include "base/mutex.h"
#include "drives/job.h"
#include "upkeep/share_folder.h"

namespace sluice {
namespace {

// Of the original, if `share` is null.
bool CopyIsIntact(const std::shared_ptr<Source>& source, const ShareFile* share, Work& work) {
  ReadJob job = {.source = source,
                 .share = share,
                 .memory = std::make_shared<Pages>(ChunkMap::kLargestStripeBytes)};
  for (; job.stripe < source->chunks.stripes().size() && !work.stopped; ++job.stripe) {
    const Stripe& stripe = source->chunks.stripes()[job.stripe];
    job.chunks = share != nullptr ? share->map[job.stripe].chunks : ChunkRun(0, stripe.chunks());
    job.memory_shift = -static_cast<int64_t>(stripe.pages.offset);
    if (Perform(job, nullptr, [](bool) {}).bad != 0) return false;
    work.done_bytes += stripe.BytesOf(job.chunks);
  }
  return true;
}

class ShareChecker {
 public:
  ShareChecker(const ModelFiles& files, const UpkeepOptions& options, VerifyReport& report)
      : files_(files), options_(options), report_(report) {
    const Sources sources = files.All();
    for (size_t i = 0; i < sources.size(); ++i) {
      const bool damaged =
          i < files.shards.size() && report.originals[i].verdict == Verdict::kDamaged;
      items_.push_back({sources[i], damaged});
    }
  }

  bool Run() {
    try {
      placement_ = LoadPlacement(files_.storage, files_.state);
    } catch (const Error& error) {
      report_.shares.push_back({.folder = files_.state.folder(), .fault = error.what()});
      return true;
    }
    if (!FindBadFiles() || !Repair()) return false;
    const auto mended = [](const VerifyReport::Share& share) { return share.fault.empty(); };
    if (!placement_.finished && std::ranges::all_of(report_.shares, mended)) {
      placement_.finished = true;
      SavePlacement(files_.storage, files_.state, placement_);
    }
    return true;
  }

 private:
  struct Item {
    std::shared_ptr<Source> source;
    bool damaged;
    std::vector<size_t>
        folders;  // Those that should have a file of it; later, those that lack one.
  };

  bool FindBadFiles() {
    uint64_t bytes = 0;
    for (size_t i = 0; i < placement_.folders.size(); ++i) {
      const Placement::Folder& folder = placement_.folders[i];
      VerifyReport::Share& share = report_.shares.emplace_back(VerifyReport::Share{folder.path});
      if (!DriveIsPresent(files_.storage, folder)) {
        share.fault = "its drive is away. Mount it, or run `sluice place` to do without it.";
        continue;
      }
      for (Item& item : items_) {
        if (folder.CutOf(*item.source).empty()) continue;
        item.folders.push_back(i);
        ++share.files;
        bytes += ShareMap(item.source->chunks, folder.CutOf(*item.source)).file_bytes();
      }
    }
    return RunWork(options_, "Checking the shares", items_.size(), bytes,
                   [&](size_t i, Work& work) {
                     std::erase_if(items_[i].folders, [&](size_t folder) {
                       const auto file =
                           OpenPlannedShare(files_, placement_.folders[folder], *items_[i].source);
                       return file && CopyIsIntact(items_[i].source, &*file, work);
                     });
                   });
  }

  // One folder at a time, so that a drive that takes no writes spoils only its own.
  bool Repair() {
    std::vector<std::pair<const Item*, size_t>> repairs;
    uint64_t bytes = 0;
    for (const Item& item : items_) {
      for (const size_t folder : item.folders) {
        if (item.damaged) {
          report_.shares[folder].fault = "it cannot be repaired from a damaged original.";
          continue;
        }
        repairs.emplace_back(&item, folder);
        bytes += item.source->file->size();
      }
    }
    Mutex mutex;
    return RunWork(options_, "Repairing shares", repairs.size(), bytes, [&](size_t i, Work& work) {
      const auto [item, number] = repairs[i];
      const Placement::Folder* folder = &placement_.folders[number];
      try {
        files_.storage.Remove(files_.state.SharePath(folder->path, *item->source));
        WriteShares(files_, *item->source, {&folder, 1}, work);
        const MutexLock lock(mutex);
        ++report_.shares[number].repaired;
      } catch (const Error& error) {
        const MutexLock lock(mutex);
        report_.shares[number].fault = error.what();
      }
    });
  }

  const ModelFiles& files_;
  const UpkeepOptions& options_;
  VerifyReport& report_;
  Placement placement_;
  std::vector<Item> items_;
};

}  // namespace

bool VerifyReport::sound() const {
  return std::ranges::count(originals, Verdict::kDamaged, &Finding::verdict) == 0 &&
         std::ranges::all_of(shares, [](const Share& share) { return share.fault.empty(); });
}

std::optional<VerifyReport> Verify(const std::filesystem::path& model, bool accept_changes,
                                   const UpkeepOptions& options) {
  ModelFiles files(model, options.engine);
  const std::unique_ptr<FileLock> lock = LockUpkeep(files.state);
  Sources shards = files.shards;
  for (auto& shard : files.OpenVisionShards(model, options.engine.warn)) shards.push_back(shard);
  VerifyReport report = {.originals = std::vector<Finding>(shards.size())};
  uint64_t bytes = 0;
  for (const std::shared_ptr<Source>& shard : shards) bytes += shard->file->size();
  const auto check_shard = [&](size_t i, Work& work) {
    Source& shard = *shards[i];
    try {
      report.originals[i] =
          CheckOriginal(files, shard, {true, accept_changes}, work).value_or(Finding());
    } catch (const Error& error) {
      report.originals[i] = {shard.file->path(), Verdict::kDamaged, error.what()};
    }
  };
  if (!RunWork(options, "Checking the originals", shards.size(), bytes, check_shard))
    return std::nullopt;

  if (const std::shared_ptr<Source> packed = files.packed_spine) {
    files.OpenPackedSpine();
    const auto check = [&](size_t, Work& work) {
      report.packed_spine_removed = !files.packed_spine || !CopyIsIntact(packed, nullptr, work);
    };
    if (!RunWork(options, "Checking the packed spine", 1, packed->file->size(), check))
      return std::nullopt;
  }
  if (report.packed_spine_removed) {
    files.storage.Remove(PackedSpinePath(files.state));
    files.packed_spine = nullptr;
  }
  if (!ShareChecker(files, options, report).Run()) return std::nullopt;
  return report;
}

}  // namespace sluice
