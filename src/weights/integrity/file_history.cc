#include "weights/integrity/file_history.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>
#include <tuple>

#include "base/error.h"
#include "base/hash.h"
#include "os/paths.h"

namespace sluice {
namespace {

// exFAT and some network file systems number inodes anew at each mount. A file of this size is
// recognised without its inode. A smaller one is read again, since several can be written within
// one tick of the clock, and so get the same times.
constexpr uint64_t kRecognisedWithoutInodeBytes = uint64_t{256} << 20;

// Some file systems keep no change time. There the samples are what tells apart two models whose
// files have the same sizes and modification times.
uint64_t SampledStamp(const File& file) {
  constexpr uint64_t kSamples = 16;
  uint64_t stamp = file.stamp();
  std::array<std::byte, 256> sample;
  for (uint64_t i = 1; i <= kSamples && file.size() >= sample.size() && !file.remote(); ++i) {
    file.Read((file.size() - sample.size()) / (kSamples + 1) * i, sample);
    stamp = Scramble(stamp ^ Checksum(sample));
  }
  return stamp;
}

}  // namespace

FileHistory::FileHistory(Registry& registry, const File& file)
    : registry_(registry),
      file_(file),
      folder_(Resolved(std::filesystem::absolute(file.path()).parent_path())),
      name_(file.path().filename().string()),
      status_(StatusOf(file.path()).value_or(FileStatus())),
      stamp_(SampledStamp(file)),
      untouched_(FindUntouched()) {}

std::vector<FileHistory::Entry> FileHistory::Namesakes() const {
  std::vector<Entry> entries;
  for (auto& [folder, record] : registry_.FilesNamed(name_)) {
    if (folder != folder_) entries.push_back({folder, std::move(record)});
  }
  return entries;
}

bool FileHistory::HasLeft(const Entry& entry) const {
  return IsHere(entry) || !StatusOf(entry.folder / name_);
}

std::optional<FileHistory::Entry> FileHistory::FindUntouched() const {
  const auto matches = [&](const Entry& entry) {
    return entry.record.stamp == stamp_ &&
           (entry.record.inode == status_.inode ||
            (file_.size() >= kRecognisedWithoutInodeBytes && HasLeft(entry)));
  };
  if (const std::optional<FileRecord> own = registry_.Find(folder_, name_)) {
    if (Entry entry = {folder_, *own}; matches(entry)) return entry;
  }
  const std::vector<Entry> others = Namesakes();
  const auto other = std::ranges::find_if(others, matches);
  return other == others.end() ? std::nullopt : std::optional(*other);
}

std::optional<FileHistory::Entry> FileHistory::Earlier() const {
  if (untouched_) return untouched_;
  std::vector<Entry> candidates;
  if (const std::optional<FileRecord> own = registry_.Find(folder_, name_))
    candidates.push_back({folder_, *own});
  for (Entry& other : Namesakes()) {
    const bool same_time = !WrittenSince(other.record);
    const bool same_inode =
        other.record.inode == status_.inode && other.record.bytes == file_.size();
    // A rename or a link keeps both. A move to another drive keeps only the time, and a write after
    // a rename only the inode.
    if ((same_time && same_inode) ||
        ((same_inode || (same_time && status_.precise_write_time)) && HasLeft(other)))
      candidates.push_back(std::move(other));
  }
  std::erase_if(candidates, [](const Entry& each) { return each.record.content == 0; });
  // A file that has been renamed has a record under each of its paths, and the latest counts.
  const auto best = std::ranges::max_element(candidates, {}, [&](const Entry& each) {
    return std::tuple(!WrittenSince(each.record), each.record.changed_ns,
                      each.record.refused_content != 0);
  });
  return best == candidates.end() ? std::nullopt : std::optional(*best);
}

std::optional<std::filesystem::path> FileHistory::FolderWith(uint64_t content) const {
  for (const Entry& other : Namesakes()) {
    if (other.record.content == content) return other.folder;
  }
  return std::nullopt;
}

bool FileHistory::WasRefused(uint64_t content) const {
  const auto refused = [&](const Entry& each) { return each.record.refused_content == content; };
  const std::optional<Entry> earlier = Earlier();
  const std::optional<FileRecord> own = registry_.Find(folder_, name_);
  return (earlier && refused(*earlier)) || (own && refused({folder_, *own})) ||
         (!FolderWith(content) && std::ranges::any_of(Namesakes(), refused));
}

void FileHistory::AwaitClockTick() const {
  using namespace std::chrono_literals;
  // Linux stamps files from a clock that ticks at least every 10 ms. FAT keeps even seconds.
  const bool whole_seconds = status_.changed.time_since_epoch() % 1s == 0s;
  const std::chrono::system_clock::duration tick = whole_seconds ? 2000ms : 10ms;
  std::this_thread::sleep_for(
      std::min(tick, status_.changed + tick - std::chrono::system_clock::now()));
}

void FileHistory::Put(FileRecord record) {
  record.inode = status_.inode;
  record.target = Resolved(file_.path());
  try {
    record.mount = registry_.storage().SpaceAt(record.target).mount;
  } catch (const Error&) {
    // With no mount point on record, a file that is missing counts as away and never as gone.
    record.mount.clear();
  }
  registry_.Put(folder_, name_, record);
}

void FileHistory::Keep() { Put(untouched_->record); }

void FileHistory::Accept(uint64_t content, const std::string& settled_hash, bool edited) {
  const std::chrono::nanoseconds changed = status_.changed.time_since_epoch();
  Put({.bytes = file_.size(),
       .changed_ns = changed.count(),
       .write_stamp = status_.write_stamp,
       .stamp = stamp_,
       .content = content,
       .settled_hash = settled_hash,
       .edited = edited});
}

void FileHistory::Refuse(const std::optional<Entry>& earlier, uint64_t content, size_t places) {
  FileRecord record = earlier ? earlier->record : FileRecord();
  record.refused_content = content;
  record.refused_places = places;
  // Whatever else is found here is damage too, until the file is written again.
  record.write_stamp = status_.write_stamp;
  Put(record);
  // A model that was moved and is then refused must still lead to its shares.
  if (earlier && registry_.Folder(folder_).state_name.empty() && HasLeft(*earlier))
    registry_.SetStateName(folder_, registry_.Folder(earlier->folder).state_name);
}

bool IsSettled(const FileRecord& record, const PublisherHashes& hashes) {
  return hashes.empty() ||
         std::ranges::count(hashes, record.settled_hash, &PublisherHash::digits) != 0;
}

void CheckNotRewritten(Storage& storage, const File& file) {
  const std::unique_ptr<File> now = storage.Open(file.path());
  if (now != nullptr && now->stamp() == file.stamp()) return;
  Fail(ErrorKind::kIo, "{} has changed while Sluice was using it. Start again once it is complete.",
       file.path().string());
}

}  // namespace sluice
