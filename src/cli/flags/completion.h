#pragma once

#include <span>
#include <string>

#include <CLI/CLI.hpp>

namespace sluice::cli {

// For the shells' scripts: what the last of `words` could become, one on each line. Empty where a
// file's name is due. The words are those after the program's name.
std::string Completions(const CLI::App& program, std::span<const std::string> words);

}  // namespace sluice::cli
