#include "engine/generation/prompt_breakpoints.h"

#include <algorithm>
#include <string>

#include "engine/scheduler/prompt_tree.h"

namespace sluice::api {
namespace {

// No format takes more tokens than this to close a message and open the answer.
constexpr size_t kMaxMarkupTokens = 64;

enum class Boundary { kNone, kSentence, kLine, kParagraph };

// Returns the kind of boundary at the end of `text`.
Boundary BoundaryAfter(std::string_view text) {
  if (text.ends_with("\n\n") || text.ends_with("\n\r\n")) return Boundary::kParagraph;
  if (text.ends_with('\n')) return Boundary::kLine;
  for (const std::string_view stop : {".", "!", "?", "\xE3\x80\x82"}) {
    if (text.ends_with(stop)) return Boundary::kSentence;
  }
  return Boundary::kNone;
}

// Returns the last of the strongest boundaries. A special token counts as the end of a paragraph.
size_t FindBoundary(const Tokenizer& tokenizer, std::span<const TokenId> ids, size_t from,
                    size_t to) {
  std::string text;
  Boundary strongest = Boundary::kSentence;
  size_t position = 0;
  for (size_t at = from; at < to; ++at) {
    // A model's vocabulary may have more ids than its tokenizer.
    const bool is_text = ids[at] < tokenizer.size() && !tokenizer.IsSpecial(ids[at]);
    text += is_text ? tokenizer.Bytes(ids[at]) : "\n\n";
    if (const Boundary boundary = BoundaryAfter(text); boundary >= strongest) {
      strongest = boundary;
      position = at + 1;
    }
  }
  return position;
}

}  // namespace

void SetBreakpoints(const TextProcessor& processor, const Opening& opening, Request& request) {
  TurnMarks turn = opening.marks;
  size_t previous = 0;
  for (const CacheMark& mark : opening.cache_marks) {
    if (mark.position < previous + kMinSharedTokens) continue;
    previous = mark.position;
    // A state at the end of a message's text serves all that a state after its markup would, and
    // also a prompt in which the message goes on. So it takes the place of that state.
    const auto replaces = [&](size_t position) {
      return mark.ends_message && mark.position <= position &&
             position <= mark.position + kMaxMarkupTokens;
    };
    if (replaces(turn.system_end)) turn.system_end = 0;
    if (replaces(turn.last_message)) turn.last_message = 0;
    const bool is_last =
        &mark == &opening.cache_marks.back() && mark.position >= opening.marks.last_message;
    if (is_last && replaces(turn.history_end != 0 ? turn.history_end : opening.ids.size())) {
      request.keep_prompt = turn.history_end != 0;
      turn.history_end = mark.position;
    } else {
      request.marked_breakpoints.push_back(mark.position);
    }
  }
  request.system_end = turn.system_end;
  request.breakpoints = {turn.last_message, turn.history_end};
  request.turn_end = turn.history_end;
  // A breakpoint after the last image serves another question about the same images.
  if (!opening.images.empty()) request.breakpoints.push_back(opening.images.back().end());
  if (!processor.has_tokenizer()) return;
  request.find_boundary = [&tokenizer = processor.tokenizer(), &opening](size_t from, size_t to) {
    return FindBoundary(tokenizer, opening.ids, from, to);
  };
}

}  // namespace sluice::api
