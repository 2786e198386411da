// Follows a finished grammar as a deterministic automaton, whose states it makes as they are
// needed. From every state but kDead some text leads to the end. One thread at a time may use it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "text/grammar/grammar.h"

namespace sluice {

class Matcher {
 public:
  using State = int32_t;
  static constexpr State kDead = 0;
  // Trim lets a matcher grow by so much before it frees anything. A state takes over a kilobyte.
  static constexpr size_t kCacheBytes = 1'000'000;

  // `grammar` must outlive the matcher.
  explicit Matcher(const Grammar& grammar);

  State start() { return Close({{grammar_.start(), kNoFrame}}); }
  // Returns the state after `symbol`. Throws kInput if the grammar can read the text in too many
  // ways.
  State Next(State state, Symbol symbol) {
    const State known = moves_[state][symbol];
    return known != kUnknown ? known : Explore(state, symbol);
  }
  // Returns the symbol that must come next, if there is only one.
  std::optional<Symbol> Only(State state) const;
  // Frees all states but `live` if the matcher has grown by kCacheBytes, and then renumbers `live`.
  void Trim(std::span<State> live) {
    if (bytes_ > live_bytes_ + kCacheBytes) KeepOnly(live);
  }
  // Returns the most memory that the matcher takes until Trim next frees some.
  size_t max_bytes() const { return live_bytes_ + kCacheBytes; }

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
  // Follows each place in `open` until it stands before a symbol, and returns the state of all
  // those places.
  State Close(Places open);
  void Enter(Grammar::Id repeat, uint32_t count, uint32_t outer, Places& open);
  uint32_t InternFrame(const Frame& frame);
  State Intern(Places places);
  void KeepOnly(std::span<State> live);

  const Grammar& grammar_;
  std::vector<Frame> frames_;
  std::map<std::tuple<Grammar::Id, uint32_t, uint32_t>, uint32_t> frame_numbers_;
  std::map<Places, State> state_numbers_;
  std::vector<const Places*> states_;
  std::deque<std::array<State, kSymbolCount>> moves_;
  size_t bytes_ = 0;
  size_t live_bytes_ = 0;  // What was left when states were last freed.
};

}  // namespace sluice
