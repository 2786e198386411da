#include "text/grammar/grammar.h"

#include <algorithm>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include "base/refusal.h"
#include "base/utf8.h"

namespace sluice {

namespace {

// A grammar reserves its memory for so many nodes at a time.
constexpr size_t kNodesPerReservation = 1024;

}  // namespace

// Adds a sorted list of texts as a tree of their beginnings. An enum of thousands of names would
// otherwise take a node for each byte, and the matcher's states would each list all the names.
class Grammar::Trie {
 public:
  Trie(Grammar& grammar, Id next) : grammar_(grammar), next_(next) {}

  // `texts` are sorted and distinct, and their first `from` bytes, which are equal, are left out.
  Id Add(std::span<const std::string> texts, size_t from, size_t depth) {
    const std::string_view first = texts.front();
    const size_t common = std::ranges::mismatch(first, texts.back()).in1 - first.begin();
    Id start = kNever;
    while (!texts.empty()) {
      const std::string_view text = texts.front();
      size_t count = 1;
      while (depth < kMaxDepth && text.size() > common && count < texts.size() &&
             texts[count][common] == text[common]) {
        ++count;
      }
      const Id option = count == 1 ? Chain(text.substr(common), next_)
                                   : Add(texts.first(count), common, depth + 1);
      start = start == kNever
                  ? option
                  : Shared({.kind = Node::Kind::kChoice, .next = option, .rule = start});
      texts = texts.subspan(count);
    }
    return Chain(first.substr(from, common - from), start);
  }

 private:
  // These limits keep the stack and the table of known nodes small. Beyond them less is shared.
  static constexpr size_t kMaxDepth = 64;
  static constexpr size_t kMaxKnownNodes = 2048;

  Id Chain(std::string_view bytes, Id next) {
    for (size_t i = bytes.size(); i-- > 0;) {
      const auto byte = static_cast<uint8_t>(bytes[i]);
      next = Shared({Node::Kind::kSymbols, byte, byte, next});
    }
    return next;
  }

  Id Shared(const Node& node) {
    const std::tuple key(node.kind, node.min, node.next, node.rule);
    if (const auto known = known_.find(key); known != known_.end()) return known->second;
    const Id id = grammar_.Add(node);
    if (known_.size() < kMaxKnownNodes) known_.emplace(key, id);
    return id;
  }

