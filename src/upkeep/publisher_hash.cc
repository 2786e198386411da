#include "upkeep/publisher_hash.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <iterator>
#include <sstream>
#include <vector>

#include <fmt/format.h>

#include "base/ascii.h"
#include "base/error.h"
#include "text/text_file.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMostListBytes = 10'000'000;
constexpr size_t kSha256Digits = 64;

std::optional<PublisherHash> AsHash(std::string text, const fs::path& found_in) {
  const auto is_digit = [](unsigned char c) { return std::isxdigit(c) != 0; };
  if (text.size() != kSha256Digits || !std::ranges::all_of(text, is_digit)) return std::nullopt;
  return PublisherHash{Lowered(std::move(text)), found_in};
}

// Those that are not blank, cut into words. None if there is no such file.
std::vector<std::vector<std::string>> LinesOf(Storage& storage, const fs::path& path) {
  const std::unique_ptr<File> file = storage.Open(path);
  std::string text = file ? ReadWholeFile(*file, kMostListBytes) : "";
  try {
    text = DecodeTextFile(text, path.string());
  } catch (const Error&) {
    // Some code page, most likely, in which hashes and shards' names are ASCII all the same.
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

// A link at a time: the blob may itself be a link, to a file named by another hash.
std::optional<PublisherHash> FromBlobName(fs::path path) {
  std::error_code error;
  for (int links = 0; links < 8 && fs::is_symlink(path, error); ++links) {
    path = path.parent_path() / fs::read_symlink(path, error);
    if (path.parent_path().filename() != "blobs") continue;
    return AsHash(path.filename().string(), path.parent_path().lexically_normal());
  }
  return std::nullopt;
}

// Its lines are the commit, the ETag and the time. A large file's ETag is its SHA-256.
std::optional<PublisherHash> FromDownloadRecord(Storage& storage, const fs::path& file) {
  const fs::path record = (file.parent_path() / ".cache/huggingface/download" / file.filename()) +=
      ".metadata";
  const auto lines = LinesOf(storage, record);
  return lines.size() < 2 ? std::nullopt : AsHash(lines[1].front(), record);
}

// Lines are `HASH  NAME`, or `SHA256 (NAME) = HASH`.
std::optional<PublisherHash> FromSumsList(Storage& storage, const fs::path& file,
                                          const Warner& warn) {
  const fs::path list = file.parent_path() / "SHA256SUMS";
  const auto is_name = [&](const std::string& word) {
    return fs::path(word).filename() == file.filename();
  };
  for (const std::vector<std::string>& words : LinesOf(storage, list)) {
    if (words.front().starts_with('#') || std::ranges::none_of(words, is_name)) continue;
    for (const std::string& word : words) {
      if (auto hash = AsHash(word, list)) return hash;
    }
    warn(fmt::format("the line for {} in {} has no SHA-256 of 64 digits.", file.filename().string(),
                     list.string()));
  }
  return std::nullopt;
}

}  // namespace

std::optional<PublisherHash> FindPublisherHash(Storage& storage, const fs::path& file,
                                               const Warner& warn) {
  if (auto hash = FromBlobName(file)) return hash;
  if (auto hash = FromDownloadRecord(storage, file)) return hash;
  return FromSumsList(storage, file, warn);
}

}  // namespace sluice
