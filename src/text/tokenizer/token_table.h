// A vocabulary: distinct, non-empty byte strings, numbered from 0 and found in either direction.
// Any number of threads may call the const methods at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace sluice {

class TokenTable {
 public:
  // Makes room for `capacity` strings of under 4 GiB in all.
  explicit TokenTable(size_t capacity);

  // Gives `bytes` the next id. Returns false, and changes nothing, if it has one already.
  bool Add(std::string_view bytes);

  TokenId size() const { return static_cast<TokenId>(starts_.size() - 1); }

  // `id` must be in [0, size()).
  std::string_view Bytes(TokenId id) const {
    return {bytes_.data() + starts_[id], starts_[id + 1] - starts_[id]};
  }

  // Returns the id of the non-empty `bytes`, or kNoToken.
  [[gnu::always_inline]] TokenId Find(std::string_view bytes) const {
    if (bytes.size() <= 2) return short_ids_[ShortIndex(bytes)];
    const uint64_t key = Key(bytes);
    return filter_[FilterIndex(bytes, key)] ? slots_[Probe(bytes, key)].id : kNoToken;
  }

  // Returns a hash of the non-empty `bytes` whose high bits are well mixed.
  static uint64_t Hash(std::string_view bytes) { return Mix(Key(bytes), bytes.size()); }

 private:
  static constexpr int kFilterShift = 3;  // The filter has 8 bits for each slot.

  // Key and size identify a string of up to 8 bytes, so most look-ups touch one cache line.
  struct Slot {
    uint64_t key = 0;
    uint32_t size = 0;
    TokenId id = kNoToken;
  };

  template <typename Word>
  static uint64_t Load(const char* bytes) {
    Word word;
    std::memcpy(&word, bytes, sizeof(word));
    return word;
  }

  static uint64_t Mix(uint64_t a, uint64_t b) { return ((a ^ (a >> 29)) + b) * 0x9e3779b97f4a7c15; }

  // The loads overlap, so that they cover every byte and none past the end.
  static uint64_t Key(std::string_view bytes) {
    const char* first = bytes.data();
    const size_t size = bytes.size();
    if (size < 4) {
      return Load<uint8_t>(first) | Load<uint8_t>(first + size / 2) << 8 |
             Load<uint8_t>(first + size - 1) << 16;
    }
    if (size <= 8) return Load<uint32_t>(first) | Load<uint32_t>(first + size - 4) << 32;
    uint64_t key = Load<uint64_t>(first + size - 8);
    for (size_t i = 0; i + 8 < size; i += 8) key = Mix(key, 0) ^ Load<uint64_t>(first + i);
    return key;
  }

  static size_t ShortIndex(std::string_view bytes) {
    return bytes.size() == 1 ? Load<uint8_t>(bytes.data()) : 256 + Load<uint16_t>(bytes.data());
  }

  size_t FilterIndex(std::string_view bytes, uint64_t key) const {
    return Mix(key, bytes.size()) >> (shift_ - kFilterShift);
  }

  // Returns the slot that holds `bytes`, or the empty one where it would go.
  size_t Probe(std::string_view bytes, uint64_t key) const {
    for (size_t i = Mix(key, bytes.size()) >> shift_;; i = (i + 1) & (slots_.size() - 1)) {
      const Slot& slot = slots_[i];
      if (slot.id == kNoToken) return i;
      if (slot.key != key || slot.size != bytes.size()) continue;
      if (slot.size <= 8 || Bytes(slot.id) == bytes) return i;
    }
  }

  std::string bytes_;             // All strings, end to end.
  std::vector<uint32_t> starts_;  // [size() + 1] offsets into bytes_.
  std::vector<Slot> slots_;       // A hash table, never full, whose size is a power of two.
  int shift_;                     // Leaves the bits of a hash that number a slot.

  // Most look-ups during a merge are of a byte or two, or find nothing. The next two tables are
  // small enough to answer them from the CPU's cache.
  std::vector<TokenId> short_ids_;
  std::vector<bool> filter_;  // The bit at the hash of each string is set.
};

}  // namespace sluice
