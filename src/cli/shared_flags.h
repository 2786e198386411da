#pragma once

#include "cli/commands.h"
#include "cli/flag_values.h"

// The groups of flags that several commands take.
namespace sluice::cli {

void AddQuiet(CLI::App& app);
// For every command that opens a model's weights.
void AddFileFlags(CLI::App& app, EngineOptions& options);
// Those that decide whether the spine streams.
void AddSpineFlags(CLI::App& app, EngineOptions& options);
// Both of those, and the rest.
void AddBudgetFlags(CLI::App& app, EngineOptions& options);
CLI::Option* AddSpineForm(CLI::App& app, EngineOptions& options);
void AddExpertCache(CLI::App& app, EngineOptions& options);
void AddEngineFlags(CLI::App& app, EngineOptions& options);
void AddRankWeights(CLI::App& app, std::vector<double>& weights);
void AddMaxSequences(CLI::App& app, EngineOptions& options);
void AddAlwaysShare(CLI::App& app, EngineOptions& options);
void AddGenerationFlags(CLI::App& app, GenerationArgs& args);

}  // namespace sluice::cli
