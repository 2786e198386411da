#include "integrity/weight_files.h"

#include <algorithm>
#include <deque>

#include "base/stopwatch.h"
#include "checkpoint/model_folder.h"
#include "drives/job.h"
#include "integrity/scan.h"
#include "integrity/version_1.h"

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
  // Whether the file was rewritten, and differs from its record in a single place.
  bool undecided() const { return undecided_; }

  // True if the file's record can be trusted without reading it.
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
                .skip_holes = options_.hollow && hashes_.empty()},
               work);
      if (!scan) return;
      history_.CheckStillTheSame();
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

 private:
  void FindEarlierSums() {
    if (earlier_) {
      earlier_sums_ = registry_.LoadSums(earlier_->record.content, source_);
    } else if (options_.version_1) {
      version_1_ = ReadVersion1Sums(registry_.storage(), *options_.version_1, source_);
      if (version_1_) earlier_sums_ = std::move(version_1_->sums);
    }
  }

  bool Differs() const {
    return earlier_ ? earlier_->record.content != source_.content : !differences_.empty();
  }

  void JudgeByPublisher(const std::string& matched_hash) {
    if (!matched_hash.empty()) return Accept(Verdict::kPublished, matched_hash);
    const bool is_blob = hashes_.front().found_in.filename() == "blobs";
    RejectContent(fmt::format(
        "{}{} Remove it and download it again. If you replaced it on purpose, {}.",
        NotAsPublished(finding_.path, hashes_), differences_.empty() ? "." : "; " + Difference(),
        is_blob ? "put it in a folder of its own" : "remove the hash that is out of date"));
  }

  void JudgeByRecord() {
    if ((earlier_ || version_1_) && !Differs()) return Accept(Verdict::kUnchanged);
    const bool known_elsewhere = history_.KnownElsewhere(source_.content);
    if (!options_.allow_holes && !options_.hollow && !known_elsewhere)
      CheckFullyWritten(*source_.file, ReadSafetensorsHeader(*source_.file));
    if (options_.mode == CheckMode::kAcceptChanges) return Accept(Verdict::kRecorded);
    if (!earlier_ && !version_1_) {
      const auto& differs = options_.differs_from_version_1_spine;
      return differs && differs(source_) ? RejectChange() : Accept(Verdict::kRecorded);
    }
    const FileRecord earlier =
        earlier_ ? earlier_->record : FileRecord{.write_stamp = version_1_->write_stamp};
    const bool rewritten = history_.WrittenSince(earlier);
    if (options_.mode == CheckMode::kVerify || source_.content == earlier.refused_content ||
        (!rewritten && (history_.untouched() || !known_elsewhere)))
      return RejectChange();
    undecided_ = DiffersInOnePlace();
    if (!undecided_) Accept(Verdict::kRecorded);
  }

  // Neighbouring regions share a page, so one flipped bit can show in several chunks.
  bool DiffersInOnePlace() const {
    if (differences_.empty()) return false;
    return std::ranges::max(differences_, {}, &ByteRange::offset).offset <
           std::ranges::min(differences_, {}, &ByteRange::end).end();
  }

  std::string Difference() const {
    if (!differences_.empty()) return ChecksumFault(*source_.file, differences_.front());
    return fmt::format("{} differs from what it held when Sluice first read it.",
                       finding_.path.string());
  }

  void Accept(Verdict verdict, const std::string& settled_hash = "") {
    // A file that was fetched on demand has a record with no inode, and is only completed.
    replaced_ =
        Differs() && (!earlier_ || (history_.IsHere(*earlier_) && earlier_->record.inode != 0));
    finding_.verdict = verdict;
    // A hollow checkpoint is meant to take no room, and is scanned as fast as its sums would load.
    if (!options_.hollow) registry_.SaveSums(source_.content, source_, source_.sums);
    history_.Accept(source_.content, settled_hash);
  }

  void RejectChange() { RejectContent(fmt::format("{} {}", Difference(), kRestoreOrAccept)); }

  void RejectContent(std::string fault) {
    if (earlier_ && Differs()) history_.Refuse(*earlier_, source_.content);
    Reject(std::move(fault));
  }

  void Reject(std::string fault) {
    finding_.verdict = Verdict::kDamaged;
    finding_.fault = std::move(fault);
    source_.content = earlier_ ? earlier_->record.content : 0;
    source_.sums = std::move(earlier_sums_);
  }

  Registry& registry_;
  Source& source_;
  const CheckOptions& options_;
  FileHistory history_;
  PublisherHashes hashes_;
  Finding finding_;
  // At most one of these two is there.
  std::optional<FileHistory::Entry> earlier_;
  std::optional<Version1Sums> version_1_;
  std::vector<uint64_t> earlier_sums_;
  std::vector<ByteRange> differences_;
  bool replaced_ = false;
  bool undecided_ = false;
};

// False if it was stopped from outside.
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

  // New weights differ from the old in many places. A single difference in a whole model is what a
  // bad copy leaves, even though copying gave the file a new modification time.
  const bool model_replaced = std::ranges::any_of(checks, &WeightFileCheck::replaced);
  std::vector<Finding> findings;
  for (WeightFileCheck& check : checks) {
    if (finished && check.undecided()) check.Decide(model_replaced);
    findings.push_back(check.finding());
  }
  registry.Save();
  const auto replaced = std::ranges::find_if(checks, &WeightFileCheck::replaced);
  if (replaced != checks.end() && options.mode == CheckMode::kOpen) {
    const auto others = std::ranges::count_if(checks, &WeightFileCheck::replaced) - 1;
    options.warn(fmt::format(
        "{} {} been replaced since Sluice last read the model. The new weights are used.",
        replaced->finding().path.string(),
        others == 0 ? "has" : fmt::format("and {} more of its shards have", others)));
  }
  return finished ? std::optional(std::move(findings)) : std::nullopt;
}

}  // namespace sluice