  Grammar& grammar_;
  Id next_;
  std::map<std::tuple<Node::Kind, uint32_t, Id, Id>, Id> known_;
};

Grammar::Grammar(ReserveMemory reserve)
    : reserve_(std::move(reserve)), nodes_{{Node::Kind::kReturn}, {Node::Kind::kChoice}} {}

// The two bytes are for the deque's own table and the flags of viability.
size_t Grammar::bytes() const {
  size_t sum = nodes_.size() * (sizeof(Node) + 2);
  for (const std::string& place : unenforced_) sum += sizeof(std::string) + place.size();
  return sum;
}

// Finish keeps three ids for each node, and a stack of at most two more.
size_t Grammar::compiling_bytes() const {
  return (nodes_.size() + kNodesPerReservation) * (sizeof(Node) + 2 + 5 * sizeof(Id));
}

Grammar::Id Grammar::Add(Node node) {
  if (nodes_.size() == kMaxNodes) {
    RefuseInput("the schemas are too large: they need over {} states. Simplify them.", kMaxNodes);
  }
  if (reserve_ && nodes_.size() % kNodesPerReservation == 0) reserve_(compiling_bytes());
  nodes_.push_back(node);
  return static_cast<Id>(nodes_.size() - 1);
}

Grammar::Id Grammar::Range(Symbol min, Symbol max, Id next) {
  return next == kNever ? kNever : Add({Node::Kind::kSymbols, min, max, next});
}

Grammar::Id Grammar::Literal(std::string_view bytes, Id next) {
  for (size_t i = bytes.size(); i-- > 0;) next = One(static_cast<uint8_t>(bytes[i]), next);
  return next;
}

Grammar::Id Grammar::Literals(std::vector<std::string> texts, Id next) {
  if (texts.empty() || next == kNever) return kNever;
  std::ranges::sort(texts);
  texts.erase(std::unique(texts.begin(), texts.end()), texts.end());
  return Trie(*this, next).Add(texts, 0, 0);
}

Grammar::Id Grammar::Pattern(std::string_view pattern, Id next) {
  const size_t open = pattern.find('[');
  if (open == std::string_view::npos) return Literal(pattern, next);
  const size_t close = pattern.find(']', open);
  next = Pattern(pattern.substr(close + 1), next);
  std::vector<Id> options;
  for (size_t i = open + 1; i < close; ++i) {
    const auto min = static_cast<uint8_t>(pattern[i]);
    if (pattern[i + 1] == '-' && i + 2 < close) i += 2;
    options.push_back(Range(min, static_cast<uint8_t>(pattern[i]), next));
  }
  return Literal(pattern.substr(0, open), Choice(std::move(options)));
}

Grammar::Id Grammar::Choice(std::vector<Id> options) {
  options.resize(std::max<size_t>(options.size(), 2), kNever);
  Id choice = options.front();
  for (const Id option : std::span(options).subspan(1))
    choice = Add({.kind = Node::Kind::kChoice, .next = option, .rule = choice});
  return choice;
}

void Grammar::Extend(Id choice, Id option) {
  const Id earlier = Add(nodes_[choice]);
  nodes_[choice] = {.kind = Node::Kind::kChoice, .next = option, .rule = earlier};
}

Grammar::Id Grammar::Repeat(Id rule, uint32_t min, uint32_t max, Id next) {
  return Add({Node::Kind::kRepeat, min, max, next, rule});
}

Grammar::Id Grammar::Count(uint32_t max, Id next) {
  return max == kUnbounded ? next : Add({Node::Kind::kCount, 0, max, next});
}

Grammar::Id Grammar::Distinct(Id rule, Id next) {
  return Add({Node::Kind::kDistinct, 1, 1, next, rule});
}

void Grammar::Truncate(size_t size) {
  nodes_.resize(size);
  viable_.resize(std::min(size, viable_.size()));
}

void Grammar::AddUnenforced(std::string_view place) {
  constexpr size_t kMaxBytes = 200;
  std::string entry(place.substr(0, ValidUtf8Prefix(place.substr(0, kMaxBytes))));
  if (entry.size() < place.size()) entry += "...";
  if (unenforced_.size() < kMaxUnenforced && std::ranges::count(unenforced_, entry) == 0)
    unenforced_.push_back(std::move(entry));
}

bool Grammar::LeadsOn(const Node& node) const {
  if (node.kind == Node::Kind::kReturn) return true;
  if (node.kind == Node::Kind::kChoice) return viable_[node.next] || viable_[node.rule];
  const bool passable = node.kind == Node::Kind::kSymbols || node.min == 0 || viable_[node.rule];
  return passable && node.min <= node.max && viable_[node.next];
}

void Grammar::FindViable(size_t first) {
  first = std::min(first, viable_.size());
  viable_.resize(first);
  viable_.resize(nodes_.size());
  // Link 2 * i is the `next` of node first + i, and the one after it its `rule`. The links that
  // lead to a node form a list.
  constexpr Id kNoLink = UINT32_MAX;
  const size_t count = nodes_.size() - first;
  std::vector<Id> first_links(count, kNoLink), further_links(2 * count);
  for (Id link = 0; link < further_links.size(); ++link) {
    const Node& node = nodes_[first + link / 2];
    const Id target = link % 2 == 0 ? node.next : node.rule;
    if (target >= first) further_links[link] = std::exchange(first_links[target - first], link);
  }
  std::vector<Id> open;
  for (Id seed = 0; seed < count; ++seed) {
    for (open.push_back(seed); !open.empty();) {
      const Id i = open.back();
      open.pop_back();
      if (viable_[first + i] || !LeadsOn(nodes_[first + i])) continue;
      viable_[first + i] = true;
      for (Id link = first_links[i]; link != kNoLink; link = further_links[link])
        open.push_back(link / 2);
    }
  }
}

bool Grammar::Finish(Id start) {
  FindViable(0);
  return viable_[start_ = start];
}

}  // namespace sluice
