// The sampling settings that a model's publisher recommends in generation_config.json.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

#include "os/storage.h"

namespace sluice {

// A setting is absent if the publisher leaves it open.
struct SamplingDefaults {
  std::optional<double> temperature;
  std::optional<double> top_p;
  std::optional<size_t> top_k;  // 0 keeps all tokens.
  std::optional<double> min_p;
  std::optional<double> repetition_penalty;
};

// `model` is as ModelFolders takes it, and need not have the file. Throws kCheckpoint if the file
// is damaged or a value is out of range.
SamplingDefaults ReadSamplingDefaults(Storage& storage, const std::filesystem::path& model);

}  // namespace sluice
