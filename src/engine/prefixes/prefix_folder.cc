#include "engine/prefixes/prefix_folder.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>

#include "base/error.h"
#include "base/units.h"
#include "io/file_lock.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefixSuffix = ".prefix";
constexpr std::string_view kBlockSuffix = ".block";
// Every look-up and every write goes through them all.
constexpr size_t kMostPrefixFiles = 1024;
constexpr double kRetrySeconds = 600;
constexpr double kLockWaitSeconds = 10;
// A cache must not be what fills a drive.
constexpr uint64_t kSpareDriveBytes = 1'000'000'000;

std::unique_ptr<FileLock> LockForWriting(const fs::path& folder) {
  const fs::path path = fs::path(folder) += ".lock";
  std::unique_ptr<FileLock> lock;
  for (const Stopwatch watch; !(lock = FileLock::TryToTake(path));) {
    if (watch.seconds() > kLockWaitSeconds)
      Fail(ErrorKind::kIo, "another process holds {}.", path.string());
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  MakePrivate(path);
  std::error_code ignored;  // The next line names the fault.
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

fs::path PrefixFolder::PathOf(uint64_t tokens_key) const {
  return folder_ / fmt::format("{:016x}-{:016x}{}", origin_.arithmetic, tokens_key, kPrefixSuffix);
}

fs::path PrefixFolder::BlockPath(uint64_t checksum) const {
  return folder_ / fmt::format("{:016x}{}", checksum, kBlockSuffix);
}

PrefixFolder::Blocks PrefixFolder::Scan() {
  Blocks others;
  std::set<fs::path> present;
  std::vector<fs::path> useless;
  std::error_code error, ignored;
  for (fs::directory_iterator it(folder_, error), end; !error && it != end; it.increment(error)) {
    const fs::path& path = it->path();
    if (path.extension() == kBlockSuffix || path.extension() == kStagedSuffix) {
      others[path] = it->file_size(ignored);
    }
    if (path.extension() != kPrefixSuffix) continue;
    present.insert(path);
    if (const MutexLock lock(mutex_); entries_.contains(path)) continue;
    std::optional<PrefixHeader> header;
    try {
      const std::unique_ptr<File> file = storage_.Open(path);
      if (file == nullptr) continue;
      header = ReadPrefixHeader(*file);
    } catch (const Error&) {  // As good as damaged.
    }
    const bool misnamed = header && header->origin == origin_ && path != PathOf(header->tokens_key);
    if (!header || header->origin.model != origin_.model || misnamed) {
      useless.push_back(path);
      continue;
    }
    const MutexLock lock(mutex_);
    entries_[path] = {*header, it->file_size(ignored), it->last_write_time(ignored)};
  }
  for (const fs::path& path : useless) Discard(path);
  if (!useless.empty()) {
    Warn(
        fmt::format("ignoring the saved prefix {}{}: damaged, or made for other model files or "
                    "another version.",
                    useless.front().string(),
                    useless.size() > 1 ? fmt::format(" and {} more", useless.size() - 1) : ""));
  }
  const MutexLock lock(mutex_);
  std::erase_if(entries_, [&](const auto& each) { return !present.contains(each.first); });
  return others;
}

size_t PrefixFolder::Longest(std::span<const TokenId> tokens, size_t at_most) const {
  const MutexLock lock(mutex_);
  size_t longest = 0;
  for (const auto& [path, entry] : entries_) {
    const PrefixHeader& header = entry.header;
    if (header.origin == origin_ && header.positions > longest && header.positions <= at_most &&
        header.positions < tokens.size() + (header.has_logits ? 1 : 0) &&
        header.tokens_key == TokensKey(tokens.first(header.positions))) {
      longest = header.positions;
    }
  }
  return longest;
}

std::optional<PrefixHeader> PrefixFolder::Find(std::span<const TokenId> tokens) const {
  const MutexLock lock(mutex_);
  const auto found = entries_.find(PathOf(TokensKey(tokens)));
  if (found == entries_.end() || found->second.header.positions != tokens.size())
    return std::nullopt;
  return found->second.header;
}

void PrefixFolder::Touch(std::span<const TokenId> tokens) {
  const MutexLock lock(mutex_);
  const auto found = entries_.find(PathOf(TokensKey(tokens)));
  if (found == entries_.end()) return;
  std::error_code ignored;
  fs::last_write_time(found->first, found->second.used = fs::file_time_type::clock::now(), ignored);
}

bool PrefixFolder::Read(const PrefixHeader& header, const Snapshot& snapshot) {
  const fs::path own = PathOf(header.tokens_key);
  fs::path path = own;
  std::string fault = "is damaged.";
  try {
    std::unique_ptr<File> file = storage_.Open(path);
    if (file == nullptr) {  // Another process has made room.
      Discard(own);
      return false;
    }
    bool intact = ReadPrefix(*file, header, snapshot);
    for (size_t i = 0; intact && i < header.blocks.size(); ++i) {
      file = storage_.Open(path = BlockPath(header.blocks[i]));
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
    if (std::ranges::any_of(entry.header.blocks,
                            [&](uint64_t each) { return BlockPath(each) == block; }))
      users.push_back(path);
  }
  return users;
}

void PrefixFolder::Write(const Snapshot& snapshot) {
  if (since_failure_ && since_failure_->seconds() < kRetrySeconds) return;
  try {
    const std::unique_ptr<FileLock> lock = LockForWriting(folder_);
    WriteAlone(snapshot);
    since_failure_.reset();
  } catch (const Error& error) {
    if (!since_failure_)
      Warn(fmt::format("prefixes are not saved on disk for now: {}", error.what()));
    since_failure_.emplace();
  }
}

void PrefixFolder::WriteAlone(const Snapshot& snapshot) {
  const PrefixHeader header = HeaderOf(snapshot, origin_);
  const Blocks present = Scan();
  const uint64_t own_bytes = PrefixFileBytes(header, snapshot);
  uint64_t all_bytes = own_bytes, new_bytes = own_bytes;
  std::map<fs::path, const Piece*> missing;
  for (size_t i = 0; i < header.blocks.size(); ++i) {
    const Piece& block = *snapshot.blocks[i];
    const fs::path path = BlockPath(header.blocks[i]);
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
  const fs::path path = PathOf(header.tokens_key);
  const std::unique_ptr<StagedFile> file = StagePrivately(storage_, path);
  WritePrefix(*file, header, snapshot);
  file->Commit();
  bytes_written_ += own_bytes;
  const MutexLock lock(mutex_);
  entries_[path] = {header, own_bytes, fs::file_time_type::clock::now()};
}

void PrefixFolder::MakeRoom(const PrefixHeader& header, uint64_t bytes, const Blocks& blocks) {
  std::vector<std::pair<fs::path, Entry>> newest_first;
  {
    const MutexLock lock(mutex_);
    newest_first.assign(entries_.begin(), entries_.end());
  }
  std::ranges::sort(newest_first, std::greater(),
                    [](const auto& each) { return each.second.used; });

  std::set<uint64_t> kept_blocks;
  const auto unkept_bytes = [&](const PrefixHeader& of) {
    uint64_t sum = 0;
    for (const uint64_t block : of.blocks) {
      if (kept_blocks.contains(block)) continue;
      if (const auto file = blocks.find(BlockPath(block)); file != blocks.end())
        sum += file->second;
    }
    return sum;
  };
  bytes += unkept_bytes(header);
  kept_blocks.insert(header.blocks.begin(), header.blocks.end());
  for (size_t files = 1; const auto& [path, entry] : newest_first) {
    bytes += entry.bytes + unkept_bytes(entry.header);
    if (bytes > cap_bytes_ || ++files > kMostPrefixFiles) {
      Discard(path);
    } else {
      kept_blocks.insert(entry.header.blocks.begin(), entry.header.blocks.end());
    }
  }
  Blocks unused = blocks;
  for (const uint64_t block : kept_blocks) unused.erase(BlockPath(block));
  for (const auto& each : unused) Discard(each.first);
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
