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

// Numbers distinct names 0, 1, 2, ... in the order in which they come. It lives in three flat
// arrays: a node for each of K3's half a million names is slow, and leaves the heap in shreds.
class NameTable {
 public:
  // Avoids regrowing, for names of up to `bytes` together.
  void Reserve(size_t bytes) { text_.reserve(bytes); }

  // False if `name` is there already.
  bool Add(std::string_view name);
  std::optional<size_t> Find(std::string_view name) const;

  size_t size() const { return starts_.size() - 1; }
  // Valid until the next Add.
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
  // A power of two, at most half full. Probes land anywhere, so huge pages pay.
  Pages slots_{4096};
};

}  // namespace sluice
