#include "text/tokenizer/pre_tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

#include <cstdlib>
#include <string>

#include "base/error.h"

namespace sluice {
namespace {

// The ByteLevel step implies this pattern, which is GPT-2's.
constexpr std::string_view kByteLevelPattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

const uint8_t* Unsigned(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

std::string ComposedByLibrary(std::string_view text) {
  uint8_t* result = nullptr;
  const auto length =
      utf8proc_map(Unsigned(text), std::ssize(text), &result,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  if (length < 0) throw std::bad_alloc();
  const std::unique_ptr<uint8_t, decltype(&std::free)> owner(result, std::free);
  return {result, result + length};
}

// U+11A7 composes with nothing, but utf8proc 2.6 drops it after a Hangul syllable.
std::string Composed(std::string_view text) {
  constexpr std::string_view kDropped = "\xE1\x86\xA7";
  std::string composed;
  for (size_t at = text.find(kDropped); at != text.npos; at = text.find(kDropped)) {
    composed.append(ComposedByLibrary(text.substr(0, at))).append(kDropped);
    text.remove_prefix(at + kDropped.size());
  }
  return composed + ComposedByLibrary(text);
}

// Returns false for a normalizer that does nothing, such as DeepSeek's empty sequence.
bool AsksForNfc(const Field& normalizer) {
  if (!normalizer.given()) return false;
  const std::string type = normalizer["type"].String();
  if (type != "NFC" && type != "Sequence") normalizer["type"].Reject("NFC, or a Sequence of it");
  bool composes = type == "NFC";
  for (const Field& step : normalizer["normalizers"].Items()) composes |= AsksForNfc(step);
  return composes;
}

// PCRE2's \s also takes U+180E, which Unicode no longer calls a space.
std::string WithUnicodeSpaces(std::string_view pattern) {
  std::string result;
  for (size_t at = 0; at < pattern.size();) {
    const std::string_view part = pattern.substr(at, pattern[at] == '\\' ? 2 : 1);
    result += part == R"(\s)"   ? R"(\p{White_Space})"
              : part == R"(\S)" ? R"(\P{White_Space})"
                                : part;
    at += part.size();
  }
  return result;
}

}  // namespace

class PreTokenizer::Pattern {
 public:
  Pattern(std::string_view pattern, const Field& source) {
    int error = 0;
    size_t offset = 0;
    code_.reset(pcre2_compile(Unsigned(pattern), pattern.size(),
                              PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C, &error, &offset,
                              nullptr));
    if (!code_) source.Reject("a regular expression");
    // If the JIT compiler fails, matching is only slower.
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
  }

  // Calls `sink` with each match in `text`, and with each stretch between matches.
  void Isolate(std::string_view text, const Sink& sink) const {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    if (!match) throw std::bad_alloc();
    for (size_t at = 0; at < text.size();) {
      const int found = pcre2_match(code_.get(), Unsigned(text), text.size(), at,
                                    PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
      if (found == PCRE2_ERROR_NOMATCH) return sink(text.substr(at));
      const size_t* span = pcre2_get_ovector_pointer(match.get());
      if (found < 0 || span[0] < at || span[1] <= span[0])
        Fail(ErrorKind::kInput, "the text has too long a run for the pattern in tokenizer.json.");
      if (span[0] > at) sink(text.substr(at, span[0] - at));
      sink(text.substr(span[0], span[1] - span[0]));
      at = span[1];
    }
  }

 private:
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_{nullptr, pcre2_code_free};
};

PreTokenizer::PreTokenizer(const Field& root) : composes_(AsksForNfc(root["normalizer"])) {
  AddStep(root["pre_tokenizer"]);
  if (!byte_level_) root["pre_tokenizer"].Reject("one that ends with ByteLevel");
}

PreTokenizer::~PreTokenizer() = default;

void PreTokenizer::AddStep(const Field& step) {
  constexpr size_t kMaxPatterns = 16;
  const auto add = [&](std::string_view pattern) {
    patterns_.push_back(std::make_unique<Pattern>(WithUnicodeSpaces(pattern), step));
  };
  const std::string type = step["type"].String();
  if (byte_level_ || patterns_.size() == kMaxPatterns)
    step.Reject("absent, since it is one too many");
  if (type == "Sequence") {
    for (const Field& each : step["pretokenizers"].Items()) AddStep(each);
  } else if (type == "Digits") {
    add(step["individual_digits"].IsTrue() ? R"(\p{N})" : R"(\p{N}+)");
  } else if (type == "Split") {
    if (step["behavior"].String() != "Isolated") step["behavior"].Reject("Isolated");
    add(step["pattern"]["Regex"].Required(Json::Type::kString).text());
  } else if (type == "ByteLevel") {
    if (step["add_prefix_space"].IsTrue()) step["add_prefix_space"].Reject("false");
    if (!step["use_regex"].IsFalse()) add(kByteLevelPattern);
    byte_level_ = true;
  } else {
    step["type"].Reject("Sequence, Split, Digits or ByteLevel");
  }
}

void PreTokenizer::Split(std::string_view text, const Sink& sink) const {
  if (!text.empty()) composes_ ? SplitFrom(0, Composed(text), sink) : SplitFrom(0, text, sink);
}

void PreTokenizer::SplitFrom(size_t step, std::string_view text, const Sink& sink) const {
  if (step == patterns_.size()) return sink(text);
  patterns_[step]->Isolate(text, [&](std::string_view piece) { SplitFrom(step + 1, piece, sink); });
}

}  // namespace sluice
