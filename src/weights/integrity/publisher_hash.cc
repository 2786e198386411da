#include "weights/integrity/publisher_hash.h"

#include <algorithm>
#include <cctype>
#include <iterator>
#include <sstream>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/error.h"
#include "os/text_file.h"
#include "weights/safetensors/model_folder.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxListBytes = 10'000'000;
constexpr size_t kSha256Digits = 64, kSha1Digits = 40;

std::optional<PublisherHash> AsHash(std::string text, const fs::path& found_in) {
  const auto is_digit = [](unsigned char c) { return std::isxdigit(c) != 0; };
  if (text.size() != kSha256Digits && text.size() != kSha1Digits) return std::nullopt;
  if (!std::ranges::all_of(text, is_digit)) return std::nullopt;
  return PublisherHash{Lowered(std::move(text)), found_in};
}

// Returns the lines of `path` that are not blank, each cut into words. A missing file has none, and
// so, after a warning, has one that is not text.
std::vector<std::vector<std::string>> LinesOf(Storage& storage, const fs::path& path,
                                              const Warner& warn) {
  const std::unique_ptr<File> file = storage.Open(path);
  const std::string bytes = file ? ReadWholeFile(*file, kMaxListBytes) : "";
  std::string text;
  try {
    // Hashes and the names of shards are ASCII, so invalid UTF-8 in a comment does no harm.
    TextFileDecoder(path.string()).Push(bytes, /*last=*/true, text);
  } catch (const Error& error) {
    warn(fmt::format("{} Its hashes are not used.", error.what()));
    return {};
  }
  std::ranges::replace(text, '\r', '\n');
  std::ranges::replace_if(
      text, [](char c) { return std::string_view("()*=").find(c) != std::string_view::npos; }, ' ');
  std::istringstream rest(text);
  std::vector<std::vector<std::string>> lines;
  for (std::string line; std::getline(rest >> std::ws, line);) {
    std::istringstream words(line);
    lines.emplace_back(std::istream_iterator<std::string>(words),
                       std::istream_iterator<std::string>());
  }
  return lines;
}

// Hugging Face's cache links each file to a blob that is named by its hash. Links are followed one
// at a time, since the blob may itself be a link, to a file named by another hash.
std::optional<PublisherHash> FromBlobName(fs::path path) {
  std::error_code error;
  for (int links = 0; links < 8 && fs::is_symlink(path, error); ++links) {
    path = path.parent_path() / fs::read_symlink(path, error);
    if (path.parent_path().filename() != "blobs") continue;
    return AsHash(path.filename().string(), path.parent_path().lexically_normal());
  }
  return std::nullopt;
}

// The lines of a download record are the commit, the ETag and the time. The ETag is the file's
// hash.
std::optional<PublisherHash> FromDownloadRecord(Storage& storage, const fs::path& file,
                                                const Warner& warn) {
  const fs::path record = (file.parent_path() / ".cache/huggingface/download" / file.filename()) +=
      ".metadata";
  const auto lines = LinesOf(storage, record, warn);
  return lines.size() < 2 ? std::nullopt : AsHash(lines[1].front(), record);
}

// A line of SHA256SUMS is `HASH  NAME`, or `SHA256 (NAME) = HASH`.
std::optional<PublisherHash> FromSumsList(Storage& storage, const fs::path& file,
                                          const Warner& warn) {
  const fs::path list = file.parent_path() / "SHA256SUMS";
  // A list made from the folder above puts the folder's name first. A line that names a file in a
  // subfolder, such as dspark/config.json, is about that other file.
  const auto is_name = [&](const std::string& word) {
    const fs::path named = file.parent_path() / word;
    std::error_code ignored;
    return named.filename() == file.filename() &&
           (fs::path(word).is_absolute() || !fs::exists(named, ignored) ||
            fs::equivalent(named, file, ignored));
  };
  for (const std::vector<std::string>& words : LinesOf(storage, list, warn)) {
    if (words.front().starts_with('#') || std::ranges::none_of(words, is_name)) continue;
    for (const std::string& word : words) {
      if (auto hash = AsHash(word, list); hash && hash->is_sha256()) return hash;
    }
    warn(fmt::format("the line for {} in {} has no SHA-256 of 64 digits.", file.filename().string(),
                     list.string()));
  }
  return std::nullopt;
}

std::optional<PublisherHash> FromPullManifest(Storage& storage, const fs::path& file) {
  const std::unique_ptr<File> manifest = storage.Open(file.parent_path() / kPullManifestFile);
  if (manifest == nullptr) return std::nullopt;
  try {
    const auto json = nlohmann::json::parse(ReadWholeFile(*manifest, kMaxListBytes));
    for (const nlohmann::json& entry : json.at("files")) {
      if (entry.at("name") == file.filename().string())
        return AsHash(entry.at("hash"), manifest->path());
    }
  } catch (const nlohmann::json::exception&) {
    // A damaged manifest vouches for nothing, and `pull` is the command that reports it.
  }
  return std::nullopt;
}

}  // namespace

PublisherHashes FindPublisherHashes(Storage& storage, const fs::path& file, const Warner& warn) {
  PublisherHashes hashes;
  for (const std::optional<PublisherHash>& hash :
       {FromBlobName(file), FromDownloadRecord(storage, file, warn),
        FromSumsList(storage, file, warn), FromPullManifest(storage, file)}) {
    if (hash) hashes.push_back(*hash);
  }
  return hashes;
}

PublisherDigest::PublisherDigest(PublisherHashes hashes, uint64_t file_bytes)
    : hashes_(std::move(hashes)) {
  if (std::ranges::any_of(hashes_, &PublisherHash::is_sha256)) sha256_.emplace();
  if (std::ranges::all_of(hashes_, &PublisherHash::is_sha256)) return;
  // Git hashes this header, and then the file.
  const std::string header = fmt::format("blob {}{}", file_bytes, '\0');
  git_sha1_.emplace(Digest::Kind::kSha1).Add(std::as_bytes(std::span(header)));
}

void PublisherDigest::Add(std::span<const std::byte> bytes) {
  if (sha256_) sha256_->Add(bytes);
  if (git_sha1_) git_sha1_->Add(bytes);
}

std::string PublisherDigest::Finish() {
  for (std::optional<Digest>* digest : {&sha256_, &git_sha1_}) {
    if (!*digest) continue;
    std::string digits = (*digest)->Finish();
    if (std::ranges::count(hashes_, digits, &PublisherHash::digits) != 0) return digits;
  }
  return "";
}

std::string NotAsPublished(const fs::path& file, const PublisherHashes& hashes) {
  std::vector<std::string> places;
  for (const PublisherHash& hash : hashes) places.push_back(hash.found_in.string());
  return fmt::format("{} does not have the {} that is in {}", file.string(),
                     hashes.front().is_sha256() ? "SHA-256" : "SHA-1", fmt::join(places, " and "));
}

}  // namespace sluice
