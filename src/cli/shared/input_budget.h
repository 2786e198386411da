// Decides whether a user's input fits the memory budget, before the input is loaded.
#pragma once

#include <cstdint>
#include <string>

#include "cli/shared/input.h"
#include "engine/engine.h"
#include "engine/generation/text_processor.h"

namespace sluice::cli {

// A file that is read from a pipe is held twice while its buffer grows.
inline constexpr uint64_t kImageBytesPerByte = 2;

// Returns what the budget leaves beside all that the process holds now. Call it before the engine's
// budget is shared out: inputs that are read by then count as part of the program.
uint64_t RoomForInput(Engine& engine);

// Throws kMemory if the input called `name` needs more than `room_bytes`.
void CheckInputRoom(const std::string& name, uint64_t needed_bytes, uint64_t room_bytes);

// Returns a check that calls CheckInputRoom for an input that needs `bytes_per_byte` times its own
// size in memory.
SizeCheck WithinRoom(uint64_t room_bytes, uint64_t bytes_per_byte);

// Throws kInput if no prompt file of `bytes` can fit the model's context, however it is tokenized.
void CheckPromptLength(const std::string& name, uint64_t bytes,
                       const api::TextProcessor& processor);

}  // namespace sluice::cli
