#include "weights/safetensors/name_table.h"

#include <functional>
#include <utility>

namespace sluice {
namespace {

uint32_t HashOf(std::string_view name) {
  return static_cast<uint32_t>(std::hash<std::string_view>{}(name));
}

}  // namespace

bool NameTable::Add(std::string_view name) {
  if (2 * size() >= SlotsIn(slots_).size()) Grow();
  const uint32_t hash = HashOf(name);
  Slot& slot = Probe(name, hash);
  if (slot.ordinal != 0) return false;
  text_ += name;
  starts_.push_back(text_.size());
  slot = {hash, static_cast<uint32_t>(size())};
  return true;
}

std::optional<size_t> NameTable::Find(std::string_view name) const {
  const Slot& slot = Probe(name, HashOf(name));
  if (slot.ordinal == 0) return std::nullopt;
  return slot.ordinal - 1;
}

NameTable::Slot& NameTable::Probe(std::string_view name, uint32_t hash) const {
  const std::span<Slot> slots = SlotsIn(slots_);
  for (size_t at = hash;; ++at) {
    Slot& slot = slots[at & (slots.size() - 1)];
    if (slot.ordinal == 0 || (slot.hash == hash && (*this)[slot.ordinal - 1] == name)) return slot;
  }
}

void NameTable::Grow() {
  const Pages old = std::exchange(slots_, Pages(2 * slots_.size()));
  for (const Slot& slot : SlotsIn(old)) {
    if (slot.ordinal != 0) Probe((*this)[slot.ordinal - 1], slot.hash) = slot;
  }
}

}  // namespace sluice
