#include "weights/integrity/weight_files.h"

#include <algorithm>
#include <deque>

#include "base/stopwatch.h"
#include "os/paths.h"
#include "weights/drives/read_job.h"
#include "weights/integrity/change.h"
#include "weights/integrity/scan.h"
#include "weights/integrity/version_1.h"
#include "weights/safetensors/model_folder.h"

namespace sluice {
namespace {

// The check of one file.
class WeightFileCheck {
 public:
  WeightFileCheck(Registry& registry, Source& source, const CheckOptions& options)
      : registry_(registry),
        source_(source),
        options_(options),
        history_(registry, *source.file),
        hashes_(FindPublisherHashes(registry.storage(), source.file->path(), options.warn)),
        finding_{source.file->path()} {}

  const Finding& finding() const { return finding_; }
  uint64_t bytes() const { return source_.file->size(); }
  // Whether the file was taken up in place of another that had its path.
  bool replaced() const { return replaced_; }
  // Whether the file was rewritten, and only the rest of the model can tell if that was on purpose.
  bool undecided() const { return undecided_; }
  // How many places of the file speak for new weights, or more than enough if all of it does.
  size_t evidence() const { return evidence_; }
  bool mostly_differs() const { return mostly_differs_; }
  // Another folder whose file of this name has the same bytes, if this one was rewritten.
  const std::optional<std::filesystem::path>& twin_folder() const { return twin_folder_; }

  // Whether the file is recorded in `folder` with other bytes, and was not rewritten here.
  bool LagsBehind(const std::filesystem::path& folder) const {
    const std::optional<FileRecord> theirs = registry_.Find(folder, history_.name());
    return theirs && theirs->content != source_.content && !undecided_ && !replaced_;
  }

  // Takes the content and checksums from the file's record, if that can be trusted without reading
  // the file. Returns whether it could.
  bool Recognise() {
    if (source_.file->remote()) {
      history_.Accept(source_.content = source_.file->stamp(), "");
      return true;
    }
    const std::optional<FileHistory::Entry>& known = history_.untouched();
    if (options_.mode != CheckMode::kOpen || !known || !IsSettled(known->record, hashes_))
      return false;
    source_.sums = registry_.LoadSums(known->record.content, source_);
    if (source_.sums.empty()) return false;
    source_.content = known->record.content;
    history_.Keep();
    finding_.verdict = hashes_.empty() ? Verdict::kUnchanged : Verdict::kPublished;
    return true;
  }

  void Read(Work& work) {
    earlier_ = history_.Earlier();
    FindEarlierSums();
    try {
      history_.AwaitClockTick();
      PublisherDigest digest(hashes_, bytes());
      std::optional<ScanResult> scan =
          Scan(source_,
               {.on_bytes = [&](std::span<const std::byte> part) { digest.Add(part); },
                .skip_holes = (options_.mostly_holes || options_.allow_holes) && hashes_.empty()},
               work);
      if (!scan) return;
      CheckNotRewritten(registry_.storage(), *source_.file);
      source_.content = scan->content;
      source_.sums = std::move(scan->sums);
      differences_ = DifferingChunks(source_, earlier_sums_, source_.sums);
      hashes_.empty() ? JudgeByRecord() : JudgeByPublisher(digest.Finish());
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kMemory) throw;
      Reject(error.what());
    }
  }

  void Decide(bool is_replacement) { is_replacement ? Accept(Verdict::kRecorded) : RejectChange(); }

  // Refuses the file for now, and records nothing against it.
  void Reject(std::string fault) {
    finding_.verdict = Verdict::kDamaged;
    finding_.fault = std::move(fault);
    source_.content = earlier_ ? earlier_->record.content : 0;
    source_.sums = std::move(earlier_sums_);
  }

 private:
  void FindEarlierSums() {
    if (earlier_) {
      earlier_sums_ = registry_.LoadSums(earlier_->record.content, source_);
      return;
    }
    for (const StateDir& state : options_.version_1) {
      std::optional<Version1Sums> found = ReadVersion1Sums(registry_.storage(), state, source_);
      if (!found || (&state != &options_.version_1.front() &&
                     history_.WrittenSince({.write_stamp = found->write_stamp})))
        continue;
      earlier_sums_ = std::move(found->sums);
      version_1_ = std::move(found);
      return;
    }
  }

