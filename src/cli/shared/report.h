#pragma once

#include <string>

#include <nlohmann/json_fwd.hpp>

#include "engine/engine.h"
#include "engine/session.h"

// What the commands say about a model and a finished answer.
namespace sluice::cli {

std::string FolderName(const Checkpoint& checkpoint);
// That, and what kind of stand-in it is, if it is one.
std::string ModelName(const Checkpoint& checkpoint);
// How the budget is shared out at present.
std::string DescribeMemory(Engine& engine);
std::string DescribeAnswer(const Answer& answer);
// Waits until they are on disk.
void NoteWear(PrefixCache& prefixes);
void WarnIfOutOfPositions(const Checkpoint& checkpoint, const Request& request,
                          const Answer& answer);

void AddPhase(const std::string& prefix, const PhaseStats& phase, nlohmann::ordered_json& stats);
nlohmann::ordered_json StatsJson(Engine& engine, const Answer& answer, double open_seconds);
// On one line, in ASCII, so that it too is safe for a terminal.
void PrintJson(const nlohmann::ordered_json& json);

}  // namespace sluice::cli
