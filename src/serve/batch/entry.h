#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "serve/protocols/openai_request.h"

// A line of a batch's input: one request, in OpenAI's batch format.
namespace sluice::batch {

struct Entry {
  size_t number = 0;  // Of its line, from 1.
  std::string text;
  std::optional<std::string> custom_id;  // Absent if it has none that is its own.
  std::string key;                       // A hash of what it asks. Outputs store it.
  std::optional<std::string> fault;      // Why it cannot be answered.
  uint64_t reading_bytes = 0;            // The memory that RequestOf takes.
  bool too_large = false;                // That is more than the budget has, so it was not read.
};

// The longest line that may be parsed in `room_bytes` of memory.
size_t LongestLine(uint64_t room_bytes);

// Finds only the faults that need no model. A line that cannot be read in `room_bytes` of memory is
// one; of a line that is longer than LongestLine, `text` may be just that much and one byte more.
Entry ReadEntry(size_t number, std::string text, uint64_t room_bytes);

// For RequestOf. It throws kMemory if compiling the entry's schemas does not fit `room_bytes`
// beside the rest of reading it, and keeps the most that both took in `reading_bytes`.
ReserveMemory SchemaLimit(const Entry& entry, uint64_t room_bytes, uint64_t& reading_bytes);

// Throws Error. Unless one was chosen, the default seed comes from the custom_id.
api::OpenAiRequest RequestOf(const Entry& entry, const api::TextProcessor& processor,
                             const api::Defaults& defaults, const ReserveMemory& reserve = nullptr);

}  // namespace sluice::batch
