#include "engine/prefix_cache/prefix_folder.h"

#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/units.h"
#include "os/file_lock.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefixSuffix = ".prefix";
constexpr std::string_view kBlockSuffix = ".block";
// The number of prefixes is bounded, since every look-up and every write goes through them all.
constexpr size_t kMaxPrefixFiles = 1024;
constexpr double kRetrySeconds = 600;
constexpr double kLockWaitSeconds = 10;
// A cache must not be what fills a drive.
constexpr uint64_t kSpareDriveBytes = 1'000'000'000;

fs::path LockPath(fs::path folder) { return folder += ".lock"; }

std::unique_ptr<FileLock> LockForWriting(const fs::path& folder) {
  const fs::path path = LockPath(folder);
  std::unique_ptr<FileLock> lock = FileLock::Take(path, kLockWaitSeconds);
  MakePrivate(path);
  std::error_code ignored;  // MakePrivate reports a folder that could not be made.
  fs::create_directory(folder, ignored);
  MakePrivate(folder);
  return lock;
}

}  // namespace

PrefixFolder::PrefixFolder(Storage& storage, fs::path folder, const PrefixOrigin& origin,
                           uint64_t cap_bytes)
    : storage_(storage), folder_(std::move(folder)), origin_(origin), cap_bytes_(cap_bytes) {
  Scan();
}

fs::path PrefixFolder::PathOf(uint64_t scope_tag, uint64_t tokens_key) const {
  return folder_ / fmt::format("{:016x}-{:016x}{}", origin_.arithmetic,
                               tokens_key ^ Scramble(scope_tag), kPrefixSuffix);
}

// Scopes share no block, since the count of bytes written would tell one what another has sent.
fs::path PrefixFolder::BlockPath(uint64_t scope_tag, uint64_t checksum) const {
  return folder_ / fmt::format("{:016x}{}", checksum ^ Scramble(scope_tag), kBlockSuffix);
}

std::vector<fs::path> PrefixFolder::BlockPaths(const PrefixHeader& header) const {
  std::vector<fs::path> paths;
  paths.reserve(header.blocks.size());
  for (const uint64_t block : header.blocks) paths.push_back(BlockPath(header.scope_tag, block));
  return paths;
}

PrefixFolder::Blocks PrefixFolder::Scan(PrefixTime now) {
  Blocks others;
  std::set<fs::path> present;
  std::vector<fs::path> damaged;
  std::error_code error, ignored;
  for (fs::directory_iterator it(folder_, error), end; !error && it != end; it.increment(error)) {
    const fs::path& path = it->path();
    if (path.extension() == kBlockSuffix || path.extension() == kStagedSuffix) {
      others[path] = it->file_size(ignored);
    }
    if (path.extension() != kPrefixSuffix) continue;
    present.insert(path);
    const PrefixTime used = it->last_write_time(ignored);
    HasExpired(used, now) ? Discard(path) : Learn(*it, used, damaged);
  }
  for (const fs::path& path : damaged) Discard(path);
  if (!damaged.empty()) {
    Warn(fmt::format("ignoring the saved prefix {}{}: damaged.", damaged.front().string(),
                     damaged.size() > 1 ? fmt::format(" and {} more", damaged.size() - 1) : ""));
  }
  const MutexLock lock(mutex_);
  std::erase_if(entries_, [&](const auto& each) { return !present.contains(each.first); });
  return others;
}

void PrefixFolder::Learn(const fs::directory_entry& file, PrefixTime used,
                         std::vector<fs::path>& damaged) {
  const fs::path& path = file.path();
  if (const MutexLock lock(mutex_); entries_.contains(path)) {
    entries_[path].used = used;
    return;
  }
  std::optional<PrefixHeader> header;
  try {
    const std::unique_ptr<File> opened = storage_.Open(path);
    if (opened == nullptr) return;
    header = ReadPrefixHeader(*opened);
    // An upgrade or an edited config is nobody's fault, so neither gets a warning.
    if (header ? header->origin.model != origin_.model : IsPrefixOfOtherVersion(*opened))
      return Discard(path);
  } catch (const Error&) {  // A file that cannot be read counts as damaged.
  }
  if (!header ||
      (header->origin == origin_ && path != PathOf(header->scope_tag, header->tokens_key)))
    return damaged.push_back(path);
  std::error_code ignored;
  const uint64_t bytes = file.file_size(ignored);
  const MutexLock lock(mutex_);
  entries_[path] = {*header, bytes, used};
}

