// What packing, prefetch or checking reads does to decode. Two engines take turns token by token,
// since a shared machine's speed drifts.

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/stopwatch.h"
#include "engine/scheduler/scheduler.h"

namespace sluice {
namespace {

class Decoder {
 public:
  Decoder(const char* model, const StoreOptions& store, bool checks_reads = true)
      : engine_(model, {.preload_experts = true, .store = store}), scheduler_(engine_) {
    // No option turns the checks off, but a shard that has no checksums is read without them.
    for (const std::shared_ptr<Source>& shard : engine_.store().shards()) {
      if (!checks_reads) shard->sums.clear();
    }
    scheduler_.Submit(
        {.prompt = text_,
         .sampling = {.temperature = 0},
         .use_prefixes = false,
         .use_drafts = false,
         .on_token = [this](TokenId id) { text_.push_back(id); }},
        [](const Answer& answer) {
          throw answer.error.value_or(Error(ErrorKind::kInput, "the sequence ended."));
        });
    Step();
    const ExpertCache& cache = engine_.store().experts();
    if (!store.expert_cache_bytes && cache.size() < cache.expert_count()) {
      Fail(ErrorKind::kMemory, "two copies of the model do not fit in memory.");
    }
  }

  // Returns the seconds that it took.
  double Step() {
    const Stopwatch watch;
    for (const size_t before = text_.size(); text_.size() == before;) scheduler_.Step();
    return watch.seconds();
  }

  const std::vector<TokenId>& text() const { return text_; }
  double spine_bytes() { return static_cast<double>(engine_.store().spine().plan().pass_bytes()); }

 private:
  Engine engine_;
  Scheduler scheduler_;
  std::vector<TokenId> text_ = {1};
};

double Quartile(std::vector<double> values, size_t quarters) {
  std::ranges::sort(values);
  return values[(values.size() - 1) * quarters / 4];
}

int Compare(Decoder&& without, Decoder&& with) {
  constexpr size_t kTokens = 61;
  std::vector<double> seconds_without, seconds_with, ratios;
  for (size_t i = 0; i < kTokens; ++i) {
    const double first = seconds_without.emplace_back(without.Step());
    ratios.push_back(first / seconds_with.emplace_back(with.Step()));
  }
  fmt::print(
      "A token: {:.0f} ms without, {:.0f} ms with; {:.3f} times as fast (quartiles {:.3f}, "
      "{:.3f}). Spine: {:.3f} times the size.\n",
      1e3 * Quartile(seconds_without, 2), 1e3 * Quartile(seconds_with, 2), Quartile(ratios, 2),
      Quartile(ratios, 1), Quartile(ratios, 3), with.spine_bytes() / without.spine_bytes());
  if (without.text() != with.text()) Fail(ErrorKind::kInput, "their tokens differ.");
  return 0;
}

}  // namespace
}  // namespace sluice

int main(int argc, char** argv) try {
  const std::string_view what = argc == 3 ? argv[1] : "";
  using sluice::Compare;
  const sluice::StoreOptions from_disk = {.expert_cache_bytes = 0};
  if (what == "packing")
    return Compare({argv[2], {.packing = sluice::Packing::kOff}}, {argv[2], {}});
  if (what == "prefetch")
    return Compare({argv[2], {.expert_cache_bytes = 0, .prefetch = false}}, {argv[2], from_disk});
  if (what == "checking")
    return Compare({argv[2], from_disk, /*checks_reads=*/false}, {argv[2], from_disk});
  fmt::print(stderr, "usage: in_turns packing|prefetch|checking MODEL\n");
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "in_turns: %s\n", error.what());
  return 1;
}
