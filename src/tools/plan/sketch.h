#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "model/checkpoint/checkpoint.h"
#include "model/model.h"
#include "weights/store/catalog.h"

namespace sluice::plan {

// A model as the engine would see it, from its config alone. It can be sized, but not run.
class Sketch {
 public:
  // `model` needs only its config.json. Absent: Kimi K3. Throws kCheckpoint.
  Sketch(Storage& storage, const std::optional<std::filesystem::path>& model);
  Sketch(const Sketch&) = delete;
  Sketch& operator=(const Sketch&) = delete;

  const Checkpoint& checkpoint() const { return checkpoint_; }
  const Model& model() const { return model_; }
  const Backend& backend() const { return *backend_; }
  uint64_t file_bytes() const { return file_bytes_; }
  // The small tensors, as floats.
  uint64_t vector_bytes() const { return vector_bytes_; }

 private:
  Checkpoint checkpoint_;
  std::unique_ptr<Backend> backend_;
  Model model_;
  uint64_t file_bytes_ = 0;
  uint64_t vector_bytes_ = 0;
};

}  // namespace sluice::plan