size_t PrefixFolder::Longest(std::span<const TokenId> tokens, uint64_t scope_tag,
                             size_t max_length) const {
  const MutexLock lock(mutex_);
  size_t longest = 0;
  for (const auto& [path, entry] : entries_) {
    const PrefixHeader& header = entry.header;
    if (header.origin == origin_ && header.scope_tag == scope_tag && header.positions > longest &&
        header.positions <= max_length &&
        header.positions < tokens.size() + (header.has_logits ? 1 : 0) &&
        header.tokens_key == TokensKey(tokens.first(header.positions)) && !HasExpired(entry.used)) {
      longest = header.positions;
    }
  }
  return longest;
}

std::optional<PrefixHeader> PrefixFolder::Find(std::span<const TokenId> tokens,
                                               uint64_t scope_tag) const {
  const MutexLock lock(mutex_);
  const auto found = entries_.find(PathOf(scope_tag, TokensKey(tokens)));
  if (found == entries_.end()) return std::nullopt;
  const Entry& entry = found->second;
  if (entry.header.positions != tokens.size() || entry.header.scope_tag != scope_tag ||
      HasExpired(entry.used))
    return std::nullopt;
  return entry.header;
}

bool PrefixFolder::Touch(const PrefixHeader& header) {
  // The file's time counts and not the index's, since another process may have removed it by now.
  const fs::path path = PathOf(header.scope_tag, header.tokens_key);
  std::error_code ignored;
  const bool usable = !HasExpired(fs::last_write_time(path, ignored));
  usable ? MarkUsed(header) : Discard(path);
  return usable;
}

void PrefixFolder::MarkUsed(const PrefixHeader& header) {
  const fs::path path = PathOf(header.scope_tag, header.tokens_key);
  const MutexLock times_lock(times_mutex_);
  const PrefixTime now = PrefixTime::clock::now();
  std::error_code ignored;
  for (const fs::path& block : BlockPaths(header)) fs::last_write_time(block, now, ignored);
  fs::last_write_time(path, now, ignored);
  const MutexLock lock(mutex_);
  if (const auto found = entries_.find(path); found != entries_.end()) found->second.used = now;
}

bool PrefixFolder::Read(const PrefixHeader& header, const Snapshot& snapshot) {
  const fs::path own = PathOf(header.scope_tag, header.tokens_key);
  fs::path path = own;
  std::string fault = "is damaged.";
  try {
    std::unique_ptr<File> file = storage_.Open(path);
    if (file == nullptr) {  // Another process has evicted it.
      Discard(own);
      return false;
    }
    bool intact = ReadPrefix(*file, header, snapshot);
    for (size_t i = 0; intact && i < header.blocks.size(); ++i) {
      file = storage_.Open(path = BlockPath(header.scope_tag, header.blocks[i]));
      if (file == nullptr) fault = "is missing.";
      intact = file != nullptr && ReadBlock(*file, header.blocks[i], *snapshot.blocks[i]);
    }
    if (intact) return true;
  } catch (const Error& error) {
    fault = fmt::format("cannot be read: {}", error.what());
  }
  Warn(fmt::format("ignoring a saved prefix, since {} {}", path.string(), fault));
  Discard(path);
  Discard(own);
  for (const fs::path& other : UsersOf(path)) Discard(other);
  return false;
}

std::vector<fs::path> PrefixFolder::UsersOf(const fs::path& block) const {
  const MutexLock lock(mutex_);
  std::vector<fs::path> users;
  for (const auto& [path, entry] : entries_) {
    if (std::ranges::count(BlockPaths(entry.header), block) > 0) users.push_back(path);
  }
  return users;
}

void PrefixFolder::Write(const Snapshot& snapshot, uint64_t scope_tag) {
  const std::optional<PrefixHeader> saved = Find(snapshot.tokens, scope_tag);
  if (saved && Touch(*saved) && (saved->has_logits || !snapshot.logits)) return;
  if (since_failure_ && since_failure_->seconds() < kRetrySeconds) return;
  try {
    const std::unique_ptr<FileLock> lock = LockForWriting(folder_);
    WriteLocked(snapshot, scope_tag);
    since_failure_.reset();
  } catch (const Error& error) {
    if (!since_failure_)
      Warn(fmt::format("prefixes are not saved on disk for now: {}", error.what()));
    since_failure_.emplace();
  }
}

