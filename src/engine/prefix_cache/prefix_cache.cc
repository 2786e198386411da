#include "engine/prefix_cache/prefix_cache.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "base/hash.h"
#include "base/rounding.h"
#include "model/peers.h"

namespace sluice {
namespace {

// Raise it with any change to the bits of a state, or to their layout.
constexpr uint64_t kArithmeticVersion = 1;
constexpr size_t kMaxKeptPrefixes = 256;
constexpr size_t kMaxKnownTags = 4096;

PrefixOrigin OriginOf(Engine& engine) {
  uint64_t arithmetic =
      Scramble(kArithmeticVersion) + static_cast<uint64_t>(engine.options().spine);
  if (engine.runner().prompt_precision() != Precision::kFloat32) {
    const std::string card = engine.backend().info().arithmetic_id;
    arithmetic = Scramble(arithmetic ^ TextChecksum(card));
    // Experts are not rounded if a rank lacks a GPU, and other ranks' GPUs may round differently.
    if (const Peers* peers = engine.model().peers)
      arithmetic = Scramble(arithmetic + (peers->all_round_prompts() ? 1 : 0));
  }
  if (const Dspark* drafter = engine.drafter())
    arithmetic = Scramble(arithmetic ^ drafter->identity());
  return {engine.identity(), arithmetic};
}

// Enough for one turn's prefixes of a short text, however small the budget.
uint64_t DefaultMemoryCap(Engine& engine) {
  const StateShape& shape = engine.model().state;
  const size_t floats = shape.recurrent_floats + shape.block_floats() + engine.model().vocabulary;
  return std::max(engine.memory().total_bytes() / 16, 4 * StateMemory::HostBytes(floats));
}

}  // namespace

PrefixCache::PrefixCache(Engine& engine, StateMemory& memory)
    : engine_(engine),
      memory_(memory),
      memory_cap_bytes_(engine.options().prefixes.memory_bytes.value_or(DefaultMemoryCap(engine))) {
  const EngineOptions& options = engine.options();
  if (!engine.state() || options.prefixes.disk_bytes == 0) return;
  const std::filesystem::path folder = engine.state()->folder() / "prefixes";
  std::error_code ignored;
  tag_salt_ = std::filesystem::weakly_canonical(folder, ignored).string();
  folder_.emplace(*options.storage, folder, OriginOf(engine), options.prefixes.disk_bytes);
  writer_.emplace();
  RemoveExpired();
  Report();
}

PrefixCache::~PrefixCache() { Flush(); }

uint64_t PrefixCache::TagOf(const CacheScope& scope) const {
  if (const auto known = tags_.find(scope); known != tags_.end()) return known->second;
  if (tags_.size() == kMaxKnownTags) tags_.erase(tags_.begin());
  return tags_[scope] = scope.StoredTag(tag_salt_);
}

size_t PrefixCache::Longest(std::span<const TokenId> tokens, const CacheScope& scope,
                            size_t at_most) const {
  size_t longest = folder_ ? folder_->Longest(tokens, TagOf(scope), at_most) : 0;
  for (const Kept& kept : kept_) {
    if (kept.scope != scope || HasExpired(kept.used)) continue;
    const std::vector<TokenId>& own = kept.snapshot.tokens;
    if (own.size() > longest && own.size() <= at_most &&
        own.size() < tokens.size() + (kept.snapshot.logits ? 1 : 0) &&
        std::ranges::equal(own, tokens.first(own.size()))) {
      longest = own.size();
    }
  }
  return longest;
}

std::list<PrefixCache::Kept>::const_iterator PrefixCache::Find(std::span<const TokenId> tokens,
                                                               const CacheScope& scope) const {
  return std::ranges::find_if(kept_, [&](const Kept& kept) {
    return kept.scope == scope && std::ranges::equal(kept.snapshot.tokens, tokens);
  });
}

bool PrefixCache::InMemory(std::span<const TokenId> tokens, const CacheScope& scope,
                           bool with_logits) const {
  const auto kept = Find(tokens, scope);
  return kept != kept_.end() && !HasExpired(kept->used) && (kept->snapshot.logits || !with_logits);
}

std::optional<Snapshot> PrefixCache::Get(std::span<const TokenId> tokens, const CacheScope& scope,
                                         bool with_logits) {
  if (folder_) folder_->Touch(tokens, TagOf(scope));
  if (InMemory(tokens, scope, with_logits)) {
    kept_.splice(kept_.begin(), kept_, Find(tokens, scope));
    kept_.front().used = PrefixTime::clock::now();
    return kept_.front().snapshot;
  }
  const std::optional<PrefixHeader> header =
      folder_ ? folder_->Find(tokens, TagOf(scope)) : std::nullopt;
  if (!header || (with_logits && !header->has_logits)) return std::nullopt;

  const StateShape& shape = memory_.shape();
  Snapshot snapshot = {{tokens.begin(), tokens.end()},
                       memory_.New(shape.recurrent_floats, Place::kHost)};
  snapshot.blocks.resize(DivideUp(tokens.size(), kKvBlockPositions));
  for (StateBlockPtr& block : snapshot.blocks)
    block = memory_.New(shape.block_floats(), Place::kHost);
  if (header->has_logits) snapshot.logits = memory_.New(engine_.model().vocabulary, Place::kHost);
  const bool intact = folder_->Read(*header, snapshot);
  Report();
  if (!intact) return std::nullopt;
  Keep({snapshot, scope});
  return snapshot;
}

void PrefixCache::Add(Snapshot snapshot, const CacheScope& scope) {
  Kept kept = {std::move(snapshot), scope};
  if (folder_) {
    const uint64_t tag = TagOf(scope);
    folder_->Touch(kept.snapshot.tokens, tag);
    const std::optional<PrefixHeader> stored = folder_->Find(kept.snapshot.tokens, tag);
    if (!stored || (kept.snapshot.logits && !stored->has_logits))
      kept.written = writer_->Add([this, tag, copy = kept.snapshot] { folder_->Write(copy, tag); });
  }
  Keep(std::move(kept));
}

void PrefixCache::Keep(Kept kept) {
  if (const auto old = Find(kept.snapshot.tokens, kept.scope); old != kept_.end()) {
    kept_.splice(kept_.end(), kept_, old);
    Evict();
  }
  kept_.push_front(std::move(kept));
  // Unless the user has set the cap, the latest stays whatever its size: it is the next turn's.
  const size_t least = engine_.options().prefixes.memory_bytes ? 0 : 1;
  while (kept_.size() > least && (kept_.size() > kMaxKeptPrefixes ||
                                  KeptBytes() > memory_cap_bytes_ || memory_cap_bytes_ == 0)) {
    Evict();
  }
}

// Blocks count only where the latest does not have them too: a live text holds those anyway.
uint64_t PrefixCache::KeptBytes() const {
  const bool spare_latest = !engine_.options().prefixes.memory_bytes;
  std::set<const StateBlock*> seen;
  uint64_t bytes = 0;
  for (const Kept& kept : kept_) {
    const Snapshot& snapshot = kept.snapshot;
    bytes += snapshot.recurrent->pages().size() +
             (snapshot.logits ? snapshot.logits->pages().size() : 0);
    for (const StateBlockPtr& block : snapshot.blocks) {
      const bool spared = spare_latest && &kept == &kept_.front();
      if (seen.insert(block.get()).second && !spared) bytes += block->pages().size();
    }
  }
  return bytes;
}

bool PrefixCache::Evict() {
  if (kept_.empty()) return false;
  if (kept_.back().written.valid()) kept_.back().written.wait();
  kept_.pop_back();
  return true;
}

void PrefixCache::RemoveExpired(PrefixTime now) {
  if (last_removal_ && std::chrono::abs(now - *last_removal_) < std::chrono::hours(1)) return;
  last_removal_ = now;
  while (!kept_.empty() && HasExpired(kept_.back().used, now)) Evict();
  if (folder_) writer_->Add([this, now] { folder_->RemoveExpired(now); });
}

void PrefixCache::Flush() {
  if (writer_) writer_->Add([] {}).wait();
  Report();
}

void PrefixCache::Report() {
  if (!folder_) return;
  for (const std::string& warning : folder_->TakeWarnings()) engine_.options().warn(warning);
}

}  // namespace sluice
