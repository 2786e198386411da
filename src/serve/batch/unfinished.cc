#include "serve/batch/unfinished.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "engine/scheduler/prompt_tree.h"
#include "engine/speculative/proposals.h"
#include "weights/drives/record.h"

namespace sluice::batch {
namespace {

constexpr std::string_view kUnfinishedTag = "SLUNFIN1";

}  // namespace

uint64_t Unfinished::Key(const std::string& entry_key, size_t reply) {
  return Scramble(TextChecksum(entry_key) + reply);
}

Unfinished::Unfinished(std::filesystem::path path) : path_(std::move(path)) {
  std::vector<uint64_t> words;
  try {
    const std::unique_ptr<File> file = path_.empty() ? nullptr : SystemStorage().Open(path_);
    if (file) words = ReadRecord(*file, 0, kUnfinishedTag).value_or(words);
  } catch (const Error&) {
    return;
  }
  // Each answer is stored as its key, its number of tokens, and the tokens.
  for (std::span rest(words); rest.size() >= 2 && rest[1] <= rest.size() - 2;
       rest = rest.subspan(2 + rest[1])) {
    for (const uint64_t id : rest.subspan(2, rest[1]))
      answers_[rest[0]].push_back(static_cast<TokenId>(id));
  }
}

std::vector<TokenId> Unfinished::Continuation(uint64_t key, std::span<const TokenId> answer) const {
  const auto found = answers_.find(key);
  if (found == answers_.end() || CommonLength(found->second, answer) < answer.size()) return {};
  const std::span rest = std::span(found->second).subspan(answer.size());
  return {rest.begin(), rest.begin() + std::min<ptrdiff_t>(std::ssize(rest), kMaxDrafts)};
}

void Unfinished::Note(uint64_t key, const std::vector<TokenId>& answer) {
  if (!answer.empty() && CommonLength(answers_[key], answer) < answer.size())
    answers_[key] = answer;
}

void Unfinished::Save() const {
  if (path_.empty()) return;
  std::vector<uint64_t> words;
  for (const auto& [key, tokens] : answers_) {
    words.insert(words.end(), {key, tokens.size()});
    words.insert(words.end(), tokens.begin(), tokens.end());
  }
  try {
    if (words.empty()) return SystemStorage().Remove(path_);
    const std::string record = EncodeRecord(kUnfinishedTag, words);
    const std::unique_ptr<StagedFile> file = StagePrivately(SystemStorage(), path_);
    file->Write(0, std::as_bytes(std::span(record)));
    file->Commit();
  } catch (const Error&) {  // The next run only loses its drafts.
  }
}

}  // namespace sluice::batch