void PrefixFolder::RemoveExpired(PrefixTime now) {
  std::error_code ignored;
  if (!fs::is_directory(folder_, ignored)) return;
  try {
    // A process that holds the lock is writing, which removes the same files.
    if (const std::unique_ptr<FileLock> lock = FileLock::TryToTake(LockPath(folder_)))
      RemoveUnusedBlocks({}, Scan(now));
  } catch (const Error&) {  // Nothing could be removed from a folder that cannot be written.
  }
}

void PrefixFolder::WriteLocked(const Snapshot& snapshot, uint64_t scope_tag) {
  const PrefixHeader header = HeaderOf(snapshot, origin_, scope_tag);
  const Blocks present = Scan();
  const uint64_t own_bytes = PrefixFileBytes(header, snapshot);
  uint64_t all_bytes = own_bytes, new_bytes = own_bytes;
  std::map<fs::path, const StateBlock*> missing;
  for (size_t i = 0; i < header.blocks.size(); ++i) {
    const StateBlock& block = *snapshot.blocks[i];
    const fs::path path = BlockPath(scope_tag, header.blocks[i]);
    all_bytes += block.pages().size();
    if (!present.contains(path) && missing.emplace(path, &block).second)
      new_bytes += block.pages().size();
  }
  if (all_bytes > cap_bytes_) return MakeRoom({}, 0, present);
  MakeRoom(header, new_bytes, present);
  const Space space = storage_.SpaceAt(folder_);
  if (space.free_bytes < new_bytes + std::min(kSpareDriveBytes, space.capacity_bytes / 20)) {
    Fail(ErrorKind::kIo, "the drive of {} is nearly full, with {} free.", folder_.string(),
         FormatSize(space.free_bytes));
  }

  for (const auto& [path, block] : missing) {
    const std::unique_ptr<StagedFile> file = StagePrivately(storage_, path);
    file->Write(0, block->pages());
    file->Commit();
    bytes_written_ += block->pages().size();
  }
  const fs::path path = PathOf(scope_tag, header.tokens_key);
  const std::unique_ptr<StagedFile> file = StagePrivately(storage_, path);
  WritePrefix(*file, header, snapshot);
  file->Commit();
  bytes_written_ += own_bytes;
  MarkUsed(header);
  const MutexLock lock(mutex_);
  entries_[path] = {header, own_bytes, PrefixTime::clock::now()};
}

void PrefixFolder::MakeRoom(const PrefixHeader& header, uint64_t bytes, const Blocks& blocks) {
  std::vector<std::pair<fs::path, Entry>> newest_first;
  {
    const MutexLock lock(mutex_);
    newest_first.assign(entries_.begin(), entries_.end());
  }
  std::ranges::sort(newest_first, std::greater(),
                    [](const auto& each) { return each.second.used; });

  // Each block counts for the newest prefix that has it.
  std::set<std::pair<uint64_t, uint64_t>> counted;
  const auto count_blocks = [&](const PrefixHeader& of) {
    for (const uint64_t block : of.blocks) {
      if (!counted.emplace(of.scope_tag, block).second) continue;
      const auto file = blocks.find(BlockPath(of.scope_tag, block));
      if (file != blocks.end()) bytes += file->second;
    }
  };
  count_blocks(header);
  for (size_t files = 1; const auto& [path, entry] : newest_first) {
    bytes += entry.bytes;
    count_blocks(entry.header);
    if (bytes > cap_bytes_ || ++files > kMaxPrefixFiles) Discard(path);
  }
  RemoveUnusedBlocks(header, blocks);
}

void PrefixFolder::RemoveUnusedBlocks(const PrefixHeader& header, Blocks blocks) {
  std::set<std::pair<uint64_t, uint64_t>> used;  // Each is a scope's tag and a block's checksum.
  for (const uint64_t block : header.blocks) used.emplace(header.scope_tag, block);
  {
    const MutexLock lock(mutex_);
    for (const auto& [path, entry] : entries_) {
      for (const uint64_t block : entry.header.blocks) used.emplace(entry.header.scope_tag, block);
    }
  }
  for (const auto& [scope_tag, block] : used) blocks.erase(BlockPath(scope_tag, block));
  for (const auto& each : blocks) Discard(each.first);
}

void PrefixFolder::Discard(const fs::path& path) {
  std::error_code ignored;
  fs::remove(path, ignored);
  const MutexLock lock(mutex_);
  entries_.erase(path);
}

void PrefixFolder::Warn(std::string warning) {
  const MutexLock lock(mutex_);
  warnings_.push_back(std::move(warning));
}

std::vector<std::string> PrefixFolder::TakeWarnings() {
  const MutexLock lock(mutex_);
  return std::exchange(warnings_, {});
}

}  // namespace sluice
