#include "engine/prefix_cache/retention.h"

#include <algorithm>
#include <array>
#include <chrono>

namespace sluice {
namespace {

constexpr size_t kMaxRecords = 512;
// How many prefixes may have each rank. The default cap on disk holds about 40 of K3's.
constexpr std::array<size_t, 4> kMaxOfRank = {0, 4, 8, 32};
// A conversation counts as live for this long after its last turn.
constexpr std::chrono::hours kLiveTime(1);

PrefixRanks::Rank RankOf(PrefixRole role) {
  if (role >= PrefixRole::kPreempted) return PrefixRanks::kNeeded;
  if (role >= PrefixRole::kFound) return PrefixRanks::kExpected;
  return role == PrefixRole::kEnd ? PrefixRanks::kUseful : PrefixRanks::kSpare;
}

bool ServesOneTurn(PrefixRole role) {
  return role == PrefixRole::kTurn || role == PrefixRole::kEnd || role == PrefixRole::kFound ||
         role == PrefixRole::kCrowdedOut;
}

}  // namespace

PrefixRanks::Rank PrefixRanks::Of(const PrefixId& id) const {
  const auto found = above_spare.find(id);
  return found == above_spare.end() ? kSpare : found->second;
}

Retention::Record& Retention::Touch(uint64_t scope_tag, std::span<const TokenId> tokens,
                                    PrefixRole role, PrefixTime now) {
  const PrefixId id = {scope_tag, TokensKey(tokens)};
  if (const auto known = std::ranges::find(records_, id, &Record::id); known != records_.end()) {
    records_.splice(records_.begin(), records_, known);
  } else {
    if (records_.size() == kMaxRecords) records_.pop_back();
    records_.push_front({id, tokens.size(), role});
  }
  records_.front().used = now;
  return records_.front();
}

void Retention::NoteSaved(uint64_t scope_tag, std::span<const TokenId> tokens, PrefixRole role,
                          PrefixTime now) {
  if (role == PrefixRole::kTurn) {
    const std::vector<Record*> prefixes = PrefixesOf(scope_tag, tokens);
    if (WasCrowdedOut(prefixes)) role = PrefixRole::kCrowdedOut;
    DemoteForTurn(prefixes, tokens.size());
  }
  Record& saved = Touch(scope_tag, tokens, role, now);
  saved.role = std::max(saved.role, role);
}

std::vector<Retention::Record*> Retention::PrefixesOf(uint64_t scope_tag,
                                                      std::span<const TokenId> tokens) {
  std::vector<Record*> prefixes;
  for (Record& each : records_) {
    if (each.id.scope_tag == scope_tag && each.positions < tokens.size() &&
        (ServesOneTurn(each.role) || each.role == PrefixRole::kShared) &&
        each.id.tokens_key == TokensKey(tokens.first(each.positions)))
      prefixes.push_back(&each);
  }
  return prefixes;
}

// If more conversations take turns than the cache holds, each would evict the one that comes next,
// and none would resume. So one that has lost its place does not take another's.
bool Retention::WasCrowdedOut(std::span<Record* const> prefixes) const {
  const Record* last_turn = nullptr;
  for (const Record* each : prefixes) {
    if (!ServesOneTurn(each->role)) continue;
    if (is_stored_(each->id)) return false;
    if (last_turn == nullptr) last_turn = each;
  }
  if (last_turn == nullptr) return false;
  for (const Record& each : records_) {
    if (&each == last_turn) break;
    if (each.role == PrefixRole::kTurn) return true;
  }
  return false;
}

// A shared prefix stays as needed as a turn only while the prompts are single short questions
// about it.
void Retention::DemoteForTurn(std::span<Record* const> prefixes, size_t turn_positions) {
  const bool goes_on =
      std::ranges::any_of(prefixes, [](const Record* each) { return ServesOneTurn(each->role); });
  for (Record* each : prefixes) {
    if (ServesOneTurn(each->role)) {
      each->role = PrefixRole::kBranch;
    } else if (goes_on || turn_positions >= 2 * each->positions) {
      each->role = PrefixRole::kDeclared;
    }
  }
}

void Retention::NoteUsed(uint64_t scope_tag, std::span<const TokenId> tokens, PrefixTime now) {
  PrefixRole& role = Touch(scope_tag, tokens, PrefixRole::kFound, now).role;
  if (role == PrefixRole::kPreempted) {
    role = PrefixRole::kBranch;
  } else {
    // A turn that fails is sent again, so its start is needed until it has saved a longer prefix.
    role = ServesOneTurn(role) ? PrefixRole::kTurn : PrefixRole::kShared;
  }
}

PrefixRanks Retention::Ranks(PrefixTime now) const {
  PrefixRanks ranks;
  std::array<size_t, kMaxOfRank.size()> counts = {};
  for (const Record& each : records_) {
    const PrefixRanks::Rank rank = RankOf(each.role);
    if (each.used > now - kLiveTime && counts[rank]++ < kMaxOfRank[rank])
      ranks.above_spare[each.id] = rank;
  }
  return ranks;
}

}  // namespace sluice
