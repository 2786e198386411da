#include "upkeep/verify.h"

#include <algorithm>

#include "base/mutex.h"
#include "drives/job.h"
#include "upkeep/publisher_hash.h"
#include "upkeep/scan.h"
#include "upkeep/share_folder.h"

namespace sluice {
namespace {

VerifyReport::Original CheckOriginal(const ModelFiles& files, Source& source, bool accept_changes,
                                     Work& work) {
  const std::filesystem::path& path = source.file->path();
  const std::optional<PublisherHash> published = FindPublisherHash(files.storage, path);
  Sha256 hash;
  std::optional<std::vector<uint64_t>> sums;
  try {
    sums =
        Scan(source, {.on_bytes = [&](auto bytes) { published ? hash.Add(bytes) : void(); }}, work);
  } catch (const Error& error) {
    return {path, Verdict::kDamaged, error.what()};
  }
  if (!sums) return {};

  const std::string difference = FirstDifference(source, *sums);
  if (published && hash.Finish() != published->sha256) {
    return {path, Verdict::kDamaged,
            fmt::format("{} does not have the SHA-256 that is in {}{} Download it again.",
                        path.string(), published->found_in.string(),
                        difference.empty() ? "." : "; " + difference)};
  }
  if (!published && !difference.empty() && !accept_changes) {
    return {path, Verdict::kDamaged,
            difference + " Download it again, or pass --accept-changes if you replaced it."};
  }
  const bool known = source.sums == *sums;
  if (!known) {
    source.sums = std::move(*sums);
    WriteWholeFile(files.storage, files.state.SumsPath(source), EncodeSums(source));
  }
  return {path, published ? Verdict::kPublished : known ? Verdict::kUnchanged : Verdict::kRecorded};
}

// Of the original, if `share` is null.
bool CopyIsIntact(const std::shared_ptr<Source>& source, const ShareFile* share, Work& work) {
  Job job = {.source = source,
             .share = share,
             .memory = std::make_shared<Pages>(ChunkMap::kLargestStripeBytes)};
  for (; job.stripe < source->chunks.stripes().size() && !work.stopped; ++job.stripe) {
    const Stripe& stripe = source->chunks.stripes()[job.stripe];
    job.chunks = share != nullptr ? share->map[job.stripe].chunks : ChunkRun(0, stripe.chunks());
    job.memory_shift = -static_cast<int64_t>(stripe.pages.offset);
    if (Perform(job, [](bool) {}).bad != 0) return false;
    work.done_bytes += stripe.BytesOf(job.chunks);
  }
  return true;
}

class ShareChecker {
 public:
  ShareChecker(const ModelFiles& files, const UpkeepOptions& options, VerifyReport& report)
      : files_(files),
        options_(options),
        report_(report),
        placement_(LoadPlacement(files.storage, files.state)) {
    const Sources sources = files.All();
    for (size_t i = 0; i < sources.size(); ++i) {
      const bool damaged =
          i < report.originals.size() && report.originals[i].verdict == Verdict::kDamaged;
      items_.push_back({sources[i], damaged});
    }
  }

  bool Run() {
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
  return std::ranges::count(originals, Verdict::kDamaged, &Original::verdict) == 0 &&
         std::ranges::all_of(shares, [](const Share& share) { return share.fault.empty(); });
}

std::optional<VerifyReport> Verify(const std::filesystem::path& model, bool accept_changes,
                                   const UpkeepOptions& options) {
  ModelFiles files(model, options.engine);
  const std::unique_ptr<FileLock> lock = LockUpkeep(files.state);
  VerifyReport report = {.originals = std::vector<VerifyReport::Original>(files.shards.size())};
  const Sources sources = files.All();
  uint64_t bytes = 0;
  for (const std::shared_ptr<Source>& source : sources) bytes += source->file->size();
  const auto check = [&](size_t i, Work& work) {
    if (i < report.originals.size()) {
      report.originals[i] = CheckOriginal(files, *sources[i], accept_changes, work);
    } else {
      report.packed_spine_removed = !CopyIsIntact(sources[i], nullptr, work);
    }
  };
  if (!RunWork(options, "Checking the originals", sources.size(), bytes, check))
    return std::nullopt;
  if (report.packed_spine_removed) {
    files.storage.Remove(PackedSpinePath(files.state));
    files.packed_spine = nullptr;
  }
  if (!ShareChecker(files, options, report).Run()) return std::nullopt;
  return report;
}

}  // namespace sluice
