// A deterministic finite automaton over code points. Patterns, formats, lengths and ranges of
// numbers are all compiled to these, so that they can be intersected. It is immutable.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "text/grammar/budget.h"
#include "text/grammar/regex/char_set.h"

namespace sluice {

// State 0 is the start, and from every state some text is accepted. So an automaton that accepts
// nothing has no states. Functions that take a Budget throw kInput past AutomatonBuilder's limits.
class Automaton {
 public:
  static constexpr uint32_t kDead = UINT32_MAX;

  struct Edge {
    char32_t min, max;
    uint32_t target;
  };
  struct State {
    bool accepts = false;
    uint32_t distance = 0;    // The fewest characters that lead to a state that accepts.
    std::vector<Edge> edges;  // They are sorted, and do not overlap.
  };

  static const Automaton& AnyText();
  // Accepts the texts that have at least `length` characters.
  static Automaton AtLeast(uint32_t length, Budget& budget);
  static Automaton OfTexts(std::vector<std::string_view> texts, Budget& budget);

  Automaton Intersection(const Automaton& other, Budget& budget) const;
  Automaton Union(const Automaton& other, Budget& budget) const;
  Automaton Without(const Automaton& other, Budget& budget) const;

  bool empty() const { return states_.empty(); }
  const std::vector<State>& states() const { return states_; }
  uint32_t start() const { return empty() ? kDead : 0; }
  // These take kDead as a state too.
  uint32_t Next(uint32_t state, char32_t code) const;
  bool Accepts(uint32_t state) const { return state != kDead && states_[state].accepts; }
  // Appends the code points at which the edges of `state` begin, and those after their ends.
  void AddBoundaries(uint32_t state, std::vector<char32_t>& boundaries) const;

  bool Matches(std::string_view text) const;
  size_t bytes() const;

 private:
  friend class AutomatonBuilder;

  Automaton Product(const Automaton& other, bool (*accepts)(bool, bool), Budget& budget) const;

  std::vector<State> states_;
};

// Makes an automaton whose states the caller describes by keys, one state after another.
class AutomatonBuilder {
 public:
  using Key = std::vector<uint32_t>;
  static constexpr size_t kMaxStates = 20'000;
  static constexpr size_t kMaxSteps = 3'000'000;

  explicit AutomatonBuilder(Budget& budget) : budget_(budget) {}

  // Calls `visit` with the key of each state that `start` leads to. It adds that state's edges in
  // order, and returns whether the state accepts.
  template <typename Visit>
  Automaton Build(const Key& start, const Visit& visit) {
    {
      const Budget::Scope keys(budget_);
      for (StateOf(start); current_ < states_.size(); ++current_) {
        const bool accepts = visit(*keys_[current_]);
        states_[current_].accepts = accepts;
      }
    }
    return Trimmed();
  }
  uint32_t StateOf(const Key& key);
  void AddEdge(char32_t min, char32_t max, uint32_t target);
  void Spend(size_t steps);

 private:
  void ClearUnreachable();
  Automaton Trimmed();

  Budget& budget_;
  std::map<Key, uint32_t> numbers_;
  std::vector<const Key*> keys_;
  std::vector<Automaton::State> states_;
  size_t current_ = 0, steps_ = 0;
};

// Returns the ranges into which `boundaries` cut all code points.
std::vector<CharSet::Range> RangesBetween(std::vector<char32_t> boundaries);

}  // namespace sluice
