#include "grammar/matcher.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace sluice {
namespace {

constexpr size_t kMostKeptStates = 1024;  // A kilobyte each.
constexpr size_t kMostPlaces = 200'000;

}  // namespace

Matcher::Matcher(const Grammar& grammar) : grammar_(grammar) { Intern({}); }

Matcher::State Matcher::Explore(State state, Symbol symbol) {
  Places open;
  for (const auto& [id, frame] : *states_[state]) {
    const Grammar::Node& node = grammar_.node(id);
    if (node.least <= symbol && symbol <= node.most) open.emplace_back(node.next, frame);
  }
  const State next = Close(std::move(open));
  return moves_[state][symbol] = next;
}

Matcher::State Matcher::Close(Places open) {
  using Kind = Grammar::Node::Kind;
  std::set<Place> seen;
  Places places;
  while (!open.empty()) {
    const Place place = open.back();
    open.pop_back();
    if (!grammar_.viable(place.first) || !seen.insert(place).second) continue;
    if (seen.size() > kMostPlaces) {
      Fail(ErrorKind::kInput,
           "the schema's alternatives overlap too much to follow. Make them distinct.");
    }
    const Grammar::Node& node = grammar_.node(place.first);
    if (node.kind == Kind::kSymbols) places.push_back(place);
    if (node.kind == Kind::kRepeat) Enter(place.first, 0, place.second, open);
    if (node.kind == Kind::kReturn && place.second != kNoFrame) {
      const Frame frame = frames_[place.second];
      Enter(frame.repeat, frame.count, frame.outer, open);
    }
    for (const Grammar::Id option : node.options) open.emplace_back(option, place.second);
  }
  std::ranges::sort(places);
  return Intern(std::move(places));
}

void Matcher::Enter(Grammar::Id repeat, uint32_t count, uint32_t outer, Places& open) {
  const Grammar::Node& node = grammar_.node(repeat);
  if (count >= node.least) open.emplace_back(node.next, outer);
  if (count >= node.most) return;
  // Without a limit, all counts past the least are alike.
  const uint32_t after =
      node.most == Grammar::kUnbounded ? std::min(count + 1, node.least) : count + 1;
  const auto [entry, added] = frame_numbers_.try_emplace({repeat, after, outer}, frames_.size());
  if (added) frames_.push_back({repeat, after, outer});
  open.emplace_back(node.rule, entry->second);
}

Matcher::State Matcher::Intern(Places places) {
  const auto [entry, added] = state_numbers_.try_emplace(std::move(places), states_.size());
  if (added) {
    states_.push_back(&entry->first);
    moves_.emplace_back().fill(kUnknown);
  }
  return entry->second;
}

std::optional<Symbol> Matcher::Only(State state) const {
  std::optional<Symbol> only;
  for (const Place& place : *states_[state]) {
    const Grammar::Node& node = grammar_.node(place.first);
    if (node.least != node.most || node.least != only.value_or(node.least)) return std::nullopt;
    only = node.least;
  }
  return only;
}

Matcher::State Matcher::Trim(State state) {
  if (states_.size() <= kMostKeptStates) return state;
  Places places = *states_[state];
  states_.clear();
  state_numbers_.clear();
  moves_.clear();
  Intern({});
  return Intern(std::move(places));
}

}  // namespace sluice
