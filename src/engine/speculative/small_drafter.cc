#include "engine/speculative/small_drafter.h"

#include "engine/sampling/log_softmax.h"
#include "model/decoder.h"

namespace sluice {
namespace {

// The drafter reads at most this many of the target's latest tokens.
constexpr size_t kWindowTokens = 1536;
constexpr size_t kDrafterPositions = 2048;
constexpr size_t kDrafterPassRows = 128;
// A proposal ends once the chance that all of it is accepted falls below this.
constexpr float kMinUsefulChance = 0.25;

std::unique_ptr<CheckedModel> OpenSmallModel(const std::filesystem::path& folder,
                                             const EngineOptions& options) {
  // The config alone decides this, so a large model that is named by mistake is not read first.
  std::string text;
  if (ReadModelConfig(*options.storage, folder, text).recurrent) {
    Fail(ErrorKind::kUsage,
         "{} cannot draft, since its recurrent state or sliding window cannot take a token back. "
         "Give --draft a DSpark model, or a small one such as Qwen3-0.6B.",
         folder.string());
  }
  OpenOptions open = OpenOptionsOf(options);
  open.checkpoint.mostly_holes = false;  // That option describes the target.
  return CheckedModel::Open(folder, open);
}

// Returns the size of all experts, and of the buffers through which one layer's are read.
uint64_t ExpertBytes(const Store& store) {
  const ExpertCache& experts = store.experts();
  return (experts.expert_count() + 2 * experts.experts_per_layer()) * experts.buffer_bytes();
}

// Returns the end of `tokens`: all of them, or between half and all of `max_size`. The window's
// start then seldom moves, and each move means computing the window again.
std::span<const TokenId> Window(std::span<const TokenId> tokens, size_t max_size) {
  const size_t excess = tokens.size() - std::min(tokens.size(), max_size);
  return tokens.subspan(RoundUp(excess, DivideUp(max_size, 2)));
}

float ChanceOf(TokenId token, std::span<const float> logits) {
  const double chance = std::exp(LogSoftmax(logits)[token]);
  return std::isfinite(chance) ? static_cast<float>(chance) : 0;
}

}  // namespace

SmallDrafter::SmallDrafter(const std::filesystem::path& folder, const Checkpoint& target,
                           const EngineOptions& options, Backend& backend)
    : files_(OpenSmallModel(folder, options)),
      checkpoint_(files_->checkpoint()),
      translation_(*options.storage, target.folder, checkpoint_.folder,
                   target.config.vocabulary == checkpoint_.config.vocabulary),
      backend_(backend),
      store_(MakeCatalog(checkpoint_), {.packing = Packing::kMemory, .prefetch = false},
             StoreSettingOf(std::nullopt, options, backend, files_->shards())),
      model_(MakeModel(checkpoint_, store_, backend)),
      states_(backend, model_.state) {}

uint64_t SmallDrafter::weight_bytes() const {
  uint64_t bytes = ExpertBytes(store_);
  for (const BlockSizes& block : store_.spine().sizes()) bytes += block.resident;
  return bytes;
}

MemorySize SmallDrafter::working_size() const {
  return model_.state.Size(backend_, kDrafterPositions) * kMaxSequences +
         Pass::Size(model_, backend_, kDrafterPassRows) + MemorySize{ExpertBytes(store_)};
}

void SmallDrafter::Load(Place place) {
  const uint64_t plenty = 2 * (weight_bytes() + store_.min_bytes()) + working_size().host;
  store_.Fit({plenty, place == Place::kBackend ? plenty : 0});
  while (!store_.LoadSpine().done) store_.reader().AwaitAny(0.01);
}

bool SmallDrafter::CatchUp(const void* key, const CacheScope& scope,
                           std::span<const TokenId> tokens) {
  std::vector<TokenId> words;  // The drafter cannot see images, whose tokens are negative.
  std::ranges::copy_if(Window(tokens, kWindowTokens), std::back_inserter(words),
                       [](TokenId id) { return id >= 0; });
  const std::vector<TokenId> translated = translation_.ToDrafter(words);
  const std::span ids =
      Window(translated, std::min(kDrafterPositions - kMaxTokens, checkpoint_.max_positions));
  next_.reset();
  if (ids.empty() || static_cast<size_t>(std::ranges::max(ids)) >= model_.vocabulary) return true;

  std::erase_if(slots_, [](const Slot& each) { return !each.sequence.settled(); });
  auto own = std::ranges::find(slots_, key, &Slot::key);
  if (own == slots_.end()) {
    if (slots_.size() < kMaxSequences) slots_.push_back({key, Sequence(states_)});
    (own = std::prev(slots_.end()))->key = key;
  }
  slots_.splice(slots_.begin(), slots_, own);
  // The time that a common beginning saves would tell one scope about another's tokens.
  if (std::exchange(own->scope, scope) != scope) own->sequence.CutTo(0);

  const std::span known = ids.first(ids.size() - 1);
  own->sequence.CutTo(std::ranges::mismatch(known, own->sequence.tokens()).in1 - known.begin());
  const size_t end = std::min(known.size(), own->sequence.tokens().size() + kMaxCatchUpTokens);
  for (size_t at = own->sequence.tokens().size(); at < end; at += kDrafterPassRows)
    Advance(known.subspan(at, std::min(kDrafterPassRows, end - at)), /*wants_logits=*/false);
  if (end == known.size()) next_ = ids.back();
  return next_.has_value();
}

std::vector<Proposal> SmallDrafter::Propose(const Chooser& choose) {
  std::vector<Proposal> proposals;
  float chance = 1;
  for (std::optional<TokenId> token = next_;
       token && proposals.size() < kMaxTokens && chance >= kMinUsefulChance;) {
    std::vector<float> logits = Advance({&*token, 1}, /*wants_logits=*/true);
    token = translation_.identical() ? choose(logits)
                                     : std::ranges::max_element(logits) - logits.begin();
    chance *= proposals.emplace_back(Proposal{*token, ChanceOf(*token, logits)}).confidence;
    if (translation_.Ends(*token)) token.reset();
  }
  return translation_.ToTarget(proposals, proposals.size() == kMaxTokens);
}

std::vector<float> SmallDrafter::Advance(std::span<const TokenId> tokens, bool wants_logits) {
  struct Keeper : RowListener {
    void OnLogits(size_t /*position*/, std::span<const float> row) override {
      logits.assign(row.begin(), row.end());
    }
    std::vector<float> logits;
  } keeper;
  const Segment segment = {&slots_.front().sequence, tokens, wants_logits ? 1U : 0U, &keeper};
  for (Pass pass(model_, backend_, store_, {&segment, 1}); !pass.done();) {
    if (!pass.Step(INFINITY)) store_.reader().AwaitAny(0.01);
  }
  rows_computed_ += tokens.size();
  return std::move(keeper.logits);
}

}  // namespace sluice