  bool Differs() const {
    return earlier_ ? earlier_->record.content != source_.content : !differences_.empty();
  }

  void JudgeByPublisher(const std::string& matched_hash) {
    if (!matched_hash.empty()) return Accept(Verdict::kPublished, matched_hash);
    // In a Hugging Face cache the file is a link, and the client would link to a damaged blob
    // again.
    const bool is_blob = hashes_.front().found_in.filename() == "blobs";
    RejectContent(fmt::format(
        "{}{} Remove {} and download it again. If you replaced it on purpose, {} and run `sluice "
        "verify` on the model with --accept-changes.",
        NotAsPublished(finding_.path, hashes_), differences_.empty() ? "." : "; " + Difference(),
        is_blob ? Resolved(finding_.path).string() : "it",
        is_blob ? "put a copy in place of the link" : "remove the hash that is out of date"));
  }

  void JudgeByRecord() {
    const bool recorded = earlier_ || version_1_;
    if (recorded && !Differs()) return Accept(Verdict::kUnchanged);
    twin_folder_ = history_.FolderWith(source_.content);
    if (!options_.allow_holes && !options_.mostly_holes && !twin_folder_)
      CheckFullyWritten(*source_.file, ReadSafetensorsHeader(*source_.file));
    if (options_.mode == CheckMode::kAcceptChanges) return Accept(Verdict::kRecorded);
    if (history_.WasRefused(source_.content)) return RejectChange();
    if (!recorded) {
      const auto& differs = options_.differs_from_version_1_spine;
      return differs && differs(source_) ? RejectChange() : Accept(Verdict::kRecorded);
    }
    options_.mode == CheckMode::kVerify ? RejectChange() : JudgeChange();
  }

  // A file that differs from its record is new weights only on positive evidence.
  void JudgeChange() {
    const FileRecord earlier =
        earlier_ ? earlier_->record : FileRecord{.write_stamp = version_1_->write_stamp};
    const bool rewritten = history_.WrittenSince(earlier);
    const bool copied_with_times = twin_folder_ && !history_.untouched();
    const Change change = DescribeChange(source_, differences_);
    if (change.zeroed) return RejectChange();
    mostly_differs_ = change.mostly;
    if (!rewritten && !copied_with_times) {
      // Reproducible archives give all versions one time, so the other shards must tell.
      undecided_ = change.mostly;
      if (!undecided_) RejectChange();
      return;
    }

    // With no checksums to compare, the tensors have other shapes or the checksums were lost.
    const bool reshaped = earlier_sums_.empty() && earlier.bytes != bytes();
    // Some of the places may be the damage that was found in the file before.
    const size_t places = change.places - std::min<size_t>(change.places, earlier.refused_places);
    evidence_ = change.mostly || reshaped ? kMinPlacesOfNewWeights : places;
    // A clear case is recorded at once, so that a start which is stopped need not read it again.
    undecided_ = twin_folder_ || evidence_ < kMinPlacesOfNewWeights;
    if (!undecided_) Accept(Verdict::kRecorded);
  }

  std::string Difference() const {
    if (!differences_.empty()) return ChecksumFault(*source_.file, differences_.front());
    return finding_.path.string() + " has other bytes than Sluice has recorded for this shard.";
  }

  void Accept(Verdict verdict, const std::string& settled_hash = "") {
    // A file that was fetched on demand has a record with no inode, and is only completed.
    replaced_ =
        Differs() && (!earlier_ || (history_.IsHere(*earlier_) && earlier_->record.inode != 0));
    finding_.verdict = verdict;
    // A hollow checkpoint is meant to take no room, and is scanned as fast as its sums would load.
    if (!options_.mostly_holes) registry_.SaveSums(source_.content, source_, source_.sums);
    history_.Accept(source_.content, settled_hash);
  }

  void RejectChange() { RejectContent(fmt::format("{} {}", Difference(), kRestoreOrAccept)); }

