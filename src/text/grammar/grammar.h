// A context-free grammar over bytes and control tokens, for constrained decoding. It is a network
// of nodes, built from the end: each method takes the node that is to follow, and returns the one
// to start from. A rule is a path that leads to kReturn. Once finished, any thread may read it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace sluice {

// A byte, or one of the chat format's control tokens.
using Symbol = uint16_t;
inline constexpr Symbol kOpenSymbol = 256, kCloseSymbol = 257, kSeparatorSymbol = 258,
                        kEndSymbol = 259;
inline constexpr size_t kSymbolCount = 260;

// A callback that is told how many bytes a grammar is about to take while it is compiled, and may
// refuse them by throwing kMemory. It may be empty.
using ReserveMemory = std::function<void(size_t bytes)>;

class Grammar {
 public:
  using Id = uint32_t;
  static constexpr Id kReturn = 0;
  static constexpr Id kNever = 1;
  static constexpr uint32_t kUnbounded = UINT32_MAX;
  static constexpr size_t kMaxNodes = 1'000'000;
  static constexpr size_t kMaxUnenforced = 1000;

  struct Node {
    enum class Kind : uint8_t { kReturn, kChoice, kSymbols, kRepeat, kCount, kDistinct } kind;
    uint32_t min = 0, max = 0;  // The range of symbols, or of repetitions.
    // A choice is between `next` and `rule`, so that no node needs memory of its own.
    Id next = kNever;
    Id rule = kNever;
  };

  // `reserve` is called only while nodes are added.
  explicit Grammar(ReserveMemory reserve = nullptr);

  // The methods that add nodes throw kInput past kMaxNodes.
  Id Range(Symbol min, Symbol max, Id next);
  Id One(Symbol symbol, Id next) { return Range(symbol, symbol, next); }
  Id Literal(std::string_view bytes, Id next);
  // Matches any one of `texts`. They share nodes for the beginnings and ends that they have in
  // common.
  Id Literals(std::vector<std::string> texts, Id next);
  // Matches `pattern`, which has bytes, and classes such as [0-9a-f].
  Id Pattern(std::string_view pattern, Id next);
  Id Choice(std::vector<Id> options);
  // Matches `rule` from `min` to `max` times. The rule must not begin with itself, nor match the
  // empty text if it repeats.
  Id Repeat(Id rule, uint32_t min, uint32_t max, Id next);
  Id Call(Id rule, Id next) { return Repeat(rule, 1, 1, next); }
  // Matches no text, and can be passed only while this call of the rule has passed fewer than `max`
  // such nodes. The rule must be entered by Call, and the caller must see to it that the count
  // leaves no dead ends.
  Id Count(uint32_t max, Id next);
  // Matches `rule`, which is a JSON value after an optional separator, if that value differs from
  // all that such nodes have matched in this call of the enclosing rule. That rule must be entered
  // by Call. distinct_values.h says how the values must be spelled.
  Id Distinct(Id rule, Id next);
  // Makes node `id` match nothing.
  void Forbid(Id id) { nodes_[id] = {Node::Kind::kChoice}; }
  // Adds `option` to an existing `choice`, which is how a cycle is made.
  void Extend(Id choice, Id option);

  size_t size() const { return nodes_.size(); }
  // Removes the nodes that were added since the grammar had `size` of them.
  void Truncate(size_t size);
  // Finds the viable nodes among those from `first` on, and any others that are new to it.
  void FindViable(size_t first);
  // Sets the start, and finds the viable nodes. Call it last. Returns false if no text matches.
  bool Finish(Id start);

  // Records that a part of a schema is not enforced. `place` is its path.
  void AddUnenforced(std::string_view place);
  // The parts of schemas that were not strict and are not enforced, such as "properties.x.not". A
  // long entry is cut short, and only the first kMaxUnenforced are kept.
  const std::vector<std::string>& unenforced() const { return unenforced_; }

  // The memory that the finished grammar takes, and the most that compiling it has taken.
  size_t bytes() const;
  size_t compiling_bytes() const;

  Id start() const { return start_; }
  const Node& node(Id id) const { return nodes_[id]; }
  // Whether some text leads from node `id` to the end of its rule.
  bool viable(Id id) const { return viable_[id]; }

 private:
  class Trie;

  Id Add(Node node);
  bool LeadsOn(const Node& node) const;

  ReserveMemory reserve_;
  std::deque<Node> nodes_;
  std::vector<bool> viable_;
  std::vector<std::string> unenforced_;
  Id start_ = kNever;
};

}  // namespace sluice
