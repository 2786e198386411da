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

// Is told how many bytes a grammar is about to take while it is compiled, and may refuse them by
// throwing kMemory. It may be empty.
using ReserveMemory = std::function<void(size_t bytes)>;

// A network of nodes, built from the end: each function takes the node that is to follow, and
// returns the one to start from. A rule is a path that leads to kReturn.
class Grammar {
 public:
  using Id = uint32_t;
  static constexpr Id kReturn = 0;
  static constexpr Id kNever = 1;
  static constexpr uint32_t kUnbounded = UINT32_MAX;
  static constexpr size_t kMaxNodes = 1'000'000;

  struct Node {
    enum class Kind : uint8_t { kReturn, kChoice, kSymbols, kRepeat } kind;
    uint32_t min = 0, max = 0;  // The range of symbols, or of repetitions.
    // A choice is between these two, so that no node needs memory of its own.
    Id next = kNever;
    Id rule = kNever;
  };

  // `reserve` is called only while nodes are added.
  explicit Grammar(ReserveMemory reserve = nullptr);

  // These throw kInput past kMaxNodes.
  Id Range(Symbol min, Symbol max, Id next);
  Id One(Symbol symbol, Id next) { return Range(symbol, symbol, next); }
  Id Literal(std::string_view bytes, Id next);
  // Matches any one of `texts`. They share nodes for the beginnings and ends that they have in
  // common.
  Id Literals(std::vector<std::string> texts, Id next);
  // Bytes, and classes such as [0-9a-f].
  Id Pattern(std::string_view pattern, Id next);
  Id Choice(std::vector<Id> options);
  // The rule must not begin with itself, nor match the empty text if it repeats.
  Id Repeat(Id rule, uint32_t min, uint32_t max, Id next);
  Id Call(Id rule, Id next) { return Repeat(rule, 1, 1, next); }
  // For cycles: adds to a Choice.
  void Extend(Id choice, Id option);

  // Call it last. False if no text matches.
  bool Finish(Id start);

  // The memory that the finished grammar takes, and the most that compiling it has taken.
  size_t bytes() const;
  size_t compiling_bytes() const;

  Id start() const { return start_; }
  const Node& node(Id id) const { return nodes_[id]; }
  // Whether some text leads from there to the end of its rule.
  bool viable(Id id) const { return viable_[id]; }

 private:
  class Trie;

  Id Add(Node node);
  bool LeadsOn(const Node& node) const;

  ReserveMemory reserve_;
  std::deque<Node> nodes_;
  std::vector<bool> viable_;
  Id start_ = kNever;
};

}  // namespace sluice
