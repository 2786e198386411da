// A pattern becomes a nondeterministic automaton, and then a deterministic one by the subset
// construction. Each lookaround is compiled first, to an automaton of its own. A thread that passes
// a lookahead carries that automaton's state along as a condition on the rest of the text, and the
// automata of all lookbehinds run from the start of the text.
#include "text/grammar/regex/pattern.h"

#include <algorithm>
#include <map>
#include <set>

#include "text/grammar/regex/regex_parser.h"

namespace sluice {
namespace {

class RegexCompiler {
 public:
  // A whole pattern may match anywhere. A lookahead must match at the start of the text that
  // remains, and a lookbehind at the end of the text so far.
  enum class Role { kWhole, kAheadOfAll, kAhead, kBehind };

  RegexCompiler(Reading reading, Role role, Budget& budget)
      : reading_(reading), role_(role), budget_(budget), builder_(budget) {}

  Automaton Compile(const Regex& regex) {
    const uint32_t any = SetOf({{0, kMaxCodePoint}});
    Add({.kind = Op::kChars, .next = kMatched, .other = role_ == Role::kBehind ? SetOf({}) : any});
    uint32_t start = Build(regex, kMatched);
    if (role_ == Role::kWhole || role_ == Role::kBehind) {
      start = Add({.kind = Op::kSplit, .next = start});
      const uint32_t skip = Add({.kind = Op::kChars, .next = start, .other = any});
      program_[start].other = skip;
    }
    ConditionsOf({});
    Key behind;
    for (const Automaton& automaton : behind_) behind.push_back(automaton.start());
    return builder_.Build(Closure(behind, {{start, 0}}, role_ != Role::kAhead),
                          [&](const Key& key) { return Visit(key); });
  }

 private:
  // A key holds the state of each lookbehind, and then the two numbers of each thread.
  using Key = AutomatonBuilder::Key;
  using Thread = std::pair<uint32_t, uint32_t>;     // An instruction, and a set of conditions.
  using Condition = std::pair<uint32_t, uint32_t>;  // One of `ahead_`, and its state.
  static constexpr uint32_t kMatched = 0;
  static constexpr size_t kMaxInstructions = 100'000;

  struct Op {
    enum Kind { kChars, kSplit, kStart, kAhead, kBehind, kNotBehind } kind;
    // `other` is the second way of kSplit, and otherwise the number of a set or of an automaton.
    uint32_t next = 0, other = 0;
  };

  uint32_t Add(const Op& op) {
    if (program_.size() == kMaxInstructions)
      Fail(ErrorKind::kInput, "its repetitions come to over {} parts", kMaxInstructions);
    budget_.Take(2 * sizeof(Op));
    program_.push_back(op);
    return program_.size() - 1;
  }

  uint32_t SetOf(CharSet chars) {
    sets_.push_back(std::move(chars));
    return sets_.size() - 1;
  }

  uint32_t Build(const Regex& regex, uint32_t next) {
    builder_.Spend(1);
    if (regex.kind == Regex::Kind::kSequence) {
      for (size_t i = regex.parts.size(); i-- > 0;) next = Build(regex.parts[i], next);
      return next;
    }
    if (regex.kind == Regex::Kind::kChoice) {
      uint32_t start = Build(regex.parts[0], next);
      for (size_t i = 1; i < regex.parts.size(); ++i)
        start = Add({Op::kSplit, start, Build(regex.parts[i], next)});
      return start;
    }
    if (regex.kind == Regex::Kind::kRepeat) return Repeat(regex, next);
    if (!leaves_.contains(&regex)) leaves_.emplace(&regex, Leaf(regex));
    Op op = leaves_.at(&regex);
    op.next = next;
    return Add(op);
  }

  uint32_t Repeat(const Regex& regex, uint32_t next) {
    uint32_t start = next;
    if (regex.max == Regex::kUnbounded) {
      start = Add({Op::kSplit, next});
      const uint32_t body = Build(regex.parts[0], start);
      program_[start].other = body;
    } else {
      for (uint32_t i = regex.min; i < regex.max; ++i)
        start = Add({Op::kSplit, next, Build(regex.parts[0], start)});
    }
    for (uint32_t i = 0; i < regex.min; ++i) start = Build(regex.parts[0], start);
    return start;
  }

