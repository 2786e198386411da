#include "engine/prefix_cache/prefix_file.h"

#include "base/hash.h"
#include "base/rounding.h"
#include "weights/drives/record.h"

namespace sluice {
namespace {

constexpr std::string_view kPrefixTag = "SLPREFX2";
constexpr size_t kFixedWords = 6;

// Returns the recurrent state, and the partly filled KV block and the logits if there are any.
std::vector<const StateBlock*> PartsOf(const Snapshot& snapshot) {
  std::vector<const StateBlock*> parts = {snapshot.recurrent.get()};
  if (snapshot.tokens.size() % kKvBlockPositions != 0)
    parts.push_back(snapshot.blocks.back().get());
  if (snapshot.logits) parts.push_back(snapshot.logits.get());
  return parts;
}

std::string Encode(const PrefixHeader& header) {
  std::vector<uint64_t> words = {header.origin.model, header.origin.arithmetic,
                                 header.scope_tag,    header.positions,
                                 header.tokens_key,   header.has_logits ? 1u : 0u};
  words.insert(words.end(), header.blocks.begin(), header.blocks.end());
  words.insert(words.end(), header.parts.begin(), header.parts.end());
  return EncodeRecord(kPrefixTag, words);
}

// Returns the start of the file: the header, the tokens, and zeros up to a whole page.
std::string Preamble(const PrefixHeader& header, std::span<const TokenId> tokens) {
  std::string bytes = Encode(header);
  bytes.append(reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes());
  bytes.resize(RoundUp(bytes.size(), kPageBytes));
  return bytes;
}

bool ReadChecked(const File& file, uint64_t offset, uint64_t checksum, const StateBlock& block) {
  if (!block.pages().empty()) file.ReadPages(offset, block.pages());
  return Checksum(block.pages()) == checksum;
}

}  // namespace

uint64_t TokensKey(std::span<const TokenId> tokens) { return Checksum(std::as_bytes(tokens)); }

PrefixHeader HeaderOf(const Snapshot& snapshot, const PrefixOrigin& origin, uint64_t scope_tag) {
  PrefixHeader header = {origin, scope_tag, snapshot.tokens.size(), TokensKey(snapshot.tokens),
                         snapshot.logits != nullptr};
  for (size_t i = 0; i < header.positions / kKvBlockPositions; ++i) {
    header.blocks.push_back(Checksum(snapshot.blocks[i]->pages()));
  }
  for (const StateBlock* part : PartsOf(snapshot)) header.parts.push_back(Checksum(part->pages()));
  return header;
}

std::optional<PrefixHeader> ReadPrefixHeader(const File& file) {
  const std::optional<std::vector<uint64_t>> record = ReadRecord(file, 0, kPrefixTag);
  if (!record || record->size() < kFixedWords) return std::nullopt;
  const std::vector<uint64_t>& words = *record;
  PrefixHeader header = {{words[0], words[1]}, words[2], words[3], words[4], words[5] != 0};
  const uint64_t blocks = header.positions / kKvBlockPositions;
  const size_t parts =
      1 + (header.positions % kKvBlockPositions != 0 ? 1 : 0) + (header.has_logits ? 1 : 0);
  if (header.positions == 0 || words.size() != kFixedWords + blocks + parts) return std::nullopt;
  header.blocks.assign(words.begin() + kFixedWords, words.end() - parts);
  header.parts.assign(words.end() - parts, words.end());
  return header;
}

std::vector<TokenId> ReadPrefixTokens(const File& file, const PrefixHeader& header) {
  const uint64_t offset = Encode(header).size();
  if (file.size() < offset + header.positions * sizeof(TokenId)) return {};
  std::vector<TokenId> tokens(header.positions);
  file.Read(offset, std::as_writable_bytes(std::span(tokens)));
  if (TokensKey(tokens) != header.tokens_key) tokens.clear();
  return tokens;
}

bool IsPrefixOfOtherVersion(const File& file) {
  std::string tag(kPrefixTag.size(), '\0');
  if (file.size() < tag.size()) return false;
  file.Read(0, std::as_writable_bytes(std::span(tag)));
  return tag != kPrefixTag && tag.starts_with(kPrefixTag.substr(0, kPrefixTag.size() - 1));
}

uint64_t PrefixFileBytes(const PrefixHeader& header, const Snapshot& snapshot) {
  uint64_t bytes = Preamble(header, snapshot.tokens).size();
  for (const StateBlock* part : PartsOf(snapshot)) bytes += part->pages().size();
  return bytes;
}

void WritePrefix(StagedFile& file, const PrefixHeader& header, const Snapshot& snapshot) {
  const std::string preamble = Preamble(header, snapshot.tokens);
  file.Write(0, std::as_bytes(std::span(preamble)));
  uint64_t offset = preamble.size();
  for (const StateBlock* part : PartsOf(snapshot)) {
    file.Write(offset, part->pages());
    offset += part->pages().size();
  }
}

bool ReadPrefix(const File& file, const PrefixHeader& header, const Snapshot& snapshot) {
  if (file.size() != PrefixFileBytes(header, snapshot)) return false;
  const std::string expected = Preamble(header, snapshot.tokens);
  std::string stored(expected.size(), '\0');
  file.Read(0, std::as_writable_bytes(std::span(stored)));
  if (stored != expected) return false;
  uint64_t offset = stored.size();
  const std::vector<const StateBlock*> parts = PartsOf(snapshot);
  for (size_t i = 0; i < parts.size(); offset += parts[i++]->pages().size()) {
    if (!ReadChecked(file, offset, header.parts[i], *parts[i])) return false;
  }
  return true;
}

bool ReadBlock(const File& file, uint64_t checksum, const StateBlock& block) {
  return file.size() == block.pages().size() && ReadChecked(file, 0, checksum, block);
}

}  // namespace sluice
