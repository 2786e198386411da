#include "grammar/grammar.h"

#include <algorithm>

#include "base/error.h"

namespace sluice {

Grammar::Grammar() : nodes_{{Node::Kind::kReturn}, {Node::Kind::kChoice}} {}

Grammar::Id Grammar::Add(Node node) {
  if (nodes_.size() == kMostNodes) {
    Fail(ErrorKind::kInput, "the schemas are too large: they need over {} states. Simplify them.",
         kMostNodes);
  }
  nodes_.push_back(std::move(node));
  return static_cast<Id>(nodes_.size() - 1);
}

Grammar::Id Grammar::Range(Symbol least, Symbol most, Id next) {
  return next == kNever ? kNever : Add({Node::Kind::kSymbols, least, most, next});
}

Grammar::Id Grammar::Literal(std::string_view bytes, Id next) {
  for (size_t i = bytes.size(); i-- > 0;) next = One(static_cast<uint8_t>(bytes[i]), next);
  return next;
}

Grammar::Id Grammar::Pattern(std::string_view pattern, Id next) {
  const size_t open = pattern.find('[');
  if (open == std::string_view::npos) return Literal(pattern, next);
  const size_t close = pattern.find(']', open);
  next = Pattern(pattern.substr(close + 1), next);
  std::vector<Id> options;
  for (size_t i = open + 1; i < close; ++i) {
    const auto least = static_cast<uint8_t>(pattern[i]);
    if (pattern[i + 1] == '-' && i + 2 < close) i += 2;
    options.push_back(Range(least, static_cast<uint8_t>(pattern[i]), next));
  }
  return Literal(pattern.substr(0, open), Choice(std::move(options)));
}

Grammar::Id Grammar::Choice(std::vector<Id> options) {
  return Add({.kind = Node::Kind::kChoice, .options = std::move(options)});
}

Grammar::Id Grammar::Repeat(Id rule, uint32_t least, uint32_t most, Id next) {
  return Add({Node::Kind::kRepeat, least, most, next, rule});
}

bool Grammar::LeadsOn(const Node& node) const {
  if (node.kind == Node::Kind::kReturn) return true;
  if (node.kind == Node::Kind::kChoice) return true;  // Only asked once an option does.
  const bool passable = node.kind == Node::Kind::kSymbols || node.least == 0 || viable_[node.rule];
  return passable && node.least <= node.most && viable_[node.next];
}

bool Grammar::Finish(Id start) {
  std::vector<std::vector<Id>> users(nodes_.size());
  for (Id id = 0; id < nodes_.size(); ++id) {
    const Node& node = nodes_[id];
    for (const Id used : node.options) users[used].push_back(id);
    for (const Id used : {node.next, node.rule}) {
      if (used != kNever) users[used].push_back(id);
    }
  }
  viable_.assign(nodes_.size(), false);
  for (std::vector<Id> open = {kReturn}; !open.empty();) {
    const Id id = open.back();
    open.pop_back();
    if (viable_[id] || !LeadsOn(nodes_[id])) continue;
    viable_[id] = true;
    open.insert(open.end(), users[id].begin(), users[id].end());
  }
  return viable_[start_ = start];
}

}  // namespace sluice
