#include "checkpoint/name_table.h"

#include <functional>
#include <utility>

namespace sluice {
namespace {

uint32_t HashOf(std::string_view name) {
  return static_cast<uint32_t>(std::hash<std::string_view>{}(name));
}

}  // namespace

bool NameTable::Add(std::string_view name) {
  if (2 * size() >= slots_.size()) Grow();
  const uint32_t hash = HashOf(name);
  Slot& slot = slots_[Probe(name, hash)];
  if (slot.number != kFree) return false;
  slot = {hash, static_cast<uint32_t>(size())};
  text_ += name;
  starts_.push_back(text_.size());
  return true;
}

std::optional<size_t> NameTable::Find(std::string_view name) const {
  const Slot& slot = slots_[Probe(name, HashOf(name))];
  if (slot.number == kFree) return std::nullopt;
  return slot.number;
}

size_t NameTable::Probe(std::string_view name, uint32_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t at = hash & mask;; at = (at + 1) & mask) {
    const Slot& slot = slots_[at];
    if (slot.number == kFree || (slot.hash == hash && (*this)[slot.number] == name)) return at;
  }
}

void NameTable::Grow() {
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
    if (slot.number != kFree) slots_[Probe((*this)[slot.number], slot.hash)] = slot;
  }
}

}  // namespace sluice
