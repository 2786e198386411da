// The marker file of a stand-in's folder. It lets `sluice synth` tell its own files from the
// user's, and lets other commands recognise a stand-in. BeginStandIn and FinishStandIn may also
// throw std::filesystem::filesystem_error.
#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include "engine/options.h"

namespace sluice {

// `sluice synth` leaves this file. Its first line is the kind of stand-in, and the others name the
// files that it wrote.
inline constexpr std::string_view kStandInFile = "sluice-stand-in.txt";
inline constexpr std::string_view kHollowStandIn = "hollow";
inline constexpr std::string_view kUnfinishedStandIn = "unfinished";

// Returns the kind of stand-in that `folder` holds, or an empty string for a real model.
std::string StandInKind(Storage& storage, const std::filesystem::path& folder);

// The engine knows nothing of stand-ins, so a front end calls this to set the options that `model`
// needs, if it is one. Throws kCheckpoint if the model or the drafter is an unfinished stand-in.
void AdjustForStandIn(const std::optional<std::string>& model, EngineOptions& options);

using FileNames = std::set<std::string>;

// Prepares `folder` for `files` that take `bytes`: marks it unfinished, and removes what an earlier
// run wrote. It changes nothing if it throws kInput, because the user's data is in the way, or kIo,
// for lack of space.
void BeginStandIn(const std::filesystem::path& folder, const FileNames& files, uint64_t bytes);

// Marks `folder` as a finished stand-in of `kind`. `files` must have been synced by now.
void FinishStandIn(const std::filesystem::path& folder, std::string_view kind,
                   const FileNames& files);

}  // namespace sluice
