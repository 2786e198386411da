#include "text/grammar/list_rules.h"

#include <algorithm>
#include <map>
#include <string>

#include "text/grammar/distinct_values.h"
#include "text/grammar/matcher.h"

namespace sluice {

ListRules::Id ListRules::DistinctEntry(const Entry& entry, std::string_view separator,
                                       uint32_t demanded, size_t place, Id next) {
  // The separator belongs to the distinct rule, so that it cannot come when no value is left.
  const Id node =
      grammar_.Distinct(grammar_.Literal(separator, entry.head), grammar_.Call(entry.tail, next));
  if (demanded > 0) {
    budget_.Take(2 * sizeof(Demand));
    demands_.push_back({node, entry.head, demanded, place});
  }
  return node;
}

ListRules::Id ListRules::Further(const List& list, uint32_t written, uint32_t earlier) {
  const uint32_t min = list.count.min - std::min(list.count.min, written);
  const auto less = [](uint32_t max, uint32_t count) {
    return max == Grammar::kUnbounded ? max : max - count;
  };
  const uint32_t max = less(list.count.max, written);
  const Id stop = min == 0 ? list.end : Grammar::kNever;
  if (max == 0 || list.further.empty()) return stop;

  const auto any_entry = [&](uint32_t index, Id next) {
    const std::string_view separator = written + index > 0 ? list.separator : "";
    const size_t place = grammar_.size();
    std::vector<Id> options;
    options.reserve(list.further.size());
    for (const Entry& entry : list.further) {
      options.push_back(
          list.distinct
              ? DistinctEntry(entry, separator, index < min ? earlier + index : 0, place, next)
              : grammar_.Literal(separator,
                                 grammar_.Call(entry.head, grammar_.Call(entry.tail, next))));
    }
    return options.size() == 1 ? options[0] : grammar_.Choice(std::move(options));
  };
  // Distinct entries must all be in one call of a rule, so they cannot be in a repetition. Those
  // that must come are spelled out, and the others form a counted loop.
  const uint32_t spelled = list.distinct ? std::max(min, 1U) : 1;
  Id rest = Grammar::kNever;
  if (list.distinct) {
    rest = grammar_.Choice({list.end});
    grammar_.Extend(rest, grammar_.Count(less(max, spelled), any_entry(spelled, rest)));
  } else {
    rest = grammar_.Repeat(any_entry(1, Grammar::kReturn), std::max(min, 1U) - 1, less(max, 1),
                           list.end);
  }
  for (uint32_t i = spelled; i-- > 0;) rest = any_entry(i, rest);
  return grammar_.Choice({stop, rest});
}

ListRules::Id ListRules::Items(const std::vector<Item>& prefix, uint32_t rivals, const List& list) {
  if (list.count.empty()) return Grammar::kNever;
  const auto count = static_cast<uint32_t>(std::min<size_t>(prefix.size(), list.count.max));
  Id rest = Further(list, count, rivals);
  for (uint32_t i = count; i-- > 0;) {
    const std::string_view separator = i > 0 ? list.separator : "";
    const bool required = i < list.count.min;
    const uint32_t demanded = required ? prefix[i].rivals : 0;
    const Id item =
        list.distinct ? DistinctEntry({prefix[i].rule}, separator, demanded, grammar_.size(), rest)
                      : grammar_.Literal(separator, grammar_.Call(prefix[i].rule, rest));
    rest = required ? item : grammar_.Choice({list.end, item});
  }
  return rest;
}

ListRules::Id ListRules::Members(const std::vector<Member>& members, const List& list) {
  if (list.count.empty()) return Grammar::kNever;
  // rest[n] is what may follow when n members have been written. Unless there is an upper limit,
  // all counts from the minimum on are alike.
  const bool limited =
      list.count.max < (list.further.empty() ? members.size() : Grammar::kUnbounded);
  const size_t top =
      std::min<size_t>(members.size(), limited ? list.count.max : std::max(list.count.min, 1U));
  std::vector<Id> rest(top + 1);
  for (uint32_t n = 0; n <= top; ++n) rest[n] = Further(list, n, 0);
  for (size_t i = members.size(); i-- > 0;) {
    for (size_t n = 0; n <= std::min(i, top); ++n) {
      const Id after = n < top ? rest[n + 1] : limited ? Grammar::kNever : rest[n];
      const Id member =
          grammar_.Literal(n > 0 ? list.separator : "", grammar_.Call(members[i].rule, after));
      rest[n] = members[i].required ? member : grammar_.Choice({member, rest[n]});
    }
  }
  return rest[0];
}

size_t ListRules::CountValues(Id rule, size_t enough) {
  // Several texts can spell one value, so it is only a guess that this many texts have enough
  // values. Where the guess is wrong, an answer meets a dead end, and TokenFilter fails it.
  const size_t plenty = 16 * enough + 256;
  const Budget::Scope scope(budget_);
  budget_.Take(Matcher::kCacheBytes);
  // A matcher has no state after its last symbol, so the end is marked twice.
  const Id probe =
      grammar_.Call(rule, grammar_.One(kEndSymbol, grammar_.One(kEndSymbol, Grammar::kReturn)));
  grammar_.FindViable(grammar_.size());
  Matcher matcher(grammar_);
  std::vector<Matcher::State> states = {matcher.StateAt(probe)};
  std::vector<std::string> texts(1);
  std::string values;
  size_t count = 0;
  while (!states.empty()) {
    const Budget::Scope level(budget_);
    std::vector<Matcher::State> next_states;
    std::vector<std::string> next_texts;
    for (size_t i = 0; i < states.size(); ++i) {
      budget_.Spend(32 + values.size() / 64);
      if (matcher.Next(states[i], kEndSymbol) != Matcher::kDead)
        count += AddDistinctValue(texts[i], values) ? 1 : 0;
      for (Symbol byte = 0; byte <= 0xFF; ++byte) {
        const Matcher::State next = matcher.Next(states[i], byte);
        if (next == Matcher::kDead) continue;
        budget_.Take(128 + 2 * texts[i].size());
        next_states.push_back(next);
        next_texts.push_back(texts[i] + static_cast<char>(byte));
      }
      if (count >= enough || next_states.size() >= plenty) return enough;
    }
    states = std::move(next_states);
    texts = std::move(next_texts);
    matcher.Trim(states);
  }
  return count;
}

void ListRules::FindViable(size_t first) {
  // Ruling out an inner list may leave an outer one with too few values.
  while (true) {
    budget_.Spend((grammar_.size() - first) / 16);
    grammar_.FindViable(first);
    std::map<Id, size_t> counts;
    for (const Demand& demand : demands_)
      counts[demand.rule] = std::max<size_t>(counts[demand.rule], demand.earlier + 1);
    for (auto& entry : counts) entry.second = CountValues(entry.first, entry.second);
    std::map<size_t, size_t> supplies;
    for (const Demand& demand : demands_)
      supplies[demand.place] += grammar_.viable(demand.node) ? counts[demand.rule] : 0;
    const auto is_unmet = [&](const Demand& each) {
      return grammar_.viable(each.node) && supplies[each.place] <= each.earlier;
    };
    for (const Demand& demand : demands_) {
      if (is_unmet(demand)) grammar_.Forbid(demand.node);
    }
    if (std::erase_if(demands_, is_unmet) == 0) return;
    lacks_values_ = true;
  }
}

}  // namespace sluice