  Op Leaf(const Regex& regex) {
    if (regex.kind == Regex::Kind::kStart) return {Op::kStart};
    if (regex.kind == Regex::Kind::kChars) {
      return {.kind = Op::kChars,
              .other = SetOf(reading_ == Reading::kNarrow ? regex.ecma & regex.python
                                                          : regex.ecma | regex.python)};
    }
    const bool behind = regex.kind == Regex::Kind::kLookbehind;
    if (role_ == Role::kBehind || (behind && role_ != Role::kWhole))
      Fail(ErrorKind::kInput, "a lookbehind cannot contain $ or a lookaround, or be within one");
    if (behind) {
      behind_.push_back(Lookaround(regex, Role::kBehind));
      return {regex.negated ? Op::kNotBehind : Op::kBehind, 0,
              static_cast<uint32_t>(behind_.size() - 1)};
    }
    // A lookahead may contain ^, so it has one automaton for the start of the text, and one after.
    for (const Role role : {Role::kAheadOfAll, Role::kAhead}) ahead_.push_back(Ahead(regex, role));
    return {Op::kAhead, 0, static_cast<uint32_t>(ahead_.size() - 2)};
  }

  Automaton Lookaround(const Regex& regex, Role role) {
    return RegexCompiler(regex.negated ? Opposite(reading_) : reading_, role, budget_)
        .Compile(regex.parts[0]);
  }

  // Returns the automaton that the rest of the text must match.
  Automaton Ahead(const Regex& regex, Role role) {
    if (regex.kind == Regex::Kind::kEnd) {
      // Python's $ also matches before a last line end.
      return Automaton::OfTexts({"", reading_ == Reading::kWide ? "\n" : ""}, budget_);
    }
    Automaton matches = Lookaround(regex, role);
    if (regex.negated) return Automaton::AnyText().Without(matches, budget_);
    return matches;
  }

  // Returns the number of a set of conditions, or kDead if one has failed. Set 0 is empty.
  uint32_t ConditionsOf(std::vector<Condition> conditions) {
    builder_.Spend(4 * conditions.size());
    if (std::ranges::count(conditions, Automaton::kDead, &Condition::second) != 0)
      return Automaton::kDead;
    std::erase_if(conditions, [&](const Condition& each) {
      const Automaton::State& state = ahead_[each.first].states()[each.second];
      return state.accepts && state.edges.size() == 1 && state.edges[0].min == 0 &&
             state.edges[0].max == kMaxCodePoint && state.edges[0].target == each.second;
    });
    std::ranges::sort(conditions);
    conditions.erase(std::unique(conditions.begin(), conditions.end()), conditions.end());
    const auto [entry, added] = condition_numbers_.try_emplace(conditions, conditions_.size());
    if (added) {
      budget_.Take(128 + conditions.size() * sizeof(Condition));
      conditions_.push_back(&entry->first);
    }
    return entry->second;
  }

  // Follows the threads in `open` until each stands before a character.
  Key Closure(Key behind, std::vector<Thread> open, bool at_start) {
    std::set<Thread> seen;
    while (!open.empty()) {
      const Thread thread = open.back();
      open.pop_back();
      builder_.Spend(2);
      if (thread.second == Automaton::kDead || !seen.insert(thread).second) continue;
      const Op& op = program_[thread.first];
      if (op.kind == Op::kAhead) {
        const uint32_t automaton = op.other + (at_start ? 0 : 1);
        std::vector<Condition> conditions = *conditions_[thread.second];
        conditions.emplace_back(automaton, ahead_[automaton].start());
        open.emplace_back(op.next, ConditionsOf(std::move(conditions)));
      } else if (op.kind == Op::kSplit) {
        open.insert(open.end(), {{op.next, thread.second}, {op.other, thread.second}});
      } else if (op.kind == Op::kStart) {
        if (at_start) open.emplace_back(op.next, thread.second);
      } else if (op.kind != Op::kChars &&
                 behind_[op.other].Accepts(behind[op.other]) == (op.kind == Op::kBehind)) {
        open.emplace_back(op.next, thread.second);
      }
    }
    // Once a match is certain, nothing else matters.
    if (role_ != Role::kBehind && seen.contains({kMatched, 0})) {
      seen = {{kMatched, 0}};
      std::ranges::fill(behind, Automaton::kDead);
    }
    for (const Thread& thread : seen) {
      if (program_[thread.first].kind == Op::kChars)
        behind.insert(behind.end(), {thread.first, thread.second});
    }
    return behind;
  }

