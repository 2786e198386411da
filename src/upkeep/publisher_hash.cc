#include "upkeep/publisher_hash.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <sstream>
#include <vector>

#include <fmt/format.h>
#include <openssl/evp.h>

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
  for (char& c : text) c = static_cast<char>(std::tolower(c));
  return PublisherHash{std::move(text), found_in};
}

// Without the white space at their ends. None if there is no such file.
std::vector<std::string> LinesOf(Storage& storage, const fs::path& path) {
  const std::unique_ptr<File> file = storage.Open(path);
  if (file == nullptr) return {};
  std::istringstream text(DecodeTextFile(ReadWholeFile(*file, kMostListBytes), path.string()));
  std::vector<std::string> lines;
  for (std::string line; std::getline(text >> std::ws, line);) {
    lines.push_back(line.substr(0, line.find_last_not_of(" \t\r") + 1));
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
  const std::vector<std::string> lines = LinesOf(storage, record);
  return lines.size() < 2 ? std::nullopt : AsHash(lines[1], record);
}

std::optional<PublisherHash> FromSumsList(Storage& storage, const fs::path& file) {
  const fs::path list = file.parent_path() / "SHA256SUMS";
  for (const std::string& line : LinesOf(storage, list)) {
    const size_t name = line.find_first_not_of(" \t*", kSha256Digits);
    if (name == std::string::npos || fs::path(line.substr(name)).filename() != file.filename())
      continue;
    return AsHash(line.substr(0, kSha256Digits), list);
  }
  return std::nullopt;
}

}  // namespace

std::optional<PublisherHash> FindPublisherHash(Storage& storage, const fs::path& file) {
  if (auto hash = FromBlobName(file)) return hash;
  if (auto hash = FromDownloadRecord(storage, file)) return hash;
  return FromSumsList(storage, file);
}

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  SLUICE_CHECK(context_ && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1);
}

void Sha256::Add(std::span<const std::byte> bytes) {
  SLUICE_CHECK(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string Sha256::Finish() {
  std::array<unsigned char, kSha256Digits / 2> digest{};
  SLUICE_CHECK(EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr) == 1);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace sluice
