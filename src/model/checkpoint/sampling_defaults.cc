#include "model/checkpoint/sampling_defaults.h"

#include <algorithm>
#include <cstdint>
#include <memory>

#include "model/checkpoint/config_object.h"
#include "weights/safetensors/model_folder.h"

namespace sluice {

SamplingDefaults ReadSamplingDefaults(Storage& storage, const std::filesystem::path& model) {
  const std::unique_ptr<File> file =
      OpenModelFile(storage, ModelFolders(storage, model).front() / kGenerationConfigFile);
  if (file == nullptr) return {};
  const ConfigObject config =
      ConfigObject::Parse(ReadWholeFile(*file, kMaxConfigBytes), file->path().string());
  SamplingDefaults defaults = {
      .temperature = config.OptionalNumber("temperature", 0, 1000),
      .top_p = config.OptionalNumber("top_p", 0, 1),
      .min_p = config.OptionalNumber("min_p", 0, 1),
      .repetition_penalty = config.OptionalNumber("repetition_penalty", 0.01, 100)};
  // Files that were written for vLLM keep all tokens with -1.
  if (const std::optional<double> top_k = config.OptionalNumber("top_k", -1, UINT32_MAX))
    defaults.top_k = static_cast<size_t>(std::max(*top_k, 0.0));
  // transformers also decodes greedily if do_sample is missing. vLLM samples then, and so must we,
  // since Kimi K3 is meant to be sampled and its file lacks the key.
  if (!config.Flag("do_sample", true)) defaults.temperature = 0;
  // The sampler needs a positive top_p. One of 0 means greedy decoding, as it does in a request.
  if (defaults.top_p == 0) {
    defaults.top_p.reset();
    defaults.temperature = 0;
  }
  return defaults;
}

}  // namespace sluice
