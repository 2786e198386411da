#include "text/grammar/regex/automaton.h"

#include <algorithm>

#include "base/utf8.h"

namespace sluice {

const Automaton& Automaton::AnyText() {
  static const Automaton any = [] {
    Budget budget;
    return AtLeast(0, budget);
  }();
  return any;
}

Automaton Automaton::AtLeast(uint32_t length, Budget& budget) {
  AutomatonBuilder builder(budget);
  return builder.Build({0}, [&](const AutomatonBuilder::Key& key) {
    builder.AddEdge(0, kMaxCodePoint, builder.StateOf({std::min(key[0] + 1, length)}));
    return key[0] == length;
  });
}

Automaton Automaton::OfTexts(std::vector<std::string_view> texts, Budget& budget) {
  std::ranges::sort(texts);
  AutomatonBuilder builder(budget);
  // A key is a range of the texts, and the number of bytes that they have in common.
  const auto visit = [&](const AutomatonBuilder::Key& key) {
    const uint32_t end = key[1], common = key[2];
    builder.Spend(end - key[0]);
    uint32_t first = key[0];
    while (first < end && texts[first].size() == common) ++first;
    const bool accepts = first != key[0];
    for (uint32_t last = first; first < end; first = last) {
      const Utf8Char next = ReadUtf8(texts[first].substr(common));
      const std::string_view bytes = texts[first].substr(common, next.bytes);
      while (last < end && texts[last].substr(common).starts_with(bytes)) ++last;
      builder.AddEdge(next.code, next.code,
                      builder.StateOf({first, last, static_cast<uint32_t>(common + next.bytes)}));
    }
    return accepts;
  };
  return builder.Build({0, static_cast<uint32_t>(texts.size()), 0}, visit);
}

Automaton Automaton::Intersection(const Automaton& other, Budget& budget) const {
  return Product(
      other, [](bool a, bool b) { return a && b; }, budget);
}

Automaton Automaton::Union(const Automaton& other, Budget& budget) const {
  return Product(
      other, [](bool a, bool b) { return a || b; }, budget);
}

Automaton Automaton::Without(const Automaton& other, Budget& budget) const {
  return Product(
      other, [](bool a, bool b) { return a && !b; }, budget);
}

Automaton Automaton::Product(const Automaton& other, bool (*accepts)(bool, bool),
                             Budget& budget) const {
  AutomatonBuilder builder(budget);
  return builder.Build({start(), other.start()}, [&](const AutomatonBuilder::Key& key) {
    std::vector<char32_t> boundaries;
    AddBoundaries(key[0], boundaries);
    other.AddBoundaries(key[1], boundaries);
    builder.Spend(boundaries.size());
    for (const CharSet::Range& range : RangesBetween(std::move(boundaries))) {
      const uint32_t a = Next(key[0], range.first), b = other.Next(key[1], range.first);
      if (accepts(a != kDead, b != kDead) || accepts(a != kDead, false))
        builder.AddEdge(range.first, range.second, builder.StateOf({a, b}));
    }
    return accepts(Accepts(key[0]), other.Accepts(key[1]));
  });
}

uint32_t Automaton::Next(uint32_t state, char32_t code) const {
  if (state == kDead) return kDead;
  const std::vector<Edge>& edges = states_[state].edges;
  const auto edge = std::ranges::lower_bound(edges, code, {}, &Edge::max);
  return edge != edges.end() && edge->min <= code ? edge->target : kDead;
}

void Automaton::AddBoundaries(uint32_t state, std::vector<char32_t>& boundaries) const {
  if (state == kDead) return;
  for (const Edge& edge : states_[state].edges)
    boundaries.insert(boundaries.end(), {edge.min, edge.max + 1});
}

bool Automaton::Matches(std::string_view text) const {
  uint32_t state = start();
  while (!text.empty() && state != kDead) {
    const Utf8Char next = ReadUtf8(text);
    state = Next(state, next.code);
    text.remove_prefix(next.bytes);
  }
  return Accepts(state);
}

size_t Automaton::bytes() const {
  size_t sum = states_.capacity() * sizeof(State);
  for (const State& state : states_) sum += (state.edges.capacity() + 1) * sizeof(Edge);
  return sum;
}

void AutomatonBuilder::Spend(size_t steps) {
  steps_ += steps;
  if (steps_ > kMaxSteps) Fail(ErrorKind::kInput, "it needs over {} steps", kMaxSteps);
  budget_.SpendOnAutomata(steps);
}

uint32_t AutomatonBuilder::StateOf(const Key& key) {
  // This is about what a state takes in the containers here and in Trimmed.
  constexpr size_t kStateBytes = 256;
  Spend(key.size());
  const auto [entry, added] = numbers_.try_emplace(key, states_.size());
  if (added) {
    if (states_.size() == kMaxStates)
      Fail(ErrorKind::kInput, "it needs over {} states", kMaxStates);
    budget_.Take(kStateBytes + key.size() * sizeof(uint32_t));
    keys_.push_back(&entry->first);
    states_.emplace_back();
  }
  return entry->second;
}

void AutomatonBuilder::AddEdge(char32_t min, char32_t max, uint32_t target) {
  // No text has a surrogate, so such an edge must not make a state seem to lead somewhere.
  if (min >= 0xD800 && max <= 0xDFFF) return;
  std::vector<Automaton::Edge>& edges = states_[current_].edges;
  if (!edges.empty() && edges.back().target == target && edges.back().max + 1 == min) {
    edges.back().max = max;
  } else {
    budget_.Take(3 * sizeof(Automaton::Edge));
    edges.push_back({min, max, target});
  }
}

// A state whose only edge was dropped must not outlive the start, whose place it would take.
void AutomatonBuilder::ClearUnreachable() {
  std::vector<bool> reached(states_.size());
  for (std::vector<uint32_t> open = {0}; !open.empty();) {
    const uint32_t state = open.back();
    open.pop_back();
    if (reached[state]) continue;
    reached[state] = true;
    for (const Automaton::Edge& edge : states_[state].edges) open.push_back(edge.target);
  }
  for (size_t i = 0; i < states_.size(); ++i) {
    if (!reached[i]) states_[i] = {};
  }
}

Automaton AutomatonBuilder::Trimmed() {
  numbers_.clear();
  ClearUnreachable();
  std::vector<std::vector<uint32_t>> sources(states_.size());
  std::vector<uint32_t> queue;
  for (uint32_t i = 0; i < states_.size(); ++i) {
    for (const Automaton::Edge& edge : states_[i].edges) sources[edge.target].push_back(i);
    states_[i].distance = states_[i].accepts ? 0 : Automaton::kDead;
    if (states_[i].accepts) queue.push_back(i);
  }
  for (size_t i = 0; i < queue.size(); ++i) {
    for (const uint32_t source : sources[queue[i]]) {
      if (states_[source].distance != Automaton::kDead) continue;
      states_[source].distance = states_[queue[i]].distance + 1;
      queue.push_back(source);
    }
  }
  std::ranges::sort(queue);
  std::vector<uint32_t> numbers(states_.size(), Automaton::kDead);
  for (uint32_t i = 0; i < queue.size(); ++i) numbers[queue[i]] = i;
  Automaton automaton;
  for (const uint32_t kept : queue) {
    std::vector<Automaton::Edge>& edges = states_[kept].edges;
    for (Automaton::Edge& edge : edges) edge.target = numbers[edge.target];
    std::erase_if(edges, [](const auto& edge) { return edge.target == Automaton::kDead; });
    automaton.states_.push_back(std::move(states_[kept]));
  }
  budget_.Take(automaton.bytes());
  return automaton;
}

std::vector<CharSet::Range> RangesBetween(std::vector<char32_t> boundaries) {
  boundaries.insert(boundaries.end(), {0, kMaxCodePoint + 1});
  std::ranges::sort(boundaries);
  std::vector<CharSet::Range> ranges;
  for (size_t i = 1; i < boundaries.size(); ++i) {
    if (boundaries[i - 1] < boundaries[i])
      ranges.emplace_back(boundaries[i - 1], boundaries[i] - 1);
  }
  return ranges;
}

}  // namespace sluice