  void RejectContent(std::string fault) {
    if (!earlier_ || Differs())
      history_.Refuse(earlier_, source_.content, CountPlaces(differences_));
    Reject(std::move(fault));
  }

  Registry& registry_;
  Source& source_;
  const CheckOptions& options_;
  FileHistory history_;
  PublisherHashes hashes_;
  Finding finding_;
  // At most one of `earlier_` and `version_1_` is set.
  std::optional<FileHistory::Entry> earlier_;
  std::optional<Version1Sums> version_1_;
  std::vector<uint64_t> earlier_sums_;
  std::vector<ByteRange> differences_;
  bool replaced_ = false;
  bool undecided_ = false;
  bool mostly_differs_ = false;
  size_t evidence_ = 0;
  std::optional<std::filesystem::path> twin_folder_;
};

// Reads the files of `checks` on a few threads. Returns false if the progress callback stopped it.
bool ReadAll(Registry& registry, std::span<WeightFileCheck* const> checks,
             const CheckOptions& options) {
  uint64_t bytes = 0;
  for (const WeightFileCheck* check : checks) bytes += check->bytes();
  const bool opening = options.mode == CheckMode::kOpen;
  std::atomic<bool> damaged = false;
  // Saving now and then lets a start that is killed go on from there.
  std::atomic<double> saved_at = 0;
  const Stopwatch watch;
  const auto read = [&](size_t i, Work& work) {
    checks[i]->Read(work);
    if (opening && checks[i]->finding().verdict == Verdict::kDamaged) damaged = work.stopped = true;
    if (watch.seconds() < saved_at + 1) return;
    saved_at = watch.seconds();
    registry.Save();
  };
  const char* label = opening ? "Recording checksums of new files" : "Checking the originals";
  return RunWork(options.work, label, checks.size(), bytes, read) || damaged;
}

// Decides the rewritten files by the whole model, once all of it has been read.
void DecideTogether(std::deque<WeightFileCheck>& checks) {
  size_t evidence = 0;
  for (WeightFileCheck& check : checks) {
    if (check.finding().verdict == Verdict::kDamaged) return;
    evidence += check.evidence();
    if (!check.undecided() || !check.twin_folder()) continue;
    const auto lagging = std::ranges::find_if(
        checks, [&](const WeightFileCheck& each) { return each.LagsBehind(*check.twin_folder()); });
    if (lagging == checks.end()) continue;
    return check.Reject(fmt::format(
        "{} is now a shard of the model in {}, but {} is not. Finish copying that model. If you "
        "mixed them on purpose, run `sluice verify` on the model with --accept-changes.",
        check.finding().path.string(), check.twin_folder()->string(),
        lagging->finding().path.string()));
  }
  const bool is_replacement = evidence >= kMinPlacesOfNewWeights ||
                              std::ranges::all_of(checks, &WeightFileCheck::mostly_differs);
  for (WeightFileCheck& check : checks) {
    if (check.undecided()) check.Decide(is_replacement);
  }
}

}  // namespace

std::optional<std::vector<Finding>> CheckWeightFiles(Registry& registry, const Sources& sources,
                                                     const CheckOptions& options) {
  std::deque<WeightFileCheck> checks;
  std::vector<WeightFileCheck*> unread;
  for (const std::shared_ptr<Source>& source : sources) {
    if (!checks.emplace_back(registry, *source, options).Recognise())
      unread.push_back(&checks.back());
  }
  const bool finished = ReadAll(registry, unread, options);
  if (finished) DecideTogether(checks);
  registry.Save();

  std::vector<Finding> findings(checks.size());
  std::ranges::transform(checks, findings.begin(), &WeightFileCheck::finding);
  const auto replaced = std::ranges::find_if(checks, &WeightFileCheck::replaced);
  if (replaced != checks.end() && options.mode == CheckMode::kOpen) {
    options.warn(fmt::format(
        "{} of {} shards were replaced since Sluice last read them, among them {}. The new weights "
        "are used.",
        std::ranges::count_if(checks, &WeightFileCheck::replaced), checks.size(),
        replaced->finding().path.string()));
  }
  return finished ? std::optional(std::move(findings)) : std::nullopt;
}

}  // namespace sluice
