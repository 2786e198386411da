// `sluice synth`: writes stand-ins, which are synthetic checkpoints in the published layout of the
// real one. docs/internals/stand-ins.md describes them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

// Each of the Write functions takes a folder that is new, empty or an earlier stand-in, and
// replaces only files that it wrote itself. It returns false if cancelled; then, as after a crash,
// the folder does not open until it is written again. It throws kInput for a folder that it must
// not use, and kIo for too little space or a failed write.
namespace sluice {

struct SynthOptions {
  uint64_t seed = 0;  // The seed and the config alone decide the weights.
  size_t threads = 1;
  // A folder with the config.json of the model to stand in for. If it is empty, that is K3. The
  // hollow checkpoint also copies the folder's other small files, such as its tokenizer.
  std::filesystem::path metadata_from;
  // If set, it is called with counts of bytes, on the calling thread, many times a second.
  // Returning false cancels the work.
  std::function<bool(uint64_t done, uint64_t total)> progress;
};

// Writes random weights at the real widths, in 4 layers with 64 experts and 8,192 token ids.
bool WriteSlab(const std::filesystem::path& folder, const SynthOptions& options = {});

// Writes all tensors at their real size, as sparse files whose weights are zero.
bool WriteHollow(const std::filesystem::path& folder, const SynthOptions& options = {});

// Writes random weights for the language model of any config.json that ParseModelConfig accepts.
bool WriteRandomCheckpoint(const std::filesystem::path& folder, std::string_view config_json,
                           const SynthOptions& options = {});

}  // namespace sluice
