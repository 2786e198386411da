#include "serve/protocols/warnings.h"

#include <nlohmann/json.hpp>

namespace sluice::api {

void Warnings::Add(std::string sentence) {
  constexpr size_t kMaxSentences = 20, kMaxSentenceBytes = 300;
  if (count_++ >= kMaxSentences) return;
  if (sentence.size() > kMaxSentenceBytes) sentence = sentence.substr(0, kMaxSentenceBytes) + "...";
  sentences_.push_back(std::move(sentence));
}

void Warnings::AddTo(Values& response) const {
  if (count_ == 0) return;
  Values& list = response["warnings"] = sentences_;
  if (count_ > sentences_.size())
    list.push_back(fmt::format("{} more warnings are left out.", count_ - sentences_.size()));
}

}  // namespace sluice::api
