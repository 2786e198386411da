// Builds the lists within arrays, objects and tool calls: their order, their counts, and items or
// keys that must differ. Each method returns the start of a rule, which must be entered by Call.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/grammar/budget.h"
#include "text/grammar/schema/schema.h"

namespace sluice {

class ListRules {
 public:
  using Id = Grammar::Id;

  // Two rules in a row. In a list that is distinct, it is the heads that differ.
  struct Entry {
    Id head;
    Id tail = Grammar::kReturn;
  };
  struct List {
    CountRange count;
    std::vector<Entry> further;  // The kinds of entry that may follow those with fixed places.
    bool distinct = false;
    std::string_view separator;
    Id end = Grammar::kReturn;
  };
  struct Member {
    Id rule;
    bool required;
  };

  struct Item {
    Id rule;
    uint32_t rivals;  // How many of the items before it may take one of its values.
  };

  ListRules(Grammar& grammar, Budget& budget) : grammar_(grammar), budget_(budget) {}

  // Matches the rules of `prefix` in order, as far as the list goes, and then further entries,
  // of whose values `rivals` of the prefix may take one.
  Id Items(const std::vector<Item>& prefix, uint32_t rivals, const List& list);
  // Matches `members` in order, of which the optional ones may be left out, and then further
  // entries.
  Id Members(const std::vector<Member>& members, const List& list);

  // Finds the viable nodes from `first` on. It rules out each list that needs more distinct entries
  // than there are. Call it once all rules are complete.
  void FindViable(size_t first);
  // Whether it has ruled out any.
  bool lacks_values() const { return lacks_values_; }

 private:
  // A place in a list that must be filled, although `earlier` values are no longer allowed there.
  struct Demand {
    Id node, rule;
    uint32_t earlier;
    size_t place;  // Demands with the same place are alternatives, and have no value in common.
  };

  // Matches what follows `written` entries, of which `earlier` count as distinct values.
  Id Further(const List& list, uint32_t written, uint32_t earlier);
  Id DistinctEntry(const Entry& entry, std::string_view separator, uint32_t demanded, size_t place,
                   Id next);
  // Returns how many distinct values `rule` has, or `enough` if that is fewer.
  size_t CountValues(Id rule, size_t enough);

  Grammar& grammar_;
  Budget& budget_;
  std::vector<Demand> demands_;
  bool lacks_values_ = false;
};

}  // namespace sluice
