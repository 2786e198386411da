// Tab completion for the shells' scripts, derived from the flags' own definitions.
#pragma once

#include <span>
#include <string>

#include <CLI/CLI.hpp>

namespace sluice::cli {

// Returns what the last of `words` could become, one candidate on each line. `words` are those
// after the program's name. The result is empty where the shell should complete a file's name.
std::string Completions(const CLI::App& program, std::span<const std::string> words);

}  // namespace sluice::cli
