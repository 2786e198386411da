// Opens a model's published files in place: reads config.json, lets the family describe its layers,
// and finds each of their tensors in the safetensors shards. No weight is loaded.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "model/architecture.h"
#include "model/checkpoint/model_config.h"
#include "model/vision/vision_checkpoint.h"
#include "os/storage.h"

namespace sluice {

struct CheckpointOptions {
  // Holes usually mean an unfinished download, but a file system may also store zeros that way.
  bool allow_holes = false;
  // The text model's shards are meant to be holes, which are then neither refused nor hashed.
  bool mostly_holes = false;
  std::optional<size_t> image_tokens;  // Larger images are scaled down to about so many.
  std::string chat_format;  // A name that ChatFormat knows. If empty, the chat template decides.
};

// Every tensor's name, type, shape and extent has been checked. Vectors are BF16 or F32.
struct Checkpoint {
  std::filesystem::path folder;  // The folder with config.json.
  ModelConfig config;
  VisionSupport vision_support;  // The vision tower's tensors are not opened here.
  std::string chat_format;       // As in CheckpointOptions.
  Architecture architecture;
  std::vector<std::shared_ptr<const File>> shards;
  // The tensors that are never multiplied: vectors, and tables such as the embedding.
  std::vector<TensorRef> lookups;

  uint64_t config_checksum = 0;
  size_t max_positions = 0;

  // Whether some experts have yet to come over the network.
  bool on_demand() const { return std::ranges::any_of(shards, &File::remote); }
  uint64_t file_bytes() const {
    uint64_t bytes = 0;
    for (const auto& shard : shards) bytes += shard->size();
    return bytes;
  }
};

// Reads the config.json in `folder`, whose contents also go into `text`, and the end tokens of its
// generation_config.json. Throws kCheckpoint or kIo.
ModelConfig ReadModelConfig(Storage& storage, const std::filesystem::path& folder,
                            std::string& text);

// `model` is as ModelFolders takes it, and `storage` must outlive the result. Throws kCheckpoint or
// kIo.
Checkpoint OpenCheckpoint(Storage& storage, const std::filesystem::path& model,
                          const CheckpointOptions& options = {});

}  // namespace sluice
