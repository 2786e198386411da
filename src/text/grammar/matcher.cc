#include "text/grammar/matcher.h"

#include <algorithm>
#include <bitset>
#include <utility>

#include "base/refusal.h"
#include "text/grammar/distinct_values.h"

namespace sluice {
namespace {

// About what a state, a frame or a text takes in the containers that find it.
constexpr size_t kEntryBytes = 160;
constexpr size_t kMaxPlaces = 200'000;

[[noreturn]] void FailOnOverlap() {
  RefuseInput("the schema's alternatives overlap too much to follow. Make them distinct.");
}

}  // namespace

Matcher::Matcher(const Grammar& grammar) : grammar_(grammar) { Reset(); }

void Matcher::Reset() {
  texts_.clear();
  frames_.clear();
  frame_numbers_.clear();
  states_.clear();
  state_numbers_.clear();
  moves_.clear();
  bytes_ = 0;
  for (const State state : {kDead, kUndecided}) {
    Intern({}, state == kUndecided);
    moves_.back().fill(state);
  }
}

Matcher::State Matcher::Next(State state, std::string_view bytes) {
  for (const char byte : bytes) state = Next(state, static_cast<uint8_t>(byte));
  return state;
}

Matcher::State Matcher::Explore(State state, Symbol symbol) {
  const bool approximate = states_[state]->second;
  std::optional<Places> places = Step(states_[state]->first, symbol, approximate);
  const std::optional<bool> leads_on = places ? LeadsOn(*places) : std::nullopt;
  State next = leads_on ? kDead : kUndecided;
  if (leads_on.value_or(false)) next = Intern(std::move(*places), approximate);
  return moves_[state][symbol] = next;
}

std::optional<Matcher::Places> Matcher::Step(const Places& places, Symbol symbol,
                                             bool approximate) {
  Places open;
  for (const auto& [id, frame] : places) {
    const Grammar::Node& node = grammar_.node(id);
    if (node.min <= symbol && symbol <= node.max)
      open.emplace_back(node.next, Record(frame, static_cast<char>(symbol), approximate));
  }
  return Close(std::move(open));
}

std::optional<Matcher::Places> Matcher::Close(Places open) {
  using Kind = Grammar::Node::Kind;
  std::set<Place> seen;
  Places places;
  while (!open.empty()) {
    const Place place = open.back();
    open.pop_back();
    if (!grammar_.viable(place.first) || !seen.insert(place).second) continue;
    if (seen.size() > kMaxPlaces) FailOnOverlap();
    const Grammar::Node& node = grammar_.node(place.first);
    if (node.kind == Kind::kSymbols) {
      places.push_back(place);
    } else if (node.kind == Kind::kChoice) {
      open.insert(open.end(), {{node.next, place.second}, {node.rule, place.second}});
    } else if (node.kind == Kind::kRepeat) {
      Enter(place.first, 0, place.second, open);
    } else if (node.kind == Kind::kDistinct) {
      open.emplace_back(node.rule,
                        InternFrame({place.first, 1, place.second, nullptr, InternText("")}));
    } else if (node.kind == Kind::kCount) {
      Frame frame = frames_[place.second];
      if (frame.count++ <= node.max) open.emplace_back(node.next, InternFrame(frame));
    } else if (place.second != kNoFrame) {
      const Frame frame = frames_[place.second];
      if (grammar_.node(frame.caller).kind == Kind::kRepeat) {
        Enter(frame.caller, frame.count, frame.outer, open);
      } else if (frame.text != nullptr) {
        EndValue(frame, open);
      } else {
        return std::nullopt;
      }
    }
  }
  std::ranges::sort(places);
  return places;
}

// The search ends at the first place that cannot repeat a value any more, since the grammar leads
// on from there. So it follows only the texts of the earlier values.
std::optional<bool> Matcher::LeadsOn(const Places& places) {
  const auto is_free = [&](const Place& place) {
    return place.second == kNoFrame || !frames_[place.second].may_repeat;
  };
  if (places.empty() || std::ranges::any_of(places, is_free)) return !places.empty();
  size_t tried = 0;
  for (std::vector<Places> open = {places}; !open.empty();) {
    const Places from = std::move(open.back());
    open.pop_back();
    std::bitset<kSymbolCount> symbols;
    for (const Place& place : from) {
      const Grammar::Node& node = grammar_.node(place.first);
      for (uint32_t symbol = node.min; symbol <= node.max; ++symbol) symbols.set(symbol);
    }
    for (Symbol symbol = 0; symbol < kSymbolCount; ++symbol) {
      if (!symbols[symbol]) continue;
      if (++tried > kMaxPlaces) FailOnOverlap();
      std::optional<Places> next = Step(from, symbol, /*approximate=*/false);
      if (!next) return std::nullopt;
      if (std::ranges::any_of(*next, is_free)) return true;
      open.push_back(std::move(*next));
    }
  }
  return false;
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

void Matcher::EndValue(const Frame& frame, Places& open) {
  Frame outer = frames_[frame.outer];
  std::string values = outer.values != nullptr ? *outer.values : "";
  if (!AddDistinctValue(*frame.text, values)) return;
  outer.values = InternText(std::move(values));
  open.emplace_back(grammar_.node(frame.caller).next, InternFrame(outer));
}

uint32_t Matcher::Record(uint32_t frame, char byte, bool approximate) {
  std::vector<Frame> inner;
  for (; frame != kNoFrame && frames_[frame].recorded; frame = frames_[frame].outer)
    inner.push_back(frames_[frame]);
  for (size_t i = inner.size(); i-- > 0;) {
    Frame& changed = inner[i];
    changed.outer = frame;
    // The separator before a value is no part of it.
    if (changed.text != nullptr && !(changed.text->empty() && (byte == ',' || byte == ' '))) {
      std::string text = *changed.text + byte;
      changed.text = &text;
      const bool kept = !approximate || MayRepeatItself(changed);
      changed.text = kept ? InternText(std::move(text)) : nullptr;
    }
    frame = InternFrame(changed);
  }
  return frame;
}

bool Matcher::MayRepeatItself(const Frame& frame) const {
  if (frame.text == nullptr) return false;
  const std::string* values = frames_[frame.outer].values;
  return values != nullptr && MayBecomeOneOf(*frame.text, *values);
}

const std::string* Matcher::InternText(std::string text) {
  const auto [entry, added] = texts_.insert(std::move(text));
  if (added) bytes_ += kEntryBytes + entry->capacity();
  return &*entry;
}

uint32_t Matcher::InternFrame(Frame frame) {
  const auto [entry, added] = frame_numbers_.try_emplace(
      {frame.caller, frame.count, frame.outer, reinterpret_cast<uintptr_t>(frame.values),
       reinterpret_cast<uintptr_t>(frame.text)},
      frames_.size());
  if (added) {
    const bool is_inner = frame.outer != kNoFrame;
    frame.recorded = frame.text != nullptr || (is_inner && frames_[frame.outer].recorded);
    frame.may_repeat = (is_inner && frames_[frame.outer].may_repeat) || MayRepeatItself(frame);
    frames_.push_back(frame);
    bytes_ += kEntryBytes;
  }
  return entry->second;
}

Matcher::State Matcher::Intern(Places places, bool approximate) {
  const auto [entry, added] =
      state_numbers_.try_emplace({std::move(places), approximate}, states_.size());
  if (added) {
    states_.push_back(&entry->first);
    moves_.emplace_back().fill(kUnknown);
    bytes_ += kEntryBytes + sizeof(moves_.back()) + entry->first.first.capacity() * sizeof(Place);
  }
  return entry->second;
}

std::optional<Symbol> Matcher::Only(State state) const {
  std::optional<Symbol> only;
  for (const Place& place : states_[state]->first) {
    const Grammar::Node& node = grammar_.node(place.first);
    if (node.min != node.max || node.min != only.value_or(node.min)) return std::nullopt;
    only = node.min;
  }
  return only;
}

void Matcher::KeepOnly(std::span<State> live) {
  std::vector<StateKey> kept;
  for (const State state : live) kept.push_back(*states_[state]);
  const std::vector<Frame> frames = std::move(frames_);
  // The old frames point into these.
  const std::set<std::string> texts = std::move(texts_);
  Reset();

  std::vector<bool> used(frames.size());
  for (const StateKey& key : kept) {
    for (const Place& place : key.first) {
      for (uint32_t at = place.second; at != kNoFrame && !used[at]; at = frames[at].outer)
        used[at] = true;
    }
  }
  // A frame comes after its outer one. The new numbers keep their order, so places stay sorted.
  std::vector<uint32_t> numbers(frames.size());
  const auto renumbered = [&](uint32_t frame) {
    return frame == kNoFrame ? frame : numbers[frame];
  };
  const auto copied = [&](const std::string* text) {
    return text == nullptr ? nullptr : InternText(*text);
  };
  for (size_t i = 0; i < frames.size(); ++i) {
    if (!used[i]) continue;
    const Frame& old = frames[i];
    numbers[i] = InternFrame(
        {old.caller, old.count, renumbered(old.outer), copied(old.values), copied(old.text)});
  }
  for (size_t i = 0; i < live.size(); ++i) {
    for (Place& place : kept[i].first) place.second = renumbered(place.second);
    live[i] = Intern(std::move(kept[i].first), kept[i].second);
  }
  live_bytes_ = bytes_;
}

}  // namespace sluice
