#pragma once

#include "cli/commands/bench_results.h"
#include "cli/commands/commands.h"

// The parts `batch` and `drafts` of the bench command.
namespace sluice::cli {

EngineOptions WithRoomForBatches(const BenchArgs& args);

void BenchBatches(Engine& engine, const BenchArgs& args, bool fitted_routes, Results& results);
void BenchDrafts(Engine& engine, const BenchArgs& args, Results& results);

}  // namespace sluice::cli
