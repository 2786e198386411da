#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include "os/storage.h"

// A stand-in's folder, from before its first file until after its last. Both functions may also
// throw std::filesystem::filesystem_error.
namespace sluice {

// `sluice synth` leaves this file. Its first line is the kind of stand-in, and the others name the
// files that it wrote.
inline constexpr std::string_view kStandInFile = "sluice-stand-in.txt";
inline constexpr std::string_view kHollowStandIn = "hollow";
inline constexpr std::string_view kUnfinishedStandIn = "unfinished";

// What `sluice synth` made the folder as. It is empty for a real model.
std::string StandInKind(Storage& storage, const std::filesystem::path& folder);

using FileNames = std::set<std::string>;

// Readies `folder` for `files` that take `bytes`: marks it unfinished, and removes what an earlier
// run wrote. Changes nothing if it throws kInput (the user's data is in the way) or kIo for space.
void BeginStandIn(const std::filesystem::path& folder, const FileNames& files, uint64_t bytes);

// Marks it as a finished stand-in of `kind`. `files` must be on the drive by now.
void FinishStandIn(const std::filesystem::path& folder, std::string_view kind,
                   const FileNames& files);

}  // namespace sluice
