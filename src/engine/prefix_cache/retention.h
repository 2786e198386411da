// Ranks prefixes by how likely a later request is to need them. A request saves several, and its
// next turn needs only one, so under a tight cap the order of use alone would let one conversation
// evict another's. The caps evict the lowest rank first, and within a rank the least recently used.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <span>
#include <vector>

#include "engine/prefix_cache/prefix_file.h"

namespace sluice {

// Why a prefix is saved. Where several reasons apply, the last in this list counts.
enum class PrefixRole {
  kBranch,      // A later prompt might diverge here, for example by an edit of the last message.
  kEnd,         // It ends an answer or a prompt, which the next turn may or may not repeat exactly.
  kFound,       // An earlier process saved it, for a reason that its file does not tell.
  kCrowdedOut,  // It would be kTurn, but the cache could not keep the last turn's until this one.
  kDeclared,    // It ends the system prompt, or is shared by conversations that go on.
  kPreempted,   // A request that was preempted will go on from it.
  kShared,      // Prompts have been seen to diverge here, or the client says that they will.
  kTurn,        // It is the longest prefix that the conversation's next turn is sure to begin with.
};

struct PrefixId {
  uint64_t scope_tag = 0;
  uint64_t tokens_key = 0;

  auto operator<=>(const PrefixId&) const = default;
};

// The ranks at one moment. The writer thread gets a copy with each prefix.
struct PrefixRanks {
  enum Rank { kSpare, kUseful, kExpected, kNeeded };

  Rank Of(const PrefixId& id) const;

  std::map<PrefixId, Rank> above_spare;
};

// Only the engine's thread may use it.
class Retention {
 public:
  // `is_stored` tells whether the cache still has a prefix.
  explicit Retention(std::function<bool(const PrefixId&)> is_stored)
      : is_stored_(std::move(is_stored)) {}

  // A prefix in the role kTurn makes those of its conversation's earlier turns spare.
  void NoteSaved(uint64_t scope_tag, std::span<const TokenId> tokens, PrefixRole role,
                 PrefixTime now = PrefixTime::clock::now());
  // Notes that a request starts from the prefix.
  void NoteUsed(uint64_t scope_tag, std::span<const TokenId> tokens,
                PrefixTime now = PrefixTime::clock::now());
  // Only the latest prefixes of each rank keep it, and only for an hour. Otherwise conversations
  // that have ended would fill the cache.
  PrefixRanks Ranks(PrefixTime now = PrefixTime::clock::now()) const;

 private:
  struct Record {
    PrefixId id;
    size_t positions = 0;
    PrefixRole role = PrefixRole::kBranch;
    PrefixTime used;
  };

  // Moves the prefix's record to the front. If there is none, it makes one with `role`.
  Record& Touch(uint64_t scope_tag, std::span<const TokenId> tokens, PrefixRole role,
                PrefixTime now);

  // Returns the records of the earlier turns and the shared prefixes that `tokens` begin with, in
  // the order of `records_`.
  std::vector<Record*> PrefixesOf(uint64_t scope_tag, std::span<const TokenId> tokens);
  // Whether the cache has evicted all of a conversation's earlier turns for those of others.
  bool WasCrowdedOut(std::span<Record* const> prefixes) const;
  // Makes a conversation's earlier turns spare, and lets its new one outrank what it shares.
  static void DemoteForTurn(std::span<Record* const> prefixes, size_t turn_positions);

  std::function<bool(const PrefixId&)> is_stored_;
  std::list<Record> records_;  // The most recently used comes first.
};

}  // namespace sluice