  // Returns the ranges of characters that the state `key` treats alike.
  std::vector<CharSet::Range> RangesOf(const Key& key) {
    std::vector<char32_t> boundaries;
    for (size_t i = 0; i < behind_.size(); ++i) behind_[i].AddBoundaries(key[i], boundaries);
    std::set<uint32_t> sets;
    for (size_t i = behind_.size(); i < key.size(); i += 2) {
      const size_t before = boundaries.size();
      if (const uint32_t set = program_[key[i]].other; sets.insert(set).second) {
        for (const CharSet::Range& range : sets_[set].ranges())
          boundaries.insert(boundaries.end(), {range.first, range.second + 1});
      }
      for (const Condition& each : *conditions_[key[i + 1]])
        ahead_[each.first].AddBoundaries(each.second, boundaries);
      builder_.Spend(boundaries.size() - before);
    }
    return RangesBetween(std::move(boundaries));
  }

  bool Visit(const Key& key) {
    std::map<std::pair<Key, std::vector<Thread>>, uint32_t> targets;
    for (const CharSet::Range& range : RangesOf(key)) {
      builder_.Spend(key.size() / 2 + 1);
      Key behind;
      for (size_t i = 0; i < behind_.size(); ++i)
        behind.push_back(behind_[i].Next(key[i], range.first));
      std::vector<Thread> threads;
      for (size_t i = behind_.size(); i < key.size(); i += 2) {
        const Op& op = program_[key[i]];
        if (!sets_[op.other].Contains(range.first)) continue;
        std::vector<Condition> conditions = *conditions_[key[i + 1]];
        for (Condition& each : conditions)
          each.second = ahead_[each.first].Next(each.second, range.first);
        threads.emplace_back(op.next, conditions.empty() ? 0 : ConditionsOf(std::move(conditions)));
      }
      if (threads.empty()) continue;
      const auto [target, added] = targets.try_emplace({behind, threads});
      if (added) target->second = builder_.StateOf(Closure(behind, threads, /*at_start=*/false));
      builder_.AddEdge(range.first, range.second, target->second);
    }
    const auto holds = [&](const Condition& each) {
      return ahead_[each.first].Accepts(each.second);
    };
    for (size_t i = behind_.size(); i < key.size() && key[i] == kMatched; i += 2) {
      if (std::ranges::all_of(*conditions_[key[i + 1]], holds)) return true;
    }
    return false;
  }

  Reading reading_;
  Role role_;
  Budget& budget_;
  AutomatonBuilder builder_;
  std::vector<Op> program_;
  std::map<const Regex*, Op> leaves_;
  std::vector<CharSet> sets_;
  std::vector<Automaton> ahead_, behind_;
  std::map<std::vector<Condition>, uint32_t> condition_numbers_;
  std::vector<const std::vector<Condition>*> conditions_;
};

const Regex* WithoutGroups(const Regex* regex) {
  const bool is_group =
      regex->kind == Regex::Kind::kChoice || regex->kind == Regex::Kind::kSequence;
  return is_group && regex->parts.size() == 1 ? WithoutGroups(&regex->parts[0]) : regex;
}

}  // namespace

std::optional<CountedPattern> SplitOffCount(std::string_view pattern, Budget& budget) {
  constexpr uint32_t kLargeCount = 32;
  if (!pattern.starts_with('^') || !pattern.ends_with("}$")) return std::nullopt;
  const Budget::Scope parsing(budget);
  Regex parsed;
  try {
    parsed = ParseRegex(pattern, budget);
  } catch (const Error& error) {
    // The fault is reported when the pattern is compiled.
    if (error.kind() != ErrorKind::kInput) throw;
    return std::nullopt;
  }
  const Regex& whole = *WithoutGroups(&parsed);
  if (whole.kind != Regex::Kind::kSequence || whole.parts.size() != 3) return std::nullopt;
  const Regex& repeat = whole.parts[1];
  if (repeat.kind != Regex::Kind::kRepeat || repeat.max < kLargeCount ||
      repeat.max == Regex::kUnbounded ||
      WithoutGroups(&repeat.parts[0])->kind != Regex::Kind::kChars)
    return std::nullopt;
  return CountedPattern{fmt::format("{}*$", pattern.substr(0, pattern.rfind('{'))), repeat.min,
                        repeat.max};
}

Automaton CompilePattern(std::string_view pattern, Reading reading, Budget& budget) {
  Automaton automaton;
  {
    const Budget::Scope compiling(budget);
    automaton = RegexCompiler(reading, RegexCompiler::Role::kWhole, budget)
                    .Compile(ParseRegex(pattern, budget));
  }
  budget.Take(automaton.bytes());
  return automaton;
}

}  // namespace sluice
