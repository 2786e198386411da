#include "text/tokenizer/token_table.h"

#include <bit>

#include "base/error.h"

namespace sluice {

TokenTable::TokenTable(size_t capacity)
    : starts_{0},
      slots_(std::bit_ceil(capacity + capacity / 2 + 2)),
      shift_(64 - std::countr_zero(slots_.size())),
      short_ids_(256 + 256 * 256, kNoToken),
      filter_(slots_.size() << kFilterShift) {
  starts_.reserve(capacity + 1);
}

bool TokenTable::Add(std::string_view bytes) {
  SLUICE_CHECK(!bytes.empty() && starts_.size() < slots_.size());
  SLUICE_CHECK(bytes_.size() + bytes.size() <= UINT32_MAX);
  const uint64_t key = Key(bytes);
  Slot& slot = slots_[Probe(bytes, key)];
  if (slot.id != kNoToken) return false;
  slot = {.key = key, .size = static_cast<uint32_t>(bytes.size()), .id = size()};
  if (bytes.size() <= 2) short_ids_[ShortIndex(bytes)] = slot.id;
  filter_[FilterIndex(bytes, key)] = true;
  bytes_ += bytes;
  starts_.push_back(static_cast<uint32_t>(bytes_.size()));
  return true;
}

}  // namespace sluice
