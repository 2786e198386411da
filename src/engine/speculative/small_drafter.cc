#include "engine/speculative/small_drafter.h"

#include <algorithm>
#include <cmath>

#include "engine/runtime.h"
#include "engine/sampling/log_softmax.h"
#include "model/decoder.h"

namespace sluice {
namespace {

constexpr size_t kWindowTokens = 1536;
constexpr size_t kDrafterPositions = 2048;
constexpr size_t kDrafterPassRows = 128;
constexpr float kMinUsefulChance = 0.25;

std::unique_ptr<CheckedModel> OpenSmallModel(const std::filesystem::path& folder,
                                             const EngineOptions& options) {
  // The config alone decides this, so a large model that is named by mistake is not read first.
  std::string text;
  if (ReadModelConfig(*options.storage, folder, text).recurrent) {
    Fail(ErrorKind::kUsage,
         "{} cannot draft, since KDA cannot take a token back. Give --draft a DSpark model, or a "
         "small one such as Qwen3-0.6B.",
         folder.string());
  }
  OpenOptions open = OpenOptionsOf(options);
  open.checkpoint.mostly_holes = false;  // That option describes the target.
  return CheckedModel::Open(folder, open);
}

// With the buffers to read a layer's.
uint64_t ExpertBytes(const Store& store) {
  const ExpertCache& experts = store.experts();
  return (experts.expert_count() + 2 * experts.experts_per_layer()) * experts.buffer_bytes();
}

// Between half and all of `most`, so that the beginning seldom moves.
std::span<const TokenId> EndOf(std::span<const TokenId> text, size_t most) {
  return text.subspan(RoundUp(text.size() - std::min(text.size(), most), DivideUp(most, 2)));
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

SmallDrafter::~SmallDrafter() = default;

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

void SmallDrafter::CatchUp(const void* key, const CacheScope& scope,
                           std::span<const TokenId> text) {
  std::vector<TokenId> words;  // It cannot see pictures.
  std::ranges::copy_if(EndOf(text, kWindowTokens), std::back_inserter(words),
                       [](TokenId id) { return id >= 0; });
  const std::vector<TokenId> translated = translation_.ToDrafter(words);
  const std::span ids =
      EndOf(translated, std::min(kDrafterPositions - kMaxTokens, checkpoint_.max_positions));
  next_.reset();
  if (ids.empty() || static_cast<size_t>(std::ranges::max(ids)) >= model_.vocabulary) return;

  std::erase_if(sequences_, [](const Text& each) { return !each.sequence.settled(); });
  auto own = std::ranges::find(sequences_, key, &Text::key);
  if (own == sequences_.end()) {
    if (sequences_.size() < kMaxSequences) sequences_.push_back({key, Sequence(states_)});
    (own = std::prev(sequences_.end()))->key = key;
  }
  sequences_.splice(sequences_.begin(), sequences_, own);
  // The time that a common beginning saves would tell one scope about another's text.
  if (std::exchange(own->scope, scope) != scope) own->sequence.CutTo(0);

  const std::span known = ids.first(ids.size() - 1);
  own->sequence.CutTo(std::ranges::mismatch(known, own->sequence.tokens()).in1 - known.begin());
  for (size_t at = own->sequence.tokens().size(); at < known.size(); at += kDrafterPassRows)
    Advance(known.subspan(at, std::min(kDrafterPassRows, known.size() - at)),
            /*wants_logits=*/false);
  next_ = ids.back();
}

std::vector<Proposal> SmallDrafter::Propose(const Chooser& choose) {
  std::vector<Proposal> guesses;
  float chance = 1;
  for (std::optional<TokenId> token = next_;
       token && guesses.size() < kMaxTokens && chance >= kMinUsefulChance;) {
    std::vector<float> logits = Advance({&*token, 1}, /*wants_logits=*/true);
    token = translation_.identical() ? choose(logits)
                                     : std::ranges::max_element(logits) - logits.begin();
    chance *= guesses.emplace_back(Proposal{*token, ChanceOf(*token, logits)}).confidence;
    if (translation_.Ends(*token)) token.reset();
  }
  return translation_.ToTarget(guesses, guesses.size() == kMaxTokens);
}

std::vector<float> SmallDrafter::Advance(std::span<const TokenId> tokens, bool wants_logits) {
  struct Keeper : RowListener {
    void OnLogits(size_t /*position*/, std::span<const float> row) override {
      logits.assign(row.begin(), row.end());
    }
    std::vector<float> logits;
  } keeper;
  const Segment segment = {&sequences_.front().sequence, tokens, wants_logits ? 1U : 0U, &keeper};
  for (Pass pass(model_, backend_, store_, {&segment, 1}); !pass.done();) {
    if (!pass.Step(INFINITY)) store_.reader().AwaitAny(0.01);
  }
  return std::move(keeper.logits);
}

}  // namespace sluice
