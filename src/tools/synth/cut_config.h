// Cuts a real config.json down to a smaller model with the same widths.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>

namespace sluice {

// Each is an upper limit.
struct ConfigCut {
  size_t layers = SIZE_MAX;
  size_t experts = SIZE_MAX;
  size_t vocabulary = SIZE_MAX;
  size_t ngram_rows = SIZE_MAX;  // For each head of an n-gram table.
};

// Returns the config.json of `folder`, cut down. Throws kCheckpoint unless Sluice runs that model.
std::string CutConfigJson(const std::filesystem::path& folder, const ConfigCut& cut);

}  // namespace sluice
