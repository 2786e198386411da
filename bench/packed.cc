// Decode from memory with the spine packed and plain. Two engines take turns token by token, since
// a shared machine's speed drifts.

#include <algorithm>
#include <vector>

#include "base/stopwatch.h"
#include "engine/session.h"

namespace sluice {
namespace {

class Decoder {
 public:
  Decoder(const char* model, Packing packing)
      : engine_(model, {.preload_experts = true, .store = {.packing = packing}}),
        session_(engine_) {
    Step();
    if (engine_.store().experts().size() < engine_.store().experts().expert_count()) {
      Fail(ErrorKind::kMemory, "two copies of the model do not fit in memory.");
    }
  }

  // Returns its seconds.
  double Step() {
    const Stopwatch watch;
    const Answer answer =
        session_.Generate({.prompt = text_, .max_tokens = 1, .sampling = {.temperature = 0}});
    text_.push_back(answer.tokens.at(0));
    return watch.seconds();
  }

  const std::vector<TokenId>& text() const { return text_; }
  double spine_bytes() { return static_cast<double>(engine_.store().spine().plan().pass_bytes()); }

 private:
  Engine engine_;
  Session session_;
  std::vector<TokenId> text_ = {1};
};

double Quantile(std::vector<double> values, size_t quarters) {
  std::ranges::sort(values);
  return values[(values.size() - 1) * quarters / 4];
}

int Compare(const char* model) {
  constexpr size_t kTokens = 61;
  Decoder plain(model, Packing::kOff), packed(model, Packing::kMemory);
  std::vector<double> plain_seconds, packed_seconds, ratios;
  for (size_t i = 0; i < kTokens; ++i) {
    const double first = plain_seconds.emplace_back(plain.Step());
    ratios.push_back(first / packed_seconds.emplace_back(packed.Step()));
  }
  fmt::print(
      "{:.2f} bits a weight. A token: plain {:.0f} ms, packed {:.0f} ms; {:.2f} times as fast "
      "(quartiles {:.2f}, {:.2f})\n",
      16 * packed.spine_bytes() / plain.spine_bytes(), 1e3 * Quantile(plain_seconds, 2),
      1e3 * Quantile(packed_seconds, 2), Quantile(ratios, 2), Quantile(ratios, 1),
      Quantile(ratios, 3));
  if (plain.text() != packed.text()) Fail(ErrorKind::kInput, "their tokens differ.");
  return 0;
}

}  // namespace
}  // namespace sluice

int main(int argc, char** argv) try {
  if (argc == 2) return sluice::Compare(argv[1]);
  fmt::print(stderr, "usage: packed MODEL\n");
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "packed: %s\n", error.what());
  return 1;
}
