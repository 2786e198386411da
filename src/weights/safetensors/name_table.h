// A hash table that numbers distinct tensor names 0, 1, 2, ... in the order in which they are
// added.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/pages.h"

namespace sluice {

// It lives in three flat arrays, since a node for each of K3's half a million names is slow and
// fragments the heap.
class NameTable {
 public:
  // Reserves room for names of up to `bytes` together.
  void Reserve(size_t bytes) { text_.reserve(bytes); }

  // Gives `name` the next number. Returns false if it has one already.
  bool Add(std::string_view name);
  std::optional<size_t> Find(std::string_view name) const;

  size_t size() const { return starts_.size() - 1; }
  // The name with that number. The view is valid until the next Add.
  std::string_view operator[](size_t number) const {
    return std::string_view(text_).substr(starts_[number], starts_[number + 1] - starts_[number]);
  }

 private:
  struct Slot {
    uint32_t hash;
    uint32_t ordinal;  // The name's number plus one; 0 if the slot is free.
  };

  static std::span<Slot> SlotsIn(const Pages& pages) {
    return {reinterpret_cast<Slot*>(pages.data()), pages.size() / sizeof(Slot)};
  }

  // The slot that holds `name`, or the free one where it belongs.
  Slot& Probe(std::string_view name, uint32_t hash) const;
  void Grow();

  std::string text_;  // All the names, end to end.
  std::vector<size_t> starts_ = {0};
  // The number of slots is a power of two, and at most half are used. Probes land anywhere, so huge
  // pages pay.
  Pages slots_{4096};
};

}  // namespace sluice
