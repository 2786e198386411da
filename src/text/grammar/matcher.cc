#include "text/grammar/matcher.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"

namespace sluice {
namespace {

// About what a state or a frame takes in the containers that find it.
constexpr size_t kEntryBytes = 112;
constexpr size_t kMaxPlaces = 200'000;

}  // namespace

Matcher::Matcher(const Grammar& grammar) : grammar_(grammar) { Intern({}); }

Matcher::State Matcher::Explore(State state, Symbol symbol) {
  Places open;
  for (const auto& [id, frame] : *states_[state]) {
    const Grammar::Node& node = grammar_.node(id);
    if (node.min <= symbol && symbol <= node.max) open.emplace_back(node.next, frame);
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
    if (seen.size() > kMaxPlaces) {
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
    if (node.kind == Kind::kChoice)
      open.insert(open.end(), {{node.next, place.second}, {node.rule, place.second}});
  }
  std::ranges::sort(places);
  return Intern(std::move(places));
}

void Matcher::Enter(Grammar::Id repeat, uint32_t count, uint32_t outer, Places& open) {
  const Grammar::Node& node = grammar_.node(repeat);
  if (count >= node.min) open.emplace_back(node.next, outer);
  if (count >= node.max) return;
  // Without an upper limit, all counts past the minimum are alike.
  const uint32_t after =
      node.max == Grammar::kUnbounded ? std::min(count + 1, node.min) : count + 1;
  open.emplace_back(node.rule, InternFrame({repeat, after, outer}));
}

uint32_t Matcher::InternFrame(const Frame& frame) {
  const auto [entry, added] =
      frame_numbers_.try_emplace({frame.repeat, frame.count, frame.outer}, frames_.size());
  if (added) {
    frames_.push_back(frame);
    bytes_ += kEntryBytes;
  }
  return entry->second;
}

Matcher::State Matcher::Intern(Places places) {
  const auto [entry, added] = state_numbers_.try_emplace(std::move(places), states_.size());
  if (added) {
    states_.push_back(&entry->first);
    moves_.emplace_back().fill(kUnknown);
    bytes_ += kEntryBytes + sizeof(moves_.back()) + entry->first.capacity() * sizeof(Place);
  }
  return entry->second;
}

std::optional<Symbol> Matcher::Only(State state) const {
  std::optional<Symbol> only;
  for (const Place& place : *states_[state]) {
    const Grammar::Node& node = grammar_.node(place.first);
    if (node.min != node.max || node.min != only.value_or(node.min)) return std::nullopt;
    only = node.min;
  }
  return only;
}

void Matcher::KeepOnly(std::span<State> live) {
  std::vector<Places> kept;
  for (const State state : live) kept.push_back(*states_[state]);
  const std::vector<Frame> frames = std::exchange(frames_, {});
  frame_numbers_.clear();
  states_.clear();
  state_numbers_.clear();
  moves_.clear();
  bytes_ = 0;

  std::vector<bool> used(frames.size());
  for (const Places& places : kept) {
    for (const Place& place : places) {
      for (uint32_t at = place.second; at != kNoFrame && !used[at]; at = frames[at].outer)
        used[at] = true;
    }
  }
  // A frame comes after its outer one. The new numbers keep their order, so places stay sorted.
  std::vector<uint32_t> numbers(frames.size());
  const auto renumbered = [&](uint32_t frame) {
    return frame == kNoFrame ? frame : numbers[frame];
  };
  for (size_t i = 0; i < frames.size(); ++i) {
    if (used[i])
      numbers[i] = InternFrame({frames[i].repeat, frames[i].count, renumbered(frames[i].outer)});
  }
  Intern({});
  for (size_t i = 0; i < live.size(); ++i) {
    for (Place& place : kept[i]) place.second = renumbered(place.second);
    live[i] = Intern(std::move(kept[i]));
  }
  live_bytes_ = bytes_;
}

}  // namespace sluice
