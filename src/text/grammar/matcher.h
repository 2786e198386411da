// Follows a finished grammar as a deterministic automaton, whose states it makes as they are
// needed. From every state but kDead some text leads to the end, unless a list needs more distinct
// values than are left and ListRules could not tell. One thread at a time may use it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "text/grammar/grammar.h"

namespace sluice {

class Matcher {
 public:
  using State = int32_t;
  static constexpr State kDead = 0;
  // What an approximate state leads to where only the exact one can tell.
  static constexpr State kUndecided = 1;
  // Trim lets a matcher grow by so much before it frees anything. A state takes over a kilobyte.
  static constexpr size_t kCacheBytes = 1'000'000;

  // `grammar` must outlive the matcher.
  explicit Matcher(const Grammar& grammar);

  State start() { return StateAt(grammar_.start()); }
  State StateAt(Grammar::Id node) { return Intern(*Close({{node, kNoFrame}}), false); }
  // Returns the state after `symbol`. Throws kInput if the grammar can read the text in too many
  // ways.
  State Next(State state, Symbol symbol) {
    const State known = moves_[state][symbol];
    return known != kUnknown ? known : Explore(state, symbol);
  }
  State Next(State state, std::string_view bytes);
  // A value that must be distinct is recorded, so that each text of it has a state of its own. That
  // is too slow for trying a whole vocabulary. The state that this returns, and those that it leads
  // to, stop recording a value once it differs from the earlier ones, and lead to kUndecided at its
  // end.
  State Approximate(State state) { return Intern(states_[state]->first, true); }
  // Returns the symbol that must come next, if there is evidently only one.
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

  // A repetition or a distinct value that is under way.
  struct Frame {
    Grammar::Id caller;
    uint32_t count;  // The count that a repetition will have when its rule returns.
    uint32_t outer;
    // The distinct values that have ended directly within this frame, if there are any.
    const std::string* values = nullptr;
    // The text so far, if this is a distinct value that is being recorded.
    const std::string* text = nullptr;
    // Whether this frame or one around it is recorded, and whether one may yet repeat a value.
    // InternFrame sets both.
    bool recorded = false, may_repeat = false;
  };
  using FrameKey = std::tuple<Grammar::Id, uint32_t, uint32_t, uintptr_t, uintptr_t>;
  using Place = std::pair<Grammar::Id, uint32_t>;  // A node, within a frame.
  using Places = std::vector<Place>;
  using StateKey = std::pair<Places, bool>;  // The flag says whether the state is approximate.

  void Reset();
  State Explore(State state, Symbol symbol);
  // These three return nothing where the answer depends on a value that was not recorded.
  std::optional<Places> Step(const Places& places, Symbol symbol, bool approximate);
  // Follows each place in `open` until it stands before a symbol.
  std::optional<Places> Close(Places open);
  // Whether some text leads on from `places` without repeating a distinct value.
  std::optional<bool> LeadsOn(const Places& places);
  void Enter(Grammar::Id repeat, uint32_t count, uint32_t outer, Places& open);
  void EndValue(const Frame& frame, Places& open);
  // Returns the frame that `frame` becomes when `byte` is added to the values that are under way.
  uint32_t Record(uint32_t frame, char byte, bool approximate);
  bool MayRepeatItself(const Frame& frame) const;
  const std::string* InternText(std::string text);
  uint32_t InternFrame(Frame frame);
  State Intern(Places places, bool approximate);
  void KeepOnly(std::span<State> live);

  const Grammar& grammar_;
  std::set<std::string> texts_;
  std::vector<Frame> frames_;
  std::map<FrameKey, uint32_t> frame_numbers_;
  std::map<StateKey, State> state_numbers_;
  std::vector<const StateKey*> states_;
  std::deque<std::array<State, kSymbolCount>> moves_;
  size_t bytes_ = 0;
  size_t live_bytes_ = 0;  // What was left when states were last freed.
};

}  // namespace sluice
