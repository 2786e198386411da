#include "serve/batch/provenance.h"

#include <bit>
#include <span>

#include <fmt/format.h>

#include "base/hash.h"
#include "base/json/json.h"

namespace sluice::batch {
namespace {

class SettingsHash {
 public:
  uint64_t value() const { return value_; }

  void Add(uint64_t word) { value_ = Scramble(value_ ^ word); }
  void AddNumber(double number) { Add(std::bit_cast<uint64_t>(number)); }
  void AddLimit(std::optional<size_t> limit) { Add(limit.value_or(UINT64_MAX)); }
  void AddIds(std::span<const TokenId> ids) { Add(Checksum(std::as_bytes(ids))); }

  void AddSampling(const Sampling& sampling) {
    Add(sampling.logit_bias.size());
    for (const auto& [id, bias] : sampling.logit_bias) {
      Add(static_cast<uint64_t>(id));
      AddNumber(bias);
    }
    for (const double number : {sampling.repetition_penalty, sampling.presence_penalty,
                                sampling.frequency_penalty, sampling.temperature}) {
      AddNumber(number);
    }
    if (sampling.temperature == 0) return;  // The rest has no effect on a greedy answer.
    AddNumber(sampling.min_p);
    AddNumber(sampling.top_p);
    Add(sampling.top_k);
    Add(sampling.seed);
  }

 private:
  uint64_t value_ = 0;
};

// Whether the prompt may begin with a system message of the chat template's own. That may hold
// today's date, as Granite's does, and a batch must resume on the next day.
bool MayHaveDatedSystemMessage(const api::Opening& opening, const api::TextProcessor& processor) {
  if (opening.form == api::Opening::Form::kPlain) return false;
  const ChatFormat::Syntax syntax = processor.format().syntax();
  return syntax == ChatFormat::Syntax::kRoles || syntax == ChatFormat::Syntax::kCallList;
}

// Compares the counts of an answer that has no tag with what `query` would give.
std::optional<std::string> CountsMismatch(const Result& answer, const api::Query& query,
                                          const api::TextProcessor& processor) {
  const size_t choices = query.openings.size() * query.replies_each;
  size_t prompt_tokens = 0;
  bool only_limit_cuts = true;
  for (const api::Opening& opening : query.openings) {
    prompt_tokens += opening.ids.size();
    // With a schema, a stop string also ends an answer with "length".
    only_limit_cuts &= !opening.is_structured;
  }
  const bool has_known_length = !MayHaveDatedSystemMessage(query.openings.front(), processor);
  if ((has_known_length && answer.prompt_tokens != prompt_tokens) || answer.choices != choices) {
    return fmt::format(
        "from a prompt of {} tokens, which has {} with this run's model and --effort",
        answer.prompt_tokens, prompt_tokens);
  }
  const std::optional<size_t> limit = query.settings.max_tokens;
  const uint64_t tokens = answer.completion_tokens;
  const bool too_long = limit && (tokens + choices - 1) / choices > *limit;
  const bool too_short = only_limit_cuts && answer.cut_choices > 0 &&
                         (limit ? tokens / answer.cut_choices < *limit
                                : tokens + answer.prompt_tokens < processor.max_positions());
  if (too_long || too_short) return "with another limit on its tokens (-n)";
  return std::nullopt;
}

// Names a GPU's departure from the CPU's bits, if there is any.
std::string ArithmeticSuffix(const ModelRunner& runner) {
  const BackendInfo backend = runner.backend().info();
  if (!backend.has_cpu_bits)
    return fmt::format("-gpu{:08x}", TextChecksum(backend.arithmetic_id) >> 32);
  if (runner.prompt_precision() == Precision::kFloat32) return "";
  return runner.prompt_precision() == Precision::kBf16 ? "-bf16" : "-reordered";
}

}  // namespace

Provenance::Provenance(ModelRunner& runner, const api::TextProcessor& processor, uint64_t identity,
                       SpineForm spine, std::string model_name)
    : runner_(runner),
      processor_(processor),
      model_name_(std::move(model_name)),
      model_prefix_(fmt::format("sluice-{:016x}-", identity)),
      fingerprint_(
          fmt::format("{}{}{}", model_prefix_, SpineFormName(spine), ArithmeticSuffix(runner))) {}

std::string Provenance::SettingsTag(const api::Query& query) const {
  const api::Settings& settings = query.settings;
  SettingsHash hash;
  for (const api::Opening& opening : query.openings) {
    // A system message that the request gives is covered by the request's key.
    const size_t first =
        MayHaveDatedSystemMessage(opening, processor_) ? opening.marks.system_end : 0;
    hash.AddIds(std::span(opening.ids).subspan(first));
    hash.Add(static_cast<uint64_t>(opening.form));
    hash.AddLimit(opening.thinking_budget);
    for (const PlacedImage& each : opening.images) hash.Add(TextChecksum(each.preprocessed.digest));
    if (!opening.images.empty()) hash.Add(runner_.vision().identity);
  }
  hash.AddLimit(settings.max_tokens);
  hash.AddSampling(settings.sampling);
  for (const std::string& stop : settings.stop_strings) hash.Add(TextChecksum(stop));
  hash.AddIds(settings.stop_tokens);
  if (!settings.ignore_eos) hash.AddIds(processor_.end_tokens());
  return fmt::format("{:016x}", hash.value());
}

std::optional<std::string> Provenance::SystemMismatch(const Result& answer) const {
  const std::string& theirs = answer.system_fingerprint;
  if (!answer.by_sluice) return "by another program";
  if (answer.tag.empty() || theirs == fingerprint_) return std::nullopt;
  return fmt::format("{} (its system_fingerprint is {}, and this run's is {})",
                     theirs.starts_with(model_prefix_)
                         ? "with another --spine, or on another --device without --strict"
                         : "by another model",
                     QuoteJson(theirs), QuoteJson(fingerprint_));
}

std::optional<std::string> Provenance::SettingsMismatch(const Result& answer, const Entry& entry,
                                                        const api::Query& query) const {
  if (!answer.tag.empty()) {
    if (answer.tag == SettingsTag(query)) return std::nullopt;
    return "with other settings, such as -n, --effort, --seed, a sampling flag or the tokenizer";
  }
  const bool names_model = !ParseJson(entry.text)["body"]["model"].text().empty();
  if (!names_model && answer.model != model_name_) {
    return fmt::format("by a model in a folder called {}, and this run's is called {}",
                       QuoteJson(answer.model), QuoteJson(model_name_));
  }
  return CountsMismatch(answer, query, processor_);
}

}  // namespace sluice::batch
