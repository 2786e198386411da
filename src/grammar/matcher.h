#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "grammar/grammar.h"

namespace sluice {

// Follows a finished grammar as a deterministic automaton, whose states it makes as they are
// needed. From every state but kDead some text leads to the end.
class Matcher {
 public:
  using State = int32_t;
  static constexpr State kDead = 0;

  // The grammar must outlive it.
  explicit Matcher(const Grammar& grammar);

  State start() { return Close({{grammar_.start(), kNoFrame}}); }
  // Throws kInput if the grammar can read the text in too many ways.
  State Next(State state, Symbol symbol) {
    const State known = moves_[state][symbol];
    return known != kUnknown ? known : Explore(state, symbol);
  }
  // The symbol that must come next, if there is only one.
  std::optional<Symbol> Only(State state) const;
  // Frees all other states if there are many, and returns this one's new number.
  State Trim(State state);

 private:
  static constexpr State kUnknown = -1;
  static constexpr uint32_t kNoFrame = UINT32_MAX;

  // A repetition that is under way, with the count that it will have when its rule returns.
  struct Frame {
    Grammar::Id repeat;
    uint32_t count;
    uint32_t outer;
  };
  using Place = std::pair<Grammar::Id, uint32_t>;  // A node, within a frame.
  using Places = std::vector<Place>;

  State Explore(State state, Symbol symbol);
  // Goes on from each place until it stands before a symbol.
  State Close(Places open);
  void Enter(Grammar::Id repeat, uint32_t count, uint32_t outer, Places& open);
  State Intern(Places places);

  const Grammar& grammar_;
  std::vector<Frame> frames_;
  std::map<std::tuple<Grammar::Id, uint32_t, uint32_t>, uint32_t> frame_numbers_;
  std::map<Places, State> state_numbers_;
  std::vector<const Places*> states_;
  std::vector<std::array<State, kSymbolCount>> moves_;
};

}  // namespace sluice
